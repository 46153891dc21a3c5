//! The two Linux modes. A machine that lacks something is made with `unshare` or a filter around the agent.

use std::fs;

use serde_json::json;

use super::{allow, defaults as by_default, device, python};
use crate::exec::{printed, shell};
use crate::support::*;

fn launched_by(mut device: Device, launcher: &[&str]) -> Device {
    device.program.splice(..0, launcher.iter().map(Into::into));
    device
}

/// Runs `script` as root of new user and mount namespaces, and the agent after it.
fn after(script: &str, device: Device) -> Device {
    launched_by(
        device,
        &[
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-ec",
            &format!("{script}; exec \"$@\""),
            "sh",
        ],
    )
}

fn without_namespaces(device: Device) -> Device {
    after(
        "for kind in user net mnt pid; do echo 0 >/proc/sys/user/max_${kind}_namespaces; done",
        device,
    )
}

/// A device on which one system call fails with EPERM, as under a container's filter.
fn without_call(number: libc::c_long, device: Device) -> Device {
    with_answer(number, libc::EPERM, device)
}

/// A device on which one system call does nothing, and gives `errno`; 0 claims success.
fn with_answer(number: libc::c_long, errno: i32, device: Device) -> Device {
    let launcher = format!(
        r#"import ctypes, os, struct, sys
steps = (0x20, 0, 0, 0), (0x15, 0, 1, {number}), (6, 0, 0, 0x50000 + {errno}), (6, 0, 0, 0x7FFF0000)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])"#
    );
    launched_by(device, &["python3", "-c", &launcher])
}

/// Root starts the agent as a user who owns the device's folder, and has a copy of the binary there.
fn as_a_user(mut device: Device) -> Device {
    let script = format!(
        "[ -e si-agent ] || cp {AGENT:?} si-agent; chown -R 54321:54321 . 2>/dev/null
         export PATH=/usr/local/bin:/usr/bin:/bin; exec setpriv --reuid 54321 --regid 54321 --clear-groups \"$@\""
    );
    device.program.pop();
    device.program.push(device.path("si-agent").into());
    launched_by(device, &["sh", "-c", &script, "sh"])
}

#[track_caller]
fn diagnosis(device: &Device) -> String {
    let mut doctor = device.command(&["doctor", "--json"]);
    doctor.env("SI_AGENT_CHROME", "no-such-browser");
    let report = Process::start(doctor).wait().json();
    report["sandbox"]["detail"].as_str().unwrap().into()
}

fn a_second_mount_of_the_state_folder_is_closed_too(device: Device) {
    fs::create_dir(device.path("whole disk")).unwrap();
    fs::write(device.path("part"), "").unwrap();
    let device = after(
        "mount --bind . 'whole disk'; mount --bind home/config.json part",
        device,
    );
    let result = device.run(&shell(
        "cat 'whole disk/home/config.json' part 2>/dev/null; ls 'whole disk' | grep -x work",
    ));
    assert_eq!(result, printed("work\n"));
}

mod namespaces {
    use super::*;
    use crate::sandbox::linux as shared;

    crate::sandbox_holds!(crate::sandbox::device());
    crate::on_each!(device() =>
        shared::a_second_mount_of_the_state_folder_is_closed_too,
        by_default::it_writes_in_the_agents_folder_unless_the_users_home_is_in_that,
    );

    #[test]
    fn is_the_first_choice() {
        assert!(diagnosis(&device()).starts_with("the sandbox works, with namespaces"));
    }

    #[test]
    fn the_binary_is_read_only_and_files_move_freely_beside_the_state_folder() {
        let mut device = device();
        assert!(
            std::process::Command::new("cp")
                .arg(AGENT)
                .arg(device.path("agent"))
                .status()
                .unwrap()
                .success()
        );
        device.program = vec![device.path("agent").into()];
        let script = "rm -f agent 2>/dev/null || echo kept; echo made >new && ln new work/link && cat work/link";
        assert_eq!(device.run(&shell(script)), printed("kept\nmade\n"));
    }

    #[test]
    fn works_where_a_container_masks_parts_of_proc() {
        let device = after("mount --bind /dev/null /proc/version", device());
        assert!(diagnosis(&device).starts_with("the sandbox works, with namespaces"));
    }
}

mod landlock {
    use super::*;
    use crate::sandbox::{linux as shared, proxy};

    crate::sandbox_holds!(crate::sandbox::linux::without_namespaces(
        crate::sandbox::device()
    ));
    crate::on_each!(without_namespaces(device()) =>
        shared::a_second_mount_of_the_state_folder_is_closed_too,
        proxy::another_process_cannot_use_the_proxy,
        by_default::it_writes_in_the_agents_folder_unless_the_users_home_is_in_that,
    );

    #[test]
    fn doctor_names_the_step_that_failed_and_the_limit_on_folders() {
        let detail = diagnosis(&without_namespaces(device()));
        assert!(detail.starts_with(
            "the sandbox works, with seccomp and Landlock; namespaces failed at creating namespaces"
        ));
        assert!(
            detail.contains("user.max_user_namespaces")
                && detail.contains("cannot create entries directly in")
        );
    }

    #[test]
    fn a_working_folder_above_the_state_folder_gets_a_warning_and_temporary_files_a_place() {
        let device = without_namespaces(device());
        let job = shell("touch new 2>/dev/null || echo refused; dirname $(mktemp) >work/temp");
        let ended = device.ok(&["run", &device.job_file(&job)]);
        assert_eq!(ended.json(), printed("refused\n"));
        assert!(
            ended.stderr.contains("give the job a cwd elsewhere"),
            "{}",
            ended.stderr
        );
        assert!(!fs::exists(fs::read_to_string(device.path("work/temp")).unwrap().trim()).unwrap());
        assert_eq!(
            device
                .ok(&[
                    "run",
                    &device.job_file(&with(shell("touch new"), json!({"cwd": "work"})))
                ])
                .stderr,
            ""
        );
    }
}

mod as_root {
    use super::*;

    mod namespaces_as_a_user {
        crate::sandbox_holds!(crate::sandbox::linux::as_a_user(crate::sandbox::device()));
    }

    /// As on Ubuntu 24.04, where a user may create namespaces but not use them.
    pub mod landlock_as_a_user {
        use crate::sandbox::linux::{as_a_user, without_call};

        pub fn device() -> crate::support::Device {
            without_call(libc::SYS_mount, as_a_user(crate::sandbox::device()))
        }
        crate::sandbox_holds!(crate::sandbox::linux::as_root::landlock_as_a_user::device());
    }

    #[test]
    fn root_keeps_its_files_but_not_the_kernels_settings() {
        for device in [device(), without_call(libc::SYS_mount, device())] {
            // Opening for appending changes nothing.
            let script =
                "touch work/f && chown 54321 work/f && chmod 0 work/f && cat work/f && id -u
                          (: >>/proc/sys/kernel/domainname) 2>/dev/null || echo refused";
            assert_eq!(device.run(&shell(script)), printed("0\nrefused\n"));
        }
    }
}

mod tools {
    use super::*;

    #[test]
    fn without_a_sandbox_no_command_runs_or_is_claimed() {
        let device = without_namespaces(without_call(libc::SYS_landlock_create_ruleset, device()));
        let refusal = device
            .exits(1, &["run", &device.job_file(&shell("touch work/ran"))])
            .stderr;
        assert!(
            refusal.contains("failed at creating namespaces")
                && refusal.contains("asking the kernel for Landlock")
        );
        let id = device.submit(&shell("touch work/ran"));
        device.ok(&["once"]);
        assert!(
            device.job(&id)["waitingFor"]
                .as_str()
                .unwrap()
                .contains("no sandbox works")
        );
        assert!(!device.path("work/ran").exists());
    }

    #[test]
    fn the_self_check_fails_a_sandbox_that_only_seems_to_be_set_up() {
        let pretending = |call| with_answer(call, 0, device());
        for (device, complaint) in [
            (
                pretending(libc::SYS_mount),
                "namespaces failed at the probe: reading in the state folder: it was allowed",
            ),
            (
                pretending(libc::SYS_seccomp),
                "namespaces failed at the probe: making a",
            ),
            (
                without_namespaces(pretending(libc::SYS_landlock_restrict_self)),
                "Landlock failed at the probe: reading in",
            ),
        ] {
            let detail = diagnosis(&device);
            assert!(detail.contains(complaint), "{detail}");
        }
    }

    #[test]
    fn the_self_check_fails_a_sandbox_whose_files_only_seem_to_be_read_only() {
        let device = with_answer(libc::SYS_mount_setattr, 0, device());
        device.configure(json!({"capabilities": ["exec"], "writable": []}));
        let found = diagnosis(&device);
        assert!(
            found.starts_with("the sandbox works, with seccomp"),
            "{found}"
        );
        assert!(
            found.contains("outside the listed folders: it was allowed"),
            "{found}"
        );

        let device = without_call(libc::SYS_landlock_create_ruleset, device);
        let ended = device.exits(1, &["run", &device.job_file(&shell("echo >work/ran"))]);
        assert!(ended.stderr.contains("\"writable\""), "{}", ended.stderr);
        assert!(!device.path("work/ran").exists());
    }

    #[test]
    fn a_kernel_that_cannot_confine_writes_runs_commands_once_they_are_freed() {
        let old = without_call(libc::SYS_landlock_create_ruleset, device());
        let old = with_answer(libc::SYS_mount_setattr, libc::ENOSYS, old);
        let refusal = old
            .exits(1, &["run", &old.job_file(&shell("echo ran"))])
            .stderr;
        assert!(
            refusal.contains(r#"unless "writable" is ["/"]"#),
            "{refusal}"
        );
        old.configure(json!({"capabilities": ["exec"], "allowlist": [], "writable": ["/"]}));
        assert_eq!(old.run(&shell("echo ran")), printed("ran\n"));
    }

    #[test]
    fn without_a_sandbox_a_secret_for_a_site_makes_commands_wait_and_names_the_cure() {
        let device = without_namespaces(without_call(libc::SYS_landlock_create_ruleset, device()));
        device.configure(json!({"capabilities": ["exec"]}));
        device.set_secret("shop", "made-up", &["--host", "shop.example"]);
        let id = device.submit(&shell("true"));
        device.ok(&["once"]);
        for said in [
            device.job(&id)["waitingFor"].to_string(),
            diagnosis(&device),
        ] {
            assert!(
                said.contains("secret shop") && said.contains("--exec"),
                "{said}"
            );
        }
    }

    #[test]
    fn java_uses_the_proxy_in_namespaces() {
        by_default::java_reaches_an_allowed_host_and_no_other(device());
    }

    #[test]
    fn java_uses_the_proxy_under_landlock() {
        by_default::java_reaches_an_allowed_host_and_no_other(without_namespaces(device()));
    }

    #[test]
    fn a_commands_own_unix_sockets_work_just_where_landlock_can_close_all_others() {
        let version = "import ctypes; print(ctypes.CDLL(None).syscall(444, None, 0, 1) >= 9)";
        let own = "import socket, os
path = os.environ['TMPDIR'] + '/s'
server = socket.socket(socket.AF_UNIX); server.bind(path); server.listen()
socket.socket(socket.AF_UNIX).connect(path)";
        let can_close = device().run(&python(version))["stdout"] == "True\n";
        assert_eq!(device().run(&python(own))["code"] == 0, can_close);
        let without = without_call(libc::SYS_landlock_create_ruleset, device());
        assert_eq!(without.run(&python(own))["code"], 1);
        if can_close {
            let found = diagnosis(&with_answer(libc::SYS_landlock_restrict_self, 0, device()));
            assert!(found.contains("a Unix socket's data got out"), "{found}");
        }
    }

    #[test]
    fn under_writable_shared_memory_is_the_commands_own_in_namespaces() {
        let device = device();
        device.configure(json!({"capabilities": ["exec"], "writable": []}));
        let name = format!("/dev/shm/si-{}", fastrand::u64(..));
        let job = shell(format!("echo a >{name} && cat {name}"));
        assert_eq!(device.run(&job), printed("a\n"));
        assert!(!fs::exists(name).unwrap());
    }

    #[test]
    fn landlock_connects_where_descriptors_cannot_be_taken_as_in_docker() {
        let (device, site) = (
            without_namespaces(without_call(libc::SYS_pidfd_getfd, device())),
            Site::echo(),
        );
        allow(&device, &[&site.host]);
        let code = format!(
            "import urllib.request as u, threading as t; t.Thread(target=lambda: print(u.urlopen('{}').read())).start()",
            site.url("/b")
        );
        assert_eq!(
            device.run(&shell(format!("curl -sS {}", site.url("/a")))),
            printed("/a")
        );
        assert_eq!(device.run(&python(&code)), printed("b'/b'\n"));
    }

    #[test]
    fn a_name_that_leads_to_loopback_needs_its_address_listed() {
        let (device, listed, inner) = (device(), Site::echo(), Site::echo());
        fs::write(
            device.path("hosts"),
            format!(
                "{} a.shop.test\n{} inner.shop.test\n",
                listed.host, inner.host
            ),
        )
        .unwrap();
        fs::write(device.path("switch"), "hosts: files\n").unwrap();
        allow(&device, &["*.shop.test", &listed.host]);
        let device = after(
            "mount --bind hosts /etc/hosts; mount --bind switch /etc/nsswitch.conf",
            device,
        );
        let result = device.run(&shell(format!(
            "curl -sf a.shop.test:{}/a inner.shop.test:{}/b",
            listed.port, inner.port
        )));
        assert_eq!(
            (&result["stdout"], &result["deniedHosts"]),
            (&json!("/a"), &json!(["inner.shop.test"]))
        );
        assert!(inner.all_visits().is_empty());
    }

    #[test]
    fn in_namespaces_a_command_can_use_servers_of_its_own() {
        let code = "import http.server as h, threading as t, urllib.request as u
server = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler); t.Thread(target=server.handle_request).start()
print(u.urlopen(f'http://127.0.0.1:{server.server_port}/work/').status)";
        assert_eq!(device().run(&python(code))["stdout"], "200\n");
    }
}
