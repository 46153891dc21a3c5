//! The hub's certificate, which may be renewed while it runs.

use crate::base::cancel::lock;
use crate::net::tls;
use rustls::ServerConfig;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, fs};

pub struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    current: Mutex<Arc<ServerConfig>>,
    /// What the two files held when they were last tried.
    tried: Mutex<Contents>,
}

type Contents = [Option<Vec<u8>>; 2];

impl Certificate {
    pub fn load(chain: &Path, key: &Path) -> Result<Certificate, Error> {
        Ok(Certificate {
            tried: Mutex::new(contents(chain, key)),
            current: Mutex::new(server_config(chain, key)?),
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
        match server_config(&self.chain, &self.key) {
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

fn server_config(chain: &Path, key: &Path) -> Result<Arc<ServerConfig>, Error> {
    let chain = tls::certificates(chain).map_err(Error::File)?;
    let pem = tls::read_text(key).map_err(Error::File)?;
    let key =
        PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| Error::NoKey(key.into()))?;
    let builder =
        ServerConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions();
    let config =
        builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    config.map(Arc::new).map_err(|_| Error::UnusablePair)
}

/// Why the certificate's files cannot be used.
pub enum Error {
    File(tls::FileError),
    NoKey(PathBuf),
    UnusablePair,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::File(error) => error.fmt(f),
            Error::NoKey(path) => write!(f, "no PEM key in {}; it must have no passphrase", path.display()),
            Error::UnusablePair => f.write_str(
                "the certificate and the key cannot be used together: they are no pair, or of an outdated kind",
            ),
        }
    }
}
