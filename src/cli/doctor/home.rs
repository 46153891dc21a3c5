//! Checks the home: its permissions, its settings, the environment that cron would lack, and the
//! free space.

use std::io::Write;
use std::{env, io};

use super::report::Finding;
use crate::base::MB;
use crate::home::{Home, Settings};
use crate::sys;

/// Room for a browser's profile and a job's results.
const LEAST_FREE_BYTES: u64 = 100 * MB as u64;

pub fn permissions(home: &Home) -> Finding {
    let mut finding = Finding::good(home.path().display());
    for fault in exposure::faults(home) {
        finding.fail(fault);
    }
    finding
}

#[cfg(unix)]
mod exposure {
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;

    use crate::home::{Home, Settings, secrets};

    /// The bits of a mode for the group and for everyone.
    const READ: u32 = 0o044;
    const WRITE: u32 = 0o022;
    const ENTER: u32 = 0o011;

    /// What others can write or read that they must not, each with its `chmod`.
    pub fn faults(home: &Home) -> Vec<String> {
        let mut faults = Vec::new();
        let mut add = |fault: &str, mode: &str, path: &Path| {
            let quoted = path.to_string_lossy().replace('\'', r"'\''");
            faults.push(format!("Other users can {fault}: chmod {mode} '{quoted}'"));
        };
        if has(home.path(), WRITE) {
            add("write in the home", "700", home.path());
        }
        let settings = Settings::path(home);
        if is_open(home, &settings, WRITE) {
            add("change the settings", "go-w", &settings);
        }
        if is_open(home, &settings, READ) && holds_proxy_login(home) {
            add("read the proxy's login", "600", &settings);
        }
        for (content, path) in [
            ("the hub's token", home.path().join("hub.json")),
            ("the secrets", secrets::path(home)),
        ] {
            if is_open(home, &path, READ | WRITE) {
                add(&format!("get at {content}"), "go-rwx", &path);
            }
        }
        faults
    }

    /// A private home shields its files, but not those that a link in it leads to.
    fn is_open(home: &Home, file: &Path, bits: u32) -> bool {
        has(file, bits) && (has(home.path(), ENTER) || file.is_symlink())
    }

    fn has(path: &Path, bits: u32) -> bool {
        path.metadata().is_ok_and(|found| found.mode() & bits != 0)
    }

    fn holds_proxy_login(home: &Home) -> bool {
        let saved = Settings::load_with(home, |_| None);
        let proxy = saved.ok().and_then(|saved| saved.proxies.http?.ok());
        proxy.is_some_and(|proxy| proxy.login.is_some())
    }
}

/// Windows has no modes, and the default home is in the user's own profile.
#[cfg(windows)]
mod exposure {
    pub fn faults(_home: &crate::home::Home) -> Vec<String> {
        Vec::new()
    }
}

pub fn settings(home: &Home, settings: &Settings) -> Finding {
    let path = Settings::path(home);
    let absent = if path.exists() {
        ""
    } else {
        " (absent, so the defaults apply)"
    };
    let capabilities = settings.capabilities.iter();
    let names: Vec<_> = capabilities.map(|capability| capability.name()).collect();
    let access = match &settings.allowlist {
        None => "full network access".into(),
        Some(list) => format!("an allowlist of {}", list.len()),
    };
    Finding::good(format!(
        "{}{absent}: capabilities [{}], {access}",
        path.display(),
        names.join(", ")
    ))
}

/// Cron gives almost no environment, so what works in this shell may not work there. Values are
/// never shown.
pub fn environment(home: &Home, settings: &Settings) -> Finding {
    let saved = Settings::load_with(home, |_| None).unwrap_or_else(|_| settings.clone());
    let mut notes = Vec::new();
    for (name, value) in env::vars_os() {
        let name = name.to_string_lossy();
        if !value.is_empty()
            && let Some(cure) = cure_for(&name, settings, &saved)
        {
            notes.push(format!("{name}: {cure}."));
        }
    }
    if notes.is_empty() {
        return Finding::good("no value comes only from the environment");
    }
    let found = "these values come only from the environment, which cron does not pass on";
    let mut finding = Finding::good(found);
    notes.sort();
    for note in notes {
        finding.note(note);
    }
    finding
}

/// How to keep the value of `variable`, if the `saved` settings lack it.
fn cure_for(variable: &str, settings: &Settings, saved: &Settings) -> Option<&'static str> {
    let (now, then) = (&settings.proxies, &saved.proxies);
    let is_proxy_saved = now.http == then.http && now.https == then.https;
    Some(match variable.to_uppercase().as_str() {
        "SI_AGENT_HOME" => "set it in the crontab too",
        "SI_AGENT_CHROME" if saved.chrome != settings.chrome => {
            "save it as \"chrome\" in config.json"
        }
        "HTTP_PROXY" | "HTTPS_PROXY" | "ALL_PROXY" if !is_proxy_saved => {
            "save it as \"proxy\" in config.json"
        }
        "NO_PROXY" if now.no_proxy != then.no_proxy => "save it as \"noProxy\" in config.json",
        "SSL_CERT_FILE" | "SSL_CERT_DIR" => "name the certificates as \"caFile\" in config.json",
        "SI_AGENT_HUB" | "SI_AGENT_TOKEN" => "save it with `si-agent enroll URL`",
        _ => return None,
    })
}

pub fn disk(home: &Home) -> Finding {
    let free = match write_and_measure(home) {
        Ok(free) => free,
        Err(why) => {
            let mut finding = Finding::bad(format!("cannot write in the home: {why}"));
            finding.note(
                "Free some space or mend the folder's permissions, or set SI_AGENT_HOME to another \
                 folder.",
            );
            return finding;
        }
    };
    let mut finding = Finding::good(format!("{} MB free", free / MB as u64));
    if free < LEAST_FREE_BYTES {
        finding.note(
            "That is little: `si-agent remove` deletes ended jobs, and so does \"keepDays\" in \
             config.json.",
        );
    }
    finding
}

fn write_and_measure(home: &Home) -> io::Result<u64> {
    let mut file = home.scratch_file()?;
    file.write_all(b"probe")?;
    file.sync_data()?;
    sys::free_space(home.path())
}
