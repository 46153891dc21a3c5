//! The filtering proxy through which a sandboxed command, or a browser on an allowlist, reaches the
//! network. It serves CONNECT and plain http, streamed, with one request on each connection.
//!
//! It asks a [`Gateway`] for every way out, and never opens a connection or looks up a name itself.

mod gateway;
mod relay;
pub mod request;
mod source;

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

pub use gateway::{Destination, DialError, Gateway, Purpose, dial};
pub use source::ConnectionSource;
#[cfg(target_os = "linux")]
pub use source::NamespaceListener;
#[cfg(unix)]
pub use source::hand_over;

use crate::base::cancel::{Cancel, POLL, Stop, lock};
use crate::base::{crypto, panics};
use crate::net::server::read_head_bytes;
use crate::sys;

/// Further connections wait their turn.
const MAX_CONNECTIONS: usize = 128;
/// How long a client may be silent before its request's head is complete. Without a limit, idle
/// connections could hold every slot.
const HEAD_TIME: Duration = Duration::from_secs(10);
/// The name in the proxy's login, where it has one.
pub const USER: &str = "si-agent";

/// What the proxy does with a request that it does not pass on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RefusalMode {
    /// It answers with a status and the reason, which the author of a command can read.
    #[cfg_attr(windows, allow(dead_code, reason = "Windows has no sandbox"))]
    Explain,
    /// It hangs up. A browser would take an answer for the site's own.
    HangUp,
}

pub struct FilteringProxy<'a> {
    gateway: &'a Gateway<'a>,
    /// The digest of the required `Proxy-Authorization`, if there is one. Comparing digests instead
    /// of passwords gives nothing away through timing.
    login: Option<String>,
    refusal_mode: RefusalMode,
    /// Raised when the proxy shuts down.
    ended: Cancel,
    open: Mutex<OpenConnections>,
    slot_freed: Condvar,
}

#[derive(Default)]
struct OpenConnections {
    connections: usize,
    /// Both sides of every connection, to wake their threads at the end.
    sockets: Vec<Weak<TcpStream>>,
}

/// The value of `Proxy-Authorization` for this password.
pub fn authorization(password: &str) -> String {
    let login = BASE64_STANDARD.encode(format!("{USER}:{password}"));
    format!("Basic {login}")
}

impl<'a> FilteringProxy<'a> {
    pub fn new(
        gateway: &'a Gateway<'a>,
        password: Option<&str>,
        refusal_mode: RefusalMode,
    ) -> Self {
        let login = password.map(|password| crypto::sha256(authorization(password).as_bytes()));
        Self {
            gateway,
            login,
            refusal_mode,
            ended: Cancel::default(),
            open: Mutex::default(),
            slot_freed: Condvar::new(),
        }
    }

    /// Serves the connections that `source` gives until `work` returns, and then cuts them all.
    pub fn serve_during<T>(
        &self,
        source: &dyn ConnectionSource,
        work: impl FnOnce() -> T,
    ) -> io::Result<T> {
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || self.take_connections(source, scope))?;
            // The scope waits for our threads, so they must be ended after a panic too.
            let worked = panics::catch(work);
            self.ended.stop(Stop::Shutdown);
            source.close();
            for socket in lock(&self.open).sockets.iter().filter_map(Weak::upgrade) {
                let _ = socket.shutdown(Shutdown::Both);
            }
            worked.map_err(io::Error::other)
        })
    }

    /// The accept loop. Each connection gets a thread.
    fn take_connections<'scope>(
        &'scope self,
        source: &dyn ConnectionSource,
        scope: &'scope thread::Scope<'scope, '_>,
    ) {
        while self.ended.check().is_ok() {
            let client = match source.next() {
                Ok(Some(client)) => client,
                // Descriptors may be free again in a moment.
                Err(error) if sys::is_shortage(&error) => {
                    let _ = self.ended.sleep(POLL);
                    continue;
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Ok(None) | Err(_) => return,
            };
            self.take_slot();
            let serve = move || {
                // A panic has been logged, and costs this connection alone.
                if let Ok(Err(error)) = panics::catch(|| self.serve(client)) {
                    log::debug!("a connection to the filtering proxy ended: {error}");
                }
                self.free_slot();
            };
            if thread::Builder::new().spawn_scoped(scope, serve).is_err() {
                self.free_slot();
            }
        }
    }

    /// Blocks while [`MAX_CONNECTIONS`] are open.
    fn take_slot(&self) {
        let is_full = |open: &mut OpenConnections| open.connections == MAX_CONNECTIONS;
        let waited = self.slot_freed.wait_while(lock(&self.open), is_full);
        let mut open = waited.unwrap_or_else(PoisonError::into_inner);
        open.connections += 1;
    }

    fn free_slot(&self) {
        lock(&self.open).connections -= 1;
        self.slot_freed.notify_one();
    }

    /// Registers a socket so that it is closed when the proxy shuts down. Fails if that has begun.
    fn track(&self, socket: TcpStream) -> io::Result<Arc<TcpStream>> {
        let mut open = lock(&self.open);
        if self.ended.check().is_err() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        socket.set_nodelay(true)?;
        let socket = Arc::new(socket);
        open.sockets.retain(|socket| socket.strong_count() > 0);
        open.sockets.push(Arc::downgrade(&socket));
        Ok(socket)
    }

    /// Reads one request, checks its login, asks the gateway for a connection, and relays the
    /// bytes.
    fn serve(&self, client: TcpStream) -> io::Result<()> {
        let client = &*self.track(client)?;
        client.set_read_timeout(Some(HEAD_TIME))?;
        let mut from_client = BufReader::with_capacity(relay::BUFFER_BYTES, client);
        let Some(head) = read_head_bytes(&mut from_client)? else {
            return Ok(());
        };
        let request = match request::parse(&head) {
            Ok(request) => request,
            Err((status, reason)) => return self.refuse(client, status, reason),
        };
        let login = request.login.map(|login| crypto::sha256(login.as_bytes()));
        if self.login.is_some() && self.login != login {
            return answer(client, 407, "use the login in the https_proxy variable");
        }
        let destination = Destination {
            host: request.host,
            port: request.port,
            purpose: match request.forward {
                Some(_) => Purpose::PlainHttp,
                None => Purpose::Tunnel,
            },
        };
        let upstream = match (self.gateway)(&destination, &self.ended) {
            Ok(upstream) => upstream,
            Err(DialError::Denied) => {
                let Destination { host, port, .. } = destination;
                let reason = format!("{host}:{port} is outside the allowlist");
                return self.refuse(client, 403, &reason);
            }
            Err(DialError::Unreachable(why)) => return self.refuse(client, 502, &why.to_string()),
        };
        let server = self.track(upstream.stream)?;
        client.set_read_timeout(None)?;
        let Some(forward) = request.forward else {
            return relay::tunnel(from_client, &server);
        };
        (&*server).write_all(&forward.head(upstream.via.as_ref()))?;
        relay::exchange(from_client, forward.body, &server, self.refusal_mode)
    }

    fn refuse(&self, client: &TcpStream, status: u16, reason: &str) -> io::Result<()> {
        match self.refusal_mode {
            RefusalMode::Explain => answer(client, status, reason),
            RefusalMode::HangUp => Ok(()),
        }
    }
}

/// Sends a response of the proxy's own.
fn answer(mut client: &TcpStream, status: u16, reason: &str) -> io::Result<()> {
    client.write_all(relay::own_response(status, reason).as_bytes())?;
    // Closing with some of the request unread would reset the connection, and the answer would be
    // lost.
    client.shutdown(Shutdown::Write)?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::TcpListener;

    #[test]
    fn a_panic_costs_its_connection_and_not_its_place_or_the_next() {
        let gateway = |to: &Destination, _: &Cancel| match to.port {
            1 => panic!("a bug"),
            _ => Err(DialError::Denied),
        };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ask = |port: u16| {
            let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            write!(stream, "CONNECT a.example:{port} HTTP/1.1\r\n\r\n").unwrap();
            io::read_to_string(stream).unwrap_or_default()
        };
        let proxy = FilteringProxy::new(&gateway, None, RefusalMode::Explain);
        let [first, second] = proxy.serve_during(&listener, || [ask(1), ask(2)]).unwrap();
        assert_eq!(first, "");
        assert!(second.starts_with("HTTP/1.1 403 "), "{second}");
        assert_eq!(lock(&proxy.open).connections, 0);

        let proxy = FilteringProxy::new(&gateway, None, RefusalMode::Explain);
        assert!(proxy.serve_during(&listener, || panic!("a bug")).is_err());
    }
}
