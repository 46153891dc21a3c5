//! Builds a command's environment. It inherits the agent's, and gets the job's `env` and the proxy
//! and certificates from the settings, which cron would not provide. The job's variables outrank
//! the settings.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::Error;
use crate::confine::process::{self, changed_variable};
use crate::home::files;
use crate::job::exec::Exec;
use crate::net::tls::Trust;
use crate::net::{Proxies, Proxy};
use crate::rules::secret::Secrets;

/// Each names a file of authorities: for OpenSSL and Python, curl, git, Python's requests, pip,
/// Node and npm. Some tools read the first too, but only where their own settings are silent.
const TRUST_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
];

/// Removes the agent's own credentials, and sets the job's variables with their secrets filled in.
pub(super) fn add_job(command: &mut Command, job: &Exec, secrets: &Secrets) -> Result<(), Error> {
    for name in process::WITHHELD {
        command.env_remove(name);
    }
    for (name, value) in &job.env {
        let value = secrets.for_command(value).map_err(|denied| Error::Secret {
            variable: name.clone(),
            denied,
        })?;
        command.env(name, value.reveal());
    }
    Ok(())
}

/// Passes on the proxy from the settings. A variable that is set already, in either letter case,
/// stays as it is.
pub fn add_proxy(command: &mut Command, proxies: &Proxies) {
    let has_all_proxy = is_set(command, "all_proxy");
    for (name, proxy) in [
        ("http_proxy", &proxies.http),
        ("https_proxy", &proxies.https),
    ] {
        if let Some(Ok(proxy)) = proxy
            && !has_all_proxy
            && !is_set(command, name)
        {
            set_in_both_cases(command, name, &url_of(proxy));
            // Without this, Node's `fetch` ignores the others.
            if !is_set(command, "NODE_USE_ENV_PROXY") {
                command.env("NODE_USE_ENV_PROXY", "1");
            }
        }
    }
    if !proxies.no_proxy.is_empty() && !is_set(command, "no_proxy") {
        // To curl, `*.example.com` matches nothing.
        let entries = proxies.no_proxy.iter();
        let entries = entries.map(|entry| entry.strip_prefix("*.").unwrap_or(entry));
        set_in_both_cases(command, "no_proxy", &entries.collect::<Vec<_>>().join(","));
    }
}

fn is_set(command: &Command, name: &str) -> bool {
    let mut inherited = env::vars_os().filter(|(_, value)| !value.is_empty());
    changed_variable(command, name).is_some()
        || inherited.any(|(inherited, _)| inherited.eq_ignore_ascii_case(name))
}

fn set_in_both_cases(command: &mut Command, name: &str, value: &str) {
    command.env(name, value);
    command.env(name.to_uppercase(), value);
}

fn url_of(proxy: &Proxy) -> String {
    let Some((user, password)) = &proxy.login else {
        return format!("http://{proxy}");
    };
    let user = utf8_percent_encode(user, NON_ALPHANUMERIC);
    let password = utf8_percent_encode(password, NON_ALPHANUMERIC);
    format!("http://{user}:{password}@{proxy}")
}

/// Writes all that the agent trusts into `folder`, and points each tool there. A tool for which the
/// agent's environment names a file already goes on trusting that too.
pub fn add_trust(command: &mut Command, trust: &Trust, folder: &Path) -> io::Result<()> {
    let roots = trust.roots();
    let bundle: String = roots.certificates.iter().map(|der| pem(der)).collect();
    let shared = folder.join("authorities.pem");
    files::write_unsynced(&shared, bundle.as_bytes())?;
    for name in TRUST_VARIABLES {
        if changed_variable(command, name).is_some() {
            continue;
        }
        let Some(its_own) = env::var_os(name).and_then(|file| fs::read(file).ok()) else {
            command.env(name, &shared);
            continue;
        };
        let joined = folder.join(format!("{name}.pem"));
        files::write_unsynced(&joined, &[bundle.as_bytes(), &its_own].concat())?;
        command.env(name, joined);
    }
    Ok(())
}

fn pem(certificate: &[u8]) -> String {
    let mut text = "-----BEGIN CERTIFICATE-----\n".to_owned();
    // These are 64 characters in base64, as long as a line may be.
    for line in certificate.chunks(48) {
        BASE64_STANDARD.encode_string(line, &mut text);
        text.push('\n');
    }
    text + "-----END CERTIFICATE-----\n"
}
