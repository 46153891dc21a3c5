//! Turns the settings `hidden` and `writable`, or their defaults, into the real paths that a command
//! cannot reach and those in which it may write. Enforcing them is left to each mode.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::SandboxScope;
use super::writable::{self, Skipped, outermost};
use crate::home::Settings;
use crate::sys;

/// The default of `hidden`, below the user's home. `.npmrc` is not here, as npm finds its registry in it.
const CREDENTIALS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".config/gcloud",
    ".config/gh",
    ".netrc",
    ".git-credentials",
    ".pgpass",
    ".pypirc",
    // The browsers' profiles: as installed on Linux, as a snap or a Flatpak, and on macOS.
    ".config/google-chrome",
    ".config/google-chrome-beta",
    ".config/google-chrome-unstable",
    ".config/chromium",
    ".config/microsoft-edge",
    ".config/microsoft-edge-beta",
    ".config/microsoft-edge-dev",
    ".config/mozilla",
    ".mozilla",
    "snap/chromium",
    "snap/firefox",
    ".var/app/com.google.Chrome",
    ".var/app/org.chromium.Chromium",
    ".var/app/com.microsoft.Edge",
    ".var/app/org.mozilla.firefox",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Chromium",
    "Library/Application Support/Microsoft Edge",
    "Library/Application Support/Firefox",
];
/// The default of `writable`, beside the agent's working folder.
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];

/// All paths are canonical, and in neither list is one inside another.
pub struct FileRules {
    /// The state folder.
    pub home: PathBuf,
    /// The files and folders that can be neither read nor changed. The state folder is in one of them.
    pub hidden: Vec<PathBuf>,
    /// The only folders in which a command may write. `None` frees them all.
    pub writable: Option<Vec<PathBuf>>,
}

impl FileRules {
    /// A job's `private` folder is writable too. Also gives the entries of the setting `writable` that
    /// stay read-only.
    pub fn of(
        home: &Path,
        settings: &Settings,
        private: Option<&Path>,
    ) -> io::Result<(FileRules, Vec<Skipped>)> {
        let home = home.canonicalize()?;
        let user_home = user_home();
        let mut hidden = hidden_paths(settings, user_home.as_deref());
        hidden.push(home.clone());
        let mut rules = FileRules {
            home,
            hidden: outermost(hidden),
            writable: None,
        };
        if SandboxScope::of(settings) == SandboxScope::Network {
            return Ok((rules, Vec::new()));
        }
        let mut entries = match &settings.writable {
            Some(listed) => listed.clone(),
            None => default_writable(user_home.as_deref()),
        };
        entries.extend(private.map(Path::to_owned));
        let opened = writable::open(&entries);
        rules.writable = Some(opened.folders);
        Ok((rules, opened.skipped))
    }

    pub fn hides(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    pub fn lets_write(&self, path: &Path) -> bool {
        let is_inside = |folders: &Vec<PathBuf>| folders.iter().any(|top| path.starts_with(top));
        self.writable.as_ref().is_none_or(is_inside) && !self.hides(path)
    }
}

/// The hidden entries that exist.
fn hidden_paths(settings: &Settings, user_home: Option<&Path>) -> Vec<PathBuf> {
    let entries = match &settings.hidden {
        Some(listed) => listed.clone(),
        None => default_hidden(),
    };
    let mut paths = Vec::new();
    for entry in entries {
        let expanded = match (entry.strip_prefix("~"), user_home) {
            (Ok(rest), Some(user_home)) => user_home.join(rest),
            (Ok(_), None) => continue,
            (Err(_), _) => entry,
        };
        // People turn a file off by linking it to /dev/null, which must stay usable.
        if let Ok(real) = expanded.canonicalize()
            && (real.is_dir() || real.is_file())
        {
            paths.push(real);
        }
    }
    paths
}

fn default_hidden() -> Vec<PathBuf> {
    let moved_config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let moved_config = moved_config.filter(|folder| folder.is_absolute());
    let mut entries = Vec::new();
    for name in CREDENTIALS {
        entries.push(Path::new("~").join(name));
        if let (Some(rest), Some(config)) = (name.strip_prefix(".config/"), &moved_config) {
            entries.push(config.join(rest));
        }
    }
    entries
}

/// The user's home holds what later runs outside the sandbox, such as `.profile`. So a working folder
/// that has the home in it is left out.
fn default_writable(user_home: Option<&Path>) -> Vec<PathBuf> {
    let mut folders = TEMPORARY.map(PathBuf::from).to_vec();
    folders.retain(|folder| folder.is_dir());
    let user_home = user_home.unwrap_or(Path::new("/"));
    let working_folder = env::current_dir().ok();
    folders.extend(working_folder.filter(|folder| !user_home.starts_with(folder)));
    folders
}

/// The user's home, canonical if it exists. A system service may have no `HOME`.
pub fn user_home() -> Option<PathBuf> {
    let named = env::var_os("HOME").map(PathBuf::from);
    // Not `env::home_dir`, which would load the name service's libraries into a static binary.
    let listed = || home_in_passwd(&fs::read("/etc/passwd").ok()?, sys::own_user());
    let home = named.filter(|home| home.is_absolute()).or_else(listed)?;
    Some(home.canonicalize().unwrap_or(home))
}

/// A line is `name:password:user:group:comment:home:shell`.
fn home_in_passwd(passwd: &[u8], user: u32) -> Option<PathBuf> {
    let user = user.to_string();
    passwd.split(|byte| *byte == b'\n').find_map(|line| {
        let fields: Vec<&[u8]> = line.split(|byte| *byte == b':').collect();
        match fields[..] {
            [_, _, id, _, _, home @ [b'/', ..], ..] if id == user.as_bytes() => {
                Some(OsString::from_vec(home.to_vec()).into())
            }
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_the_variable_the_home_is_that_of_the_users_own_line() {
        let passwd =
            b"# a note\nroot:x:0:0::/root:/bin/sh\nann:x:10:0:\xff:/home/ann:\nbob:x:11:0:::";
        let homes = [0, 10, 11, 1].map(|user| home_in_passwd(passwd, user));
        assert_eq!(
            homes,
            [Some("/root".into()), Some("/home/ann".into()), None, None]
        );
    }
}
