//! The macOS mode: builds a profile for `sandbox-exec` that denies whatever it does not allow by
//! name.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::file_rules::FileRules;

/// The last rule that matches decides. Left out on purpose: Apple Events and `lsopen`, which start
/// programs outside; Unix sockets; and `com.apple.trustd.agent`, which fetches URLs that a
/// certificate names.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow file-read* file-write* file-ioctl file-map-executable)
(allow pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read)
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp.") (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfiles" "kern.maxfilesperproc" "kern.maxproc"
    "kern.ngroups" "kern.secure_kernel" "kern.usrstack64" "kern.version" "sysctl.proc_cputype" "vm.loadavg"))
(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper") (global-name "com.apple.logd") (global-name "com.apple.system.logger")
  (global-name "com.apple.PowerManagement.control") (global-name "com.apple.SecurityServer"))
"#;

/// Closes all to writing but the usual devices. The folders that stay open follow it.
const ONLY_DEVICES: &str = r#"(deny file-write*)
(allow file-write-data (literal "/dev/null" "/dev/zero" "/dev/random" "/dev/urandom" "/dev/tty" "/dev/ptmx"
  "/dev/stdout" "/dev/stderr" "/dev/dtracehelper") (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
"#;

/// The same command, under the profile. Paths go in as parameters, so no name can be read as a
/// rule.
pub fn wrap(command: &Command, rules: &FileRules, proxy_port: u16) -> Command {
    let mut wrapped = Command::new("/usr/bin/sandbox-exec");
    let mut profile = BASE.to_owned();
    profile += &format!("(allow network-outbound (remote ip \"localhost:{proxy_port}\"))\n");
    if let Some(folders) = &rules.writable {
        profile += ONLY_DEVICES;
        for (index, folder) in folders.iter().enumerate() {
            define(&mut wrapped, &format!("OPEN_{index}"), folder);
            profile += &format!("(allow file-write* (subpath (param \"OPEN_{index}\")))\n");
            // Or it could be replaced by a link, which the next job would follow.
            profile += &format!("(deny file-write-unlink (literal (param \"OPEN_{index}\")))\n");
        }
    }
    let with_parents = rules
        .hidden
        .iter()
        .flat_map(|path| path.ancestors().enumerate());
    for (index, (height, path)) in with_parents.enumerate() {
        let name = format!("FOLDER_{index}");
        define(&mut wrapped, &name, path);
        if height == 0 {
            profile += &format!("(deny file-read* file-write* (subpath (param \"{name}\")))\n");
        }
        // Renaming a parent would move a hidden path out from under its rule. A rule on these two
        // operations by name outranks one on `file-write*`, so the path itself needs it too.
        let extent = if height == 0 { "subpath" } else { "literal" };
        profile +=
            &format!("(deny file-write-unlink file-write-create ({extent} (param \"{name}\")))\n");
    }
    wrapped
        .args(["-p", &profile, "--"])
        .arg(command.get_program())
        .args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapped.env(name, value),
            None => wrapped.env_remove(name),
        };
    }
    if let Some(cwd) = command.get_current_dir() {
        wrapped.current_dir(cwd);
    }
    wrapped
}

/// Passes a path as a parameter of the profile.
fn define(sandbox_exec: &mut Command, parameter: &str, path: &Path) {
    let mut definition = OsString::from(format!("{parameter}="));
    definition.push(path);
    sandbox_exec.arg("-D").arg(definition);
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOME: &str = r#"/Users/a") (allow default) ;/state"#;

    fn rules(hidden: &[&str], writable: Option<&str>) -> FileRules {
        FileRules {
            home: HOME.into(),
            hidden: hidden.iter().map(Into::into).collect(),
            writable: writable.map(|folder| vec![folder.into()]),
        }
    }

    fn wrapped() -> (Command, Vec<String>) {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "echo"])
            .env("KEPT", "1")
            .env_remove("SECRET")
            .current_dir("/work");
        let wrapped = wrap(&shell, &rules(&[HOME], None), 4711);
        let args = wrapped
            .get_args()
            .map(|arg| arg.to_str().unwrap().to_owned())
            .collect();
        (wrapped, args)
    }

    #[test]
    fn the_profile_opens_only_the_proxys_port_and_ends_by_closing_the_state_folder() {
        let profile = &wrapped().1[9];
        assert!(profile.starts_with("(version 1)\n(deny default)\n"));
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
        assert_eq!(profile.matches("network").count(), 1);
        assert_eq!(
            profile.strip_prefix(BASE).unwrap(),
            r#"(allow network-outbound (remote ip "localhost:4711"))
(deny file-read* file-write* (subpath (param "FOLDER_0")))
(deny file-write-unlink file-write-create (subpath (param "FOLDER_0")))
(deny file-write-unlink file-write-create (literal (param "FOLDER_1")))
(deny file-write-unlink file-write-create (literal (param "FOLDER_2")))
(deny file-write-unlink file-write-create (literal (param "FOLDER_3")))
"#
        );
        for way_out in [
            "appleevent",
            "lsopen",
            "trustd",
            "unix-socket",
            "procargs",
            "allow default",
        ] {
            assert!(!profile.contains(way_out), "{way_out}");
        }
    }

    #[test]
    fn writable_folders_are_opened_after_all_is_closed_and_before_the_hidden_paths_are() {
        let rules = rules(&[HOME, "/Users/b/.ssh"], Some("/Users"));
        let wrapped = wrap(&Command::new("sh"), &rules, 1);
        let args: Vec<_> = wrapped
            .get_args()
            .map(|arg| arg.to_str().unwrap())
            .collect();
        assert_eq!(args[..2], ["-D", "OPEN_0=/Users"]);
        let profile = args[args.len() - 3];
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
        let places = [
            "(deny file-write*)",
            r#"(allow file-write* (subpath (param "OPEN_0")))"#,
            r#"(deny file-read* file-write* (subpath (param "FOLDER_0")))"#,
            r#"(deny file-read* file-write* (subpath (param "FOLDER_4")))"#,
            r#"(deny file-write-unlink file-write-create (literal (param "FOLDER_5")))"#,
        ];
        assert!(args.contains(&"FOLDER_4=/Users/b/.ssh") && args.contains(&"FOLDER_5=/Users/b"));
        assert!(places.map(|rule| profile.find(rule).unwrap()).is_sorted());
    }

    #[test]
    fn paths_are_parameters_and_the_command_is_unchanged() {
        let (command, args) = wrapped();
        assert_eq!(command.get_program(), "/usr/bin/sandbox-exec");
        assert_eq!(args[..2], ["-D".into(), format!("FOLDER_0={HOME}")]);
        assert_eq!(
            args[4..9],
            ["-D", "FOLDER_2=/Users", "-D", "FOLDER_3=/", "-p"]
        );
        assert_eq!(args[10..], ["--", "/bin/sh", "-c", "echo"]);
        let env: Vec<_> = command.get_envs().collect();
        assert_eq!(
            env,
            [
                ("KEPT".as_ref(), Some("1".as_ref())),
                ("SECRET".as_ref(), None)
            ]
        );
        assert_eq!(command.get_current_dir(), Some(Path::new("/work")));
    }
}
