//! The sealed runtime: a component with no WASI import, committed so that users need no wasm toolchain.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::read::GzDecoder;
use wfx_core::Hash;

const CURRENT: &[u8] = include_bytes!("../runtime/guest.wasm.gz");
const CURRENT_HASH: &str = include_str!("../runtime/guest.sha256");
/// The hashes of earlier releases' runtimes that this host can run, one on each line.
const EARLIER_HASHES: &str = include_str!("../runtime/released.sha256");

/// A sealed runtime's bytes as committed (gzip).
#[derive(Clone)]
pub struct Sealed {
    bytes: Cow<'static, [u8]>,
    hash: Hash,
}

impl Sealed {
    /// The runtime that this build of wfx embeds.
    pub fn current() -> Self {
        Self { bytes: CURRENT.into(), hash: CURRENT_HASH.trim().parse().expect("the build writes a hash") }
    }

    /// The runtime with these bytes, if a release of wfx shipped it.
    pub fn released(bytes: Vec<u8>) -> Option<Self> {
        let hash = Hash::of(&bytes);
        let mut released = CURRENT_HASH.lines().chain(EARLIER_HASHES.lines());
        if !released.any(|line| line.parse() == Ok(hash)) {
            return None;
        }
        Some(Self { bytes: bytes.into(), hash })
    }

    /// The SHA-256 of [`bytes`](Self::bytes).
    pub fn hash(&self) -> Hash {
        self.hash
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The WebAssembly component itself.
    pub fn component(&self) -> io::Result<Vec<u8>> {
        let mut component = Vec::new();
        GzDecoder::new(self.bytes()).read_to_end(&mut component)?;
        Ok(component)
    }
}
