//! A failure, or a kill, at each file operation in turn. strace injects them into the real binary.

use crate::support::*;
use serde_json::json;
use std::fs;

/// Each architecture has some of the names in a set; `?` lets strace pass over the others.
const CALLS: [&str; 10] = [
    "openat",
    "read",
    "write",
    "fdatasync",
    "fsync",
    "flock",
    "getdents64",
    "?rename,?renameat,?renameat2",
    "?unlink,?unlinkat",
    "?mkdir,?mkdirat",
];

/// The `nth` of a kind of call, counted in each thread, has this effect.
#[derive(Debug)]
struct Fault {
    calls: &'static str,
    effect: &'static str,
    nth: usize,
    log: tempfile::NamedTempFile,
}

impl Fault {
    /// It follows threads, and lets go of the commands that a job starts.
    fn strace(&self) -> Vec<String> {
        let Fault {
            calls,
            effect,
            nth,
            log,
        } = self;
        let options =
            format!("-f -b execve -e trace={calls} -e inject={calls}:{effect}:when={nth} -o");
        let mut words: Vec<_> = options.split(' ').map(str::to_owned).collect();
        words.push(log.path().display().to_string());
        words
    }

    fn run(&self, device: &mut Device, args: &[&str]) -> Ended {
        let plain = device.program.clone();
        let wrapper = ["strace".to_owned()].into_iter().chain(self.strace());
        device.program.splice(..0, wrapper.map(Into::into));
        let ended = device.spawn(args).wait();
        device.program = plain;
        ended
    }

    fn has_struck(&self) -> bool {
        let log = fs::read_to_string(&self.log).unwrap();
        log.contains("(INJECTED)") || log.contains("killed by SIGKILL")
    }
}

/// Plays a scene with each fault that can strike in it, and gives their number.
fn with_each_fault(scene: impl Fn(&Fault)) -> usize {
    let mut struck = 0;
    for effect in ["error=EIO", "signal=KILL"] {
        // A kill before a call that changes nothing is the same as one before the next that does.
        let is_new = |calls: &&str| {
            effect == "error=EIO" || !["read", "flock", "getdents64"].contains(calls)
        };
        for calls in CALLS.into_iter().filter(is_new) {
            for nth in 1.. {
                let log = tempfile::NamedTempFile::new().unwrap();
                let fault = Fault {
                    calls,
                    effect,
                    nth,
                    log,
                };
                println!("{effect} at {calls} number {nth}");
                scene(&fault);
                if !fault.has_struck() {
                    break;
                }
                struck += 1;
            }
        }
    }
    struck
}

#[cfg(feature = "hub")]
mod hub {
    use super::*;
    use crate::hub::{Hub, call, poll};
    use serde_json::Value;
    use std::process::Command;

    impl Fault {
        fn attach(&self, process: &Process) -> Process {
            let mut command = Command::new("strace");
            command
                .args(self.strace())
                .args(["-p", &process.child.id().to_string()]);
            let strace = Process::start(command);
            wait_until("strace has attached", || {
                strace.stderr().contains("attached")
            });
            strace
        }
    }

    /// Queues a group of two, and works one of its jobs. Each step may be repeated.
    fn steps(hub: &Hub, device: &str) -> Vec<(String, String, Value)> {
        let owner = hub.owner.clone();
        vec![
            (owner, "POST /v1/jobs?all=true".into(), empty_batch()),
            (device.into(), "POST /v1/device/poll".into(), poll("k", 0)),
            (
                device.into(),
                "PUT /v1/device/jobs/ID/result?claim=k&state=done".into(),
                json!([7]),
            ),
        ]
    }

    fn hub_with_fault_at(faulty_step: usize, fault: &Fault) {
        let mut hub = Hub::start(&[]);
        let [device, _] = ["a", "b"].map(|name| hub.admin(&["device", "add", name]));
        let mut id = String::new();
        for (step, (token, request, body)) in steps(&hub, &device).into_iter().enumerate() {
            let (url, request) = (hub.url.clone(), request.replace("ID", &id));
            let send = || call(&url, &token, &request, &[("Idempotency-Key", "k")], &body);
            let mut answer = None;
            if step == faulty_step {
                let strace = fault.attach(hub.server.as_ref().unwrap());
                answer = Some(send()).filter(|(status, _)| (200..300).contains(status));
                // It ends with a hub that was killed, and can hang if it is told to let go meanwhile.
                if answer.is_some() || fault.effect != "signal=KILL" {
                    strace.signal("INT");
                }
                strace.wait();
                hub.restart();
                let jobs = hub.get("jobs")["jobs"].as_array().unwrap().len();
                assert!(jobs == 2 || (jobs == 0 && answer.is_none()), "{jobs} jobs");
            }
            // What was acknowledged is not sent again, and so must have lasted.
            let (status, answer) = answer.unwrap_or_else(send);
            assert!(status < 300, "{request}: {answer}");
            if step == 0 {
                id = answer["id"].as_str().unwrap().into();
            }
        }
        let jobs = hub.get("jobs")["jobs"].take();
        assert_eq!(column(&jobs, "state"), ["done", "queued"]);
        assert_eq!(jobs[0]["attempts"], 1);
        assert_eq!(hub.get(&format!("jobs/{id}/result")), json!([7]));
        let log = hub.get("audit")["entries"].take();
        for action in ["job.submit", "job.claim", "job.finish"] {
            let is_it = |entry: &Value| entry["action"] == action && entry["subject"] == id;
            assert!(
                log.as_array().unwrap().iter().any(is_it),
                "{action} in {log}"
            );
        }
    }

    /// Attaching to a running process needs root on most systems.
    mod as_root {
        use super::*;

        #[test]
        fn in_a_hubs_submission_a_group_is_whole_or_absent() {
            assert!(with_each_fault(|fault| hub_with_fault_at(0, fault)) > 80);
        }

        #[test]
        fn in_a_hubs_claim_the_job_is_handed_out_once() {
            assert!(with_each_fault(|fault| hub_with_fault_at(1, fault)) > 20);
        }

        #[test]
        fn in_a_hubs_upload_the_results_are_whole_and_logged() {
            assert!(with_each_fault(|fault| hub_with_fault_at(2, fault)) > 30);
        }
    }
}

mod tools {
    use super::*;

    #[test]
    fn in_submit_a_printed_id_is_a_job_and_no_half_job_runs() {
        let struck = with_each_fault(|fault| {
            let mut device = Device::new(json!({}));
            let file = device.job_file(&empty_batch());
            let printed = fault.run(&mut device, &["submit", &file]).stdout;
            let later = device.submit(&empty_batch());
            device.ok(&["once"]);
            let jobs = device.jobs();
            assert!(
                column(&jobs, "state").iter().all(|state| *state == "done"),
                "{jobs}"
            );
            for id in printed.lines().chain([&*later]) {
                assert_eq!(device.result(id), json!([]));
            }
        });
        assert!(struck > 40, "{struck}");
    }

    #[test]
    fn in_once_every_job_still_ends_and_nothing_is_lost_repeated_or_blamed_on_a_site() {
        let struck = with_each_fault(|fault| {
            let (gets, posts) = (Site::echo(), Site::echo());
            let mut device =
                Device::new(json!({"capabilities": ["http", "exec"], "concurrency": 1}));
            let fetch = device.submit(&batch([post(posts.url("/pay")), gets.url("/a").into()]));
            let command =
                device.submit(&json!({"type": "exec", "input": {"command": "echo ran >> runs"}}));
            fault.run(&mut device, &["once"]);
            device.ok(&["once"]);

            assert_eq!(device.job(&fetch)["state"], "done");
            let results = device.result(&fetch);
            match (&outcomes(&results).join(" ")[..], posts.paths().len()) {
                ("200 200", 1) | ("interrupted 200", 0 | 1) => assert_eq!(results[1]["body"], "/a"),
                other => panic!("{other:?}: {results}"),
            }
            let runs = fs::read_to_string(device.path("runs")).unwrap_or_default();
            match (device.job(&command)["state"].as_str().unwrap(), &runs[..]) {
                ("done", "ran\n") | ("failed", "" | "ran\n") => {}
                other => panic!("{other:?}"),
            }
        });
        assert!(struck > 100, "{struck}");
    }
}
