//! Sites that ask for patience, jobs that share one, and this machine's own trouble.

use super::*;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn retries_cover_robots_txt_and_a_long_retry_after_skips_the_site() {
    let asked = AtomicUsize::new(0);
    let flaky = Site::at(&new_host(), None, move |_| {
        match asked.fetch_add(1, SeqCst) {
            0 => Reply::status(503).header("Retry-After", "1"),
            _ => Reply::html("User-agent: *\nDisallow: /no"),
        }
    });
    let busy = Site::new(|_| Reply::status(429).header("Retry-After", "120"));
    let job = batch([
        flaky.url("/"),
        busy.url("/a"),
        flaky.url("/no"),
        busy.url("/b"),
    ]);
    let results = Device::new(json!({})).run(&with(job, json!({"retries": 1})));
    assert_eq!(
        outcomes(&results),
        ["200", "429", "robots_disallowed", "crawl_delay_too_long"]
    );
    assert_eq!(busy.paths(), ["/a"]);
    assert!(least_gap(flaky.all_visits()[..2].into()) >= 999);
}

#[test]
fn a_slow_job_with_parallel_sites_gets_its_turns_beside_a_fast_one() {
    let (site, device) = (Site::echo(), Device::new(json!({})));
    let _fast = device.spawn(&[
        "run",
        &device.job_file(&batch(vec![site.url("/fast"); 2000])),
    ]);
    site.await_visit("/fast");
    let slow = with(
        batch(vec![site.url("/slow"); 2]),
        json!({"delayMs": 1000, "parallelSites": 2}),
    );
    assert_eq!(outcomes(&device.run(&slow)), ["200"; 2]);
    assert!(least_gap(site.visits()) >= 249);
}

#[cfg(unix)]
#[test]
fn deleting_the_pace_folder_costs_a_job_nothing() {
    let (latch, device) = (Latch::default(), Device::new(json!({})));
    let site = latch.site();
    let job = batch([site.url("/a"), site.url("/held"), site.url("/b")]);
    let process = device.spawn(&["run", &device.job_file(&job)]);
    site.await_visit("/held");
    std::fs::remove_dir_all(device.home().join("pace-http")).unwrap();
    latch.open();
    assert_eq!(
        column(&process.exits(0).json(), "body"),
        ["/a", "/held", "/b"]
    );
    assert!(least_gap(site.visits()) >= 249);
}

#[cfg(unix)]
#[test]
fn a_low_limit_on_open_files_is_never_blamed_on_a_site() {
    let slow = || {
        Site::new(|_| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            Reply::html("")
        })
    };
    let sites: Vec<_> = (0..40).map(|_| slow()).collect();
    let job = with(
        batch(sites.iter().map(|site| site.url("/"))),
        json!({"parallelSites": 256}),
    );
    let mut device = Device::new(json!({}));
    device.program.splice(
        ..0,
        ["sh", "-c", "ulimit -n 32 && exec \"$@\"", "sh"].map(Into::into),
    );
    assert_eq!(outcomes(&device.run(&job)), ["200"; 40]);
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_rules_of_each_origin() {
    let rules: String = (0..4000)
        .map(|n| format!("Disallow: /{n}/{}\n", "a".repeat(100)))
        .collect();
    let robots = std::sync::Arc::new(format!("User-agent: *\nDisallow: /no\n{rules}"));
    let host = new_host();
    let site = |robots: std::sync::Arc<String>| {
        Site::at(&host, None, move |_| Reply::html(robots.as_bytes()))
    };
    let sites: Vec<_> = (0..120).map(|_| site(robots.clone())).collect();
    let (latch, device) = (Latch::default(), Device::new(json!({})));
    let last = latch.site();
    let urls = sites
        .iter()
        .map(|site| site.url("/no"))
        .chain([last.url("/held")]);
    let process = device.spawn(&["run", &device.job_file(&batch(urls))]);
    last.await_visit("/held");
    // All the rules together have 52 MB. Most of the peak is the code of a debug build.
    assert!(
        process.peak_megabytes() < 52,
        "{} MB",
        process.peak_megabytes()
    );
    latch.open();
    assert_eq!(
        outcomes(&process.exits(0).json())[..120],
        ["robots_disallowed"; 120]
    );
}
