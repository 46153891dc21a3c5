//! What each release stored still opens. `fixtures/released/make.py` had the releases write the
//! samples.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};

pub const RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];
/// The site of the samples' jobs. A test has its own.
const SAMPLE_SITE: &str = "http://127.77.0.1:8471";

pub struct Sample {
    pub folder: PathBuf,
    /// What the release said of it, and its tokens.
    pub said: Value,
    site: Site,
}

impl Sample {
    pub fn of(release: &str, name: &str) -> Sample {
        let folder = project_file("fixtures/released").join(release).join(name);
        let said = serde_json::from_slice(&fs::read(folder.join("said.json")).unwrap()).unwrap();
        let site = Site::echo();
        Sample { folder, said, site }
    }

    pub fn copy_of(&self, name: &str) -> Device {
        let device = Device::new(json!({}));
        self.copy(&self.folder.join(name), &device.home());
        device.configure(json!({"capabilities": ["http", "exec"]}));
        device
    }

    fn copy(&self, from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let target = to.join(entry.file_name());
            if entry.path().is_dir() {
                self.copy(&entry.path(), &target);
                continue;
            }
            let text = fs::read_to_string(entry.path()).unwrap();
            match entry.file_name() == "job.json" {
                true => fs::write(target, text.replace(SAMPLE_SITE, &self.site.origin)).unwrap(),
                false => fs::write(target, text).unwrap(),
            }
        }
    }

    /// Everything reads as it did, and the open jobs go on without repeating a POST.
    pub fn check(&self, user: &Device, agent: &Device) {
        let jobs = user.jobs();
        assert_keeps(&jobs, &self.said["jobs"]);
        let mut requests = self.said["requests"].clone();
        for request in requests.as_array_mut().unwrap() {
            // The releases called a host approved although the machine's own list refused it.
            if request["state"] == "approved" && request["note"].is_string() {
                request["state"] = "pending".into();
                let fields = request.as_object_mut().unwrap();
                fields.retain(|field, _| !field.starts_with("decided"));
            }
        }
        assert_keeps(&user.ok(&["requests", "--json"]).json(), &requests);
        for (id, results) in self.said["results"].as_object().unwrap() {
            assert_eq!(user.ok(&["result", id]).stdout.trim(), results);
        }
        let ids = column(&jobs, "id");
        let in_trouble = user.ok(&["jobs", "--trouble", "--json"]).json();
        // 0.1.0 did not store the exit code of the second job.
        match self.said["jobs"][1]["exitCode"].is_null() {
            true => assert_eq!(column(&in_trouble, "id"), [ids[0], ids[2]]),
            false => assert_eq!(column(&in_trouble, "id"), ids[..3]),
        }

        let later =
            user.submit(&json!({"type": "http.batch", "input": {"requests": []}, "name": "new"}));
        agent.ok(&["once"]);
        let jobs = user.jobs();
        assert_eq!(column(&jobs, "id"), [&ids[..], &[&later]].concat());
        assert_eq!(column(&jobs, "state")[4..], ["done"; 3]);
        let resumed = user.result(ids[4]);
        assert_eq!(outcomes(&resumed), ["200", "interrupted", "200"]);
        assert_eq!(column(&resumed, "body"), ["/paid", "", "/last"]);
        assert_eq!(self.site.paths(), ["/last"]);
        assert_eq!(
            fs::read_to_string(agent.home().join("format")).unwrap(),
            "3\n"
        );
    }
}

/// Each field that an item had, it still has.
#[track_caller]
pub fn assert_keeps(now: &Value, before: &Value) {
    let (now, before) = (now.as_array().unwrap(), before.as_array().unwrap());
    assert_eq!(now.len(), before.len());
    for (now, before) in now.iter().zip(before) {
        for (field, value) in before.as_object().unwrap() {
            assert_eq!(now.get(field), Some(value), "{field} of {now}");
        }
    }
}

#[test]
fn a_released_home_opens_whole_and_its_batch_goes_on() {
    for release in RELEASES {
        let sample = Sample::of(release, "alone");
        let device = sample.copy_of("home");
        sample.check(&device, &device);
    }
}

#[cfg(feature = "crawl")]
#[test]
fn a_released_crawl_goes_on_with_its_secret_and_fetches_no_finished_page_again() {
    let mut sample = Sample::of("0.2.0", "crawl");
    sample.site =
        Site::new(|visit| Reply::html(format!("<h2>{}</h2><a href=/one>1</a>", visit.path)));
    let device = sample.copy_of("home");
    let id = sample.said["jobs"][0]["id"].as_str().unwrap();
    // The journal and the secret name the sample's site too.
    let journal = device.home().join(format!("queue/jobs/{id}/journal"));
    let mut moved = String::new();
    for line in fs::read_to_string(&journal).unwrap().lines() {
        let (_, record) = line.split_once(' ').unwrap();
        let record = record.replace(SAMPLE_SITE, &sample.site.origin);
        let mut checksum = flate2::Crc::new();
        checksum.update(record.as_bytes());
        moved += &format!("{:08x} {record}\n", checksum.sum());
    }
    fs::write(journal, moved).unwrap();
    let secrets = device.home().join("secrets.json");
    let text = fs::read_to_string(&secrets).unwrap();
    fs::write(secrets, text.replace("127.77.0.1", &sample.site.host)).unwrap();

    assert_keeps(&device.jobs(), &sample.said["jobs"]);
    device.ok(&["once"]);
    assert_eq!(sample.site.paths(), ["/held", "/last", "/deep"]);
    for visit in sample.site.visits() {
        assert_eq!(visit.header("x-key"), Some("sample-secret"));
    }
    assert_eq!(device.job(id)["state"], "done");
    let items = device.result(id);
    let paths = ["/", "/one", "/held", "/last", "/deep"];
    assert_eq!(
        column(&items, "url"),
        paths.map(|path| sample.site.url(path))
    );
    for (item, path) in items.as_array().unwrap().iter().zip(paths).skip(1) {
        assert_eq!(item["rows"], json!([{"name": path}]));
    }
}
