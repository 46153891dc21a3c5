//! The trusted certificates, and the check of a server's certificate against them. The chain is
//! verified by webpki; this adds only that a self-signed certificate can itself be trusted.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use std::path::Path;

/// The DER of the attribute type `commonName`.
const COMMON_NAME: [u8; 5] = [6, 3, 0x55, 4, 3];

#[derive(Debug)]
pub struct Roots {
    pub store: RootCertStore,
    /// What the store was made of, but for the built-in roots, which are no whole certificates.
    pub certificates: Vec<CertificateDer<'static>>,
    /// Whether the store includes the public roots that are built into the binary.
    pub built_in: bool,
    /// Why parts of the machine's store could not be read.
    pub problems: Vec<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Roots {
    /// Trusts these and no others.
    pub fn of(certificates: Vec<CertificateDer<'static>>) -> Roots {
        let mut roots = Roots {
            store: RootCertStore::empty(),
            certificates: Vec::new(),
            built_in: false,
            problems: Vec::new(),
            algorithms: super::provider().signature_verification_algorithms,
        };
        roots.add(certificates);
        roots
    }

    pub(super) fn of_this_machine() -> Roots {
        let mut found = rustls_native_certs::load_native_certs();
        let is_set = |name| std::env::var_os(name).is_some();
        if cfg!(unix) && is_set("SSL_CERT_FILE") && !is_set("SSL_CERT_DIR") {
            // As in OpenSSL, naming a file leaves the system's folder trusted.
            let folder = Some(Path::new("/etc/ssl/certs"));
            found
                .certs
                .extend(rustls_native_certs::load_certs_from_paths(None, folder).certs);
        }
        let mut roots = Roots::of(found.certs);
        roots.problems = found.errors.iter().map(ToString::to_string).collect();
        // Windows fetches most public roots only when its own TLS first meets them.
        roots.built_in = roots.store.is_empty() || cfg!(windows);
        if roots.built_in {
            roots
                .store
                .extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        }
        roots
    }

    pub(super) fn add(&mut self, certificates: Vec<CertificateDer<'static>>) {
        self.store
            .add_parsable_certificates(certificates.iter().cloned());
        self.certificates.extend(certificates);
    }

    /// A certificate must be in date, for `name` if there is one, and either come from a trusted
    /// authority or be trusted itself, as a self-signed one may be.
    pub fn check(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: Option<&ServerName>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let is_trusted_itself = self
            .certificates
            .iter()
            .any(|trusted| trusted == certificate);
        let algorithms = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.store,
            intermediates,
            now,
            algorithms,
        ) {
            Err(error) if is_trusted_itself && is_about_the_issuer(&error) => {}
            other => other?,
        }
        let Some(name) = name else { return Ok(()) };
        match verify_server_name(&parsed, name) {
            Err(error)
                if is_trusted_itself
                    && lists_no_names(&error)
                    && has_common_name(certificate, name) =>
            {
                Ok(())
            }
            other => other,
        }
    }
}

/// Whether the only fault is who issued the certificate. webpki reports these errors only after it
/// has checked the dates, so ignoring them does not let an expired certificate pass.
pub(super) fn is_about_the_issuer(error: &Error) -> bool {
    match error {
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => true,
        Error::InvalidCertificate(CertificateError::Other(other)) => {
            other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
        }
        _ => false,
    }
}

fn lists_no_names(error: &Error) -> bool {
    matches!(
        error,
        Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }) if presented.is_empty()
    )
}

/// Whether the subject's common name is `name`. By default `openssl req -x509` names the host only
/// there.
fn has_common_name(certificate: &CertificateDer, name: &ServerName) -> bool {
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else {
        return false;
    };
    let subject = certificate.subject();
    memchr::memmem::find_iter(subject, &COMMON_NAME).any(|at| {
        // The type of the string, and its length in one byte.
        let [_, length @ ..0x80, rest @ ..] = &subject[at + COMMON_NAME.len()..] else {
            return false;
        };
        let text = rest.get(..usize::from(*length));
        text.is_some_and(|text| text.eq_ignore_ascii_case(name.to_str().as_bytes()))
    })
}

impl ServerCertVerifier for Roots {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(certificate, intermediates, Some(name), now)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        text: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(text, by, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        text: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(text, by, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    /// Its own authority, in date during the year 2020.
    fn self_signed(alternative_names: &[&str]) -> CertificateDer<'static> {
        let names: Vec<_> = alternative_names.iter().map(ToString::to_string).collect();
        let mut params = rcgen::CertificateParams::new(names).unwrap();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, "common.example");
        params.not_before = rcgen::date_time_ymd(2020, 1, 1);
        params.not_after = rcgen::date_time_ymd(2021, 1, 1);
        params
            .self_signed(&rcgen::KeyPair::generate().unwrap())
            .unwrap()
            .into()
    }

    #[test]
    fn a_certificate_that_is_trusted_itself_still_needs_its_name_and_dates() {
        let (named, unnamed) = (self_signed(&["a.example"]), self_signed(&[]));
        let roots = Roots::of(vec![named.clone(), unnamed.clone()]);
        let stranger = self_signed(&["a.example"]);
        for (certificate, name, year, is_good) in [
            (&named, "a.example", 2020, true),
            (&named, "a.example", 2019, false),
            (&named, "a.example", 2021, false),
            (&named, "common.example", 2020, false),
            (&unnamed, "common.example", 2020, true),
            (&unnamed, "a.example", 2020, false),
            (&stranger, "a.example", 2020, false),
        ] {
            let midyear = Duration::from_secs(((year - 1970) * 365 + 180) * 86_400);
            let server = ServerName::try_from(name).unwrap();
            let verdict = roots.check(
                certificate,
                &[],
                Some(&server),
                UnixTime::since_unix_epoch(midyear),
            );
            assert_eq!(verdict.is_ok(), is_good, "{name} in {year}: {verdict:?}");
        }
    }
}
