//! The Ed25519 key that signs runs.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use wfx_core::Signer;

use crate::error::failed_to;
use crate::{Damage, Error};

const FILE: &str = "signing.key";

pub struct Key(SigningKey);

impl Key {
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    /// The key whose seed is these 64 hex digits.
    pub fn from_hex(digits: &[u8]) -> Option<Self> {
        hex::FromHex::from_hex(digits.trim_ascii()).ok().map(Self::from_seed)
    }

    /// The key kept in `dir`, if there is one.
    pub fn find(dir: &Path) -> Result<Option<Self>, Error> {
        let path = dir.join(FILE);
        let digits = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(failed_to("read the signing key", &path))?,
        };
        let damage = || Damage::file(path.display(), "not 64 hex digits; restore it, or delete it for a new key");
        Ok(Some(Self::from_hex(&digits).ok_or_else(damage)?))
    }

    /// The key kept in `dir`, made on first use.
    pub fn find_or_make(dir: &Path) -> Result<Self, Error> {
        loop {
            match Self::find(dir)? {
                Some(key) => return Ok(key),
                None => make(dir).map_err(failed_to("make a signing key in", dir))?,
            }
        }
    }

    pub fn signer(&self) -> Signer {
        Signer(self.0.verifying_key().to_bytes())
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

fn make(dir: &Path) -> io::Result<()> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(io::Error::other)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    writeln!(file, "{}", hex::encode(seed))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(dir.join(FILE)) {
        // Another process made one first.
        Err(_) if dir.join(FILE).exists() => Ok(()),
        Err(error) => Err(error.error),
        Ok(_) => fs::File::open(dir)?.sync_all(),
    }
}

pub(crate) fn verify(signer: Signer, message: &[u8], signature: &[u8; 64]) -> bool {
    VerifyingKey::from_bytes(&signer.0)
        .is_ok_and(|key| key.verify_strict(message, &Signature::from_bytes(signature)).is_ok())
}
