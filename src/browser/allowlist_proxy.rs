//! Enforces `"browserNetwork": "allowlist"` by sending all of the browser's traffic through our
//! filtering proxy. Without that setting, only navigations and captures are checked, by the gate.
//!
//! ```text
//! page ─▶ browser ─▶ filtering proxy (loopback, with a password) ─▶ the company's proxy ─▶ site
//! ```

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::{io, mem, thread};

use url::Url;

use super::devtools::commands::{
    AnswerChallenge, ChallengeAnswer, ContinueRequest, Intercept, Navigate,
};
use super::devtools::events::{AuthSource, Event};
use super::devtools::{CallError, DevTools, Incoming, Session};
use super::{proxy, reply_deadline};
use crate::base::cancel::{Cancel, lock};
use crate::base::crypto;
use crate::confine::egress::{self, Destination, DialError, FilteringProxy, RefusalMode};
use crate::net::{Dialer, Proxies, Proxy};
use crate::polite::OnRefusal;
use crate::rules::policy::Host;

/// Further destinations of a page are refused all the same, but neither listed nor filed: a loop
/// must not fill the disk.
const MAX_REFUSALS: usize = 200;

/// Domains that browsers contact by themselves. A refusal there is reported only if the page asked
/// for that host.
const VENDOR_DOMAINS: [&str; 14] = [
    "invalid",
    "google.com",
    "googleapis.com",
    "googleusercontent.com",
    "gstatic.com",
    "gvt1.com",
    "gvt2.com",
    "microsoft.com",
    "bing.com",
    "live.com",
    "msn.com",
    "msedge.net",
    "skype.com",
    "duckduckgo.com",
];

/// Dropping it ends the proxy, and cuts its connections.
pub struct AllowlistProxy {
    proxy: Proxy,
    refused: Arc<Mutex<BTreeSet<(Host, u16)>>>,
    /// The hosts in [`VENDOR_DOMAINS`] that the page has asked for.
    asked: BTreeSet<Host>,
    on_refusal: OnRefusal,
    /// Nothing is sent on it. The proxy's thread ends when it is dropped.
    _keep_running: Sender<()>,
}

impl AllowlistProxy {
    /// Starts the proxy on a thread of its own, on a free port of loopback.
    pub fn start(dialer: Dialer, on_refusal: OnRefusal) -> io::Result<AllowlistProxy> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        // Any user of the machine can reach the port, and must not be able to use the proxy.
        let password = crypto::random(16)?;
        let proxy = Proxy {
            host: Host::Address(Ipv4Addr::LOCALHOST.into()),
            port: listener.local_addr()?.port(),
            login: Some((egress::USER.to_owned(), password.clone())),
        };
        let refused = Arc::new(Mutex::new(BTreeSet::new()));
        let record = Arc::clone(&refused);
        let gateway = move |to: &Destination, ended: &Cancel| {
            let dialed = egress::dial(&dialer, to, ended);
            let mut record = lock(&record);
            if matches!(dialed, Err(DialError::Denied)) && record.len() < MAX_REFUSALS {
                record.insert((to.host.clone(), to.port));
            }
            dialed
        };
        let (keep_running, dropped) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let proxy = FilteringProxy::new(&gateway, Some(&password), RefusalMode::HangUp);
            if let Err(error) = proxy.serve_during(&listener, || dropped.recv()) {
                log::warn!("the browser's filtering proxy cannot start: {error}");
            }
        })?;
        Ok(AllowlistProxy {
            proxy,
            refused,
            asked: BTreeSet::new(),
            on_refusal,
            _keep_running: keep_running,
        })
    }

    /// The proxy settings for the browser, which replace the agent's own.
    pub fn proxies(&self) -> Proxies {
        Proxies {
            http: Some(Ok(self.proxy.clone())),
            https: Some(Ok(self.proxy.clone())),
            no_proxy: Vec::new(),
        }
    }

    /// The browser's flags that leave it no way around the proxy.
    pub fn flags(&self) -> Vec<String> {
        vec![
            format!("--proxy-server={}", self.proxy),
            "--proxy-bypass-list=<-loopback>".to_owned(),
            // The browser must resolve no names itself, since a DNS query can carry data out.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".to_owned(),
            "--webrtc-ip-handling-policy=disable_non_proxied_udp".to_owned(),
            "--force-webrtc-ip-handling-policy=disable_non_proxied_udp".to_owned(),
        ]
    }

    /// Whether the browser really uses the proxy, which a policy that we cannot read may prevent.
    /// `tab` is sent to the proxy's own port, so nothing else is touched either way. The browser
    /// then keeps the login, for the requests that we are not asked about.
    pub fn is_used(&self, devtools: &mut DevTools, tab: &Session) -> Result<bool, CallError> {
        devtools.call(tab, Intercept::every_request(), reply_deadline())?;
        let url = &format!("http://{}/", self.proxy);
        let navigation = devtools.send(tab, Navigate { url });
        let deadline = reply_deadline();
        let mut is_used = false;
        loop {
            match devtools.next(deadline)? {
                Incoming::Event(session, Event::Paused(paused)) => {
                    devtools.send(&session, ContinueRequest::unchanged(&paused.id));
                }
                Incoming::Event(session, Event::AuthRequired(challenged)) => {
                    let challenge = &challenged.auth_challenge;
                    let mut answer = ChallengeAnswer::CancelAuth;
                    if !is_used
                        && challenge.source == Some(AuthSource::Proxy)
                        && let Some(login) = proxy::login(&self.proxies(), &challenge.origin)
                    {
                        answer = ChallengeAnswer::with(login);
                        is_used = true;
                    }
                    let command = AnswerChallenge {
                        request_id: &challenged.request_id,
                        auth_challenge_response: answer,
                    };
                    devtools.send(&session, command);
                }
                Incoming::Reply(id, _) if id == navigation.id => break,
                _ => {}
            }
        }
        lock(&self.refused).clear();
        Ok(is_used)
    }

    /// Call for each URL that the page asks for.
    pub fn note_request(&mut self, url: &str) {
        let url = Url::parse(url).ok();
        let host = url.and_then(|url| Host::parse(url.host_str()?).ok());
        if let Some(host) = host.filter(is_vendor_host)
            && self.asked.len() < MAX_REFUSALS
        {
            self.asked.insert(host);
        }
    }

    /// Reports each refusal since the last call to `on_refusal`, and returns the hosts.
    pub fn file_refusals(&mut self) -> Vec<Host> {
        let refused = mem::take(&mut *lock(&self.refused));
        let asked = mem::take(&mut self.asked);
        let mut hosts = Vec::new();
        for (host, port) in refused {
            if !is_vendor_host(&host) || asked.contains(&host) {
                (self.on_refusal)(&host, port);
                hosts.push(host);
            }
        }
        hosts.dedup();
        hosts
    }
}

fn is_vendor_host(host: &Host) -> bool {
    let name = format!(".{host}");
    VENDOR_DOMAINS
        .iter()
        .any(|domain| name.ends_with(&format!(".{domain}")))
}
