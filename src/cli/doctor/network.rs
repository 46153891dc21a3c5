//! Checks the machine's network setup: its proxy, its certificate authorities and its hub.

use std::env;
use std::time::Duration;

use super::report::Finding;
use crate::base::cancel::Cancel;
use crate::fleet::client::{Api, Enrollment};
use crate::home::{Home, Settings};
use crate::net::{Dialer, TimeLimit};

const PROXY_TIME: Duration = Duration::from_secs(5);

pub fn proxy(settings: &Settings) -> Finding {
    let mut finding = routes(settings);
    if !finding.is_ok {
        finding.note(
            "Correct HTTP_PROXY and HTTPS_PROXY, or \"proxy\" in config.json. The agent never \
             connects directly instead.",
        );
    }
    if settings.capabilities.is_empty() {
        finding.downgrade("No capability is on.");
    }
    finding
}

fn routes(settings: &Settings) -> Finding {
    let mut routes = Vec::new();
    for proxy in [&settings.proxies.http, &settings.proxies.https] {
        let proxy = match proxy {
            Some(Ok(proxy)) => proxy,
            Some(Err(why)) => return Finding::bad(why),
            None => {
                routes.push("directly".to_owned());
                continue;
            }
        };
        let limit = TimeLimit::new(PROXY_TIME, &Cancel::default());
        if let Err(why) = Dialer::default().tunnel(&proxy.host, proxy.port, &limit) {
            return Finding::bad(format!("the proxy {proxy} cannot be used: {why}"));
        }
        routes.push(format!("through {proxy}"));
    }
    Finding::good(format!("http goes {}", routes.join(", https ")))
}

pub fn trust(settings: &Settings) -> Finding {
    let roots = settings.trust.roots();
    let source = if roots.built_in {
        "built in, as this machine has no store"
    } else {
        "from this machine's store"
    };
    let mut finding = Finding::good(format!("{} authorities, {source}", roots.store.len()));
    for problem in &roots.problems {
        finding.fail(problem);
    }
    finding.downgrade("Correct SSL_CERT_FILE and SSL_CERT_DIR, or the files named.");
    let for_browser = match env::consts::OS {
        "windows" => "certutil -user -addstore Root FILE",
        "macos" => "security add-trusted-cert -k ~/Library/Keychains/login.keychain-db FILE",
        _ => {
            "mkdir -p ~/.pki/nssdb && certutil -d sql:$HOME/.pki/nssdb -A -t C,, -n company -i FILE"
        }
    };
    finding.note("To trust a company's authority, name its PEM file as \"caFile\" in config.json.");
    finding.note(format!("The browser has a store of its own: {for_browser}"));
    finding
}

pub fn hub(home: &Home, settings: &Settings) -> Finding {
    let enrollment = match Enrollment::find(home) {
        Ok(Some(enrollment)) => enrollment,
        Ok(None) => return Finding::good("none: the queue is in the home"),
        Err(why) => return Finding::bad(why),
    };
    let api = Api::new(&enrollment, settings, Cancel::default());
    match api.whoami() {
        Ok(me) => Finding::good(format!("{}, as the {} {}", api.url(), me.role, me.name)),
        Err(why) => Finding::bad(format!(
            "{why}. Check that it runs, or `si-agent enroll` with a new token"
        )),
    }
}
