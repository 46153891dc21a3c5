//! Reads the managed policies that an administrator has set for the browser, as far as they affect
//! us. They are only read, to explain a failure or to refuse a job, and never changed or bypassed.
//!
//! They are read where each system keeps them. Those that come from a cloud console cannot be read,
//! so a policy that stops the browser is also known by what the browser says.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fmt, fs};

use serde_json::Value;

use crate::read::data::json_ld;

/// A policy under which the browser cannot be driven.
#[derive(Debug)]
pub struct KnownPolicy {
    name: &'static str,
    /// The values that forbid it. The registry has 0 for `false`.
    values: &'static [&'static str],
    /// Text that the browser prints or answers when the policy stops it.
    symptom: &'static str,
    /// What the policy does, in words for the error message.
    effect: &'static str,
}

static KNOWN_POLICIES: [KnownPolicy; 4] = [
    KnownPolicy {
        name: "HeadlessMode",
        values: &["2"],
        symptom: "Headless mode is disallowed",
        effect: "forbids it to run without a window",
    },
    KnownPolicy {
        name: "RemoteDebuggingAllowed",
        values: &["false", "0"],
        symptom: "remote debugging is disallowed",
        effect: "forbids other programs to drive it",
    },
    KnownPolicy {
        name: "IncognitoModeAvailability",
        values: &["2"],
        symptom: "Failed to open a new tab",
        effect: "forces incognito mode, in which no tab can be opened for us",
    },
    KnownPolicy {
        name: "DeveloperToolsAvailability",
        values: &["2"],
        symptom: "Not allowed",
        effect: "keeps DevTools out of its tabs",
    },
];

/// Each of these outranks the proxy on the browser's command line.
const PROXY: [&str; 4] = [
    "ProxySettings",
    "ProxyMode",
    "ProxyServerMode",
    "ProxyOverrideRules",
];

const WEBRTC: [&str; 2] = ["WebRtcIPHandling", "WebRtcIPHandlingUrl"];

#[derive(Default)]
pub struct Policies(BTreeMap<String, Policy>);

struct Policy {
    value: String,
    source: String,
}

/// A policy that prevents what a job needs.
#[derive(Debug)]
pub struct BlockingPolicy {
    name: &'static str,
    /// The file or registry key, if we could read it.
    source: Option<String>,
    effect: &'static str,
}

/// Where a browser's policies are on each system.
struct Vendor {
    /// A part of its executable's path.
    word: &'static str,
    folders: &'static [&'static str],
    bundle: &'static str,
    registry_key: &'static str,
}

const VENDORS: [Vendor; 3] = [
    Vendor {
        word: "edge",
        folders: &["/etc/opt/edge"],
        bundle: "com.microsoft.Edge",
        registry_key: r"Microsoft\Edge",
    },
    Vendor {
        word: "chromium",
        folders: &["/etc/chromium", "/etc/chromium-browser"],
        bundle: "org.chromium.Chromium",
        registry_key: "Chromium",
    },
    Vendor {
        word: "chrome",
        folders: &["/etc/opt/chrome"],
        bundle: "com.google.Chrome",
        registry_key: r"Google\Chrome",
    },
];

impl Policies {
    /// Reads the policies of the vendor that the executable's path names. If it names none, as with
    /// a wrapper script, those of every vendor count.
    pub fn of(executable: &Path) -> Policies {
        let path = executable.to_string_lossy().to_lowercase();
        let named = VENDORS.iter().find(|vendor| path.contains(vendor.word));
        let mut policies = Policies::default();
        for vendor in named.map_or(&VENDORS[..], std::slice::from_ref) {
            match env::consts::OS {
                "windows" => policies.read_registry(vendor),
                "macos" => policies.read_preferences(vendor),
                _ => policies.read_folders(vendor),
            }
        }
        policies
    }

    /// The policy at fault, for a browser that did not start and gave this `output`.
    pub fn find_cause(&self, output: &str) -> Option<BlockingPolicy> {
        let policy = with_symptom(output)
            .or_else(|| KNOWN_POLICIES.iter().find(|policy| self.is_set(policy)))?;
        Some(self.blocking_policy(policy.name, policy.effect))
    }

    fn is_set(&self, policy: &KnownPolicy) -> bool {
        let found = self.0.get(policy.name);
        found.is_some_and(|found| policy.values.contains(&found.value.as_str()))
    }

    /// A policy that makes the browser ignore the proxy that we give it.
    pub fn proxy_override(&self) -> Option<BlockingPolicy> {
        let name = PROXY.into_iter().find(|name| self.0.contains_key(*name))?;
        Some(self.blocking_policy(name, "overrides the agent's proxy settings"))
    }

    /// A policy under which a page could send something past our proxy.
    pub fn way_around_proxy(&self) -> Option<BlockingPolicy> {
        for name in WEBRTC {
            if let Some(policy) = self.0.get(name)
                && policy.value != "disable_non_proxied_udp"
            {
                return Some(self.blocking_policy(name, "lets WebRTC go around the agent's proxy"));
            }
        }
        self.proxy_override()
    }

    fn blocking_policy(&self, name: &'static str, effect: &'static str) -> BlockingPolicy {
        BlockingPolicy {
            name,
            source: self.0.get(name).map(|policy| policy.source.clone()),
            effect,
        }
    }

    fn read_folders(&mut self, vendor: &Vendor) {
        for folder in vendor.folders {
            let entries = fs::read_dir(Path::new(folder).join("policies/managed"));
            let entries = entries.into_iter().flatten().flatten();
            let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
            // Of two files, the later name wins.
            files.sort();
            for file in files {
                // The browser runs as our user, so it cannot read such a file either.
                let Ok(bytes) = fs::read(&file) else {
                    continue;
                };
                let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
                self.add_json(&text, &file.display().to_string());
            }
        }
    }

    fn read_preferences(&mut self, vendor: &Vendor) {
        let file = format!("/Library/Managed Preferences/{}.plist", vendor.bundle);
        if Path::new(&file).exists() {
            let json = stdout_of("/usr/bin/plutil", &["-convert", "json", "-o", "-", &file]);
            self.add_json(&json, &file);
        }
    }

    fn read_registry(&mut self, vendor: &Vendor) {
        // The machine's policies outrank the user's.
        for hive in ["HKCU", "HKLM"] {
            let key = format!(r"{hive}\SOFTWARE\Policies\{}", vendor.registry_key);
            self.add_registry_listing(&stdout_of("reg.exe", &["query", &key]), &key);
        }
    }

    fn add_json(&mut self, text: &str, source: &str) {
        // The browser tolerates comments and trailing commas, as this reader does.
        let Ok(json) = json_ld::parse(text) else {
            return;
        };
        let Ok(Value::Object(members)) = serde_json::from_str(&json.into_text()) else {
            return;
        };
        for (name, value) in members {
            self.add(&name, value.to_string().trim_matches('"'), source);
        }
    }

    /// Reads the lines `NAME REG_TYPE VALUE` that `reg query` prints.
    fn add_registry_listing(&mut self, listing: &str, source: &str) {
        for line in listing.lines() {
            let words: Vec<_> = line.split_whitespace().collect();
            if let [name, kind, value, ..] = words[..]
                && kind.starts_with("REG_")
            {
                self.add(name, value.trim_start_matches("0x"), source);
            }
        }
    }

    fn add(&mut self, name: &str, value: &str, source: &str) {
        let policy = Policy {
            value: value.to_owned(),
            source: source.to_owned(),
        };
        self.0.insert(name.to_owned(), policy);
    }
}

/// The policy whose effect the browser describes with these words.
pub fn with_symptom(output: &str) -> Option<&'static KnownPolicy> {
    KNOWN_POLICIES
        .iter()
        .find(|policy| output.contains(policy.symptom))
}

/// What a program prints. If it cannot be run, that is logged and no policy is found.
fn stdout_of(program: &str, args: &[&str]) -> String {
    match Command::new(program).args(args).output() {
        Ok(output) => String::from_utf8_lossy(&output.stdout).into_owned(),
        Err(error) => {
            log::warn!("cannot run {program} to read the browser's policies: {error}");
            String::new()
        }
    }
}

impl fmt::Display for BlockingPolicy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.source {
            Some(source) => write!(f, "the browser's policy {}, in {source},", self.name)?,
            None => write!(f, "it seems that the browser's policy {}", self.name)?,
        }
        write!(
            f,
            " {}. Ask the machine's administrator to lift it, or choose a browser that it does not \
             cover with SI_AGENT_CHROME",
            self.effect
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_forbidding_value_is_blamed_and_the_browsers_own_words_come_first() {
        let mut policies = Policies::default();
        policies.add_json(
            r#"{"HeadlessMode": 1, /* ours */ "ProxySettings": {},}"#,
            "a.json",
        );
        assert!(policies.find_cause("it has exited").is_none());
        assert_eq!(policies.proxy_override().unwrap().name, "ProxySettings");

        let listing =
            "\r\nHKEY_LOCAL_MACHINE\\X\r\n    RemoteDebuggingAllowed    REG_DWORD    0x0\r\n";
        policies.add_registry_listing(listing, "HKLM");
        let blamed = policies.find_cause("it has exited").unwrap().to_string();
        assert!(
            blamed.contains("RemoteDebuggingAllowed, in HKLM,"),
            "{blamed}"
        );
        let blamed = policies.find_cause("Not allowed").unwrap().to_string();
        assert!(
            blamed.starts_with("it seems that the browser's policy DeveloperToolsAvailability")
        );
    }
}
