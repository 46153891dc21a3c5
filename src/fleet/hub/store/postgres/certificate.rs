//! The few parts of an X.509 certificate (RFC 5280, section 4.1) that webpki does not give us: any
//! part of one of version 1, which PostgreSQL's manual has people make, and the hash for channel
//! binding. Pure.

use crate::base::clock;
use ring::digest;
use rustls::CertificateError;
use rustls::pki_types::ServerName;

const SEQUENCE: u8 = 0x30;
const VERSION: u8 = 0xa0;
const UTC_TIME: u8 = 0x17;
const COMMON_NAME: &[u8] = &[0x55, 4, 3];

/// The object identifiers of signature algorithms, and of hashes within those of RSA-PSS, that use
/// more than SHA-256: with RSA, with ECDSA, and bare.
const WITH_SHA_384: [&[u8]; 3] = [
    &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 12],
    &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 3],
    &[0x60, 0x86, 0x48, 1, 0x65, 3, 4, 2, 2],
];
const WITH_SHA_512: [&[u8]; 3] = [
    &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1, 13],
    &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 4],
    &[0x60, 0x86, 0x48, 1, 0x65, 3, 4, 2, 3],
];
const ED25519: &[u8] = &[0x2b, 0x65, 0x70];

/// `signed_part` and `public_key` are whole elements; the others are an element's content.
pub struct Certificate<'a> {
    whole: &'a [u8],
    pub is_version_1: bool,
    pub signed_part: &'a [u8],
    pub signature_algorithm: &'a [u8],
    pub signature: &'a [u8],
    pub issuer: &'a [u8],
    validity: &'a [u8],
    subject: &'a [u8],
    pub public_key: &'a [u8],
}

struct Element<'a> {
    tag: u8,
    content: &'a [u8],
    whole: &'a [u8],
}

/// The DER elements that follow each other in `der`, up to the first that is malformed.
fn elements(mut der: &[u8]) -> impl Iterator<Item = Element<'_>> {
    std::iter::from_fn(move || {
        let (head, length) = match *der {
            [_, length @ ..=0x7f, ..] => (2, usize::from(length)),
            [_, 0x81, length, ..] => (3, usize::from(length)),
            [_, 0x82, high, low, ..] => (4, usize::from(u16::from_be_bytes([high, low]))),
            _ => return None,
        };
        let (whole, rest) = der.split_at_checked(head + length)?;
        der = rest;
        Some(Element {
            tag: whole[0],
            content: &whole[head..],
            whole,
        })
    })
}

/// Wraps the content of a key, which is far below 64 KB, as an element again.
pub fn sequence(content: &[u8]) -> Vec<u8> {
    let [high, low] = (content.len() as u16).to_be_bytes();
    let head: &[u8] = match content.len() {
        ..0x80 => &[SEQUENCE, low],
        0x80..0x100 => &[SEQUENCE, 0x81, low],
        _ => &[SEQUENCE, 0x82, high, low],
    };
    [head, content].concat()
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Result<Certificate<'a>, CertificateError> {
        Certificate::split(der).ok_or(CertificateError::BadEncoding)
    }

    fn split(der: &'a [u8]) -> Option<Certificate<'a>> {
        let mut outer = elements(elements(der).next()?.content);
        let (signed, algorithm, signature) = (outer.next()?, outer.next()?, outer.next()?);
        let mut fields = elements(signed.content).peekable();
        let version = fields.next_if(|field| field.tag == VERSION);
        let (_serial, _algorithm, issuer) = (fields.next()?, fields.next()?, fields.next()?);
        let (validity, subject, key) = (fields.next()?, fields.next()?, fields.next()?);
        Some(Certificate {
            whole: der,
            is_version_1: version.is_none() && fields.next().is_none(),
            signed_part: signed.whole,
            signature_algorithm: algorithm.content,
            // A bit string starts with the number of its unused bits.
            signature: signature.content.strip_prefix(&[0])?,
            issuer: issuer.content,
            validity: validity.content,
            subject: subject.content,
            public_key: key.whole,
        })
    }

    pub fn check_dates(&self, seconds_since_1970: u64) -> Result<(), CertificateError> {
        let mut now = clock::iso(seconds_since_1970 * 1000).into_bytes();
        now.retain(|byte| byte.is_ascii_digit() || *byte == b'Z');
        let mut times = elements(self.validity).filter_map(with_century);
        match (times.next(), times.next()) {
            (Some(from), Some(_)) if now < from => Err(CertificateError::NotValidYet),
            (Some(_), Some(until)) if now > until => Err(CertificateError::Expired),
            (Some(_), Some(_)) => Ok(()),
            _ => Err(CertificateError::BadEncoding),
        }
    }

    /// As in libpq, only the first counts, and a leading `*.` stands for one label.
    pub fn has_common_name(&self, name: &ServerName) -> bool {
        let attributes = elements(self.subject).flat_map(|set| elements(set.content));
        let mut common_names = attributes.filter_map(|attribute| {
            let mut parts = elements(attribute.content);
            (parts.next()?.content == COMMON_NAME).then(|| parts.next())?
        });
        let Some(Element {
            content: written, ..
        }) = common_names.next()
        else {
            return false;
        };
        let text = name.to_str();
        match (written.strip_prefix(b"*."), name, text.split_once('.')) {
            (Some(parent), ServerName::DnsName(_), Some((_, rest))) => {
                parent.eq_ignore_ascii_case(rest.as_bytes())
            }
            _ => written.eq_ignore_ascii_case(text.as_bytes()),
        }
    }

    /// For `tls-server-end-point` (RFC 5929): its hash by that of its signature, SHA-256 at least.
    /// Ed25519 has none.
    pub fn end_point_hash(&self) -> Option<Vec<u8>> {
        let names = |id: &[u8]| {
            self.signature_algorithm
                .windows(id.len())
                .any(|it| it == id)
        };
        let algorithm = if names(ED25519) {
            return None;
        } else if WITH_SHA_384.into_iter().any(names) {
            &digest::SHA384
        } else if WITH_SHA_512.into_iter().any(names) {
            &digest::SHA512
        } else {
            &digest::SHA256
        };
        Some(digest::digest(algorithm, self.whole).as_ref().to_vec())
    }
}

/// A time as `YYYYMMDDHHMMSSZ`, in which form times compare as text.
fn with_century(time: Element) -> Option<Vec<u8>> {
    let century: &[u8] = match (time.tag, time.content.first()?) {
        (UTC_TIME, ..b'5') => b"20",
        (UTC_TIME, _) => b"19",
        _ => b"",
    };
    let text = [century, time.content].concat();
    let digits = text.strip_suffix(b"Z")?;
    (digits.len() == 14 && digits.iter().all(u8::is_ascii_digit)).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        let mut params = rcgen::CertificateParams::new([]).unwrap();
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, "*.db.example");
        params.not_before = rcgen::date_time_ymd(2020, 1, 1);
        params.not_after = rcgen::date_time_ymd(2060, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        params.self_signed(&key).unwrap().der().to_vec()
    }

    #[test]
    fn dates_and_the_common_name_are_held_to() {
        let der = sample();
        let certificate = Certificate::parse(&der).unwrap();
        let in_year = |year: u64| certificate.check_dates((year - 1970) * 31_557_600 + 864_000);
        assert_eq!(in_year(2019), Err(CertificateError::NotValidYet));
        assert_eq!((in_year(2020), in_year(2059)), (Ok(()), Ok(())));
        assert_eq!(in_year(2060), Err(CertificateError::Expired));
        let names = ["a.DB.example", "db.example", "a.b.db.example"];
        let fits = names.map(|name| certificate.has_common_name(&name.try_into().unwrap()));
        assert_eq!(fits, [true, false, false]);
    }

    #[test]
    fn a_cut_certificate_is_refused_and_a_changed_one_causes_no_panic() {
        let der = sample();
        let name = "a.db.example".try_into().unwrap();
        for at in 0..der.len() {
            assert!(Certificate::parse(&der[..at]).is_err());
            for byte in [0, 0x7f, 0x81, 0x82, 0xff] {
                let mut changed = der.clone();
                changed[at] = byte;
                if let Ok(it) = Certificate::parse(&changed) {
                    let _ = (
                        it.check_dates(0),
                        it.has_common_name(&name),
                        it.end_point_hash(),
                    );
                }
            }
        }
    }
}
