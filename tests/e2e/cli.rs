//! Usage, job files, settings and exit statuses.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use std::io::Write;
use std::process::Stdio;

fn commands(device: &Device) -> Vec<String> {
    let overview = device.ok(&["--help"]).stdout;
    let listed = overview
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    listed
        .map(|line| line.split_whitespace().next().unwrap().to_owned())
        .collect()
}

#[test]
fn every_command_has_help_with_an_example_and_a_place_in_the_manual() {
    let device = Device::new(json!({}));
    let (commands, reference) = (
        commands(&device),
        fs::read_to_string(project_file("docs/commands.md")).unwrap(),
    );
    assert!(commands.len() >= 17);
    for command in commands {
        let help = device.ok(&[&command, "--help"]).stdout;
        assert!(
            help.split("Example:")
                .nth(1)
                .unwrap()
                .contains(&format!("si-agent {command}")),
            "{help}"
        );
        assert!(
            reference.contains(&format!("`{command}")),
            "docs/commands.md lacks {command}"
        );
    }
}

#[test]
fn bad_usage_exits_2_with_a_suggestion() {
    let device = Device::new(json!({}));
    for (args, message) in [
        (&["sumbit"][..], "did you mean submit?"),
        (&["jobs", "--jsno"], "did you mean --json?"),
        (&["jobs", "--state", "runing"], "did you mean running?"),
        (&["run"], "usage: si-agent run FILE"),
        (&["run", "absent.json"], "absent.json: "),
        (&["submit", "a", "b", "--wait"], "--wait follows one job"),
        (&["approve", "a b"], "not a host"),
        #[cfg(feature = "hub")]
        (&["serve", "--listen", "0.0.0.0:0"], "need TLS"),
        (&[], "give a command"),
    ] {
        let ended = device.exits(2, args);
        assert!(
            ended.stderr.contains(message) && ended.stdout.is_empty(),
            "{args:?}: {ended:?}"
        );
    }
    for command in ["result", "cancel", "remove"] {
        assert!(
            device
                .exits(1, &[command, "../../x"])
                .stderr
                .contains("there is no job")
        );
    }
}

#[test]
fn a_job_is_read_as_editors_save_it_from_a_file_or_standard_input() {
    let (site, device) = (Site::echo(), Device::new(json!({})));
    let text = format!("\u{feff}{:#}\n", batch([site.url("/é")])).replace('\n', "\r\n");
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(device.path("wide.json"), utf16).unwrap();
    device.ok(&["run", "wide.json", "--out", "out.json"]);
    let mut command = device.command(&["run", "-"]);
    command.stdin(Stdio::piped());
    let mut process = Process::start(command);
    process
        .child
        .stdin
        .take()
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
    let expected = json!([{"id": "0", "status": 200, "body": "/%C3%A9"}]);
    assert_eq!(process.exits(0).json(), expected);
    assert_eq!(
        serde_json::from_slice::<Value>(&fs::read(device.path("out.json")).unwrap()).unwrap(),
        expected
    );
}

#[test]
fn a_wrong_job_or_setting_queues_nothing_and_makes_no_request() {
    let (site, device) = (Site::echo(), Device::new(json!({})));
    let good = device.job_file(&batch([site.url("/")]));
    let bad = device.job_file(&batch([json!(site.url("/")), json!({"url": 7})]));
    assert!(
        device
            .exits(2, &["submit", &good, &bad])
            .stderr
            .contains("input.requests[1].url: must be a string")
    );
    fs::write(device.path("huge.json"), vec![b' '; (64 << 20) + 1]).unwrap();
    assert!(
        device
            .exits(2, &["run", "huge.json"])
            .stderr
            .contains("at most 64 MB")
    );
    device.configure(json!({"allowList": []}));
    for args in [&["run", &good][..], &["submit", &good], &["once"]] {
        assert!(
            device
                .exits(2, args)
                .stderr
                .contains("did you mean allowlist?")
        );
    }
    device.configure(json!({"capabilities": []}));
    assert!(
        device
            .exits(1, &["run", &good, "--out", "out.json"])
            .stderr
            .contains("add \"http\" to \"capabilities\"")
    );
    assert_eq!(
        (
            device.jobs(),
            site.all_visits().len(),
            device.path("out.json").exists()
        ),
        (json!([]), 0, false)
    );
}

#[test]
fn a_message_cannot_steer_the_terminal() {
    let device = Device::new(json!({}));
    let job = device.job_file(&with(batch::<Value>([]), json!({"\u{1b}[2J": 1})));
    let warning = device.ok(&["submit", &job]).stderr;
    assert!(
        warning.contains("input.\\u{1b}[2J: unknown field") && !warning.contains('\u{1b}'),
        "{warning}"
    );
}

#[cfg(unix)]
#[test]
fn out_keeps_the_permissions_of_the_file_that_it_replaces() {
    use std::os::unix::fs::PermissionsExt;
    let device = Device::new(json!({}));
    let path = device.path("out.json");
    fs::write(&path, "old")
        .and_then(|()| fs::set_permissions(&path, PermissionsExt::from_mode(0o640)))
        .unwrap();
    device.ok(&[
        "run",
        &device.job_file(&batch::<Value>([])),
        "--out",
        "out.json",
    ]);
    assert_eq!(fs::read_to_string(&path).unwrap(), "[]\n");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (site, device) = (
        Site::new(|_| Reply::html("a".repeat(1 << 20))),
        Device::new(json!({})),
    );
    let id = device.submit(&batch([site.url("/")]));
    device.ok(&["once"]);
    let mut child = device
        .command(&["result", &id])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let ended = child.wait_with_output().unwrap();
    assert_eq!(
        (ended.status.code(), &ended.stderr[..]),
        (Some(0), &b""[..])
    );
}

#[test]
fn the_example_http_jobs_run() {
    let site = Site::at(&new_host(), None, |visit| match &*visit.path {
        "/shop" => Reply::redirect(301, "/shop/index.html"),
        path => fs::read(project_file(&format!("fixtures/site{path}")))
            .map_or(Reply::status(404), Reply::html),
    });
    let device = Device::new(json!({"allowlist": [site.host]}));
    let run = |name: &str| {
        let text = fs::read_to_string(project_file(&format!("fixtures/jobs/{name}.json"))).unwrap();
        device.run(
            &serde_json::from_str(&text.replace("http://127.0.0.1:8000", &site.origin)).unwrap(),
        )
    };
    assert_eq!(outcomes(&run("http")), ["200", "200", "robots_disallowed"]);
    let results = run("http-options");
    assert_eq!(outcomes(&results), ["200", "network_denied"]);
    assert_eq!(results[0]["finalUrl"], site.url("/shop/index.html"));
}

#[cfg(unix)]
mod unix {
    use super::*;
    use std::os::unix::fs::{FileTypeExt, PermissionsExt};

    #[test]
    fn interrupting_run_gives_the_results_so_far() {
        let (site, device) = (Latch::default().site(), Device::new(json!({})));
        let job = device.job_file(&batch(["/a", "/held", "/c"].map(|path| site.url(path))));
        let process = device.spawn(&["run", &job]);
        site.await_visit("/held");
        process.signal("INT");
        assert_eq!(
            outcomes(&process.exits(130).json()),
            ["200", "canceled", "canceled"]
        );
    }

    #[test]
    fn under_cron_the_home_follows_from_home_alone_and_is_private() {
        let (site, device) = (Site::echo(), Device::new(json!({})));
        let job = device.job_file(&batch([site.url("/")]));
        for args in [&["submit", &job][..], &["once"]] {
            let mut command = device.command(args);
            command
                .env_clear()
                .env("HOME", device.folder.path())
                .env("XDG_STATE_HOME", device.path(args[0]));
            assert_eq!(Process::start(command).exits(0).stderr, "");
        }
        let below = if cfg!(target_os = "macos") {
            "Library/Application Support/si-agent"
        } else {
            ".local/state/si-agent"
        };
        assert_eq!(
            fs::metadata(device.path(below))
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o700
        );
        assert_eq!(site.paths(), ["/"]);
    }

    #[test]
    fn out_writes_into_a_pipe_instead_of_replacing_it() {
        let (device, pipe) = (Device::new(json!({})), "pipe");
        assert!(
            std::process::Command::new("mkfifo")
                .arg(device.path(pipe))
                .status()
                .unwrap()
                .success()
        );
        let process = device.spawn(&["run", &device.job_file(&batch::<Value>([])), "--out", pipe]);
        assert_eq!(fs::read_to_string(device.path(pipe)).unwrap(), "[]\n");
        process.exits(0);
        assert!(
            fs::metadata(device.path(pipe))
                .unwrap()
                .file_type()
                .is_fifo()
        );
    }
}

#[cfg(target_os = "linux")]
mod tools {
    use super::*;
    use std::process::Command;

    fn output(device: &Device, program: &str, args: &[&str]) -> String {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(device.folder.path())
            .env("HOME", device.folder.path())
            .stdin(Stdio::null());
        let ended = Process::start(command).exits(0);
        assert_eq!(ended.stderr, "", "{program}");
        ended.stdout
    }

    #[test]
    fn shells_and_man_read_what_is_generated_for_them() {
        let device = Device::new(json!({}));
        for shell in ["bash", "zsh", "fish"] {
            fs::write(
                device.path(shell),
                device.ok(&["completions", shell]).stdout,
            )
            .unwrap();
        }
        let bash = "source ./bash; COMP_WORDS=(si-agent submit --w); COMP_CWORD=2; _si_agent; echo $COMPREPLY";
        assert_eq!(output(&device, "bash", &["-c", bash]), "--wait\n");
        let zsh =
            "_arguments() { print -l -- $@ }; words=(si-agent submit --w) CURRENT=3; source ./zsh";
        assert!(output(&device, "zsh", &["-c", zsh]).contains("*--wait[Wait for"));
        let fish = "function si-agent; end; source ./fish; complete -C 'si-agent secret rem'";
        assert_eq!(output(&device, "fish", &["-c", fish]), "remove\n");
        fs::write(device.path("si-agent.1"), device.ok(&["manual"]).stdout).unwrap();
        let page = output(
            &device,
            "man",
            &["--warnings", "-E", "ascii", "-l", "si-agent.1"],
        );
        assert!(
            commands(&device)
                .iter()
                .all(|command| page.contains(&format!("si-agent {command}"))),
            "{page}"
        );
    }

    #[test]
    fn a_terminal_gets_progress_and_colour_unless_no_color_is_set() {
        let site = Site::new(|_| Reply::html("\u{9b}2J"));
        let device = Device::new(json!({}));
        let job = device.job_file(&with(batch([site.url("/")]), json!({"delay": 1})));
        let on_terminal = |no_color: &str| {
            let line =
                format!("SI_AGENT_HOME=home TERM=xterm NO_COLOR={no_color} {AGENT} run {job}");
            output(&device, "script", &["-qec", &line, "/dev/null"])
        };
        let screen = on_terminal("");
        assert!(
            screen.contains("0 of 1 done")
                && screen.contains("\x1b[33m")
                && screen.contains("\\u009b2J"),
            "{screen:?}"
        );
        assert!(!on_terminal("1").contains("\x1b[33m"));
    }
}

#[cfg(not(feature = "hub"))]
#[test]
fn the_core_build_says_which_build_has_the_hubs_commands() {
    let device = Device::new(json!({}));
    for command in ["serve", "token", "device", "audit", "export", "import"] {
        let said = device.exits(2, &[command]).stderr;
        assert!(said.contains("needs the full build"), "{said}");
    }
}
