//! How the browser is driven, and the policies under which it cannot be.

use super::lifetime::{device, processes, script};
use super::*;
use std::fs;

/// Whether the browser was asked to open a port, while it shows a page.
fn opens_a_port(device: &Device) -> bool {
    let latch = Latch::default();
    let site = latch.site();
    let agent = device.spawn(&["run", &device.job_file(&pages([site.url("/held")]))]);
    site.await_visit("/held");
    let has_port = !processes(device, "--remote-debugging-port").is_empty();
    let has_pipe = !processes(device, "--remote-debugging-pipe").is_empty();
    assert_ne!(has_port, has_pipe);
    latch.open();
    assert_eq!(outcomes(&agent.exits(0).json()), ["200"]);
    has_port
}

#[test]
fn the_setting_chooses_the_channel_and_doctor_names_it() {
    for (channel, has_port) in [("websocket", true), ("pipe", false)] {
        let device = device();
        device.configure(json!({"devtools": channel}));
        assert_eq!(opens_a_port(&device), has_port);
        let report = device.ok(&["doctor"]).stdout.to_lowercase();
        assert!(report.contains(&format!("over a {channel}")), "{report}");
    }
}

#[test]
fn a_launcher_that_drops_the_pipe_fails_the_job_and_gets_no_port() {
    let site = Site::echo();
    let device = script(
        device(),
        "echo \"$@\" >>started; exec chromium \"$@\" 3<&- 4>&-",
    );
    device.configure(json!({"devtools": "pipe"}));
    let ended = device.exits(1, &["run", &device.job_file(&pages([site.url("/")]))]);
    assert!(ended.stderr.contains("\"devtools\""), "{}", ended.stderr);
    let started = fs::read_to_string(device.path("started")).unwrap();
    assert!(!started.contains("--remote-debugging-port"));
}

#[test]
fn a_browser_that_ignores_our_profile_is_not_used() {
    let site = Site::echo();
    let device = script(
        device(),
        "exec chromium \"$@\" --user-data-dir=\"$PWD/other\"",
    );
    let ended = device.exits(1, &["run", &device.job_file(&pages([site.url("/")]))]);
    assert!(
        ended.stderr.contains("does not use the profile"),
        "{}",
        ended.stderr
    );
}

pub mod as_root {
    use super::super::lifetime::as_root::ordinary;
    use super::*;

    /// Only this device's browser is under the policies: they are in a mount namespace of its own.
    pub fn managed(settings: Value, policies: Value) -> Device {
        let mut device = Device::new(settings);
        let folder = device.path("etc/policies/managed");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("company.json"), policies.to_string()).unwrap();
        let mount = "mount --bind etc /etc/chromium && exec \"$@\"";
        let wrapper = ["unshare", "-m", "sh", "-c", mount, "sh"];
        device.program.splice(..0, wrapper.map(Into::into));
        device
    }

    #[test]
    fn the_default_is_the_pipe_for_root_and_for_an_ordinary_user() {
        for device in [device(), ordinary(&[])] {
            fs::write(device.home().join("config.json"), "{}").unwrap();
            assert!(!opens_a_port(&device));
        }
    }

    #[test]
    fn a_policy_that_keeps_us_out_is_named_with_its_file() {
        for (name, value) in [
            ("DeveloperToolsAvailability", json!(2)),
            ("HeadlessMode", json!(2)),
            ("IncognitoModeAvailability", json!(2)),
            ("RemoteDebuggingAllowed", json!(false)),
        ] {
            let device = managed(json!({}), json!({name: value}));
            let report = device.exits(1, &["doctor"]).stdout;
            let named = format!("{name}, in /etc/chromium/policies/managed/company.json");
            assert!(report.contains(&named), "{report}");
        }
    }

    #[test]
    fn a_policy_that_overrides_our_proxy_gets_a_warning() {
        let site = Site::echo();
        let device = managed(
            json!({"proxy": "http://127.0.0.1:1", "noProxy": ["*"]}),
            json!({"ProxySettings": {"ProxyMode": "direct"}}),
        );
        let ended = device.ok(&["run", &device.job_file(&pages([site.url("/")]))]);
        assert!(ended.stderr.contains("ProxySettings"), "{}", ended.stderr);
    }
}
