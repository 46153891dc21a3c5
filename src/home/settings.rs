//! Reads `config.json` and checks it strictly, because a typo must not open the network. Enforcing
//! the settings is left to those who use them.

use super::{Home, files};
use crate::base::json_input::{self, Invalid, Node};
use crate::net::tls::Trust;
use crate::net::{Proxies, Proxy};
use crate::rules::policy::{Access, Allowlist, AllowlistEntry, Capability};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

const KEYS: &[&str] = &[
    "capabilities",
    "allowlist",
    "writable",
    "hidden",
    "concurrency",
    "chrome",
    "devtools",
    "browserNetwork",
    "proxy",
    "noProxy",
    "caFile",
    "keepDays",
    "cacheMb",
    "$schema",
];
const MAX_ENTRIES: usize = 100_000;
const MAX_PATHS: usize = 100;

/// The file's values, with the environment's laid over them.
#[derive(Clone, Debug)]
pub struct Settings {
    pub capabilities: Vec<Capability>,
    /// `None` is full network access.
    pub allowlist: Option<Allowlist>,
    /// Where commands may write. `None` leaves that to the sandbox's default.
    pub writable: Option<Vec<PathBuf>>,
    /// What commands cannot reach, each absolute or below `~`. `None` is the sandbox's default.
    pub hidden: Option<Vec<PathBuf>>,
    pub concurrency: usize,
    /// A path, or a name to look for on `PATH`.
    pub chrome: Option<PathBuf>,
    pub devtools: Channel,
    pub browser_network: BrowserNetwork,
    pub proxies: Proxies,
    /// The file that `trust` was read from.
    pub ca_file: Option<PathBuf>,
    pub trust: Trust,
    pub keep: Option<Duration>,
    pub cache_mb: usize,
}

/// How the browser is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// The browser listens on a loopback port without a password, which any local user can reach.
    WebSocket,
    Pipe,
}

impl Channel {
    const ALL: [Channel; 2] = [Self::WebSocket, Self::Pipe];

    fn name(self) -> &'static str {
        match self {
            Self::WebSocket => "websocket",
            Self::Pipe => "pipe",
        }
    }
}

/// What the requests of a page may reach. Its navigations obey the allowlist either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrowserNetwork {
    Open,
    Allowlist,
}

impl BrowserNetwork {
    const ALL: [BrowserNetwork; 2] = [Self::Open, Self::Allowlist];

    fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Allowlist => "allowlist",
        }
    }
}

impl Settings {
    pub fn path(home: &Home) -> PathBuf {
        home.path().join("config.json")
    }

    pub fn load(home: &Home) -> Result<Settings, Invalid> {
        Settings::load_with(home, |name| {
            env::var_os(name).map(|value| value.to_string_lossy().into_owned())
        })
    }

    /// Like `load`, with the environment's variables taken from `variable`. `|_| None` gives what
    /// cron would see.
    pub fn load_with(
        home: &Home,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Settings, Invalid> {
        let path = Settings::path(home);
        let bytes = files::read(&path).map_err(|error| Invalid(error.to_string()))?;
        if bytes.is_none() && path.is_symlink() {
            return Err(Invalid(format!(
                "{} is a link to nothing; mend or remove it",
                path.display()
            )));
        }
        Settings::parse(bytes.as_deref().unwrap_or(b"{}"), home.path(), variable)
            .map_err(|why| Invalid(format!("{}: {why}", path.display())))
    }

    pub fn parse(
        bytes: &[u8],
        home: &Path,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Settings, Invalid> {
        let text = json_input::text(bytes)?;
        let file = Node::root(&text)?.object(KEYS)?;
        if let Some(unknown) = file.unknown("unknown setting").next() {
            return Err(unknown);
        }
        let capabilities = file.get("capabilities", |node| node.list(100, capability))?;
        // For these two settings `null` is an error. If it meant "absent", a slip would allow
        // everything.
        let allowlist = file.written("allowlist").map(allowlist).transpose()?;
        let writable = file.written("writable").map(writable).transpose()?;
        let hidden = file.get("hidden", hidden)?;
        let concurrency = file.get("concurrency", |node| node.whole_number_in(1..=256))?;
        let keep_days = file.get("keepDays", |node| node.number_in(0..=36_500))?;
        let cache_mb = file.get("cacheMb", |node| node.whole_number_in(0..=1_000_000))?;

        let saved_chrome = file.get("chrome", path)?;
        let chosen_chrome = variable("SI_AGENT_CHROME").filter(|path| !path.is_empty());
        let devtools = file.get("devtools", |node| node.choice(&Channel::ALL, Channel::name))?;
        let browser_network = file.get("browserNetwork", |node| {
            node.choice(&BrowserNetwork::ALL, BrowserNetwork::name)
        })?;

        let proxy = file.get("proxy", proxy)?;
        let no_proxy = file.get("noProxy", |node| node.list(MAX_ENTRIES, Node::string))?;
        let ca_file = file.get("caFile", path)?.map(|path| home.join(path));
        let trust = file.get("caFile", |node| {
            Trust::with_file(&home.join(path(node)?)).map_err(|why| node.invalid(why))
        })?;
        Ok(Settings {
            capabilities: capabilities.unwrap_or(Capability::DEFAULT.into()),
            allowlist,
            writable,
            hidden,
            concurrency: concurrency.unwrap_or(4),
            chrome: chosen_chrome.map(PathBuf::from).or(saved_chrome),
            devtools: devtools.unwrap_or(Channel::Pipe),
            browser_network: browser_network.unwrap_or(BrowserNetwork::Open),
            proxies: Proxies::new(proxy, &no_proxy.unwrap_or_default(), variable),
            ca_file,
            trust: trust.unwrap_or_default(),
            keep: keep_days.map(|days| Duration::from_secs_f64(days * 86_400.0)),
            cache_mb: cache_mb.unwrap_or(1024),
        })
    }

    pub fn access(&self) -> Access {
        Access::default().within(self.allowlist.clone())
    }

    /// Adds an entry to the file's allowlist, if it has one, and leaves every other byte as its
    /// owner wrote it.
    pub(super) fn allow(home: &Home, entry: &AllowlistEntry) -> io::Result<()> {
        let path = std::fs::canonicalize(Settings::path(home))?;
        if let Some(why) = why_not_ours(&path)? {
            let message = format!(
                "{} is {why}, so it was left as it is; add \"{entry}\" to its \"allowlist\"",
                path.display()
            );
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
        }
        let bytes = std::fs::read(&path).map_err(files::about(&path))?;
        let text = with_entry(&bytes, entry)
            .map_err(|why| io::Error::other(format!("{}: {why}", path.display())))?;
        files::write(&path, text.as_bytes())
    }
}

fn capability(node: &Node) -> Result<Capability, Invalid> {
    node.choice(&Capability::ALL, Capability::name)
}

fn allowlist(node: &Node) -> Result<Allowlist, Invalid> {
    let entry =
        |node: &Node| AllowlistEntry::parse(&node.string()?).map_err(|why| node.invalid(why));
    node.list(MAX_ENTRIES, entry).map(Allowlist::from)
}

fn writable(node: &Node) -> Result<Vec<PathBuf>, Invalid> {
    node.list(MAX_PATHS, |node| {
        let folder = path(node)?;
        if !folder.is_absolute() {
            return Err(node.invalid("must be an absolute path, without ~ or variables"));
        }
        Ok(folder)
    })
}

fn hidden(node: &Node) -> Result<Vec<PathBuf>, Invalid> {
    node.list(MAX_PATHS, |node| {
        let entry = path(node)?;
        if !entry.is_absolute() && !entry.starts_with("~") {
            return Err(node.invalid("must be an absolute path, or start with ~/"));
        }
        Ok(entry)
    })
}

fn path(node: &Node) -> Result<PathBuf, Invalid> {
    Ok(PathBuf::from(node.string()?.trim()))
}

fn proxy(node: &Node) -> Result<Proxy, Invalid> {
    Proxy::parse(&node.string()?).map_err(|why| node.invalid(why))
}

/// Why the file should be left alone, if it should. A rename can replace a file that we have no
/// permission to write, so its owner and mode are checked here.
fn why_not_ours(path: &Path) -> io::Result<Option<&'static str>> {
    let metadata = path.metadata().map_err(files::about(path))?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&metadata) != crate::sys::own_user() {
        return Ok(Some("someone else's"));
    }
    Ok(metadata.permissions().readonly().then_some("read-only"))
}

fn with_entry(bytes: &[u8], entry: &AllowlistEntry) -> Result<String, Invalid> {
    let text = json_input::text(bytes)?;
    let file = Node::root(&text)?.object(KEYS)?;
    let span = file.require("allowlist")?.span_in(&text);
    let end = text[..span.end - 1].trim_end().len();
    let separator = if text[..end].ends_with('[') { "" } else { ", " };
    Ok(format!(
        "{}{separator}{}{}",
        &text[..end],
        serde_json::json!(entry),
        &text[end..]
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings, Invalid> {
        Settings::parse(text.as_bytes(), Path::new("."), |_| None)
    }

    #[test]
    fn commands_are_off_and_the_network_is_open_by_default() {
        let settings = parse("\u{feff}{}\r\n").unwrap();
        assert_eq!(
            (&settings.capabilities[..], settings.concurrency),
            (&Capability::DEFAULT[..], 4)
        );
        assert!(
            settings.access().is_full()
                && !parse(r#"{"allowlist": []}"#).unwrap().access().is_full()
        );
    }

    #[test]
    fn no_slip_is_ignored() {
        for (text, message) in [
            (
                r#"{"allowList": []}"#,
                "allowList: unknown setting; did you mean allowlist?",
            ),
            (
                r#"{"allowlist": null}"#,
                "allowlist: must be a list, not null",
            ),
            (
                r#"{"allowlist": [], "allowlist": ["a"]}"#,
                "allowlist: is given twice",
            ),
            (r#"{"allowlist": ["a", "a/b"]}"#, "allowlist[1]: "),
            (r#"{"writable": null}"#, "writable: must be a list"),
            (
                r#"{"writable": ["~/jobs"]}"#,
                "writable[0]: must be an absolute",
            ),
            (r#"{"hidden": [".ssh"]}"#, "hidden[0]: must be an absolute"),
            (
                r#"{"hidden": ["~ann/a"]}"#,
                "hidden[0]: must be an absolute",
            ),
            (r#"{"devtools": "port"}"#, "devtools: must be one of"),
            (r#"{"concurrency": 0}"#, "concurrency: at least 1"),
            (r#"{"proxy": "socks5://a"}"#, "proxy: only an http:// proxy"),
            (r#"{"caFile": "absent.pem"}"#, "caFile: cannot read"),
            ("", "it is empty"),
        ] {
            assert!(
                parse(text).unwrap_err().0.starts_with(message),
                "{text}: {:?}",
                parse(text)
            );
        }
    }

    #[test]
    fn approving_keeps_the_file_as_it_was_written() {
        let added = |text: &str| {
            with_entry(
                text.as_bytes(),
                &AllowlistEntry::parse("B.example:81").unwrap(),
            )
            .unwrap()
        };
        assert_eq!(
            added("{\"allowlist\": [ ]}"),
            "{\"allowlist\": [\"b.example:81\" ]}"
        );
        assert_eq!(
            added("{\r\n \"allowlist\": [\"A\"\r\n ], \"noProxy\": []}"),
            "{\r\n \"allowlist\": [\"A\", \"b.example:81\"\r\n ], \"noProxy\": []}"
        );
    }
}
