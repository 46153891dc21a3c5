//! Carries whole messages to and from the browser: over a WebSocket on loopback, or over a pipe
//! that the browser inherited, on which each message ends with a NUL. It does not look inside them.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use tungstenite::protocol::{Role, WebSocketConfig};
use tungstenite::{Message, Utf8Bytes, WebSocket};

/// Room for the largest payload when most of its characters come as `\uXXXX`.
const MAX_MESSAGE_BYTES: usize = 256 << 20;
const CONNECT_TIME: Duration = Duration::from_secs(10);
const WRITE_TIME: Duration = Duration::from_secs(2);
const PIPE_BUFFER_BYTES: usize = 128 * 1024;

pub struct Transport {
    pub(super) inbound: Inbound,
    pub(super) outbound: Outbound,
}

/// The reading half, which goes to a thread of its own.
pub(super) enum Inbound {
    WebSocket { stream: TcpStream, url: String },
    Pipe(PipeReader),
}

/// The reading half, once it is open.
pub(super) enum Messages {
    WebSocket(Box<WebSocket<TcpStream>>),
    Pipe(BufReader<PipeReader>),
}

/// The writing half.
pub(super) enum Outbound {
    WebSocket(Box<WebSocket<TcpStream>>),
    /// To the thread that writes. A write to a pipe cannot be given a time limit.
    Pipe(Sender<String>),
}

impl Transport {
    pub fn websocket(address: SocketAddr, path: &str) -> io::Result<Transport> {
        let stream = TcpStream::connect_timeout(&address, CONNECT_TIME)?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(WRITE_TIME))?;
        // The browser never pings, so the reading half has nothing to write after the handshake.
        let writer = WebSocket::from_raw_socket(stream.try_clone()?, Role::Client, None);
        let url = format!("ws://{address}{path}");
        Ok(Transport {
            inbound: Inbound::WebSocket { stream, url },
            outbound: Outbound::WebSocket(Box::new(writer)),
        })
    }

    pub fn pipe(from_browser: PipeReader, mut to_browser: PipeWriter) -> io::Result<Transport> {
        let (sender, messages) = mpsc::channel::<String>();
        thread::Builder::new().spawn(move || {
            for mut message in messages {
                message.push('\0');
                if to_browser.write_all(message.as_bytes()).is_err() {
                    return;
                }
            }
        })?;
        Ok(Transport {
            inbound: Inbound::Pipe(from_browser),
            outbound: Outbound::Pipe(sender),
        })
    }
}

impl Inbound {
    /// Blocks for the WebSocket's handshake. `None` if that fails.
    pub(super) fn open(self) -> Option<Messages> {
        match self {
            Inbound::WebSocket { stream, url } => {
                let config = WebSocketConfig::default()
                    .max_frame_size(Some(MAX_MESSAGE_BYTES))
                    .max_message_size(Some(MAX_MESSAGE_BYTES));
                let shaken = tungstenite::client::client_with_config(url, stream, Some(config));
                let (socket, _response) = shaken.ok()?;
                Some(Messages::WebSocket(Box::new(socket)))
            }
            Inbound::Pipe(pipe) => {
                let buffered = BufReader::with_capacity(PIPE_BUFFER_BYTES, pipe);
                Some(Messages::Pipe(buffered))
            }
        }
    }
}

impl Messages {
    /// `None` once the browser has hung up, or has sent what is no message.
    pub(super) fn next(&mut self) -> Option<Utf8Bytes> {
        match self {
            Messages::WebSocket(socket) => loop {
                if let Message::Text(text) = socket.read().ok()? {
                    return Some(text);
                }
            },
            Messages::Pipe(pipe) => {
                let mut bytes = Vec::new();
                let mut limited = pipe.take(MAX_MESSAGE_BYTES as u64);
                limited.read_until(0, &mut bytes).ok()?;
                if bytes.pop() != Some(0) {
                    return None;
                }
                bytes.try_into().ok()
            }
        }
    }
}

impl Outbound {
    pub(super) fn send(&mut self, message: String) -> io::Result<()> {
        match self {
            Outbound::WebSocket(socket) => socket.send(message.into()).map_err(io::Error::other),
            Outbound::Pipe(writer) => writer
                .send(message)
                .map_err(|_| io::ErrorKind::BrokenPipe.into()),
        }
    }
}

impl Drop for Outbound {
    /// Ends the reading thread too. On a pipe, the browser's death does that.
    fn drop(&mut self) {
        if let Outbound::WebSocket(socket) = self {
            let _ = socket.get_ref().shutdown(Shutdown::Both);
        }
    }
}
