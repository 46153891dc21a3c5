//! `exec` jobs on an allowlist. Every check runs in each mode that the system has. What a command may not reach is
//! always a listener or a file of the test's own.

mod defaults;
mod files;
#[cfg(target_os = "linux")]
mod linux;
mod network;
mod proxy;
mod writable;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::exec::shell;
use crate::support::*;

/// A device that allows no host yet, with a folder `work` that any command can write to.
fn device() -> Device {
    let device = Device::new(json!({"capabilities": ["exec"], "allowlist": []}));
    fs::create_dir(device.path("work")).unwrap();
    fs::set_permissions(device.path("work"), PermissionsExt::from_mode(0o777)).unwrap();
    device
}

fn allow(device: &Device, entries: &[&str]) {
    device.configure(json!({"capabilities": ["exec"], "allowlist": entries}));
}

/// A job that runs Python code, which may hold any quotes.
fn python(code: &str) -> Value {
    shell(format!("python3 - <<'END'\n{code}\nEND"))
}

#[macro_export]
macro_rules! sandbox_holds {
    ($device:expr) => {
        use $crate::sandbox::{defaults, files, writable};
        $crate::commands_behave!($device);
        $crate::on_each!($device =>
            defaults::credentials_can_be_neither_read_nor_changed_nor_moved,
            defaults::a_hidden_list_replaces_the_default_and_calls_for_the_sandbox,
            defaults::a_secret_that_is_not_for_commands_is_out_of_their_reach,
            files::the_state_folder_can_be_neither_read_nor_changed,
            files::a_working_folder_in_the_state_folder_is_refused,
            files::nothing_outlives_the_job,
            writable::files_change_only_in_the_listed_folders_and_no_link_leads_out,
            writable::the_state_folder_stays_hidden_inside_a_listed_folder,
        );
        mod tools {
            use $crate::sandbox::{network, proxy, writable};
            $crate::on_each!($device =>
                network::curl_reaches_an_allowed_host_and_others_are_refused_and_filed,
                network::a_refused_host_whose_name_holds_a_secret_is_neither_listed_nor_filed,
                network::nothing_but_the_proxy_can_be_reached,
                network::tools_use_the_proxy_whatever_their_own_settings_say,
                proxy::streams_both_ways_and_judges_every_request,
                writable::git_pip_and_npm_work_with_only_a_private_folder,
            );
        }
    };
}

#[cfg(target_os = "macos")]
mod seatbelt {
    sandbox_holds!(crate::sandbox::device());
    use super::proxy;
    crate::on_each!(super::device() =>
        proxy::another_process_cannot_use_the_proxy,
        defaults::it_writes_in_the_agents_folder_unless_the_users_home_is_in_that,
    );
}
