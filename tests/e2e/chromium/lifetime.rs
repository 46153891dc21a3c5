//! Starting and ending the browser, and what its death or the agent's costs.

use super::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// A device whose browsers can be told from all others by their temporary folder.
pub fn device() -> Device {
    let device = Device::new(json!({}));
    let folder = device.path("t");
    fs::create_dir(&folder).unwrap();
    device.with_env("TMPDIR", folder)
}

/// The ids of the device's browser processes whose command line has `word`.
pub fn processes(device: &Device, word: &str) -> Vec<String> {
    let own = format!("{}/", device.path("t").display());
    let ids = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let line = |id: &String| fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default();
    ids.filter(|id| line(id).contains(&own) && line(id).contains(word))
        .collect()
}

fn profiles(device: &Device) -> usize {
    fs::read_dir(device.path("t")).unwrap().count()
}

pub fn kill(ids: Vec<String>) {
    assert!(!ids.is_empty());
    Command::new("sh")
        .arg("-c")
        .arg(format!("kill -KILL {}", ids.join(" ")))
        .output()
        .unwrap();
}

/// A site whose pages ask for `/ready`, and a page of it that waits until its time is up.
fn lingering() -> (Site, Value) {
    let site = site_of(next_data("1"), "get('/ready')");
    let page = json!({"url": site.url("/"), "waitForSelector": "#never"});
    (site, page)
}

pub fn script(device: Device, text: &str) -> Device {
    let path = device.path("a browser");
    // Written by another process: a descriptor open for writing here could leak into a fork and make the file busy.
    Command::new("sh")
        .args(["-c", "printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\""])
        .arg(&path)
        .arg(text)
        .status()
        .unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    device.with_env("SI_AGENT_CHROME", path)
}

#[test]
fn a_job_leaves_nothing_behind_or_for_the_next_job() {
    let device = device();
    let site = site_of(
        "",
        "say([document.cookie, localStorage.a]); localStorage.a = document.cookie = 'a=1; max-age=99'",
    );
    for _ in 0..2 {
        assert_eq!(
            said(&device.run(&pages([until_said(site.url("/"), json!({}))]))[0]),
            json!(["", null])
        );
        assert_eq!((processes(&device, ""), profiles(&device)), (vec![], 0));
    }
}

#[test]
fn a_session_cookie_lasts_from_one_page_of_a_job_to_the_next() {
    let site = Site::new(|_| Reply::html("").header("Set-Cookie", "session=1"));
    device().run(&pages([site.url("/login"), site.url("/account")]));
    assert_eq!(site.visits()[1].header("cookie"), Some("session=1"));
}

#[test]
fn the_death_of_a_tab_or_of_the_browser_costs_one_page() {
    for victims in ["--type=renderer", ""] {
        let ((site, page), device) = (lingering(), device());
        let agent = device.spawn(&[
            "run",
            &device.job_file(&pages([page, site.url("/next").into()])),
        ]);
        site.await_visit("/ready");
        kill(processes(&device, victims));
        let results = agent.exits(0).json();
        assert_eq!(outcomes(&results), ["crashed", "200"]);
        assert_eq!((&results[1]["nextData"], profiles(&device)), (&json!(1), 0));
    }
}

#[test]
fn an_interrupt_keeps_the_finished_pages_and_ends_the_browser() {
    let (first, (site, page), device) = (Site::echo(), lingering(), device());
    let job = pages([first.url("/").into(), page, first.url("/last").into()]);
    let agent = device.spawn(&["run", &device.job_file(&job)]);
    site.await_visit("/ready");
    agent.signal("INT");
    assert_eq!(
        outcomes(&agent.exits(130).json()),
        ["200", "canceled", "canceled"]
    );
    assert_eq!((processes(&device, ""), profiles(&device)), (vec![], 0));
}

#[test]
fn the_browser_dies_with_a_killed_agent_and_the_next_run_resumes_and_tidies_up() {
    let (latch, device) = (Latch::default(), device());
    let site = latch.site();
    let id = device.submit(&pages([site.url("/first"), site.url("/held")]));
    let agent = device.spawn(&["once"]);
    site.await_visit("/held");
    assert!(!processes(&device, "").is_empty());
    agent.kill();
    wait_until("the browser has ended", || {
        processes(&device, "").is_empty()
    });
    assert_eq!(profiles(&device), 1);
    latch.open();
    device.ok(&["once"]);
    assert_eq!(
        (outcomes(&device.result(&id)), profiles(&device)),
        (vec!["200".to_owned(); 2], 0)
    );
    assert_eq!(site.paths(), ["/first", "/held", "/held"]);
}

#[test]
fn a_browser_that_is_missing_or_does_not_start_fails_the_job_with_the_cure() {
    let site = Site::echo();
    for (device, message) in [
        (
            device().with_env("SI_AGENT_CHROME", "/no/browser"),
            "set SI_AGENT_CHROME",
        ),
        (
            script(device(), "echo libnss3.so is missing >&2; exit 127"),
            "saying: libnss3.so is missing",
        ),
        (
            script(device(), "echo 'FATAL: No usable sandbox!' >&2; exit 1"),
            "chromium-sandbox",
        ),
        (
            script(
                device(),
                "echo '/system.slice/a.service is not a snap cgroup' >&2; exit 1",
            ),
            "as a user service",
        ),
    ] {
        let ended = device.exits(1, &["run", &device.job_file(&pages([site.url("/")]))]);
        assert!(ended.stderr.contains(message), "{}", ended.stderr);
        assert_eq!(profiles(&device), 0);
    }
}

#[test]
fn a_browser_that_is_short_of_descriptors_stops_the_agent_and_leaves_the_job() {
    let site = Site::echo();
    let mut device = script(device(), "ulimit -n 26; exec chromium \"$@\"");
    let id = device.submit(&pages([site.url("/")]));
    let ended = device.exits(1, &["once"]);
    assert!(
        ended.stderr.contains("Too many open files"),
        "{}",
        ended.stderr
    );
    device.env.remove("SI_AGENT_CHROME");
    device.ok(&["once"]);
    assert_eq!(outcomes(&device.result(&id)), ["200"]);
}

/// Root can become the ordinary user for whom the browser's own sandbox is on.
pub mod as_root {
    use super::*;

    pub fn ordinary(wrapper: &[&str]) -> Device {
        let mut device = device();
        let (agent, folder) = (device.path("si-agent"), device.folder.path().to_owned());
        assert!(
            Command::new("cp")
                .arg(AGENT)
                .arg(&agent)
                .status()
                .unwrap()
                .success()
        );
        assert!(
            Command::new("chown")
                .args(["-R", "54321:54321"])
                .arg(&folder)
                .status()
                .unwrap()
                .success()
        );
        let user = [
            "setpriv",
            "--reuid=54321",
            "--regid=54321",
            "--clear-groups",
        ];
        device.program = user
            .iter()
            .chain(wrapper)
            .map(Into::into)
            .chain([agent.into()])
            .collect();
        device.with_env("HOME", folder)
    }

    fn assert_sandboxed(device: &Device) {
        let latch = Latch::default();
        let site = latch.site();
        let agent = device.spawn(&["run", &device.job_file(&pages([site.url("/held")]))]);
        site.await_visit("/held");
        let filtered = |id: &String| {
            let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
            let in_own_namespace = status
                .lines()
                .any(|line| line.starts_with("NSpid") && line.split('\t').count() > 2);
            in_own_namespace && status.contains("Seccomp:\t2")
        };
        wait_until("a renderer is confined", || {
            processes(device, "--type=renderer").iter().any(filtered)
        });
        assert!(processes(device, "--no-sandbox").is_empty());
        latch.open();
        assert_eq!(outcomes(&agent.exits(0).json()), ["200"]);
        assert_eq!((processes(device, ""), profiles(device)), (vec![], 0));
    }

    /// Debian's browser, with flags that make it do as on a system without user namespaces.
    fn without_namespaces(device: Device, more: &str) -> Device {
        script(
            device,
            &format!("exec chromium --disable-namespace-sandbox {more} \"$@\""),
        )
    }

    #[test]
    fn an_ordinary_users_browser_is_sandboxed_by_namespaces_or_by_the_setuid_helper() {
        assert_sandboxed(&ordinary(&["--no-new-privs"]));
        assert_sandboxed(&without_namespaces(ordinary(&[]), ""));
    }

    #[test]
    fn a_user_without_a_name_or_a_home_gets_the_page() {
        let device = ordinary(&["env", "-u", "HOME"]);
        let site = Site::echo();
        let results = device.run(&pages([site.url("/")]));
        assert_eq!(outcomes(&results), ["200"]);
    }

    #[test]
    fn with_neither_the_job_fails_and_names_the_cure() {
        let (site, device) = (
            Site::echo(),
            without_namespaces(ordinary(&[]), "--disable-setuid-sandbox"),
        );
        let ended = device.exits(1, &["run", &device.job_file(&pages([site.url("/")]))]);
        assert!(
            ended.stderr.contains("chromium-sandbox") && ended.stderr.contains("AppArmor"),
            "{}",
            ended.stderr
        );
        assert!(site.paths().is_empty());
    }
}
