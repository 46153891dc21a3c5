//! Finds the installed Chrome, Chromium or Edge, without starting it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use crate::home::Settings;

const CURE: &str = "set SI_AGENT_CHROME, or \"chrome\" in config.json, to the browser's executable";

#[derive(Debug)]
pub enum NotFound {
    /// The settings name this, and it is no executable file.
    Chosen(PathBuf),
    Searched {
        names: &'static [&'static str],
        folders: Vec<PathBuf>,
    },
}

/// The browser's executable: the one in the settings, or else the first found in the usual places.
pub fn find(settings: &Settings) -> Result<PathBuf, NotFound> {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(chosen) = &settings.chrome {
        return find_chosen(chosen, &variable).ok_or_else(|| NotFound::Chosen(chosen.clone()));
    }
    let (folders, names) = places(env::consts::OS, &variable);
    for name in names {
        let mut candidates = folders.iter().map(|folder| folder.join(name));
        if let Some(found) = candidates.find(|path| is_executable(path)) {
            return Ok(found);
        }
    }
    Err(NotFound::Searched { names, folders })
}

fn find_chosen(chosen: &Path, variable: Variable) -> Option<PathBuf> {
    let mut candidates = Vec::new();
    let is_bare_name = chosen.components().count() == 1;
    if is_bare_name {
        let folders = search_path(variable);
        candidates.extend(folders.iter().map(|folder| folder.join(chosen)));
    }
    candidates.push(chosen.to_owned());
    let found = candidates.into_iter().find(|path| is_executable(path))?;
    std::path::absolute(found).ok()
}

impl fmt::Display for NotFound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            NotFound::Chosen(path) => write!(
                f,
                "the chosen browser, {}, is not an executable file; {CURE}",
                path.display()
            ),
            NotFound::Searched { names, folders } => {
                let folders: Vec<_> = folders.iter().map(|path| path.to_string_lossy()).collect();
                write!(
                    f,
                    "no Chrome, Chromium or Edge was found (looked for {} in {}); install one, or {CURE}",
                    names.join(", "),
                    folders.join(", ")
                )
            }
        }
    }
}

/// Looks up an environment variable. Tests pass their own.
type Variable<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// The folders to search, and the names to look for there, best first.
fn places(system: &str, variable: Variable) -> (Vec<PathBuf>, &'static [&'static str]) {
    match system {
        "windows" => {
            let roots = ["ProgramFiles", "ProgramFiles(x86)", "LOCALAPPDATA"]
                .into_iter()
                .filter_map(variable);
            let names = &[
                r"Google\Chrome\Application\chrome.exe",
                r"Chromium\Application\chrome.exe",
                r"Microsoft\Edge\Application\msedge.exe",
            ];
            (roots.map(PathBuf::from).collect(), names)
        }
        "macos" => {
            let own = variable("HOME").map(|home| Path::new(&home).join("Applications"));
            let names = &[
                "Google Chrome.app/Contents/MacOS/Google Chrome",
                "Chromium.app/Contents/MacOS/Chromium",
                "Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
            ];
            (
                [PathBuf::from("/Applications")]
                    .into_iter()
                    .chain(own)
                    .collect(),
                names,
            )
        }
        _ => {
            // Cron's PATH is short, so the usual places are searched whatever it says.
            let usual = [
                "/usr/local/bin",
                "/usr/bin",
                "/opt/google/chrome",
                "/opt/microsoft/msedge",
                "/snap/bin",
            ];
            let mut folders = search_path(variable);
            let missing: Vec<_> = usual
                .map(PathBuf::from)
                .into_iter()
                .filter(|dir| !folders.contains(dir))
                .collect();
            folders.extend(missing);
            let names = &[
                "google-chrome",
                "google-chrome-stable",
                "chromium",
                "chromium-browser",
                "microsoft-edge",
                "microsoft-edge-stable",
            ];
            (folders, names)
        }
    }
}

/// `PATH`, without the entries that depend on the working folder.
fn search_path(variable: Variable) -> Vec<PathBuf> {
    env::split_paths(&variable("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect()
}

fn is_executable(path: &Path) -> bool {
    let Ok(metadata) = path.metadata() else {
        return false;
    };
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o111 == 0 {
        return false;
    }
    metadata.is_file()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_system_is_searched_in_its_usual_places() {
        let variable = |name: &str| match name {
            "PATH" => Some("relative".into()),
            "ProgramFiles" => None,
            _ => Some(format!("/{name}").into()),
        };
        let folders = |system| places(system, &variable).0;
        assert_eq!(
            folders("windows"),
            ["/ProgramFiles(x86)", "/LOCALAPPDATA"].map(PathBuf::from)
        );
        assert_eq!(
            folders("macos"),
            ["/Applications", "/HOME/Applications"].map(PathBuf::from)
        );
        assert_eq!(
            folders("linux")[..2],
            ["/usr/local/bin", "/usr/bin"].map(PathBuf::from)
        );
    }
}
