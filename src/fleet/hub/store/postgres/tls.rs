//! What each `sslmode` checks of the server's certificate, as in libpq.

use super::certificate::{self, Certificate};
use super::target::{SslMode, Target};
use crate::net::tls::{self, Roots, Trust};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::pki_types::{SignatureVerificationAlgorithm, TrustAnchor};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use std::io;
use std::sync::Arc;

#[derive(Debug)]
struct Verifier {
    mode: SslMode,
    roots: Roots,
    algorithms: WebPkiSupportedAlgorithms,
}

pub fn config(target: &Target, trust: &Trust) -> io::Result<Arc<ClientConfig>> {
    let roots = match &target.root_certificates {
        _ if target.ssl_mode < SslMode::VerifyCa => Roots::of(Vec::new()),
        Some(file) => Roots::of(tls::certificates(file).map_err(io::Error::other)?),
        None => trust.roots(),
    };
    let verifier = Verifier {
        mode: target.ssl_mode,
        roots,
        algorithms: tls::provider().signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(tls::provider());
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(builder.with_no_client_auth()))
}

impl Verifier {
    /// Such a certificate has no extensions, so its issuer and its dates are all there is to check.
    /// The issuer must be trusted itself, and free of constraints that would have to be enforced.
    fn check_version_1(&self, certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
        certificate.check_dates(now.as_secs())?;
        let mut algorithms = self.algorithms.all.to_vec();
        algorithms.retain(|it| it.signature_alg_id().as_ref() == certificate.signature_algorithm);
        let has_signed = |anchor: &TrustAnchor| {
            let key = certificate::sequence(&anchor.subject_public_key_info);
            is_signature(
                &key,
                &algorithms,
                certificate.signed_part,
                certificate.signature,
            )
        };
        let anchors = self.roots.store.roots.iter();
        let mut issuers = anchors
            .filter(|it| *it.subject == *certificate.issuer && it.name_constraints.is_none());
        match issuers.any(has_signed) {
            true => Ok(()),
            false => Err(CertificateError::UnknownIssuer.into()),
        }
    }
}

/// Like libpq, it takes the common name of a certificate that lists no other names.
fn check_name(
    der: &CertificateDer,
    certificate: &Certificate,
    name: &ServerName,
) -> Result<(), Error> {
    if !certificate.is_version_1 {
        match verify_server_name(&ParsedCertificate::try_from(der)?, name) {
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                presented,
                ..
            })) if presented.is_empty() => {}
            verdict => return verdict,
        }
    }
    match certificate.has_common_name(name) {
        true => Ok(()),
        false => Err(CertificateError::NotValidForName.into()),
    }
}

fn is_signature(
    key: &[u8],
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    text: &[u8],
    signature: &[u8],
) -> bool {
    let key = SubjectPublicKeyInfoDer::from(key);
    let Ok(key) = webpki::RawPublicKeyEntity::try_from(&key) else {
        return false;
    };
    algorithms
        .iter()
        .any(|it| key.verify_signature(*it, text, signature).is_ok())
}

/// The handshake's signatures are checked against the bare key, because webpki reads no certificate
/// of version 1.
impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = Certificate::parse(der)?;
        match self.mode {
            SslMode::Disable | SslMode::Prefer | SslMode::Require => {}
            _ if certificate.is_version_1 => self.check_version_1(&certificate, now)?,
            _ => self.roots.check(der, intermediates, None, now)?,
        }
        if self.mode == SslMode::VerifyFull {
            check_name(der, &certificate, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        text: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = Certificate::parse(by)?.public_key;
        let mut schemes = self.algorithms.mapping.iter();
        let found = schemes.find(|(scheme, _)| *scheme == signed.scheme);
        match found
            .is_some_and(|(_, algorithms)| is_signature(key, algorithms, text, signed.signature()))
        {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        text: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = Certificate::parse(by)?.public_key.into();
        verify_tls13_signature_with_raw_key(text, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
