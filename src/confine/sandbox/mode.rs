//! The sandbox's modes, and what each needs of a machine. The modes themselves are in
//! `linux` and `seatbelt.rs`.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::file_rules::FileRules;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Namespaces,
    Landlock,
    Seatbelt,
}

impl Mode {
    /// This system's modes, the best first.
    pub const ALL: &[Mode] = if cfg!(target_os = "linux") {
        &[Self::Namespaces, Self::Landlock]
    } else {
        &[Self::Seatbelt]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "seccomp and Landlock",
            Self::Seatbelt => "Seatbelt",
        }
    }

    /// What the user can do when this mode fails the self-check.
    pub fn cure(self) -> &'static str {
        match self {
            Self::Namespaces => {
                "For the namespace mode, allow user namespaces: set the sysctl user.max_user_namespaces above 0, \
                 or on Ubuntu give this binary an AppArmor profile with `userns,` (see docs/security.md). \
                 To confine writes it also needs Linux 5.12."
            }
            Self::Landlock => {
                "The Landlock mode needs Linux 6.2 or later with `landlock` in /sys/kernel/security/lsm, \
                 and the sysctl kernel.yama.ptrace_scope at 0 or 1."
            }
            Self::Seatbelt => {
                "Seatbelt needs /usr/bin/sandbox-exec, and an agent that is not itself in a sandbox."
            }
        }
    }

    /// Whether a command can use Unix sockets that it has made itself.
    pub(super) fn has_unix_sockets(self) -> bool {
        match self {
            #[cfg(target_os = "linux")]
            Self::Namespaces => super::linux::landlock::guards_unix_sockets(),
            _ => false,
        }
    }

    /// Whether a command cannot create entries directly in `folder`, which is canonical. Under Landlock
    /// that holds for every folder above a hidden path.
    pub(super) fn blocks_new_entries(self, folder: &Path, rules: &FileRules) -> bool {
        self == Self::Landlock && rules.hidden.iter().any(|path| path.starts_with(folder))
    }
}
