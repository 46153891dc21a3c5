//! A web site on a loopback address of its own, so that each is another host to the agent.

use super::wait_until;
use rustls::pki_types::PrivateKeyDer;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Instant;

#[derive(Clone, Debug)]
pub struct Visit {
    pub method: String,
    /// With its query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub at: Instant,
    /// How many requests its connection carried before it.
    pub reuse: usize,
}

impl Visit {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }
}

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

type Script = Box<dyn FnOnce(&mut dyn Stream) -> io::Result<()>>;

pub enum Reply {
    Whole {
        status: u16,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    },
    /// Takes over the connection, which closes afterwards.
    Raw(Script),
}

impl Reply {
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Reply {
        Reply::Whole {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
        .header("Content-Type", content_type)
    }

    pub fn html(body: impl Into<Vec<u8>>) -> Reply {
        Reply::new(200, "text/html; charset=utf-8", body)
    }

    pub fn status(status: u16) -> Reply {
        Reply::new(status, "text/plain", "")
    }

    pub fn redirect(status: u16, location: &str) -> Reply {
        Reply::status(status).header("Location", location)
    }

    pub fn raw(script: impl FnOnce(&mut dyn Stream) -> io::Result<()> + 'static) -> Reply {
        Reply::Raw(Box::new(script))
    }

    pub fn hang_up() -> Reply {
        Reply::raw(|_| Ok(()))
    }

    pub fn header(mut self, name: &str, value: &str) -> Reply {
        if let Reply::Whole { headers, .. } = &mut self {
            headers.push((name.into(), value.into()));
        }
        self
    }
}

type Routes = dyn Fn(&Visit) -> Reply + Send + Sync;

pub struct Site {
    pub host: String,
    pub port: u16,
    pub origin: String,
    visits: Arc<Mutex<Vec<Visit>>>,
    closed: Arc<AtomicBool>,
}

impl Site {
    /// `routes` answers every path but `/robots.txt`, which is not found.
    pub fn new(routes: impl Fn(&Visit) -> Reply + Send + Sync + 'static) -> Site {
        Site::at(&new_host(), None, move |visit| {
            if visit.path == "/robots.txt" {
                Reply::status(404)
            } else {
                routes(visit)
            }
        })
    }

    /// Answers every page with its own path.
    pub fn echo() -> Site {
        Site::new(|visit| Reply::html(visit.path.as_str()))
    }

    /// `routes` answers `/robots.txt` too.
    pub fn at(
        host: &str,
        tls: Option<&Certificate>,
        routes: impl Fn(&Visit) -> Reply + Send + Sync + 'static,
    ) -> Site {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let origin = format!(
            "{}://{host}:{port}",
            if tls.is_some() { "https" } else { "http" }
        );
        let site = Site {
            host: host.into(),
            port,
            origin,
            visits: Arc::default(),
            closed: Arc::default(),
        };
        let (visits, closed, tls) = (
            site.visits.clone(),
            site.closed.clone(),
            tls.map(|tls| tls.config.clone()),
        );
        let routes: Arc<Routes> = Arc::new(routes);
        thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !closed.load(SeqCst))
            {
                let _ = stream.set_nodelay(true);
                let stream: Box<dyn Stream> = match tls.clone() {
                    Some(tls) => Box::new(rustls::StreamOwned::new(
                        rustls::ServerConnection::new(tls).unwrap(),
                        stream,
                    )),
                    None => Box::new(stream),
                };
                let (routes, visits) = (routes.clone(), visits.clone());
                thread::spawn(move || serve(BufReader::new(stream), &*routes, &visits));
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub fn all_visits(&self) -> Vec<Visit> {
        self.visits.lock().unwrap().clone()
    }

    /// Without those for robots.txt and the favicon.
    pub fn visits(&self) -> Vec<Visit> {
        self.all_visits()
            .into_iter()
            .filter(|visit| !["/robots.txt", "/favicon.ico"].contains(&&*visit.path))
            .collect()
    }

    pub fn paths(&self) -> Vec<String> {
        self.visits().into_iter().map(|visit| visit.path).collect()
    }

    #[track_caller]
    pub fn await_visit(&self, path: &str) {
        wait_until(&format!("{path} is requested"), || {
            self.all_visits().iter().any(|visit| visit.path == path)
        });
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        let _ = TcpStream::connect((self.host.as_str(), self.port));
    }
}

/// macOS answers only on 127.0.0.1 until aliases are added, so these stay within one small block.
pub fn new_host() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("127.0.0.{}", NEXT.fetch_add(1, SeqCst) % 250 + 2)
}

fn serve(
    mut stream: BufReader<Box<dyn Stream>>,
    routes: &Routes,
    visits: &Mutex<Vec<Visit>>,
) -> io::Result<()> {
    for reuse in 0.. {
        let lines: Vec<_> = stream
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let mut words = lines
            .iter()
            .take(1)
            .flat_map(|line| line.split(' '))
            .map(str::to_owned);
        let (Some(method), Some(path)) = (words.next(), words.next()) else {
            break;
        };
        let headers = lines[1..]
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(k, v)| (k.into(), v.into()))
            .collect();
        let mut visit = Visit {
            method,
            path,
            headers,
            body: Vec::new(),
            at: Instant::now(),
            reuse,
        };
        // A server that answers before the body has come.
        if visit.path == "/unread" {
            let stream = stream.get_mut();
            return stream
                .write_all(b"HTTP/1.1 413 -\r\nContent-Length: 0\r\n\r\n")
                .and_then(|()| stream.flush());
        }
        visit.body = vec![
            0;
            visit
                .header("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        stream.read_exact(&mut visit.body)?;
        visits.lock().unwrap().push(visit.clone());
        let stream = stream.get_mut();
        match routes(&visit) {
            Reply::Raw(script) => return script(stream).and_then(|()| stream.flush()),
            Reply::Whole {
                status,
                headers,
                body,
            } => {
                let headers: String = headers
                    .iter()
                    .map(|(name, value)| format!("{name}: {value}\r\n"))
                    .collect();
                let head = format!(
                    "HTTP/1.1 {status} -\r\n{headers}Content-Length: {}\r\n\r\n",
                    body.len()
                );
                stream
                    .write_all(head.as_bytes())
                    .and_then(|()| stream.write_all(&body))
                    .and_then(|()| stream.flush())?;
            }
        }
    }
    Ok(())
}

/// Holds the routes that call `wait` until the test opens it.
#[derive(Clone, Default)]
pub struct Latch(Arc<(Mutex<bool>, Condvar)>);

impl Latch {
    pub fn wait(&self) {
        drop(
            self.0
                .1
                .wait_timeout_while(self.0.0.lock().unwrap(), 4 * super::PATIENCE, |open| !*open),
        );
    }

    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    /// A site that answers each page with its path, but holds `/held`.
    pub fn site(&self) -> Site {
        let latch = self.clone();
        Site::new(move |visit| {
            if visit.path == "/held" {
                latch.wait();
            }
            Reply::html(visit.path.as_str())
        })
    }
}

/// A new authority and its certificate for one host, as PEM files.
#[cfg_attr(
    not(feature = "hub"),
    expect(dead_code, reason = "only a hub is given the files")
)]
pub struct Certificate {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
    config: Arc<rustls::ServerConfig>,
}

impl Certificate {
    pub fn new(folder: &Path, host: &str) -> Certificate {
        let mut params = rcgen::CertificateParams::default();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, "test authority");
        let issuer =
            rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap())
                .unwrap();
        let (pair, mut params) = (
            rcgen::KeyPair::generate().unwrap(),
            rcgen::CertificateParams::new([host.into()]).unwrap(),
        );
        params.use_authority_key_identifier_extension = true;
        let signed = params.signed_by(&pair, &issuer).unwrap();
        let [authority, certificate, key] = [
            ("ca", issuer.pem()),
            ("cert", signed.pem()),
            ("key", pair.serialize_pem()),
        ]
        .map(|(name, pem)| {
            let path = folder.join(format!("{name}-{host}.pem"));
            std::fs::write(&path, pem).map(|()| path).unwrap()
        });
        #[allow(deprecated)]
        let builder = rustls::ServerConfig::builder_with_provider(
            rustls::crypto::ring::default_provider().into(),
        );
        let builder = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = builder.with_single_cert(
            vec![signed.der().clone()],
            PrivateKeyDer::try_from(pair.serialize_der()).unwrap(),
        );
        Certificate {
            authority,
            certificate,
            key,
            config: config.unwrap().into(),
        }
    }
}
