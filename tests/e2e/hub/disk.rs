//! A hub whose disk is full.

mod as_root {
    use crate::hub::*;
    use std::io::{self, Read};
    use std::process::Command;

    #[test]
    fn a_hub_on_a_full_disk_refuses_jobs_and_still_cancels_revokes_and_removes() {
        // The small disk exists only in this process's mount namespace, and is reached through /proc.
        let folder = tempfile::tempdir().unwrap();
        let script =
            "mount -t tmpfs -o size=8m,mode=700 disk \"$0\" && echo mounted >&2 && exec sleep 600";
        let mut command = Command::new("unshare");
        command.args(["-m", "sh", "-c", script]).arg(folder.path());
        let holder = Process::start(command);
        wait_until("the disk is there", || holder.stderr().contains("mounted"));
        let disk = format!(
            "/proc/{}/root{}",
            holder.child.id(),
            folder.path().display()
        );
        let hub = Hub::start_in(Device::new(json!({})).with_env("SI_AGENT_HOME", &disk), &[]);
        hub.admin(&["device", "add", "laptop"]);
        let ids: Vec<_> = (0..40).map(|_| hub.submit(&empty_batch())).collect();

        let filler = format!("{disk}/filler");
        let mut file = std::fs::File::create(&filler).unwrap();
        io::copy(&mut io::repeat(1).take(9 << 20), &mut file).unwrap_err();
        assert!(hub.metrics().contains("si_agent_store_free_bytes 0\n"));
        for id in &ids {
            // Each refusal takes back whatever room the last change left.
            let (status, answer) = hub.call(&hub.owner, "POST /v1/jobs", &empty_batch());
            assert!(
                status == 503 && answer.to_string().contains("full disk"),
                "{answer}"
            );
            hub.user().ok(&["cancel", id]);
        }
        hub.admin(&["device", "revoke", "laptop"]);
        hub.user().ok(&["remove", &ids[0]]);
        let logged =
            |action| column(&hub.get(&format!("audit?action={action}"))["entries"], "at").len();
        let actions = ["job.submit", "job.cancel", "device.revoke", "job.remove"];
        assert_eq!(actions.map(logged), [40, 40, 1, 1]);

        file.set_len(0).unwrap();
        hub.submit(&empty_batch());
    }
}
