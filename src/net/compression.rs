//! Decompresses a body according to its `Content-Encoding`, as a stream. It tolerates the same
//! unfinished endings as browsers do. Size limits and character sets are left to the reader.

use super::http::header::CONTENT_ENCODING;
use super::{ConnectionError, Error, PermanentError, Response, TimeLimit};
use flate2::bufread::{DeflateDecoder, GzDecoder};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::rc::Rc;

/// The codings that we know. Servers also name `identity`, `none` or a character set, and those are
/// ignored.
const CODINGS: [&str; 6] = ["gzip", "x-gzip", "deflate", "br", "zstd", "compress"];
const MAX_LAYERS: usize = 3;
const BUFFER_BYTES: usize = 32 * 1024;
/// What browsers allow (RFC 9659).
const MAX_ZSTD_WINDOW: u64 = 8 << 20;
const GZIP_FIRST_BYTE: u8 = 0x1f;
const ZSTD_FIRST_BYTE: u8 = 0x28;
/// Starts a Brotli stream with a window of up to 1 GB, which is no part of the web's format.
const BROTLI_LARGE_WINDOW: u8 = 0x11;
/// An empty last block. It ends a Brotli stream that was flushed but never finished, and is a stray
/// byte after a finished one.
const BROTLI_END: &[u8] = &[3];
/// What a deflate stream ends with once its sender has flushed all that it had.
const FLUSH_MARK: [u8; 4] = [0, 0, 0xff, 0xff];

/// A response's body as it was before compression.
pub fn decoded(response: Response, limit: &TimeLimit) -> Result<Box<dyn Read>, Error> {
    let label = response.header(&CONTENT_ENCODING).unwrap_or_default();
    let has_marked_end = response.body.has_marked_end();
    unwrap_layers(Box::new(response.body), &label, has_marked_end, limit)
}

/// Decompresses a file that is itself gzipped, as a sitemap may be. Any other file passes
/// unchanged.
pub fn unzipped(file: Box<dyn Read>, limit: &TimeLimit) -> Result<Box<dyn Read>, Error> {
    let mut file = BufReader::new(file);
    let is_zipped = file.fill_buf()?.first() == Some(&GZIP_FIRST_BYTE);
    unwrap_layers(
        Box::new(file),
        if is_zipped { "gzip" } else { "" },
        false,
        limit,
    )
}

/// Stacks one decoder for each coding in `label`. `has_marked_end` says that HTTP itself would
/// report a body that is cut off, so a stream that merely lacks its ending can be accepted.
fn unwrap_layers(
    mut body: Box<dyn Read>,
    label: &str,
    has_marked_end: bool,
    limit: &TimeLimit,
) -> Result<Box<dyn Read>, Error> {
    // The header lists the codings in the order in which they were applied.
    for (depth, coding) in label.rsplit(',').filter_map(known_coding).enumerate() {
        let state = Rc::<RefCell<SourceState>>::default();
        let observed = ObservedSource {
            source: body,
            supplement: &[],
            state: state.clone(),
        };
        let mut source = BufReader::with_capacity(BUFFER_BYTES, observed);
        let mut layer = Layer {
            decoder: None,
            coding,
            state,
            has_marked_end,
            limit: limit.clone(),
        };
        let Some(&first) = source.fill_buf().map_err(|_| layer.failure())?.first() else {
            return Ok(Box::new(io::empty()));
        };
        if depth == MAX_LAYERS {
            return Err(PermanentError::TooManyCompressions.into());
        }
        if coding == "br" && has_marked_end {
            source.get_mut().supplement = BROTLI_END;
        }
        if coding == "compress" {
            return Err(PermanentError::UnknownCompression(coding).into());
        }
        layer.decoder = Some(Decoder::new(coding, first, source).map_err(|_| layer.failure())?);
        body = Box::new(layer);
    }
    Ok(body)
}

fn known_coding(word: &str) -> Option<&'static str> {
    CODINGS
        .into_iter()
        .find(|coding| coding.eq_ignore_ascii_case(word.trim()))
}

type Compressed = BufReader<ObservedSource>;

/// The compressed bytes, with a record of how reading them went. A decoder's error alone does not
/// say whether the data or the connection was at fault.
struct ObservedSource {
    source: Box<dyn Read>,
    /// Bytes that are appended once the source has ended.
    supplement: &'static [u8],
    state: Rc<RefCell<SourceState>>,
}

/// What an [`ObservedSource`] has seen, shared with its [`Layer`].
#[derive(Default)]
struct SourceState {
    last_bytes: [u8; 4],
    has_ended: bool,
    error: Option<Error>,
}

impl Read for ObservedSource {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer);
        let mut state = self.state.borrow_mut();
        let amount = match read {
            Ok(amount) => amount,
            Err(error) => {
                // A decoder may drop or reword an error, so the real one is kept aside for `Layer`.
                state.error = Some(error.into());
                return Err(ErrorKind::Other.into());
            }
        };
        state.has_ended = amount == 0;
        if state.has_ended {
            return self.supplement.read(buffer);
        }
        for &byte in &buffer[amount.saturating_sub(4)..amount] {
            state.last_bytes.rotate_left(1);
            state.last_bytes[3] = byte;
        }
        Ok(amount)
    }
}

enum Decoder {
    Gzip {
        member: GzDecoder<Compressed>,
        is_first: bool,
    },
    /// With a checksum if it came in zlib's wrapper.
    Deflate(DeflateDecoder<Compressed>, Option<adler2::Adler32>),
    Brotli(Box<brotli_decompressor::Decompressor<Compressed>>),
    Zstd(Box<StreamingDecoder<Compressed, FrameDecoder>>),
}

impl Decoder {
    fn new(coding: &str, first_byte: u8, mut source: Compressed) -> io::Result<Decoder> {
        Ok(match coding {
            // The label stands for both formats on the real web, and zlib's first byte tells them
            // apart.
            "deflate" if first_byte & 0x0f == 8 => {
                source.read_exact(&mut [0; 2])?;
                Decoder::Deflate(DeflateDecoder::new(source), Some(adler2::Adler32::new()))
            }
            "deflate" => Decoder::Deflate(DeflateDecoder::new(source), None),
            "br" if first_byte == BROTLI_LARGE_WINDOW => return Err(ErrorKind::InvalidData.into()),
            "br" => Decoder::Brotli(Box::new(brotli_decompressor::Decompressor::new(
                source,
                BUFFER_BYTES,
            ))),
            "zstd" => {
                let frame = StreamingDecoder::new_with_max_window_size(source, MAX_ZSTD_WINDOW);
                Decoder::Zstd(Box::new(frame.map_err(io::Error::other)?))
            }
            _ => Decoder::Gzip {
                member: GzDecoder::new(source),
                is_first: true,
            },
        })
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Decoder::Gzip { member, is_first } => match member.read(buffer) {
                // Stray bytes after the data.
                Err(_) if member.header().is_none() && !*is_first => Ok(0),
                Err(error) if member.header().is_some() && lacks_only_trailer(&error) => Ok(0),
                other => other,
            },
            Decoder::Deflate(decoder, checksum) => {
                let amount = decoder.read(buffer)?;
                if let Some(checksum) = checksum {
                    checksum.write_slice(&buffer[..amount]);
                }
                Ok(amount)
            }
            Decoder::Brotli(decoder) => decoder.read(buffer),
            Decoder::Zstd(decoder) => decoder.read(buffer),
        }
    }

    /// After the end of the data: the decoder of a further member or frame, if one follows. Stray
    /// bytes are ignored. Looking past the end also frees the connection.
    fn next(self) -> io::Result<Option<Decoder>> {
        let (mut source, starts_another) = match self {
            Decoder::Gzip { member, .. } => (member.into_inner(), Some(GZIP_FIRST_BYTE)),
            Decoder::Zstd(frame) => (frame.into_inner(), Some(ZSTD_FIRST_BYTE)),
            Decoder::Brotli(decoder) => (decoder.into_inner(), None),
            Decoder::Deflate(decoder, checksum) => {
                let mut source = decoder.into_inner();
                if let Some(checksum) = checksum {
                    check_trailer(&mut source, checksum.checksum())?;
                }
                (source, None)
            }
        };
        let next_byte = source.fill_buf()?.first().copied();
        Ok(match next_byte.filter(|_| next_byte == starts_another) {
            Some(GZIP_FIRST_BYTE) => Some(Decoder::Gzip {
                member: GzDecoder::new(source),
                is_first: false,
            }),
            Some(first_byte) => Some(Decoder::new("zstd", first_byte, source)?),
            None => None,
        })
    }
}

/// Whether gzip's data is whole and only its checksum is missing. flate2 gives a bare
/// `UnexpectedEof` for that, and one with a message when the data itself ends early.
fn lacks_only_trailer(error: &io::Error) -> bool {
    error.kind() == ErrorKind::UnexpectedEof && error.get_ref().is_none()
}

/// zlib's checksum may be missing, but not wrong.
fn check_trailer(source: &mut Compressed, checksum: u32) -> io::Result<()> {
    let mut trailer = Vec::new();
    source.take(4).read_to_end(&mut trailer)?;
    if checksum.to_be_bytes().starts_with(&trailer) {
        Ok(())
    } else {
        Err(ErrorKind::InvalidData.into())
    }
}

/// The output of one decoder.
struct Layer {
    /// `None` once the data has ended.
    decoder: Option<Decoder>,
    coding: &'static str,
    state: Rc<RefCell<SourceState>>,
    has_marked_end: bool,
    /// A few bytes from the socket can unpack for a long time.
    limit: TimeLimit,
}

impl Read for Layer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = self.decoder.as_mut().filter(|_| !buffer.is_empty()) {
            self.limit.left()?;
            let is_deflate = matches!(decoder, Decoder::Gzip { .. } | Decoder::Deflate(..));
            match decoder.read(buffer) {
                Ok(0) if self.state.borrow().error.is_none() => {
                    let next = self.decoder.take().map_or(Ok(None), Decoder::next);
                    self.decoder = next.map_err(|_| self.failure())?;
                }
                Ok(amount @ 1..) => return Ok(amount),
                Err(error) if is_deflate && self.ends_at_a_flush(&error) => self.decoder = None,
                Ok(_) | Err(_) => return Err(self.failure().into()),
            }
        }
        Ok(0)
    }
}

impl Layer {
    /// The server sent all that it had and said so, but never finished the stream.
    fn ends_at_a_flush(&self, error: &io::Error) -> bool {
        let state = self.state.borrow();
        let ran_dry = error.kind() == ErrorKind::UnexpectedEof && state.has_ended;
        ran_dry && self.has_marked_end && state.last_bytes == FLUSH_MARK
    }

    /// Why decoding failed: the connection's own error if there was one, or else damaged data.
    fn failure(&self) -> Error {
        let mut state = self.state.borrow_mut();
        match state.error.take() {
            Some(error) => error,
            None if state.has_ended && !self.has_marked_end => ConnectionError::ClosedEarly.into(),
            None => PermanentError::Compression(self.coding).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::Compression;
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
    use std::io::Write;

    /// Both hold `page` as one uncompressed block.
    const BROTLI: &[u8] = b"\x8b\x01\x80page\x03";
    const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd\x20\x04\x21\0\0page";

    fn all(mut reader: impl Read) -> io::Result<Vec<u8>> {
        let mut data = Vec::new();
        reader.read_to_end(&mut data).map(|_| data)
    }

    fn gzip(data: &[u8]) -> Vec<u8> {
        all(GzEncoder::new(data, Compression::fast())).unwrap()
    }

    fn zlib(data: &[u8]) -> Vec<u8> {
        all(ZlibEncoder::new(data, Compression::fast())).unwrap()
    }

    fn flushed_gzip(data: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::fast());
        encoder
            .write_all(data)
            .and_then(|()| encoder.flush())
            .unwrap();
        encoder.get_ref().clone()
    }

    fn decode(label: &str, data: &[u8], has_marked_end: bool) -> Result<Vec<u8>, Error> {
        let limit = TimeLimit::new(std::time::Duration::from_secs(60), &Default::default());
        let body = Box::new(io::Cursor::new(data.to_vec()));
        Ok(all(unwrap_layers(body, label, has_marked_end, &limit)?)?)
    }

    #[test]
    fn bodies_are_decoded_as_servers_really_send_them() {
        let without_last = |data: Vec<u8>, bytes: usize| data[..data.len() - bytes].to_vec();
        for (label, data) in [
            ("gzip", [gzip(b"pa"), gzip(b"ge"), b"\n".to_vec()].concat()),
            (
                "GZIP",
                [gzip(b"page"), b"\x1f stray bytes".to_vec()].concat(),
            ),
            ("gzip", without_last(gzip(b"page"), 8)),
            ("gzip", flushed_gzip(b"page")),
            ("x-gzip, identity, gzip", gzip(&gzip(b"page"))),
            ("deflate", zlib(b"page")),
            ("deflate", without_last(zlib(b"page"), 4)),
            (
                "deflate",
                all(DeflateEncoder::new(&b"page"[..], Compression::fast())).unwrap(),
            ),
            ("br", BROTLI.to_vec()),
            ("zstd, gzip", gzip(ZSTD)),
            ("utf-8", b"page".to_vec()),
        ] {
            assert_eq!(decode(label, &data, true).unwrap(), b"page", "{label}");
        }
        assert_eq!(decode("zstd", &ZSTD.repeat(2), true).unwrap(), b"pagepage");
        assert_eq!(decode("br", b"", true).unwrap(), b"");
    }

    #[test]
    fn what_is_cut_off_or_cannot_be_decoded_is_an_error() {
        let mut wrong_checksum = zlib(b"page");
        *wrong_checksum.last_mut().unwrap() ^= 1;
        for (label, data) in [
            ("gzip", &gzip(b"a longer page")[..15]),
            ("gzip", &gzip(b"page")[..5]),
            ("deflate", &zlib(b"a longer page")[..8]),
            ("deflate", &wrong_checksum),
            ("gzip", b"plain text, mislabelled"),
            ("br", &BROTLI[..5]),
            ("zstd", &ZSTD[..11]),
            ("zstd", b"\x28\xb5\x2f\xfd\0\xf8\x21\0\0page"),
            ("gzip,gzip,gzip,gzip", &gzip(&gzip(&gzip(&gzip(b"page"))))),
        ] {
            assert!(decode(label, data, true).is_err(), "{label}");
        }
        assert!(decode("gzip", &flushed_gzip(b"page"), false).is_err());
    }
}
