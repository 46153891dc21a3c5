//! A body byte for byte, as base64.

use crate::base::crypto;
use crate::base::{ErrorName, Failure, MB};
use crate::net;
use crate::rules::secret::Mask;
use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderStringWriter;
use ring::digest::{Context, SHA256};
use serde::Serialize;
use std::io::{Read, Write};

const MAX_BYTES: usize = 64 * MB;

#[derive(Serialize)]
pub struct ExactBytes {
    pub bytes: usize,
    pub sha256: String,
    pub base64: String,
}

/// Why a body's bytes are not kept.
pub enum Withheld {
    TooLarge,
    /// Masking would change the bytes, so none of them is given out.
    HoldsSecret,
}

impl ExactBytes {
    /// Shows each piece to `observe` as well.
    pub fn read(
        mut body: impl Read,
        mask: &Mask,
        mut observe: impl FnMut(&[u8]),
    ) -> Result<Result<ExactBytes, Withheld>, net::Error> {
        let mut encoder = EncoderStringWriter::new(&BASE64_STANDARD);
        let mut digest = Context::new(&SHA256);
        let mut scanner = mask.scanner();
        let mut bytes = 0;
        let mut buffer = [0; 32 * 1024];
        while let amount @ 1.. = body.read(&mut buffer)? {
            bytes += amount;
            if bytes > MAX_BYTES {
                return Ok(Err(Withheld::TooLarge));
            }
            let piece = &buffer[..amount];
            encoder.write_all(piece)?;
            digest.update(piece);
            scanner.push(piece);
            observe(piece);
        }
        if scanner.has_found_secret() {
            return Ok(Err(Withheld::HoldsSecret));
        }
        Ok(Ok(ExactBytes {
            bytes,
            sha256: crypto::hex(digest.finish().as_ref()),
            base64: encoder.into_inner(),
        }))
    }
}

impl From<Withheld> for Failure {
    fn from(why: Withheld) -> Failure {
        match why {
            Withheld::TooLarge => Failure::new(
                ErrorName::TooLarge,
                "The body is larger than 64 MB; fetch it with a command, such as curl.",
            ),
            Withheld::HoldsSecret => Failure::new(
                ErrorName::SecretDenied,
                "The body holds one of the job's secrets, so its exact bytes are withheld; ask for it \
                 as text, where the secret is masked.",
            ),
        }
    }
}
