//! A `postgres://` URL, read as libpq reads it, but that a server on another machine must prove its
//! name by default. No message quotes the URL, which holds a password.

use crate::base::json_input::{Invalid, choose};
use crate::rules::policy::Host;
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    pub server: Server,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub ssl_mode: SslMode,
    /// Whether neither the URL nor the environment named the mode.
    pub is_default_ssl_mode: bool,
    pub root_certificates: Option<PathBuf>,
    pub channel_binding: ChannelBinding,
    pub connect_time: Duration,
    /// Passed on to the server as they are.
    pub parameters: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Server {
    Host(Host),
    /// The folder of a Unix socket.
    Socket(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const SSL_MODES: [(&str, SslMode); 6] = [
    ("disable", SslMode::Disable),
    ("allow", SslMode::Prefer),
    ("prefer", SslMode::Prefer),
    ("require", SslMode::Require),
    ("verify-ca", SslMode::VerifyCa),
    ("verify-full", SslMode::VerifyFull),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelBinding {
    Disable,
    Prefer,
    Require,
}

const CHANNEL_BINDINGS: [(&str, ChannelBinding); 3] = [
    ("disable", ChannelBinding::Disable),
    ("prefer", ChannelBinding::Prefer),
    ("require", ChannelBinding::Require),
];

/// The parameters that have a variable, which counts unless the URL has them.
const VARIABLES: [(&str, &str); 5] = [
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("channel_binding", "PGCHANNELBINDING"),
];

#[derive(Debug)]
pub enum UrlError {
    Malformed,
    UnknownParameter,
    SeveralHosts,
    BadHost,
    NotANumber(&'static str),
    BadChoice(&'static str, Invalid),
    NoUser,
    /// Anyone can get a certificate from a public authority, so only its name proves anything.
    WeakModeForSystemRoots,
}

/// Parameters by name; of two, the later counts.
type Given = BTreeMap<String, String>;

impl Target {
    pub fn parse(url: &str) -> Result<Target, UrlError> {
        Target::parse_with(url, |name| std::env::var(name).ok())
    }

    fn parse_with(
        url: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Target, UrlError> {
        let mut given = parameters(url)?;
        for (key, name) in VARIABLES {
            if let Some(value) = variable(name).filter(|value| !value.is_empty()) {
                given.entry(key.into()).or_insert(value);
            }
        }
        let user = given
            .remove("user")
            .or_else(|| variable("USER"))
            .ok_or(UrlError::NoUser)?;
        let seconds = match number(&mut given, "connect_timeout")? {
            None => 10,
            Some(seconds @ 1..60) => seconds,
            Some(_) => 60,
        };
        let server = server(given.remove("host").as_deref().unwrap_or("localhost"))?;
        let is_default_ssl_mode = !given.contains_key("sslmode");
        let (ssl_mode, root_certificates) = verification(&mut given, &server)?;
        let channel_binding = choice(&mut given, "channel_binding", &CHANNEL_BINDINGS)?;
        let passed_on = ["options", "application_name"].map(|key| given.remove_entry(key));
        let target = Target {
            server,
            port: number(&mut given, "port")?.unwrap_or(5432),
            password: given.remove("password"),
            database: given.remove("dbname").unwrap_or(user.clone()),
            user,
            ssl_mode,
            is_default_ssl_mode,
            root_certificates,
            channel_binding: channel_binding.unwrap_or(ChannelBinding::Prefer),
            connect_time: Duration::from_secs(seconds),
            parameters: passed_on.into_iter().flatten().collect(),
        };
        given
            .is_empty()
            .then_some(target)
            .ok_or(UrlError::UnknownParameter)
    }
}

/// Not with the url crate: libpq allows a user without a host, and a folder as the host.
fn parameters(url: &str) -> Result<Given, UrlError> {
    let (scheme, rest) = url.trim().split_once("://").ok_or(UrlError::Malformed)?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let with_port = address.rsplit_once(':').filter(|_| !address.ends_with(']'));
    let (host, port) = with_port.unwrap_or((address, ""));
    let first_key = query.split('=').next().unwrap_or_default();
    let has_stray_login = database.contains('@') || first_key.contains('@');
    if !["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase()) || has_stray_login {
        return Err(UrlError::Malformed);
    }
    let in_place = [
        ("user", user),
        ("password", password),
        ("host", host),
        ("port", port),
        ("dbname", database),
    ];
    let in_query = query
        .split('&')
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut given = Given::new();
    for (key, value) in in_place.into_iter().chain(in_query) {
        match percent_decode_str(value).decode_utf8() {
            Ok(value) if value.is_empty() => {}
            Ok(value) if !value.contains('\0') => _ = given.insert(key.into(), value.into_owned()),
            _ => return Err(UrlError::Malformed),
        }
    }
    Ok(given)
}

fn server(host: &str) -> Result<Server, UrlError> {
    match host {
        _ if host.contains(',') => Err(UrlError::SeveralHosts),
        _ if host.starts_with('/') => Ok(Server::Socket(host.into())),
        _ => Host::parse(host)
            .map(Server::Host)
            .map_err(|_| UrlError::BadHost),
    }
}

/// The mode, and the file of the authorities unless they are the system's.
fn verification(
    given: &mut Given,
    server: &Server,
) -> Result<(SslMode, Option<PathBuf>), UrlError> {
    // With libpq's default, anyone on the way could pose as the server and hand the fleet commands.
    let default = match server {
        Server::Host(host) if !host.is_loopback() => SslMode::VerifyFull,
        _ => SslMode::Prefer,
    };
    let mode = choice(given, "sslmode", &SSL_MODES)?;
    match (mode, given.remove("sslrootcert").as_deref()) {
        (None | Some(SslMode::VerifyFull), Some("system")) => Ok((SslMode::VerifyFull, None)),
        (Some(_), Some("system")) => Err(UrlError::WeakModeForSystemRoots),
        (Some(SslMode::Require), Some(file)) => Ok((SslMode::VerifyCa, Some(file.into()))),
        (mode, file) => Ok((mode.unwrap_or(default), file.map(PathBuf::from))),
    }
}

fn number<T: FromStr>(given: &mut Given, key: &'static str) -> Result<Option<T>, UrlError> {
    let parsed = given.remove(key).map(|text| text.parse());
    parsed.transpose().map_err(|_| UrlError::NotANumber(key))
}

fn choice<T: Copy>(
    given: &mut Given,
    key: &'static str,
    choices: &[(&'static str, T)],
) -> Result<Option<T>, UrlError> {
    let Some(text) = given.remove(key) else {
        return Ok(None);
    };
    match choose(&text, choices, |(name, _)| name) {
        Ok((_, chosen)) => Ok(Some(chosen)),
        Err(why) => Err(UrlError::BadChoice(key, why)),
    }
}

impl fmt::Display for UrlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed => f.write_str(
                "the database URL must look like postgres://user:password@host:5432/name; \
                 percent-encode the password",
            ),
            Self::UnknownParameter => f.write_str(
                "in the database URL, the parameters may be host, port, user, password, dbname, \
                 sslmode, sslrootcert, channel_binding, connect_timeout, options and application_name",
            ),
            Self::SeveralHosts => f.write_str("in the database URL, only one host may be named"),
            Self::BadHost => f.write_str("in the database URL, the host is not a name or an address"),
            Self::NotANumber(key) => write!(f, "in the database URL, {key} is not a number in range"),
            Self::BadChoice(key, why) => write!(f, "for the database, {key} {why}"),
            Self::NoUser => f.write_str("the database URL names no user"),
            Self::WeakModeForSystemRoots => {
                f.write_str("for the database, sslrootcert=system needs sslmode=verify-full")
            }
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.server {
            Server::Host(host) => write!(f, "PostgreSQL at {host}:{}", self.port),
            Server::Socket(folder) => write!(f, "PostgreSQL at {}", folder.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_libpq_reads_them() {
        let full = Target::parse(
            " postgresql://ann:p%40s+s@[::1]:6543/hub?sslmode=require&sslrootcert=/ca.pem\n",
        )
        .unwrap();
        assert_eq!(
            (&*full.user, full.password.as_deref(), &*full.database),
            ("ann", Some("p@s+s"), "hub")
        );
        assert_eq!(
            (full.to_string(), full.ssl_mode),
            ("PostgreSQL at [::1]:6543".into(), SslMode::VerifyCa)
        );
        for url in [
            "postgres://ann@/?host=/run/pg",
            "postgres://ann@%2Frun%2Fpg",
        ] {
            let local = Target::parse(url).unwrap();
            assert_eq!(
                (local.server, &*local.database),
                (Server::Socket("/run/pg".into()), "ann")
            );
        }
    }

    #[test]
    fn the_environment_counts_where_the_url_is_silent_and_system_roots_need_a_name() {
        let mode = |query: &str, variable: &str| {
            let url = format!("postgres://ann@db.example/hub?{query}");
            let in_environment = |name: &str| (name == "PGSSLMODE").then(|| variable.into());
            Target::parse_with(&url, in_environment)
                .ok()
                .map(|it| it.ssl_mode)
        };
        assert_eq!(mode("", ""), Some(SslMode::VerifyFull));
        assert_eq!(mode("", "prefer"), Some(SslMode::Prefer));
        assert_eq!(mode("sslmode=prefer", ""), Some(SslMode::Prefer));
        for host in ["localhost", "127.0.0.2", "::1", "/run/pg"] {
            assert_eq!(mode(&format!("host={host}"), ""), Some(SslMode::Prefer));
        }
        assert_eq!(
            mode("sslmode=require", "verify-full"),
            Some(SslMode::Require)
        );
        assert_eq!(mode("sslrootcert=system", ""), Some(SslMode::VerifyFull));
        assert_eq!(mode("sslrootcert=system", "require"), None);
        assert_eq!(mode("sslrootcert=system&sslmode=require", ""), None);
        assert_eq!(mode("sslmode=verify-ca&sslrootcert=system", ""), None);
    }

    #[test]
    fn a_refusal_never_shows_the_password() {
        for url in [
            "mysql://a:secret@h/d",
            "postgres://a:secret/x@h/d",
            "postgres://a:secret?x@h/d",
            "postgres://a:secret@h:port/d",
            "postgres://a:secret@h,i/d",
            "postgres://a:secret%00@h/d",
            "postgres://a@h/d?pasword=secret",
            "host=h password=secret",
        ] {
            assert!(
                !Target::parse(url)
                    .err()
                    .unwrap()
                    .to_string()
                    .contains("secret"),
                "{url}"
            );
        }
    }
}
