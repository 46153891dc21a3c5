//! Holds the order of the rooms in `src`, which `docs/code.md` shows.

use crate::support::project_file;
use std::fs;
use std::path::Path;

/// From the top. Each may import only from those after it.
const ROOMS: [&str; 16] = [
    "cli", "mcp", "service", "fleet", "run", "browser", "confine", "polite", "results", "home",
    "net", "job", "read", "rules", "sys", "base",
];

fn check(path: &Path, allowed: &[&str]) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            check(&entry.unwrap().path(), allowed);
        }
    } else if path.extension().is_some_and(|ending| ending == "rs") {
        for rest in fs::read_to_string(path).unwrap().split("crate::").skip(1) {
            let room = rest.split(|c: char| !c.is_alphabetic()).next().unwrap();
            assert!(allowed.contains(&room), "{path:?} imports crate::{room}");
        }
    }
}

#[test]
fn each_room_imports_only_from_below() {
    for (level, room) in ROOMS.iter().enumerate() {
        let folder = project_file("src").join(room);
        assert!(folder.is_dir(), "there is no room {room}");
        check(&folder, &ROOMS[level..]);
    }
    for entry in fs::read_dir(project_file("src")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let is_above_all = ["build.rs", "main.rs", "lib.rs", "fuzzing"].contains(&&*name);
        assert!(
            is_above_all || ROOMS.contains(&&*name),
            "{name} is in no room"
        );
    }
}
