//! A body byte for byte, as base64.

use crate::base::crypto;
use crate::base::{ErrorName, Failure, MB};
use crate::net;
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

impl ExactBytes {
    /// Shows each piece to `observe` as well. `None` if the body is past the limit.
    pub fn read(
        mut body: impl Read,
        mut observe: impl FnMut(&[u8]),
    ) -> Result<Option<ExactBytes>, net::Error> {
        let mut encoder = EncoderStringWriter::new(&BASE64_STANDARD);
        let mut digest = Context::new(&SHA256);
        let mut bytes = 0;
        let mut buffer = [0; 32 * 1024];
        while let amount @ 1.. = body.read(&mut buffer)? {
            bytes += amount;
            if bytes > MAX_BYTES {
                return Ok(None);
            }
            let piece = &buffer[..amount];
            encoder.write_all(piece)?;
            digest.update(piece);
            observe(piece);
        }
        Ok(Some(ExactBytes {
            bytes,
            sha256: crypto::hex(digest.finish().as_ref()),
            base64: encoder.into_inner(),
        }))
    }

    /// The failure of an item whose body is past the limit.
    pub fn too_large() -> Failure {
        let detail = "The body is larger than 64 MB; fetch it with a command, such as curl.";
        Failure::new(ErrorName::TooLarge, detail)
    }
}
