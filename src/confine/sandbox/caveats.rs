//! What `doctor` and a job's warnings tell users about a sandbox that works: where commands may write,
//! and what stays open or closed against their expectation.

use std::env;
use std::path::Path;

use super::Mode;
use super::file_rules::{FileRules, user_home};
use crate::home::Settings;

/// For `doctor`, with the state folder at `home`.
pub fn describe(mode: Mode, home: &Path, settings: &Settings) -> Vec<String> {
    let (rules, skipped) = match FileRules::of(home, settings, None) {
        Ok(resolved) => resolved,
        Err(error) => return vec![format!("The state folder cannot be found: {error}.")],
    };
    let mut notes = vec![match &rules.writable {
        None => "In it, commands may write wherever their user may.".to_owned(),
        Some(folders) => {
            let listed: String = folders
                .iter()
                .map(|it| format!("{}, ", it.display()))
                .collect();
            format!("In it, commands may write only in: {listed}their private TMPDIR.")
        }
    }];
    if settings.writable.is_none() {
        let note = "That depends on the folder in which the agent starts, and cron starts it in your \
                    home, which stays read-only. \"writable\" in config.json sets the folders.";
        notes.push(note.into());
    }
    let hidden: Vec<_> = rules.hidden.iter().map(|it| it.to_string_lossy()).collect();
    notes.push(format!(
        "These are hidden from them: {}.",
        hidden.join(", ")
    ));
    notes.extend(skipped.iter().map(|why| format!("Warning: {why}.")));
    if let Some(user_home) = user_home().filter(|home| rules.lets_write(home)) {
        notes.push(format!(
            "Warning: your home, {}, is writable, so a command can leave code there that later runs \
             outside the sandbox. List only other folders in \"writable\".",
            user_home.display()
        ));
    }
    let binary = env::current_exe().ok();
    if let Some(binary) = binary.filter(|it| mode != Mode::Namespaces && rules.lets_write(it)) {
        notes.push(format!(
            "Warning: {} lies in a writable folder, where a command may replace it. Install it elsewhere.",
            binary.display()
        ));
    }
    if let Some(parent) = rules.home.parent()
        && mode.blocks_new_entries(parent, &rules)
    {
        notes.push(format!(
            "A command cannot create entries directly in {}, or in another folder above the state \
             folder or a hidden path. Give its job a cwd elsewhere.",
            parent.display()
        ));
    }
    if crate::sys::is_root() {
        let note = "Commands run as root, who can read and write the disk itself: run the agent as \
                    a user of its own.";
        notes.push(note.into());
    }
    notes
}

/// The warning for a job that works in `folder`, if it cannot create files there and its owner has not
/// asked for that.
pub fn of_working_folder(
    mode: Mode,
    folder: &Path,
    rules: &FileRules,
    settings: &Settings,
) -> Option<String> {
    let shown = folder.display();
    if !rules.lets_write(folder) {
        return settings.writable.is_none().then(|| {
            format!(
                "the command's working folder, {shown}, is read-only in the sandbox; list the folders \
                 that commands need in \"writable\" in config.json, or start the agent in another \
                 folder than your home"
            )
        });
    }
    mode.blocks_new_entries(folder, rules).then(|| {
        format!(
            "under Landlock the command cannot create entries directly in its working folder, \
             {shown}, which is above the state folder or a hidden path; give the job a cwd elsewhere"
        )
    })
}
