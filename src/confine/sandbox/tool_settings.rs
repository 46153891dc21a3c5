//! Makes curl, git, npm, pip and Java work in the sandbox without any setting by the user. It sets
//! variables that name the proxy and outrank each tool's own settings, and moves the tools' temporary
//! files and caches to the job's private folder. None of this confines anything.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use super::Mode;
use super::temp_folder::TempFolder;
use crate::confine::process::changed_variable;
use crate::rules::policy::{Access, Host};

/// In lower case: the variables that name a proxy, and those that name exceptions.
const PROXY: [&str; 5] = [
    "http_proxy",
    "https_proxy",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "pip_proxy",
];
const EXCEPTIONS: [&str; 2] = ["no_proxy", "npm_config_noproxy"];
const DROPPED: [&str; 2] = ["all_proxy", "ftp_proxy"];

/// The variables that move the caches of npm and pip, each with its folder's name.
const CACHES: [(&str, &str); 2] = [
    ("npm_config_cache", "npm-cache"),
    ("PIP_CACHE_DIR", "pip-cache"),
];

/// Must live as long as the command, because it owns the temporary folder.
pub struct ToolSettings {
    temp_folder: TempFolder,
    configures_pip: bool,
    /// The user's own settings file for curl, if there is one.
    curlrc: Option<PathBuf>,
    /// The value for `no_proxy`.
    exceptions: String,
    /// Whether Java reaches loopback by itself. It can exempt only all of loopback, or none of it.
    java_keeps_loopback: bool,
}

impl ToolSettings {
    pub fn new(mode: Mode, temp_folder: TempFolder, access: &Access) -> ToolSettings {
        ToolSettings {
            temp_folder,
            configures_pip: mode == Mode::Seatbelt,
            curlrc: users_curlrc(),
            exceptions: exceptions(mode, access),
            java_keeps_loopback: mode == Mode::Namespaces && !access.lists_loopback(),
        }
    }

    pub fn temp_folder(&self) -> &Path {
        self.temp_folder.path()
    }

    /// Sets the variables on `command`. Those that the job has set stay, except for the proxy's.
    pub fn apply(&self, command: &mut Command, proxy_url: &str, port: u16) -> io::Result<()> {
        let mut so_far: Vec<_> = env::vars_os().collect();
        for (name, value) in command.get_envs() {
            so_far.extend(value.map(|value| (name.to_owned(), value.to_owned())));
        }
        for (name, value) in variables(so_far.into_iter(), proxy_url, &self.exceptions) {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let temp_folder = self.temp_folder();
        set_default(command, "TMPDIR", temp_folder);
        for (name, folder) in CACHES {
            set_default(command, name, &temp_folder.join(folder));
        }
        self.configure_java(command, port);
        if self.configures_pip {
            configure_pip(command, temp_folder)?;
        }
        if let Some(users) = &self.curlrc {
            self.configure_curl(command, temp_folder, users, proxy_url)?;
        }
        Ok(())
    }

    /// Java reads neither the proxy variables nor `TMPDIR`, only its own properties. Of two settings of
    /// one property, the later wins.
    fn configure_java(&self, command: &mut Command, port: u16) {
        const VARIABLE: &str = "JAVA_TOOL_OPTIONS";
        let mut options = OsString::new();
        // There is no way to escape the quotation mark.
        if let Some(folder) = self.temp_folder().to_str().filter(|it| !it.contains('"')) {
            options.push(format!("-Djava.io.tmpdir=\"{folder}\" "));
        }
        let given = changed_variable(command, VARIABLE).map(OsString::from);
        if let Some(own) = given.or_else(|| env::var_os(VARIABLE)) {
            options.push(own);
        }
        for scheme in ["http", "https"] {
            options.push(format!(
                " -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"
            ));
        }
        // Java adds all of loopback to any list that is not empty.
        let exceptions = if self.java_keeps_loopback {
            "localhost"
        } else {
            ""
        };
        options.push(format!(" -Dhttp.nonProxyHosts={exceptions}"));
        // Otherwise it connects to the IPv6 form of the proxy's address, which Seatbelt refuses.
        options.push(" -Djava.net.preferIPv4Stack=true");
        command.env(VARIABLE, options);
    }

    /// No variable outranks a proxy in curl's own file, so curl gets a file that reads that one
    /// first.
    fn configure_curl(
        &self,
        command: &mut Command,
        temp_folder: &Path,
        users: &Path,
        proxy_url: &str,
    ) -> io::Result<()> {
        let mut file = File::create_new(temp_folder.join(".curlrc"))?;
        file.write_all(b"config = \"")?;
        file.write_all(&quote_for_curl(users))?;
        writeln!(file, "\"\nproxy = \"{proxy_url}\"")?;
        writeln!(file, "noproxy = \"{}\"", self.exceptions)?;
        command.env("CURL_HOME", temp_folder);
        Ok(())
    }
}

/// The hosts that bypass the proxy. In the namespace mode a command has a loopback of its own, and
/// may run servers on it. So loopback names bypass the proxy, unless the allowlist names the
/// machine's own loopback.
fn exceptions(mode: Mode, access: &Access) -> String {
    let mut unlisted = vec!["localhost", "127.0.0.1", "::1"];
    unlisted.retain(|name| Host::parse(name).is_ok_and(|host| !access.lists(&host)));
    if mode == Mode::Namespaces && !unlisted.is_empty() {
        return unlisted.join(",");
    }
    // To npm an empty variable is no variable, and its own exceptions would apply.
    "none.invalid".into()
}

/// Replaces what the agent's environment has, in any letter case, but not what the job has set.
fn set_default(command: &mut Command, name: &str, value: &Path) {
    if changed_variable(command, name).is_some() {
        return;
    }
    for (inherited, _) in env::vars_os() {
        if inherited.eq_ignore_ascii_case(name) {
            command.env_remove(inherited);
        }
    }
    command.env(name, value);
}

/// Puts our `sitecustomize.py` first on Python's path. That file says why.
fn configure_pip(command: &mut Command, temp_folder: &Path) -> io::Result<()> {
    let folder = temp_folder.join(".python");
    fs::create_dir(&folder)?;
    let mut file = File::create_new(folder.join("sitecustomize.py"))?;
    file.write_all(include_bytes!("sitecustomize.py"))?;
    let given = changed_variable(command, "PYTHONPATH").map(OsString::from);
    let mut path = folder.into_os_string();
    if let Some(rest) = given.or_else(|| env::var_os("PYTHONPATH")) {
        path.push(":");
        path.push(rest);
    }
    command.env("PYTHONPATH", path);
    Ok(())
}

/// The changes to the `inherited` environment, in order. `None` removes a variable.
fn variables(
    inherited: impl Iterator<Item = (OsString, OsString)>,
    proxy_url: &str,
    exceptions: &str,
) -> Vec<(String, Option<String>)> {
    let mut changes = Vec::new();
    let mut git_settings = 0u32;
    for (name, value) in inherited {
        let name = name.to_string_lossy();
        let mut ours = PROXY.iter().chain(&EXCEPTIONS).chain(&DROPPED);
        if name == "GIT_CONFIG_COUNT" {
            let count = value.to_string_lossy().parse::<u16>();
            git_settings = count.unwrap_or(0).into();
        } else if ours.any(|ours| name.eq_ignore_ascii_case(ours)) {
            changes.push((name.into_owned(), None));
        }
    }
    let mut set = |name: &str, value: &str| changes.push((name.to_owned(), Some(value.to_owned())));
    for (names, value) in [(&PROXY[..], proxy_url), (&EXCEPTIONS[..], exceptions)] {
        for name in names {
            set(name, value);
            set(&name.to_uppercase(), value);
        }
    }
    set("NODE_USE_ENV_PROXY", "1");
    // Git reads numbered settings from the environment. Ours go after any that are there, and so
    // win.
    for (key, value) in [("http.proxy", proxy_url), ("http.proxyAuthMethod", "basic")] {
        set(&format!("GIT_CONFIG_KEY_{git_settings}"), key);
        set(&format!("GIT_CONFIG_VALUE_{git_settings}"), value);
        git_settings += 1;
    }
    set("GIT_CONFIG_COUNT", &git_settings.to_string());
    changes
}

/// The settings file that curl would read.
fn users_curlrc() -> Option<PathBuf> {
    let places = [
        ("CURL_HOME", ".curlrc"),
        ("XDG_CONFIG_HOME", "curlrc"),
        ("XDG_CONFIG_HOME", ".curlrc"),
        ("HOME", ".curlrc"),
        ("HOME", ".config/curlrc"),
    ];
    places
        .into_iter()
        .filter_map(|(folder, name)| Some(variable(folder)?.join(name)))
        .find(|file| file.is_file())
}

fn variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

fn quote_for_curl(path: &Path) -> Vec<u8> {
    let mut quoted = Vec::new();
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            b'\n' => quoted.extend(b"\\n"),
            _ => quoted.push(byte),
        }
    }
    quoted
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn inherited_proxies_give_way_in_any_letter_case_and_gits_own_settings_stay() {
        let inherited = [
            ("ALL_PROXY", "x"),
            ("Npm_Config_Proxy", "x"),
            ("NO_PROXY", "*"),
            ("GIT_CONFIG_COUNT", "2"),
        ];
        let changes = variables(
            inherited
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
            "url",
            "own",
        );
        let last: HashMap<_, _> = changes
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_deref()))
            .collect();
        assert_eq!([last["ALL_PROXY"], last["Npm_Config_Proxy"]], [None, None]);
        assert_eq!(
            [last["NO_PROXY"], last["https_proxy"], last["PIP_PROXY"]],
            ["own", "url", "url"].map(Some)
        );
        assert_eq!(
            [last["GIT_CONFIG_KEY_2"], last["GIT_CONFIG_COUNT"]],
            ["http.proxy", "4"].map(Some)
        );
        assert!(!last.contains_key("GIT_CONFIG_KEY_1"));
    }
}
