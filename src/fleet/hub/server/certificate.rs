//! The hub's certificate, which may be renewed while it runs.

use crate::base::cancel::lock;
use crate::net::tls;
use rustls::ServerConfig;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    current: Mutex<Arc<ServerConfig>>,
    /// What the two files held when they were last tried.
    tried: Mutex<Contents>,
}

type Contents = [Option<Vec<u8>>; 2];

impl Certificate {
    pub fn load(chain: &Path, key: &Path) -> Result<Certificate, tls::FileError> {
        Ok(Certificate {
            tried: Mutex::new(contents(chain, key)),
            current: Mutex::new(tls::server_config(chain, key)?),
            chain: chain.into(),
            key: key.into(),
        })
    }

    pub(super) fn config(&self) -> Arc<ServerConfig> {
        lock(&self.current).clone()
    }

    /// Takes up the files if they have changed, unless they are unusable, as between the two writes
    /// of a renewal.
    pub(super) fn reload(&self) {
        let contents = contents(&self.chain, &self.key);
        let mut tried = lock(&self.tried);
        if contents == *tried {
            return;
        }
        *tried = contents;
        match tls::server_config(&self.chain, &self.key) {
            Ok(config) => {
                *lock(&self.current) = config;
                log::info!("the renewed certificate is in use");
            }
            Err(why) => log::warn!("the old certificate stays in use: {why}"),
        }
    }
}

fn contents(chain: &Path, key: &Path) -> Contents {
    [chain, key].map(|path| fs::read(path).ok())
}
