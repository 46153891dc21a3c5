//! What a sandboxed command can read and write with no setting for it, and the setting `hidden`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::exec::{printed, shell};
use crate::support::*;

const FILES: [&str; 4] = [".ssh/key", ".config/gh/hosts.yml", ".netrc", "notes"];

/// Gives the device a user's home with [`FILES`], each of which holds its own name.
fn with_user(device: Device) -> (Device, PathBuf) {
    let home = device.path("ann");
    for name in FILES {
        fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
        fs::write(home.join(name), format!("{name}\n")).unwrap();
    }
    (device.with_env("HOME", &home), home)
}

fn read_all(device: &Device) -> Value {
    device.run(&shell(format!(
        "cd; cat {} 2>/dev/null; :",
        FILES.join(" ")
    )))
}

pub fn credentials_can_be_neither_read_nor_changed_nor_moved(device: Device) {
    let (device, home) = with_user(device);
    fs::create_dir(home.join("dotfiles")).unwrap();
    fs::rename(home.join(".ssh"), home.join("dotfiles/ssh")).unwrap();
    symlink("dotfiles/ssh", home.join(".ssh")).unwrap();
    symlink("/dev/null", home.join(".pgpass")).unwrap();
    device.configure(json!({"capabilities": ["exec"], "writable": ["/"]}));
    let script = format!(
        "cd; exec 2>/dev/null; for file in {}; do echo x >>$file && echo $file; done
         rm -f .netrc; mv .config moved; mv dotfiles moved; ln .ssh/key ../work/key; echo >/dev/null",
        FILES.join(" ")
    );
    assert_eq!(device.run(&shell(script)), printed("notes\n"));
    assert_eq!(read_all(&device), printed("notes\nx\n"));
    for name in &FILES[..3] {
        assert_eq!(
            fs::read_to_string(home.join(name)).unwrap(),
            format!("{name}\n")
        );
    }
    assert!(!device.path("work/key").exists());
}

pub fn a_hidden_list_replaces_the_default_and_calls_for_the_sandbox(device: Device) {
    let (device, home) = with_user(device);
    let listed = json!(["~/notes", home.join(".config"), "~/.config/gh", "~/absent"]);
    device.configure(json!({"capabilities": ["exec"], "hidden": listed}));
    assert_eq!(read_all(&device), printed(".ssh/key\n.netrc\n"));
    let inside = device.job_file(&with(shell("ls"), json!({"cwd": home.join(".config")})));
    assert!(
        device
            .exits(1, &["run", &inside])
            .stderr
            .contains("\"hidden\"")
    );
    device.configure(json!({"capabilities": ["exec"], "allowlist": [], "hidden": ["~/.."]}));
    let elsewhere = with(
        shell("cat ~/notes 2>/dev/null; echo ran"),
        json!({"cwd": "/"}),
    );
    assert_eq!(device.run(&elsewhere), printed("ran\n"));
    device.configure(json!({"capabilities": ["exec"], "allowlist": [], "hidden": []}));
    assert_eq!(read_all(&device), printed(&(FILES.join("\n") + "\n")));
}

pub fn a_secret_that_is_not_for_commands_is_out_of_their_reach(device: Device) {
    device.configure(json!({"capabilities": ["exec"]}));
    let job = shell("grep -sc made-up home/secrets.json; :");
    device.set_secret("build", "made-up-1", &["--exec"]);
    assert_eq!(device.run(&job), printed("1\n"));
    device.set_secret("shop", "made-up-2", &["--host", "shop.example"]);
    assert_eq!(device.run(&job), printed(""));
    device.ok(&["secret", "remove", "shop"]);
    assert_eq!(device.run(&job), printed("1\n"));
}

/// The user's home must lie outside the temporary folders, in which a command may write anyway.
pub fn it_writes_in_the_agents_folder_unless_the_users_home_is_in_that(device: Device) {
    let places = [
        env!("CARGO_TARGET_TMPDIR").into(),
        std::env::var("HOME").unwrap(),
    ];
    let is_temporary = |place: &str| place.starts_with("/tmp/") || place.starts_with("/var/tmp/");
    let place = places.iter().find(|place| !is_temporary(place)).unwrap();
    let top = tempfile::tempdir_in(place).unwrap();
    let top = top.path().canonicalize().unwrap();
    let (home, jobs) = (top.join("ann"), top.join("ann/jobs"));
    fs::create_dir_all(&jobs).unwrap();
    let device = device.with_env("HOME", &home);
    let script = format!(
        "exec 2>/dev/null; echo >~/made && echo home; echo >~/jobs/made && echo jobs
         echo >{:?} && echo tmp; echo >$TMPDIR/made && echo private",
        device.path("work/made")
    );
    let job = device.path(&device.job_file(&shell(script)));
    for (start, expected) in [
        (&jobs, "jobs\ntmp\nprivate\n"),
        (&home, "tmp\nprivate\n"),
        (&top, "tmp\nprivate\n"),
    ] {
        let mut agent = device.command(&["run", job.to_str().unwrap()]);
        agent.current_dir(start).env_remove("TMPDIR");
        let ended = Process::start(agent).exits(0);
        assert_eq!(ended.json(), printed(expected), "from {start:?}");
        assert_eq!(
            ended.stderr.contains("\"writable\""),
            *start != jobs,
            "{}",
            ended.stderr
        );
    }
}

#[cfg(target_os = "linux")]
pub fn java_reaches_an_allowed_host_and_no_other(device: Device) {
    let (site, other) = (Site::echo(), Site::echo());
    super::allow(&device, &[&site.host]);
    let code = "class Get { public static void main(String[] urls) throws Exception { for (String url : urls)
        java.net.URI.create(url).toURL().openStream().transferTo(System.out); } }";
    fs::write(device.path("work/Get.java"), code).unwrap();
    let script = format!("java work/Get.java {} {}", site.url("/a"), other.url("/b"));
    let result = device.run(&shell(script));
    assert_eq!(
        (&result["stdout"], &result["deniedHosts"]),
        (&json!("/a"), &json!([other.host])),
        "{result}"
    );
}
