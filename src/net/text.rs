//! Bytes to text, in the encoding that was declared, up to a number of characters. The encoding of an
//! HTML page that declares none is left to chardetng.

use crate::rules::secret::Mask;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{CoderResult, Decoder, Encoding, UTF_8};
use regex::bytes::Regex;
use std::io::{self, Read};
use std::sync::LazyLock;

/// How far into a document its own declaration may stand.
const DECLARATION_BYTES: usize = 1024;
const DECODED_PIECE_BYTES: usize = 16 * 1024;

/// Text that is fed in pieces.
pub struct Text {
    state: State,
    text: String,
    max_chars: usize,
    /// Bytes and characters counted so far. Counting starts only once the bytes pass the limit.
    counted: (usize, usize),
    truncated: bool,
    mask: Mask,
    /// Decoded text that the mask has not passed on yet.
    held: String,
    has_lost_bytes: bool,
    is_html_page: bool,
}

enum State {
    /// The start of a document, held until it can be searched for a declaration.
    Undeclared(Vec<u8>),
    /// The start of an HTML page has no declaration, so all of the page is held.
    UndeclaredPage(Vec<u8>),
    Decoding(Decoder),
    Ended(&'static Encoding),
}

impl Text {
    /// For a response with this `Content-Type` (empty if it has none). A byte-order mark outranks the rest.
    pub fn of_response(content_type: &str, max_chars: usize) -> Text {
        let content_type = content_type.to_ascii_lowercase();
        let kind = content_type.split(';').next().unwrap_or_default().trim();
        let state = match charset(content_type.as_bytes()) {
            Some(encoding) => State::Decoding(encoding.new_decoder()),
            None if kind.is_empty() || kind.contains("html") || kind.ends_with("xml") => {
                State::Undeclared(Vec::new())
            }
            None => State::Decoding(UTF_8.new_decoder()),
        };
        Text {
            state,
            ..Text::utf8(max_chars)
        }
    }

    /// As [`Text::of_response`], for what a job asked for by its URL. If that is HTML, its declaration
    /// may stand anywhere in its head, or be missing.
    pub fn of_page(content_type: &str, max_chars: usize) -> Text {
        Text {
            is_html_page: super::media::essence(content_type) == "text/html",
            ..Text::of_response(content_type, max_chars)
        }
    }

    pub fn utf8(max_chars: usize) -> Text {
        let state = State::Decoding(UTF_8.new_decoder_without_bom_handling());
        Text {
            state,
            text: String::new(),
            max_chars,
            counted: (0, 0),
            truncated: false,
            mask: Mask::default(),
            held: String::new(),
            has_lost_bytes: false,
            is_html_page: false,
        }
    }

    /// Secrets are masked before the text is cut, so that no part of one stays.
    pub fn masked(mut self, mask: &Mask) -> Text {
        self.mask = mask.clone();
        self
    }

    /// Whether some bytes so far were not of the encoding, and now read U+FFFD.
    pub fn has_lost_bytes(&self) -> bool {
        self.has_lost_bytes
    }

    /// Whether the limit was passed, so that more input would be dropped.
    pub fn is_full(&self) -> bool {
        self.truncated
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.decode(bytes, false);
    }

    /// Reads until the end or the limit. After an error the text so far stays.
    pub fn read_from(&mut self, mut source: impl Read) -> io::Result<()> {
        let mut buffer = [0; 32 * 1024];
        while !self.truncated {
            match source.read(&mut buffer)? {
                0 => break,
                amount => self.push(&buffer[..amount]),
            }
        }
        Ok(())
    }

    /// Decodes what was held back. No more bytes may follow.
    pub fn end(&mut self) {
        self.decode(&[], true);
        self.state = State::Ended(self.encoding());
    }

    /// It is certain only after `end`.
    pub fn encoding(&self) -> &'static Encoding {
        match &self.state {
            State::Undeclared(_) | State::UndeclaredPage(_) => UTF_8,
            State::Decoding(decoder) => decoder.encoding(),
            State::Ended(encoding) => encoding,
        }
    }

    /// The text, and whether it was cut.
    pub fn finish(mut self) -> (String, bool) {
        self.end();
        (self.text, self.truncated)
    }

    /// As `finish`, for a source that broke off, perhaps in the middle of a secret.
    pub fn finish_unfinished(self) -> (String, bool) {
        let mask = self.mask.clone();
        let (mut text, truncated) = self.finish();
        mask.drop_unfinished(&mut text);
        (text, truncated)
    }

    fn decode(&mut self, mut bytes: &[u8], last: bool) {
        match &mut self.state {
            State::Ended(_) => {}
            State::Undeclared(start) => {
                start.extend_from_slice(bytes);
                if last || start.len() >= DECLARATION_BYTES {
                    let start = std::mem::take(start);
                    let encoding = declaration(&start[..start.len().min(DECLARATION_BYTES)]);
                    self.state = match encoding {
                        None if self.is_html_page => State::UndeclaredPage(Vec::new()),
                        _ => State::Decoding(encoding.unwrap_or(UTF_8).new_decoder()),
                    };
                    self.decode(&start, last);
                }
            }
            State::UndeclaredPage(page) => {
                page.extend_from_slice(bytes);
                if last || page.len() > self.max_chars {
                    let page = std::mem::take(page);
                    let encoding = declaration(head_of(&page)).unwrap_or_else(|| detected(&page));
                    self.state = State::Decoding(encoding.new_decoder());
                    self.decode(&page, last);
                }
            }
            State::Decoding(decoder) => {
                while !self.truncated {
                    // Not straight into `text`: encoding_rs touches every page of a string's spare
                    // room at each call.
                    self.held.reserve(DECODED_PIECE_BYTES);
                    let (result, read, replaced) =
                        decoder.decode_to_string(bytes, &mut self.held, last);
                    self.has_lost_bytes |= replaced;
                    let is_end = last && result == CoderResult::InputEmpty;
                    self.mask.pass_on(&mut self.held, &mut self.text, is_end);
                    bytes = &bytes[read..];
                    self.truncated = cut(&mut self.text, &mut self.counted, self.max_chars);
                    if result == CoderResult::InputEmpty {
                        break;
                    }
                }
            }
        }
    }
}

fn cut(text: &mut String, (bytes, chars): &mut (usize, usize), max_chars: usize) -> bool {
    if text.len() <= max_chars {
        return false;
    }
    (*bytes, *chars) = (text.len(), *chars + text[*bytes..].chars().count());
    for _ in max_chars..*chars {
        text.pop();
    }
    *chars > max_chars
}

/// All that stands before `<body`.
fn head_of(page: &[u8]) -> &[u8] {
    let body = page
        .windows("<body".len())
        .position(|it| it.eq_ignore_ascii_case(b"<body"));
    &page[..body.unwrap_or(page.len())]
}

fn detected(page: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // The page may have been cut in the middle of a character.
    detector.feed(page, false);
    detector.guess(None, Utf8Detection::Allow)
}

/// The encoding named by `charset=` in a content type, which is in lower case.
fn charset(content_type: &[u8]) -> Option<&'static Encoding> {
    let mut parameters = content_type
        .split(|b| b";,".contains(b))
        .map(<[u8]>::trim_ascii);
    label(parameters.find_map(|p| p.strip_prefix(b"charset")?.trim_ascii().strip_prefix(b"="))?)
}

fn label(quoted: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(
        quoted
            .trim_ascii()
            .split(|b| b"\"'".contains(b))
            .find(|part| !part.is_empty())?,
    )
}

/// What an XML declaration or a `<meta>` outside comments names.
fn declaration(start: &[u8]) -> Option<&'static Encoding> {
    static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let tag = Regex::new(r"(?s-u)<!--.*?(?:-->|$)|(^\s*<\?xml|<meta)[\s/]([^>]*)>").ok()?;
        Some([
            tag,
            Regex::new(r#"(?-u)([\w-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s"']+)"#).ok()?,
        ])
    });
    let [tag, attribute] = PATTERNS.as_ref()?;
    let start = start.to_ascii_lowercase();
    // The patterns are slow on a long head, and most that get here name no encoding.
    let has = |word: &str| memchr::memmem::find(&start, word.as_bytes()).is_some();
    if !has("charset") && !has("encoding") {
        return None;
    }
    let declared = tag.captures_iter(&start).find_map(|tag| {
        let attributes: Vec<_> = attribute
            .captures_iter(tag.get(2)?.as_bytes())
            .map(|found| found.extract::<2>().1)
            .collect();
        let value = |name: &[u8]| {
            attributes
                .iter()
                .find(|[key, _]| *key == name)
                .map(|[_, value]| *value)
        };
        if &tag[1] != b"<meta" {
            return label(value(b"encoding")?);
        }
        match value(b"charset") {
            Some(name) => label(name.strip_suffix(b"/").unwrap_or(name)),
            None => value(b"http-equiv").and(charset(value(b"content")?)),
        }
    });
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    declared.map(Encoding::output_encoding)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(content_type: &str, bytes: &[u8], max_chars: usize) -> (String, bool) {
        let (mut whole, mut dripped) = (
            Text::of_response(content_type, max_chars),
            Text::of_response(content_type, max_chars),
        );
        whole.push(bytes);
        bytes.chunks(1).for_each(|byte| dripped.push(byte));
        let outcome = whole.finish();
        assert_eq!(outcome, dripped.finish());
        outcome
    }

    #[test]
    fn only_a_declaration_changes_the_encoding() {
        let late = format!("{}<meta charset=latin1>", " ".repeat(1020));
        for (content_type, start, declared) in [
            ("text/plain; Charset=\"ISO-8859-1\"", "", true),
            ("text/html", "<META CHARSET=latin1/>", true),
            (
                "text/html; charset=nonsense",
                "<meta content='text/html; charset=latin1' http-equiv=Content-Type>",
                true,
            ),
            (
                "application/rss+xml",
                "<?xml version='1.0' encoding='latin1'?>",
                true,
            ),
            ("", "<meta name=a><meta charset = 'latin1'>", true),
            ("text/html; charset=utf-8", "<meta charset=latin1>", false),
            (
                "text/html",
                "<!-- <meta charset=latin1> --><meta name=a content='b; charset=latin1'>",
                false,
            ),
            ("text/html", "<meta charset=utf-16>", false),
            ("application/json", "\"<meta charset=latin1>", false),
            ("text/html", &late, false),
        ] {
            let text = decode(content_type, &[start.as_bytes(), b"\xe9"].concat(), 9999).0;
            assert_eq!(
                text,
                format!("{start}{}", if declared { 'é' } else { '\u{fffd}' }),
                "{content_type}"
            );
        }
        assert_eq!(
            decode("text/html; charset=latin1", b"\xff\xfe\xe9\0", 9).0,
            "é"
        );
    }

    #[test]
    fn a_page_may_declare_its_encoding_late_or_not_at_all() {
        let late = format!(
            "<!--{}--><meta charset=iso-8859-15><body>5 €",
            " ".repeat(2000)
        );
        let french = "<p>Une scie déjà affûtée, prête à être livrée</p>";
        for (page, encoding) in [
            (late.as_str(), encoding_rs::ISO_8859_15),
            (french, encoding_rs::WINDOWS_1252),
            (french, UTF_8),
            (
                "<p>Пила по дереву, новая и острая</p>",
                encoding_rs::WINDOWS_1251,
            ),
        ] {
            let mut text = Text::of_page("text/html", 9999);
            text.push(&encoding.encode(page).0);
            assert_eq!(text.finish().0, page);
        }
    }

    #[test]
    fn a_secret_is_masked_before_the_cut() {
        let secrets = crate::rules::secret::Secrets::example("0123456789abcdef", &[]);
        let mut text = Text::utf8(12).masked(secrets.mask());
        b"<0123456789abcdef> and more"
            .chunks(3)
            .for_each(|piece| text.push(piece));
        assert_eq!(text.finish(), ("<[secret]> a".into(), true));
    }

    #[test]
    fn the_limit_counts_characters() {
        assert_eq!(
            decode("text/plain", "é😀a".as_bytes(), 3),
            ("é😀a".into(), false)
        );
        assert_eq!(
            decode("text/plain", "é😀ab".as_bytes(), 2),
            ("é😀".into(), true)
        );
        assert_eq!(decode("text/html", b"ab\xc3", 2), ("ab".into(), true));
    }
}
