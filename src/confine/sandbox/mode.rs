//! The sandbox's modes, and what `doctor` tells users about each. The modes themselves are in
//! `linux` and `seatbelt.rs`.

use std::path::Path;

use serde::{Deserialize, Serialize};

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
                 With \"writable\" it also needs Linux 5.12."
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

    /// The caveats of this mode on this machine, with the state folder at `home`.
    pub fn limits(self, home: &Path) -> Vec<String> {
        let mut limits = Vec::new();
        let real = home.canonicalize().unwrap_or(home.into());
        if let Some(parent) = real
            .parent()
            .filter(|parent| self.blocks_new_entries(parent, &real))
        {
            limits.push(format!(
                "A command cannot create entries directly in {} or a folder above it. \
                 Give the job a cwd elsewhere, or set SI_AGENT_HOME to a folder outside your home.",
                parent.display()
            ));
        }
        if crate::sys::is_root() {
            let limit = "Commands run as root, who can read and write the disk itself: run the \
                         agent as a user of its own.";
            limits.push(limit.into());
        }
        limits
    }

    /// Whether a command cannot create entries directly in `folder`. Under Landlock that holds for
    /// every folder above the state folder `home`, which must be canonical.
    pub(super) fn blocks_new_entries(self, folder: &Path, home: &Path) -> bool {
        self == Self::Landlock
            && folder
                .canonicalize()
                .is_ok_and(|folder| home.starts_with(folder))
    }
}
