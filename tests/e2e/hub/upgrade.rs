//! What each release's hub stored still opens.

use super::*;
use crate::upgrade::{RELEASES, Sample, assert_keeps};
use std::fs;

impl Sample {
    /// For a hub that starts in `home` on this sample's store.
    pub fn check_hub(&self, home: Device) {
        let hub = Hub::start_with(home, self.said["owner"].as_str().unwrap(), &[]);
        let device = self
            .copy_of("device")
            .with_env("SI_AGENT_HUB", &hub.url)
            .with_env("SI_AGENT_TOKEN", self.said["device"].as_str().unwrap());
        if let Some(invite) = self.said["invite"].as_str() {
            assert_keeps(&hub.get("audit")["entries"], &self.said["audit"]);
            let machine = Device::new(json!({})).with_env("SI_AGENT_TOKEN", invite);
            machine.ok(&["enroll", &hub.url, "--name", "till"]);
            assert_eq!(hub.get("devices")["devices"][1]["labels"], json!(["shop"]));
        }
        self.check(&hub.user(), &device);
    }

    /// For a hub that starts in `home` on an import of this sample's export.
    pub fn check_export(&self, home: Device) {
        let file = self.folder.join("export.gz");
        home.ok(&["import", file.to_str().unwrap(), "--keep-open"]);
        self.check_hub(home);
    }
}

#[test]
fn a_released_folder_hub_opens_whole_and_its_devices_claim_goes_on() {
    for release in RELEASES {
        let sample = Sample::of(release, "folder");
        sample.check_hub(sample.copy_of("hub"));
    }
}

#[test]
fn a_released_export_is_imported_whole() {
    Sample::of("0.2.0", "folder").check_export(Device::new(json!({})));
}

#[test]
fn an_export_of_a_later_release_is_refused() {
    use std::io::Write;
    let home = Device::new(json!({}));
    let path = home.path("export.gz");
    let mut file =
        flate2::write::GzEncoder::new(fs::File::create(&path).unwrap(), Default::default());
    let start = json!({"siAgentExport": {"version": 3, "at": "2030-01-01T00:00:00Z"}});
    writeln!(file, "{start}\n\"end\"").unwrap();
    file.finish().unwrap();
    let said = home.exits(1, &["import", path.to_str().unwrap()]).stderr;
    assert!(said.contains("version 3"), "{said}");
}

#[test]
fn only_a_command_that_stores_migrates_a_hubs_folder_and_it_says_so() {
    let home = Sample::of("0.2.0", "folder").copy_of("hub");
    let format = || fs::read_to_string(home.home().join("format")).unwrap();
    let export = home.path("export.gz");
    home.spawn(&["doctor"]).wait();
    for look in [
        &["token", "list"][..],
        &["device", "list"],
        &["audit"],
        &["export", export.to_str().unwrap()],
    ] {
        home.ok(look);
    }
    let older_hub = fs::File::create(home.home().join("hub/serve.lock")).unwrap();
    older_hub.lock().unwrap();
    for change in [&["device", "add", "new"][..], &["serve"], &["once"]] {
        assert!(home.exits(1, change).stderr.contains("an older si-agent"));
    }
    assert_eq!(format(), "2\n");
    drop(older_hub);
    assert!(
        home.ok(&["device", "add", "new"])
            .stderr
            .contains("migrated")
    );
    assert_eq!(format(), "3\n");
}
