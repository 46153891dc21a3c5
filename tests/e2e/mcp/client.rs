//! A client of `si-agent mcp`, which holds every line that it gets to be a protocol message.

use crate::support::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

pub struct Client {
    pub child: Child,
    /// The messages that nobody has asked for yet.
    pub unread: Vec<Value>,
    /// What each request has in its `_meta`.
    pub meta: Value,
    lines: Receiver<String>,
    last_id: u64,
}

impl Client {
    /// It speaks the revision without a handshake.
    pub fn start(device: &Device, flags: &[&str]) -> Client {
        let mut command = device.command(&[&["mcp"], flags].concat());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            stdout
                .lines()
                .try_for_each(|line| sender.send(line.unwrap()))
        });
        Client {
            child,
            unread: Vec::new(),
            meta: json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": {},
            }),
            lines,
            last_id: 0,
        }
    }

    pub fn write(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Gives the request's id.
    pub fn send(&mut self, method: &str, mut params: Value) -> Value {
        self.last_id += 1;
        params["_meta"] = self.meta.clone();
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.write(&request.to_string());
        self.last_id.into()
    }

    #[track_caller]
    pub fn await_message(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.unread.iter().position(&is_wanted) {
                return self.unread.remove(at);
            }
            let line = self.lines.recv_timeout(PATIENCE).unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            assert_eq!(message["jsonrpc"], "2.0");
            self.unread.push(message);
        }
    }

    #[track_caller]
    pub fn response(&mut self, id: &Value) -> Value {
        self.await_message(|message| message["id"] == *id && message["method"].is_null())
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(&id)
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> Value {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The text of a call's result, which is an `Err` if it is marked as an error.
    #[track_caller]
    pub fn text(&mut self, id: &Value) -> Result<String, String> {
        let result = &self.response(id)["result"];
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        match result["isError"].as_bool().unwrap() {
            true => Err(text),
            false => Ok(text),
        }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let id = self.begin(tool, arguments);
        self.text(&id)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// The content of an answer, and the notes after it.
#[track_caller]
pub fn content_and_notes(text: &str) -> (&str, &str) {
    let (opening, rest) = text.split_once('\n').unwrap();
    assert!(opening.starts_with("<data-"), "{text}");
    rest.split_once(&format!("</{}\n", &opening[1..])).unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in {text}");
    }
}
