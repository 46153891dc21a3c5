//! TLS settings: which authorities a client trusts, and the reading of PEM files. The protocol is
//! left to rustls.

mod explain;
mod roots;

pub(super) use explain::explain;
pub use roots::Roots;

use super::{Error, MaybeTlsStream, PermanentError, dial};
use crate::rules::policy::Host;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

/// The machine's trust store plus extra roots. The store is read on first use, so a job with only
/// plain http never reads it.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    extra: Vec<CertificateDer<'static>>,
    config: Arc<Mutex<Option<Arc<ClientConfig>>>>,
}

/// What is wrong with a file of certificates.
#[derive(Debug)]
pub enum FileError {
    Unreadable(PathBuf, io::Error),
    NoCertificate(PathBuf),
}

impl Trust {
    pub fn with_file(path: &Path) -> Result<Trust, FileError> {
        Ok(Trust {
            extra: certificates(path)?,
            ..Trust::default()
        })
    }

    pub fn roots(&self) -> Roots {
        let mut roots = Roots::of_this_machine();
        roots.add(self.extra.clone());
        roots
    }

    /// Starts TLS on `stream`, and checks that the other end is `host`.
    pub fn secure(&self, stream: MaybeTlsStream, host: &Host) -> Result<MaybeTlsStream, Error> {
        connect(stream, self.config()?, host)
    }

    fn config(&self) -> Result<Arc<ClientConfig>, Error> {
        let mut kept = crate::base::cancel::lock(&self.config);
        if let Some(config) = &*kept {
            return Ok(config.clone());
        }
        let roots = self.roots();
        if !roots.problems.is_empty() {
            // The config is kept, so it must not be built from a store that was only partly read
            // for lack of descriptors.
            dial::check_for_shortage()?;
        }
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder
            .with_safe_default_protocol_versions()
            .map_err(PermanentError::Tls)?;
        let builder = builder
            // This does not turn verification off: `Roots` verifies each certificate.
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(roots));
        Ok(kept.insert(Arc::new(builder.with_no_client_auth())).clone())
    }
}

/// Does a client's handshake with the given settings.
pub fn connect(
    stream: MaybeTlsStream,
    config: Arc<ClientConfig>,
    host: &Host,
) -> Result<MaybeTlsStream, Error> {
    let name = match host {
        Host::Address(address) => ServerName::from(*address),
        Host::Name(name) => ServerName::try_from(name.clone())
            .map_err(|_| PermanentError::NoCertificateFor(host.clone()))?,
    };
    let connection = ClientConnection::new(config, name).map_err(PermanentError::Tls)?;
    Ok(stream.secure(connection)?)
}

/// Reads all the certificates of a PEM file. A file without any is an error.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, FileError> {
    let text = read_text(path)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(FileError::NoCertificate(path.into())),
    }
}

pub fn read_text(path: &Path) -> Result<String, FileError> {
    let bytes = std::fs::read(path).map_err(|error| FileError::Unreadable(path.into(), error))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but it is small and builds everywhere"
)]
pub fn provider() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    // The first is the one that a client offers unasked. ring's default, P-384, adds milliseconds
    // to every handshake.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider {
        kx_groups,
        ..default_provider()
    })
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FileError::Unreadable(path, error) => {
                write!(f, "cannot read {}: {error}", path.display())
            }
            FileError::NoCertificate(path) => {
                write!(f, "{} holds no PEM certificate", path.display())
            }
        }
    }
}

impl std::error::Error for FileError {}
