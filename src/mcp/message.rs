//! The protocol's messages, which are JSON-RPC on one line each. This reads a client's, and writes
//! ours. What a method does is left to the server.
//!
//! The protocol has two eras. Up to 2025-11-25, a client begins with `initialize`. From 2026-07-28,
//! each request names its revision in `_meta`. We keep no state for either, so one client may use both.

use crate::base::json::OrderedObject;
use crate::base::text::excerpt;
use serde_json::{Value, json};
use std::io::{self, BufRead, Read};

/// The revisions that we speak, newest first. All but the first have a handshake.
pub const REVISIONS: [&str; 4] = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26"];
const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;
const UNSUPPORTED_REVISION: i32 = -32022;

#[derive(Debug)]
pub enum Message {
    Request(Request),
    /// The client no longer wants an answer to this request.
    Cancel(Id),
    /// Another notification, or a response. Neither may be answered.
    Ignored,
    /// With its id, if that could be read.
    Invalid(Option<Id>, Error),
}

#[derive(Debug)]
pub struct Request {
    pub id: Id,
    pub method: String,
    /// An object, still as text, since the order of a crawl's fields is that of its columns.
    pub params: String,
    /// It is of the revision without a handshake.
    pub is_stateless: bool,
    pub progress_token: Option<Id>,
}

/// A request's id or a progress token, which is a string or a number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(Value);

/// A fault of a message. A tool that fails gives a result instead, which the model gets to read.
#[derive(Clone, Debug)]
pub struct Error {
    code: i32,
    message: String,
    data: Option<Value>,
}

/// The next message, or `None` at the end of the input. A line of more than `max_bytes` is never held
/// in memory.
pub fn read(input: &mut impl BufRead, max_bytes: usize) -> io::Result<Option<Message>> {
    loop {
        let mut line = Vec::new();
        let mut limited = input.by_ref().take(max_bytes as u64 + 1);
        if limited.read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.len() > max_bytes && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            let why = format!("a message may have at most {max_bytes} bytes");
            return Ok(Some(Message::Invalid(
                None,
                Error::new(INVALID_REQUEST, why),
            )));
        }
        if !line.trim_ascii().is_empty() {
            return Ok(Some(parse(line.trim_ascii())));
        }
    }
}

fn parse(line: &[u8]) -> Message {
    let invalid = |id, code, why: &str| Message::Invalid(id, Error::new(code, why));
    let Ok(text) = str::from_utf8(line) else {
        return invalid(None, PARSE_ERROR, "a message must be UTF-8");
    };
    let message = match OrderedObject::parse(text.trim_start_matches('\u{feff}')) {
        Ok(message) => message,
        Err(why) if why.is_data() => {
            return invalid(
                None,
                INVALID_REQUEST,
                "a message must be one object, not a batch",
            );
        }
        Err(why) => return invalid(None, PARSE_ERROR, &format!("not valid JSON: {why}")),
    };
    let has = |key| message.iter().any(|(name, _)| name == key);
    if !has("method") && (has("result") || has("error")) {
        return Message::Ignored;
    }
    let id = Id::of(&message, "id");
    if has("id") && id.is_none() {
        return invalid(None, INVALID_REQUEST, "id must be a string or a number");
    }
    let (Some("2.0"), Some(method)) = (message.text("jsonrpc").as_deref(), message.text("method"))
    else {
        return invalid(
            id,
            INVALID_REQUEST,
            "a message needs \"jsonrpc\": \"2.0\" and a method",
        );
    };
    let params = message.get("params").map_or("{}", |params| params.get());
    match id {
        Some(id) => match Request::new(id.clone(), method, params) {
            Ok(request) => Message::Request(request),
            Err(error) => Message::Invalid(Some(id), error),
        },
        None if method == "notifications/cancelled" => {
            let params = OrderedObject::parse(params).ok();
            let id = params.and_then(|params| Id::of(&params, "requestId"));
            id.map_or(Message::Ignored, Message::Cancel)
        }
        None => Message::Ignored,
    }
}

impl Request {
    fn new(id: Id, method: String, params: &str) -> Result<Request, Error> {
        let Ok(members) = OrderedObject::parse(params) else {
            return Err(Error::new(INVALID_PARAMS, "params must be an object"));
        };
        let meta = members.object("_meta").unwrap_or_default();
        let revision = meta.text(REVISION_KEY);
        if let Some(unknown) = revision.as_deref().filter(|it| !REVISIONS.contains(it)) {
            return Err(Error {
                data: Some(json!({"supported": REVISIONS, "requested": excerpt(unknown)})),
                ..Error::new(UNSUPPORTED_REVISION, "unsupported protocol version")
            });
        }
        let is_stateless = revision.as_deref() == Some(REVISIONS[0]);
        if is_stateless && meta.object(CAPABILITIES_KEY).is_none() {
            let why = format!("_meta needs the object {CAPABILITIES_KEY}");
            return Err(Error::new(INVALID_PARAMS, why));
        }
        Ok(Request {
            id,
            method,
            params: params.to_owned(),
            is_stateless,
            progress_token: Id::of(&meta, "progressToken"),
        })
    }
}

impl Id {
    fn of(object: &OrderedObject, key: &str) -> Option<Id> {
        let value: Value = serde_json::from_str(object.json(key)).ok()?;
        (value.is_string() || value.is_number()).then_some(Id(value))
    }
}

impl Error {
    pub fn new(code: i32, message: impl Into<String>) -> Error {
        Error {
            code,
            message: message.into(),
            data: None,
        }
    }
}

/// Without an id it has no such member: the protocol forbids JSON-RPC's `null`.
pub fn response(id: Option<&Id>, outcome: Result<Value, Error>) -> String {
    let mut response = json!({"jsonrpc": "2.0"});
    if let Some(id) = id {
        response["id"] = id.0.clone();
    }
    match outcome {
        Ok(result) => response["result"] = result,
        Err(error) => {
            response["error"] = json!({"code": error.code, "message": error.message});
            if let Some(data) = error.data {
                response["error"]["data"] = data;
            }
        }
    }
    one_line(&response)
}

pub fn progress(token: &Id, progress: u64, message: &str) -> String {
    let params = json!({"progressToken": token.0, "progress": progress, "message": message});
    one_line(&json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))
}

/// JSON may have these three characters as they are, but some readers end a line at them.
fn one_line(message: &Value) -> String {
    let json = message.to_string();
    json.replace('\u{85}', "\\u0085")
        .replace('\u{2028}', "\\u2028")
        .replace('\u{2029}', "\\u2029")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_judged_alone() {
        let long = format!("\"{}\"", "x".repeat(200));
        let cases: [(&[u8], &str); 13] = [
            (b"{nonsense", "-32700"),
            (b"\"\xff\"", "-32700"),
            (br#"[{"jsonrpc":"2.0","id":1,"method":"m"}]"#, "-32600"),
            (long.as_bytes(), "-32600"),
            (br#"{"jsonrpc":"2.0","id":null,"method":"m"}"#, "-32600"),
            (br#"{"id":1,"method":"m"}"#, "-32600 with id"),
            (br#"{"jsonrpc":"2.0","id":1,"method":"m","params":[]}"#, "-32602 with id"),
            (br#"{"jsonrpc":"2.0","id":1,"method":"m","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}"#, "-32602 with id"),
            (br#"{"jsonrpc":"2.0","id":1,"method":"m","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"1"}}}"#, "-32022 with id"),
            (br#"{"jsonrpc":"2.0","id":1,"result":{}}"#, "ignored"),
            (br#"{"jsonrpc":"2.0","method":"m","params":7}"#, "ignored"),
            (br#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":0}}"#, "cancel"),
            (b"\xef\xbb\xbf{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"m\"}", "m"),
        ];
        let lines = cases.map(|(line, _)| line).join(&b"\r\n\n"[..]);
        let mut input = &lines[..];
        for (line, expected) in cases {
            let found = match read(&mut input, 150).unwrap().unwrap() {
                Message::Request(request) => request.method,
                Message::Cancel(_) => "cancel".into(),
                Message::Ignored => "ignored".into(),
                Message::Invalid(None, error) => error.code.to_string(),
                Message::Invalid(Some(_), error) => format!("{} with id", error.code),
            };
            assert_eq!(found, expected, "{}", line.escape_ascii());
        }
        assert!(read(&mut input, 150).unwrap().is_none());
    }

    #[test]
    fn no_text_can_end_a_line() {
        let text = "a\nb\rc\u{85}d\u{2028}e\u{2029}f\u{b}";
        let line = response(None, Ok(text.into()));
        assert!(line.bytes().all(|byte| byte.is_ascii_graphic()), "{line}");
        assert_eq!(
            serde_json::from_str::<Value>(&line).unwrap()["result"],
            text
        );
    }
}
