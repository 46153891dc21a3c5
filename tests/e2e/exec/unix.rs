//! Commands under `/bin/sh`. These checks also run in each sandbox mode.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::process::Command;

use serde_json::json;

use super::{device, printed, shell};
use crate::support::*;

/// Makes a test of each named function, which takes a new device.
#[macro_export]
macro_rules! on_each {
    ($device:expr => $($module:ident :: $check:ident),+ $(,)?) => {
        $(#[test] fn $check() { $module::$check($device) })+
    };
}

/// The checks that hold with and without a sandbox.
#[macro_export]
macro_rules! commands_behave {
    ($device:expr) => {
        use $crate::exec::unix as commands;
        $crate::on_each!($device =>
            commands::exit_codes_signals_and_output_are_data,
            commands::it_gets_the_agents_folder_and_environment_but_no_secret_or_input,
            commands::output_past_the_limit_is_read_and_dropped,
            commands::a_timeout_stops_the_whole_tree_and_keeps_the_output,
            commands::an_interrupt_lets_it_tidy_up_and_keeps_the_output,
            commands::what_the_shell_started_has_its_time_to_tidy_up_too,
            commands::output_on_its_way_through_another_process_is_waited_for,
            commands::it_dies_with_the_agent_and_never_runs_again,
        );
    };
}

mod unconfined {
    commands_behave!(super::device());
}

/// Tells whether any process of a command lives, in whatever namespace: all hold the writing end of a FIFO.
pub struct Tether {
    fifo: File,
    /// Shell code that takes the FIFO, leaves a process that ignores SIGTERM, and says when that is running.
    pub hold: String,
    /// Shell code that lasts as long as the test.
    pub linger: String,
}

impl Tether {
    pub fn new(device: &Device) -> Tether {
        let path = device.path("work/tether");
        fs::create_dir_all(device.path("work")).unwrap();
        fs::set_permissions(device.path("work"), PermissionsExt::from_mode(0o777)).unwrap();
        assert!(
            Command::new("mkfifo")
                .args(["-m", "666"])
                .arg(&path)
                .status()
                .unwrap()
                .success()
        );
        let fifo = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(&path)
            .unwrap();
        let path = path.display();
        let linger = format!("while [ -p {path} ]; do sleep 1; done");
        // Only Linux can find a process that has left its session and lost its parent.
        let detach = if cfg!(target_os = "linux") {
            "setsid"
        } else {
            ""
        };
        let stray =
            format!("({detach} sh -c 'trap \"\" TERM; echo >&9; : >{path}.up; {linger}' &)");
        Tether {
            fifo,
            hold: format!("exec 9>{path}; {stray}; until [ -e {path}.up ]; do sleep 0.05; done"),
            linger,
        }
    }

    pub fn await_start(&self) {
        wait_until("the command starts", || {
            matches!((&self.fifo).read(&mut [0]), Ok(1))
        });
    }

    /// On Linux the agent sees every process out before it gives the result; macOS can only kill them.
    #[track_caller]
    pub fn assert_ended(&self) {
        assert!(cfg!(target_os = "macos") || !self.is_held());
        wait_until("every process of the command ends", || !self.is_held());
    }

    fn is_held(&self) -> bool {
        (&self.fifo).read_to_end(&mut Vec::new()).is_err()
    }
}

pub fn exit_codes_signals_and_output_are_data(device: Device) {
    let result = device.run(&shell(
        r"printf 'h\303\251 \377'; echo oops >/dev/stderr; exit 137",
    ));
    assert_eq!(
        result,
        json!({"code": 137, "stdout": "hé \u{fffd}", "stderr": "oops\n", "timedOut": false})
    );
    for suicide in [
        "kill -KILL $$",
        "kill -TERM 0",
        "kill -PIPE $$",
        "kill -XFSZ $$",
    ] {
        let result = device.run(&shell(format!(
            "ulimit -c 0; printf before; {suicide}; sleep 5"
        )));
        assert_eq!(
            result,
            json!({"code": null, "stdout": "before", "stderr": "", "timedOut": false}),
            "{suicide}"
        );
    }
}

pub fn it_gets_the_agents_folder_and_environment_but_no_secret_or_input(device: Device) {
    let mut device = device
        .with_env("GREETING", "two words")
        .with_env("SI_AGENT_TOKEN", "secret");
    device = device.with_env("SI_AGENT_DATABASE_URL", "secret");
    // The agent starts with input, and with one more file open.
    device.program.splice(
        ..0,
        [
            "sh",
            "-c",
            r#"exec "$@" <home/config.json 7<home/config.json"#,
            "sh",
        ]
        .map(Into::into),
    );
    let folder = device.folder.path().canonicalize().unwrap();
    let script = r#"cat; (cat <&7) 2>/dev/null; pwd -P; echo "$GREETING${SI_AGENT_TOKEN-}${SI_AGENT_DATABASE_URL-}""#;
    assert_eq!(
        device.run(&shell(script)),
        printed(&format!("{}\ntwo words\n", folder.display()))
    );
    fs::create_dir(device.path("a folder")).unwrap();
    let elsewhere = device.run(&with(shell("pwd -P"), json!({"cwd": "a folder"})));
    assert_eq!(
        elsewhere,
        printed(&format!("{}/a folder\n", folder.display()))
    );
}

pub fn output_past_the_limit_is_read_and_dropped(device: Device) {
    let result = device.run(&shell(
        "yes é | head -n 2000000; yes | head -c 1048576 >&2; exit 5",
    ));
    assert_eq!(
        (&result["code"], &result["truncated"]),
        (&json!(5), &json!(true))
    );
    assert!(result["stdout"] == "é\n".repeat(1 << 19) && result["stderr"] == "y\n".repeat(1 << 19));
    assert!(device.run(&shell("yes | head -c 1048576"))["truncated"].is_null());
}

pub fn a_timeout_stops_the_whole_tree_and_keeps_the_output(device: Device) {
    let tether = Tether::new(&device);
    let script = format!(
        "trap '' TERM; echo so far; {}; {}",
        tether.hold, tether.linger
    );
    let result = device.run(&with(shell(script), json!({"timeoutMs": 3000})));
    assert_eq!(
        result,
        json!({"code": null, "stdout": "so far\n", "stderr": "", "timedOut": true})
    );
    tether.await_start();
    tether.assert_ended();
}

pub fn an_interrupt_lets_it_tidy_up_and_keeps_the_output(device: Device) {
    let tether = Tether::new(&device);
    let script = format!(
        "trap 'echo tidied; exit 0' TERM; {}; {} 2>/dev/null",
        tether.hold, tether.linger
    );
    let agent = device.spawn(&["run", &device.job_file(&shell(script))]);
    tether.await_start();
    agent.signal("INT");
    let result = agent.exits(130).json();
    let seen = ["code", "stdout", "timedOut", "canceled"].map(|field| result[field].clone());
    assert_eq!(
        seen,
        [json!(null), json!("tidied\n"), json!(false), json!(true)]
    );
    tether.assert_ended();
}

pub fn what_the_shell_started_has_its_time_to_tidy_up_too(device: Device) {
    fs::create_dir_all(device.path("work")).unwrap();
    let inner = "trap 'sleep 0.1; echo tidied; exit' TERM; : >work/up$1; sleep 60 & wait";
    fs::write(device.path("work/inner.sh"), inner).unwrap();
    // Only Linux can find a process that has left the shell's group.
    let detach = if cfg!(target_os = "linux") {
        "setsid"
    } else {
        ""
    };
    let script = format!("{detach} sh work/inner.sh 1 & sh work/inner.sh 2; echo never");
    let agent = device.spawn(&["run", &device.job_file(&shell(script))]);
    wait_until("both scripts start", || {
        device.path("work/up1").exists() && device.path("work/up2").exists()
    });
    agent.signal("INT");
    assert_eq!(agent.exits(130).json()["stdout"], "tidied\ntidied\n");
}

pub fn output_on_its_way_through_another_process_is_waited_for(device: Device) {
    let script = "echo late | (sleep 0.1; cat) &";
    assert_eq!(device.run(&shell(script)), printed("late\n"));
}

pub fn it_dies_with_the_agent_and_never_runs_again(device: Device) {
    for signal in ["KILL", "TERM"] {
        let _ = fs::remove_dir_all(device.path("work"));
        let tether = Tether::new(&device);
        let id = device.submit(&shell(format!(
            "echo ran >>work/runs; echo $TMPDIR >work/temp; {}; {}",
            tether.hold, tether.linger
        )));
        let agent = device.spawn(&["once"]);
        tether.await_start();
        agent.signal(signal);
        agent.wait();
        wait_until("every process of the command ends", || !tether.is_held());
        let temp = fs::read_to_string(device.path("work/temp")).unwrap();
        wait_until("its own temporary folder is gone", || {
            !temp.contains("si-exec-") || !fs::exists(temp.trim()).unwrap()
        });
        device.ok(&["once"]);
        assert_eq!(device.job(&id)["state"], "failed");
        assert_eq!(
            fs::read_to_string(device.path("work/runs")).unwrap(),
            "ran\n"
        );
    }
}

#[test]
fn a_background_process_lives_on_and_does_not_hold_up_the_result() {
    let device = device();
    let tether = Tether::new(&device);
    assert_eq!(
        device.run(&shell(format!("{}; echo started", tether.hold))),
        printed("started\n")
    );
    assert!(tether.is_held());
    assert_eq!(
        device.run(&shell("yes >&2 & echo started"))["stdout"],
        "started\n"
    );
}

#[test]
fn a_command_that_kills_or_stops_its_parent_is_still_ended() {
    for signal in ["KILL", "STOP"] {
        let device = device();
        let tether = Tether::new(&device);
        let script = format!(
            "exec 9>work/tether; {} & sleep 0.5; kill -{signal} $PPID; wait",
            tether.linger
        );
        assert!(device.run(&with(shell(script), json!({"timeoutMs": 3000})))["code"].is_null());
        wait_until("every process of the command ends", || !tether.is_held());
    }
}

#[test]
fn a_command_too_long_for_the_system_fails_the_job_with_the_cure() {
    let device = device();
    let ended = device.exits(
        1,
        &[
            "run",
            &device.job_file(&shell(format!(": {}", "a".repeat(3 << 20)))),
        ],
    );
    assert!(
        ended.stderr.contains("put it in a script"),
        "{}",
        ended.stderr
    );
}

#[cfg(target_os = "linux")]
#[test]
fn as_process_1_it_collects_orphans_and_passes_signals_on() {
    let mut device = device();
    let container = [
        "unshare",
        "--map-root-user",
        "--pid",
        "--mount-proc",
        "--kill-child",
    ];
    device.program.splice(..0, container.map(Into::into));
    let orphan = device.submit(&shell("sleep 0.5 & echo $! >orphan"));
    let agent = device.spawn(&["start"]);
    device.program.drain(..container.len());
    device.await_state(&orphan, "done");
    // A zombie keeps its folder in /proc.
    device.await_state(
        &device.submit(&shell(
            "while [ -e /proc/$(cat orphan) ]; do sleep 0.1; done",
        )),
        "done",
    );
    let unshare = agent.child.id();
    let process_1 = fs::read_to_string(format!("/proc/{unshare}/task/{unshare}/children")).unwrap();
    assert!(
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -TERM {process_1}"))
            .status()
            .unwrap()
            .success()
    );
    assert!(matches!(agent.wait().code, Some(0 | 143)));
}

#[test]
fn a_command_that_is_signaled_along_with_the_agent_is_not_done() {
    let device = device();
    let id = device.submit(&shell("echo $$ >pid; exec sleep 60"));
    let agent = device.spawn(&["once"]);
    let pid = || fs::read_to_string(device.path("pid")).unwrap_or_default();
    wait_until("the command starts", || pid().ends_with('\n'));
    agent.signal("TERM");
    // The agent may have ended it already.
    Command::new("sh")
        .arg("-c")
        .arg(format!("kill {}", pid()))
        .output()
        .unwrap();
    agent.exits(143);
    assert_eq!(device.job(&id)["state"], "failed");
}
