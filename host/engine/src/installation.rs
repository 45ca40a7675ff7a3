//! What all the runs of a process share: the compiled runtime and the signing key. Each is loaded on first use.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use wfx_agents::SIGNING_KEY;
use wfx_core::{Hash, Signer};
use wfx_sandbox::{Config, Runtime, Sealed};
use wfx_store::Key;

use crate::Error;

pub struct Installation {
    key_dir: PathBuf,
    key: OnceLock<Arc<Key>>,
    config: Config,
    /// Each has a lock of its own, so that compiling an old one for an audit holds up no run.
    runtimes: Mutex<HashMap<Hash, Arc<Mutex<Option<Runtime>>>>>,
}

impl Installation {
    pub fn new(key_dir: PathBuf, cache: PathBuf) -> Self {
        let config = Config { cache: Some(cache), pool: None };
        Self { key_dir, key: OnceLock::new(), config, runtimes: Mutex::default() }
    }

    /// Takes the key from `WFX_SIGNING_KEY`, if that is set. CI gives an empty value for a secret that it withholds.
    pub fn with_key_from_environment(self) -> Result<Self, Error> {
        let Some(digits) = std::env::var_os(SIGNING_KEY).filter(|digits| !digits.is_empty()) else { return Ok(self) };
        let key = Key::from_hex(digits.as_encoded_bytes()).ok_or_else(|| {
            Error::Refused(format!("{SIGNING_KEY} must be 64 hex digits; to make a key: openssl rand -hex 32"))
        })?;
        Ok(Self { key: Arc::new(key).into(), ..self })
    }

    /// For a server, whose key is in its store and whose sandboxes come from a pool.
    pub fn with_key(key: Key, config: Config) -> Self {
        Self { key_dir: PathBuf::new(), key: Arc::new(key).into(), config, runtimes: Mutex::default() }
    }

    pub fn runtime(&self, sealed: &Sealed) -> Result<Runtime, Error> {
        let place = self.runtimes.lock().entry(sealed.hash()).or_default().clone();
        let mut loaded = place.lock();
        match &*loaded {
            Some(runtime) => Ok(runtime.clone()),
            None => Ok(loaded.insert(Runtime::load(sealed, &self.config)?).clone()),
        }
    }

    /// The signing key, made if this user has none.
    pub fn key(&self) -> Result<Arc<Key>, Error> {
        if self.key.get().is_none() {
            _ = self.key.set(Key::find_or_make(&self.key_dir)?.into());
        }
        Ok(self.key.wait().clone())
    }

    pub fn is_own(&self, signer: Option<Signer>) -> Result<bool, Error> {
        Ok(signer.is_some() && self.signer()? == signer)
    }

    /// This user's public key. Makes none.
    pub fn signer(&self) -> Result<Option<Signer>, Error> {
        if self.key.get().is_none()
            && let Some(key) = Key::find(&self.key_dir)?
        {
            _ = self.key.set(key.into());
        }
        Ok(self.key.get().map(|key| key.signer()))
    }
}
