//! The hub. The tests in `suite`, `fleet`, `api`, `gaps` and `leases` run on both stores.

mod api;
mod chromium;
#[cfg(target_os = "linux")]
mod disk;
#[cfg(unix)]
mod exec;
mod fixture;
mod fleet;
#[cfg(feature = "crawl")]
mod gaps;
mod leases;
mod limits;
mod link;
mod openapi;
mod suite;
mod upgrade;

use crate::support::*;
pub use fixture::*;
use serde_json::{Value, json};

/// Makes a test of each shared case, on the hub that `$hub(flags)` starts.
macro_rules! on_store {
    ($hub:expr) => {
        on_store!($hub; suite, []:
            a_job_goes_to_a_device_and_its_results_come_back
            routes_need_their_scope_and_a_device_reaches_only_its_own
            a_repeated_submission_claim_or_upload_changes_nothing
            jobs_are_listed_in_pages_and_queued_for_each_device
            both_the_hub_and_the_machine_must_allow_a_capability_or_a_host
            a_device_says_once_why_it_cannot_claim_a_job_that_is_meant_for_it
            a_waiting_device_is_woken_and_a_cancel_reaches_it
            jobs_tokens_and_waiting_results_survive_a_restart);
        on_store!($hub; fleet, []:
            labels_choose_devices_and_a_group_is_listed_and_canceled_together
            a_key_that_comes_again_with_anything_else_is_a_conflict
            a_device_gets_only_the_jobs_that_it_understands
            the_audit_log_tells_who_did_what_and_holds_no_token
            a_running_agent_outlives_a_rotation_and_keeps_its_policy
            a_join_token_makes_so_many_devices_and_can_do_nothing_else
            pausing_denying_and_revoking_take_effect
            a_job_shows_its_progress_and_trouble_and_can_expire_or_be_retried
            of_two_machines_from_one_home_only_the_first_goes_on_with_a_job);
        on_store!($hub; api, []:
            a_call_waits_for_a_jobs_end_or_for_its_time
            no_query_parameter_is_dropped_in_silence
            a_job_is_left_to_a_device_that_may_reach_its_hosts_and_hides_none_behind_it
            denying_takes_back_approvals_and_leaves_what_an_administrator_wrote
            a_requests_state_follows_the_hubs_list_and_the_machines
            the_audit_log_is_filtered_and_shows_a_command_only_to_who_may_read_it
            trouble_is_counted_alike_and_a_cancel_is_none);
        on_store!($hub; leases, ["--lease-seconds", "3"]:
            heartbeats_keep_a_lease_and_a_lapse_repeats_only_what_is_safe
            a_device_that_was_only_out_of_touch_may_finish);
        #[cfg(feature = "crawl")]
        on_store!($hub; gaps, []:
            a_name_gives_the_newest_whole_results_and_a_retry_is_the_whole_crawl
            a_crawl_uses_no_browser_that_the_hub_has_not_granted
            unsent_posts_and_every_kind_of_warning_reach_the_hub);
        #[cfg(feature = "crawl")]
        on_store!($hub; gaps, ["--lease-seconds", "3"]:
            gaps_are_checked_and_count_only_for_the_claim_that_sent_them
            a_crawl_whose_last_lease_lapsed_stays_failed_with_what_it_had
            results_wait_for_their_gaps_and_outlive_their_lease);
    };
    ($hub:expr; $module:ident, $flags:tt: $($case:ident)*) => {
        $(#[test] fn $case() { crate::hub::$module::$case($hub(&$flags)) })*
    };
}

#[cfg(all(unix, feature = "postgres"))]
mod postgres;

mod folder {
    on_store!(super::Hub::start);
}

#[test]
fn an_enrolled_device_works_over_tls_and_keeps_its_token_to_that_hub() {
    let (home, host) = (Device::new(json!({})), new_host());
    let certificate = Certificate::new(home.folder.path(), &host);
    let [chain, key] =
        [&certificate.certificate, &certificate.key].map(|path| path.to_str().unwrap());
    let server = home.spawn(&[
        "serve",
        "--listen",
        &format!("{host}:0"),
        "--tls-cert",
        chain,
        "--tls-key",
        key,
    ]);
    let (url, site) = (await_url(&server), Site::echo());
    let enroll = |settings: Value, token: String, code| {
        let mut client = Device::new(settings).with_env("SI_AGENT_TOKEN", token);
        client.exits(code, &["enroll", &url]);
        client.env.clear();
        client
    };
    let trusting = json!({"caFile": certificate.authority});
    let token = home.ok(&["device", "add", "laptop"]).stdout;
    assert!(
        !enroll(json!({}), token.clone(), 1)
            .home()
            .join("hub.json")
            .exists()
    );
    let device = enroll(trusting.clone(), token, 0);
    let user = enroll(
        trusting,
        home.ok(&["token", "create", "ann", "--scopes", "jobs:read,jobs:write"])
            .stdout,
        0,
    );
    let id = user.submit(&batch([site.url("/a")]));
    device.ok(&["once"]);
    assert_eq!(column(&user.result(&id), "body"), ["/a"]);
    assert!(
        device.spawn(&["doctor", "--json"]).wait().json()["hub"]["detail"]
            .as_str()
            .unwrap()
            .contains("laptop")
    );
    device
        .with_env("SI_AGENT_HUB", &site.origin)
        .exits(2, &["once"]);
    assert_eq!(site.paths(), ["/a"]);
}
