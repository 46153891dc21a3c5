//! Random tokens and SHA-256 digests, as lower-case hexadecimal. The cryptography itself is ring's.

use ring::rand::SecureRandom;
use std::io;

/// So many bytes from the system's secure generator. The text is twice as long.
pub fn random(bytes: usize) -> io::Result<String> {
    let mut random = vec![0; bytes];
    ring::rand::SystemRandom::new()
        .fill(&mut random)
        .map_err(|_| io::Error::other("the system gives no random bytes"))?;
    Ok(hex(&random))
}

pub fn sha256(data: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, data).as_ref())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// Whether `text` could be a token or a digest, or the start of one. Text from outside may become
/// part of a file's path only if this holds.
pub fn is_hex(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}
