//! Opens TCP connections, either to an address that the allowlist permits or through the company's
//! proxy. TLS and HTTP are left to the callers.

use super::server::read_head_bytes;
use super::{ConnectionError, Error, MaybeTlsStream, Proxies, Proxy, TimeLimit, USER_AGENT};
use crate::base::cancel::POLL;
use crate::base::panics::Panic;
use crate::rules::policy::{Access, AddressSpace, Host};
use crate::sys::is_shortage;
use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// The limit for each of a host's addresses but the last, so that one that does not answer leaves
/// time for the others.
const TIME_FOR_ONE_ADDRESS: Duration = Duration::from_secs(3);

/// The caller must have checked the host's name against the allowlist. The dialer uses `access`
/// only to check the addresses that the name resolves to.
#[derive(Clone, Debug, Default)]
pub struct Dialer {
    pub proxies: Proxies,
    pub access: Access,
    /// Who has led to its connections. By default that is the device itself.
    pub initiator: AddressSpace,
}

impl Dialer {
    /// A stream of bytes to the host, through the https proxy's CONNECT if there is one.
    pub fn tunnel(&self, host: &Host, port: u16, limit: &TimeLimit) -> Result<TcpStream, Error> {
        let Some(proxy) = self.proxy_for(true, host, port)? else {
            return self.connect(host, port, limit);
        };
        proxy.tunnel(host, port, limit)
    }

    /// A connection for plain http. If it goes to a proxy, requests on it need the whole URL and
    /// the proxy's login.
    pub fn plain(
        &self,
        host: &Host,
        port: u16,
        limit: &TimeLimit,
    ) -> Result<(TcpStream, Option<&Proxy>), Error> {
        match self.proxy_for(false, host, port)? {
            Some(proxy) => Ok((proxy.connect(limit)?, Some(proxy))),
            None => Ok((self.connect(host, port, limit)?, None)),
        }
    }

    /// Where each address of the host lies, for a program that connects by itself.
    pub fn locate(
        &self,
        secure: bool,
        host: &Host,
        port: u16,
        limit: &TimeLimit,
    ) -> Result<Vec<AddressSpace>, Error> {
        if self.proxies.choose(secure, host, port)?.is_some() {
            return Ok(vec![AddressSpace::of_host(host)]);
        }
        let host = host.clone();
        let found = interruptible(limit, move || look_up(&host, port))?;
        Ok(found.iter().map(|it| AddressSpace::of(it.ip())).collect())
    }

    /// A proxy looks names up itself, so the host is judged as it is written.
    fn proxy_for(&self, secure: bool, host: &Host, port: u16) -> Result<Option<&Proxy>, Error> {
        let proxy = self.proxies.choose(secure, host, port)?;
        if proxy.is_some() {
            self.check_space(host, port, AddressSpace::of_host(host))?;
        }
        Ok(proxy)
    }

    fn check_space(&self, host: &Host, port: u16, space: AddressSpace) -> Result<(), Error> {
        match self.access.allows_space(host, port, space, self.initiator) {
            true => Ok(()),
            false => Err(Error::PrivateAddress(host.clone())),
        }
    }

    fn check_address(&self, host: &Host, address: SocketAddr) -> Result<(), Error> {
        if !self.access.allows_address(host, address) {
            return Err(Error::AddressDenied(address.ip()));
        }
        self.check_space(host, address.port(), AddressSpace::of(address.ip()))
    }

    fn connect(&self, host: &Host, port: u16, limit: &TimeLimit) -> Result<TcpStream, Error> {
        let (dialer, host, own_limit) = (self.clone(), host.clone(), limit.clone());
        interruptible(limit, move || {
            dialer.connect_blocking(&host, port, &own_limit)
        })
    }

    /// Tries each permitted address in turn. The error is that of the last one.
    fn connect_blocking(
        &self,
        host: &Host,
        port: u16,
        limit: &TimeLimit,
    ) -> Result<TcpStream, Error> {
        // This error, or that of a refused address, stands if no address is permitted.
        let mut failure =
            ConnectionError::NameNotFound(host.clone(), io::ErrorKind::NotFound.into()).into();
        let mut allowed = Vec::new();
        for address in look_up(host, port)? {
            match self.check_address(host, address) {
                Ok(()) => allowed.push(address),
                Err(refusal) => failure = refusal,
            }
        }
        for (index, address) in allowed.iter().enumerate() {
            let mut time = limit.left()?;
            if index + 1 < allowed.len() {
                time = time.min(TIME_FOR_ONE_ADDRESS);
            }
            match TcpStream::connect_timeout(address, time) {
                Ok(stream) => return Ok(stream),
                Err(error) if is_shortage(&error) => return Err(Error::shortage(error)),
                Err(error) => {
                    failure = ConnectionError::Unreachable(host.clone(), port, error).into()
                }
            }
        }
        limit.left()?;
        Err(failure)
    }
}

impl Proxy {
    /// Asks the proxy with CONNECT for a tunnel to the host.
    pub fn tunnel(&self, host: &Host, port: u16, limit: &TimeLimit) -> Result<TcpStream, Error> {
        let stream = self.connect(limit)?;
        let mut limited =
            MaybeTlsStream::new(stream.try_clone().map_err(Error::shortage)?, limit.clone())?;
        let login = self
            .authorization()
            .map(|value| format!("Proxy-Authorization: {value}\r\n"))
            .unwrap_or_default();
        let request = format!(
            "CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\nUser-Agent: {USER_AGENT}\r\n{login}\r\n"
        );
        limited.write_all(request.as_bytes())?;
        // A byte at a time, so that nothing of the tunnel's own data is taken.
        let head = read_head_bytes(&mut BufReader::with_capacity(1, limited))?.unwrap_or_default();
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut answer = httparse::Response::new(&mut headers);
        match answer.parse(&head).ok().and(answer.code) {
            Some(200..300) => {}
            Some(status) => return Err(self.refusal(status)),
            None => {
                return Err(ConnectionError::ProxyGaveNoResponse(self.to_string()).into());
            }
        }
        crate::sys::socket_timeouts::end(&stream)?;
        Ok(stream)
    }

    fn connect(&self, limit: &TimeLimit) -> Result<TcpStream, Error> {
        // The proxy comes from the settings, so no allowlist applies to its address.
        let connected = Dialer::default().connect(&self.host, self.port, limit);
        connected.map_err(|error| match error {
            Error::Connection(why) => ConnectionError::OfProxy(Box::new(why)).into(),
            other => other,
        })
    }
}

/// Neither a name look-up nor a connect can be interrupted, so `work` runs on a thread that is
/// abandoned if the limit ends first.
fn interruptible<T: Send + 'static>(
    limit: &TimeLimit,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new()
        .spawn(move || sender.send(work()))
        .map_err(Error::shortage)?;
    loop {
        match receiver.recv_timeout(limit.left()?.min(POLL)) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other(Panic).into()),
        }
    }
}

fn look_up(host: &Host, port: u16) -> Result<Vec<SocketAddr>, Error> {
    let name = match host {
        Host::Address(address) => return Ok(vec![(*address, port).into()]),
        Host::Name(name) => name.as_str(),
    };
    match (name, port).to_socket_addrs() {
        Ok(addresses) => Ok(addresses.collect()),
        Err(error) if is_shortage(&error) => Err(Error::shortage(error)),
        Err(error) => {
            check_for_shortage()?;
            Err(ConnectionError::NameNotFound(host.clone(), error).into())
        }
    }
}

/// Fails if the process is out of descriptors, by opening a socket that sends nothing. It is for
/// use after a library has failed without saying why.
pub(super) fn check_for_shortage() -> Result<(), Error> {
    match UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)) {
        Err(error) if is_shortage(&error) => Err(Error::shortage(error)),
        _ => Ok(()),
    }
}
