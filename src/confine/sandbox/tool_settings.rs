//! Makes curl, git, npm and pip work in the sandbox without any setting by the user. It sets
//! variables that name the proxy and outrank each tool's own settings, and creates folders that a
//! tool could not create for itself. None of this confines anything.

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use super::step::{StepError, step};
use super::temp_folder::TempFolder;
use super::{Mode, SandboxOptions};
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
/// What a first run of npm or pip makes in the user's home, parents first.
const TOOL_FOLDERS: [&str; 7] = [
    ".npm",
    ".cache",
    ".config",
    ".local",
    ".local/bin",
    ".local/lib",
    ".local/share",
];

/// The variables that move the caches of npm and pip, each with its folder's name.
const CACHES: [(&str, &str); 2] = [
    ("npm_config_cache", "npm-cache"),
    ("PIP_CACHE_DIR", "pip-cache"),
];

/// Must live as long as the command, because it owns the temporary folder.
#[derive(Default)]
pub struct ToolSettings {
    /// Made only if it is needed.
    temp_folder: Option<TempFolder>,
    /// The command cannot write in the system's temporary folder, so it gets another.
    replaces_temp: bool,
    /// The command cannot write in the usual caches of npm and pip.
    replaces_caches: bool,
    configures_pip: bool,
    /// The user's own settings file for curl, if there is one.
    curlrc: Option<PathBuf>,
    /// The value for `no_proxy`.
    exceptions: String,
}

impl ToolSettings {
    /// Must come before the confinement, since Landlock grants only folders that exist.
    pub fn prepare(mode: Mode, home: &Path, options: &SandboxOptions) -> Result<Self, StepError> {
        let confines_writes = options.writable.is_some();
        if !confines_writes {
            create_tool_folders(mode, home);
        }
        let mut this = Self {
            temp_folder: None,
            replaces_temp: confines_writes || mode.blocks_new_entries(&env::temp_dir(), home),
            replaces_caches: confines_writes,
            configures_pip: mode == Mode::Seatbelt,
            curlrc: users_curlrc(),
            exceptions: exceptions(mode, options.access),
        };
        if confines_writes || options.needs_temp_folder {
            this.temp_folder = Some(step("making a temporary folder", TempFolder::create())?);
        } else if this.replaces_temp || this.configures_pip || this.curlrc.is_some() {
            // Most commands work without it, so a failure is only a warning.
            match TempFolder::create() {
                Ok(temp_folder) => this.temp_folder = Some(temp_folder),
                Err(error) => {
                    let warning =
                        format!("cannot make a temporary folder for the command: {error}");
                    options.warnings.add("tool settings", warning);
                }
            }
        }
        Ok(this)
    }

    pub fn temp_folder(&self) -> Option<&Path> {
        self.temp_folder.as_ref().map(TempFolder::path)
    }

    /// Sets the variables on `command`. Those that the job has set stay, except for the proxy's.
    pub fn apply(&self, command: &mut Command, proxy_url: &str) -> io::Result<()> {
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
        let Some(temp_folder) = self.temp_folder() else {
            return Ok(());
        };
        if self.replaces_temp {
            set_default(command, "TMPDIR", temp_folder);
        }
        if self.replaces_caches {
            for (name, folder) in CACHES {
                set_default(command, name, &temp_folder.join(folder));
            }
        }
        if self.configures_pip {
            configure_pip(command, temp_folder)?;
        }
        if let Some(users) = &self.curlrc {
            self.configure_curl(command, temp_folder, users, proxy_url)?;
        }
        Ok(())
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

/// Under Landlock a command may be unable to create entries directly in the user's home, so the
/// folders that tools expect there are created beforehand.
fn create_tool_folders(mode: Mode, home: &Path) {
    let Some(user_home) = variable("HOME") else {
        return;
    };
    for folder in TOOL_FOLDERS.map(|name| user_home.join(name)) {
        if folder
            .parent()
            .is_some_and(|parent| mode.blocks_new_entries(parent, home))
        {
            let _ = DirBuilder::new().mode(0o700).create(folder);
        }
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
