//! What a command gets from its job's `env`, and from the settings.

use std::fs;

use serde_json::{Value, json};

use super::{device, printed, shell};
use crate::support::*;

const TOKEN: &str = "tok-93b1c07e";

fn with_secret(settings: Value, flags: &[&str]) -> Device {
    let device = Device::new(settings);
    fs::write(device.path("token"), TOKEN).unwrap();
    let mut set = device.command(&[&["secret", "set", "key"], flags].concat());
    set.stdin(fs::File::open(device.path("token")).unwrap());
    Process::start(set).exits(0);
    device
}

#[test]
fn env_is_added_and_its_secret_is_masked_even_at_the_cut() {
    let device = with_secret(json!({"capabilities": ["exec"]}), &["--exec"]);
    let device = device.with_env("KEPT", "kept").with_env("WORD", "old");
    let script = r#"printf %s "$KEY" >got; echo "$KEPT $WORD $KEY"
        { head -c 1048566 /dev/zero | tr '\0' x; echo "$KEY"; } >&2"#;
    let env = json!({"WORD": "a $b", "KEY": {"secret": "key", "prefix": "B "}});
    let result = device.run(&with(shell(script), json!({"env": env})));
    assert_eq!(result["stdout"], "kept a $b B [secret]\n");
    assert!(result["stderr"].as_str().unwrap().ends_with("xB [secret]"));
    assert_eq!(
        fs::read_to_string(device.path("got")).unwrap(),
        format!("B {TOKEN}")
    );
}

#[test]
fn a_secret_that_is_not_for_commands_fails_the_job_before_it_runs() {
    let device = with_secret(json!({"capabilities": ["exec"]}), &["--host", "a.example"]);
    let job = with(
        shell("echo >ran"),
        json!({"env": {"KEY": {"secret": "key"}}}),
    );
    let ended = device.exits(1, &["run", &device.job_file(&job)]);
    assert!(
        ended
            .stderr
            .contains("input.env.KEY: the secret key is not for commands"),
        "{}",
        ended.stderr
    );
    assert!(!device.path("ran").exists());

    let job = with(shell("true"), json!({"env": {"A=B": "c"}}));
    device.exits(2, &["run", &device.job_file(&job)]);
}

#[test]
fn in_the_sandbox_env_cannot_change_the_proxy() {
    let device = Device::new(json!({"capabilities": ["exec"], "allowlist": []}));
    let env = json!({"Http_Proxy": "mine", "https_proxy": "mine", "ALL_PROXY": "mine", "NO_PROXY": "mine", "A": "mine"});
    let job = with(shell("env | grep =mine"), json!({"env": env}));
    assert_eq!(device.run(&job), printed("A=mine\n"));
}

#[test]
fn the_proxy_settings_stand_in_for_variables_that_are_absent() {
    let device = device();
    let proxy = "http://ann:p%40ss@proxy.invalid:3128";
    let exceptions = ["*.corp.example", "10.0.0.0/8"];
    device.configure(json!({"capabilities": ["exec"], "proxy": proxy, "noProxy": exceptions}));
    let job = shell(r#"echo "$http_proxy|$https_proxy|$HTTPS_PROXY|$NO_PROXY""#);
    let all = format!("{proxy}|{proxy}|{proxy}|corp.example,10.0.0.0/8\n");
    assert_eq!(device.run(&job), printed(&all));
    let device = device
        .with_env("HTTPS_PROXY", "own:1")
        .with_env("no_proxy", "own");
    assert_eq!(device.run(&job), printed(&format!("{proxy}||own:1|\n")));
}

mod tools {
    use super::*;

    #[test]
    fn with_ca_file_the_usual_tools_accept_the_companys_authority() {
        for is_sandboxed in [false, true] {
            let device = device();
            let host = new_host();
            let certificate = Certificate::new(device.folder.path(), &host);
            let site = Site::at(&host, Some(&certificate), |_| Reply::status(404));
            let mut settings = json!({"capabilities": ["exec"], "caFile": certificate.authority});
            let origin = &site.origin;
            let mut script = format!(
                "curl -q {origin}/curl; git ls-remote {origin}/git
                 python3 -m pip index versions saw -i {origin}/pip --retries 0 --disable-pip-version-check\n"
            );
            let mut expected = vec!["curl", "git", "pip"];
            if is_sandboxed {
                settings["allowlist"] = json!([host]);
            } else {
                // Over a tunnel, Node cannot check a certificate that names an address.
                script += &format!(
                    "npm view saw --registry {origin}/npm --no-update-notifier --fetch-retries 0 --cache cache
                     node -e 'fetch(\"{origin}/node\")'"
                );
                expected.extend(["npm", "node"]);
            }
            device.configure(settings);
            let result = device
                .with_env("PIP_CONFIG_FILE", "/dev/null")
                .run(&shell(script));
            let paths = site.paths();
            let mut callers: Vec<_> = paths
                .iter()
                .filter_map(|path| path.split('/').nth(1))
                .collect();
            callers.dedup();
            assert_eq!(callers, expected, "{result}");
        }
    }

    /// What the sandbox does for pip on macOS, tried with this machine's Python.
    #[test]
    fn our_sitecustomize_hides_pips_system_verifier_and_runs_the_installations_own() {
        let device = device();
        fs::write(device.path("sitecustomize.py"), "print('own')").unwrap();
        let folders = [project_file("src/confine/sandbox"), device.path("")];
        let path = std::env::join_paths(folders).unwrap();
        let code = "import sys; print(sys.modules['pip._vendor.truststore'])";
        let job = shell(format!("python3 -B -c \"{code}\""));
        let device = device.with_env("PYTHONPATH", path);
        assert_eq!(device.run(&job), printed("own\nNone\n"));
    }
}
