//! A public site cannot lead a job to a private address.
//!
//! Each test runs in a network namespace of its own, which has no way out. There the documentation
//! addresses 203.0.113.x stand for the public ones.

mod as_root {
    use crate::support::*;
    use serde_json::{Value, json};
    use std::process::Command;
    use std::{env, fs, thread};

    const IS_INSIDE: &str = "SI_TEST_OWN_NETWORK";
    const PUBLIC: &str = "203.0.113.10";
    const INTRANET: &str = "10.1.2.3";
    const NAMES: &str = "127.0.0.1 localhost\n10.1.2.3 wiki.corp.test\n203.0.113.10 shop.test\n";

    /// Starts the calling test again inside the namespace, and runs `test` there.
    fn in_own_network(test: impl FnOnce()) {
        if env::var_os(IS_INSIDE).is_some() {
            return test();
        }
        let hosts = tempfile::NamedTempFile::new().unwrap();
        fs::write(&hosts, NAMES).unwrap();
        let set_up = "ip link set lo up && ip address add 203.0.113.1/24 dev lo && \
            ip address add 10.0.0.1/8 dev lo && mount --bind \"$0\" /etc/hosts && exec \"$@\"";
        let mut command = Command::new("unshare");
        command.args(["-nm", "sh", "-c", set_up]).arg(hosts.path());
        command.arg(env::current_exe().unwrap()).env(IS_INSIDE, "1");
        command.args(["--exact", thread::current().name().unwrap()]);
        let ended = Process::start(command).wait();
        assert!(
            ended.stdout.contains(" 1 passed"),
            "{}{}",
            ended.stdout,
            ended.stderr
        );
    }

    /// `/go?URL` redirects there, `/link?URL` links there, and `/script?URL` navigates there.
    fn site(host: &str) -> Site {
        Site::at(host, None, |visit| match visit.path.split_once('?') {
            Some(("/go", url)) => Reply::redirect(302, url),
            Some(("/link", url)) => Reply::html(format!("<a href='{url}'>on</a>")),
            Some(("/script", url)) => Reply::html(format!("<script>location = '{url}'</script>")),
            _ if visit.path == "/robots.txt" => Reply::status(404),
            _ => Reply::html("the page"),
        })
    }

    fn via(site: &Site, way: &str, to: &str) -> String {
        site.url(&format!("/{way}?{to}"))
    }

    fn named(name: &str, site: &Site, path: &str) -> String {
        format!("http://{name}:{}{path}", site.port)
    }

    /// The results, whether or not they have gaps.
    fn run(device: &Device, job: &Value) -> Value {
        device.spawn(&["run", &device.job_file(job)]).wait().json()
    }

    #[test]
    fn a_redirect_reaches_a_private_address_only_if_the_job_or_an_allowlist_names_it() {
        in_own_network(|| {
            let (public, inner, local) = (site(PUBLIC), site(INTRANET), site("127.0.0.2"));
            let targets = [
                local.url("/"),
                inner.url("/"),
                named("wiki.corp.test", &inner, "/"),
            ];
            let urls = targets.map(|target| via(&public, "go", &target));
            let device = Device::new(json!({}));
            let refused = run(&device, &batch(urls.clone()));
            assert_eq!(outcomes(&refused), ["network_denied"; 3]);
            assert!(column(&refused, "errorDetail")[2].contains("name the host"));
            assert!(inner.all_visits().is_empty() && local.all_visits().is_empty());
            assert_eq!(device.ok(&["requests", "--json"]).json(), json!([]));

            let with_name = batch([urls[1].clone(), inner.url("/named")]);
            assert_eq!(outcomes(&run(&device, &with_name)), ["200", "200"]);
            let listed = Device::new(json!({"allowlist": [PUBLIC, "*.corp.test"]}));
            assert_eq!(outcomes(&run(&listed, &batch([urls[2].clone()]))), ["200"]);
        });
    }

    #[test]
    fn what_a_private_site_led_to_stays_closed_to_a_public_one() {
        in_own_network(|| {
            let (public, inner, local) = (site(PUBLIC), site(INTRANET), site("127.0.0.2"));
            let wiki = |path| named("wiki.corp.test", &inner, path);
            // The second leaves a kept connection and a robots.txt that is known.
            let urls = [
                via(&public, "go", &wiki("/before")),
                via(&local, "go", &wiki("/meant")),
                via(&public, "go", &wiki("/after")),
            ];
            let results = run(&Device::new(json!({})), &batch(urls));
            assert_eq!(
                outcomes(&results),
                ["network_denied", "200", "network_denied"]
            );
            assert_eq!(inner.paths(), ["/meant"]);
        });
    }

    #[test]
    fn behind_a_proxy_only_addresses_and_localhost_are_judged() {
        in_own_network(|| {
            let proxy = Site::at("127.0.0.2", None, |visit| {
                match visit.path.split_once("/go?") {
                    Some((_, url)) => Reply::redirect(302, url),
                    None => Reply::html(""),
                }
            });
            let urls = ["10.1.2.3", "localhost", "wiki.corp.test"]
                .map(|host| format!("http://shop.test/go?http://{host}/"));
            let results = run(&Device::new(json!({"proxy": proxy.origin})), &batch(urls));
            assert_eq!(
                outcomes(&results),
                ["network_denied", "network_denied", "200"]
            );
        });
    }

    #[test]
    fn a_robots_txt_leads_to_no_private_address_by_a_redirect_or_a_sitemap() {
        in_own_network(|| {
            let inner = site(INTRANET);
            let target = inner.url("/map.xml");
            let listing = format!("Sitemap: {target}");
            let moved = Site::at(PUBLIC, None, move |_| Reply::redirect(302, &target));
            let lists = Site::at(PUBLIC, None, move |_| Reply::html(listing.as_str()));
            let device = Device::new(json!({}));
            assert_eq!(
                outcomes(&run(&device, &batch([moved.url("/")]))),
                ["network_denied"]
            );
            let crawl =
                json!({"type": "crawl", "input": {"start": lists.url("/"), "sitemaps": true}});
            let ended = device.exits(3, &["run", &device.job_file(&crawl)]);
            assert!(
                ended.stderr.contains("address is private"),
                "{}",
                ended.stderr
            );
            assert!(inner.all_visits().is_empty());
        });
    }

    #[test]
    fn a_link_reaches_a_private_host_in_scope_from_a_private_page_or_if_it_is_named_exactly() {
        in_own_network(|| {
            let (public, inner, local) = (site(PUBLIC), site(INTRANET), site("127.0.0.2"));
            let wiki = named("wiki.corp.test", &inner, "/");
            for (from, hosts, expected) in [
                (&public, "*.corp.test", "network_denied"),
                (&public, "wiki.corp.test", "200"),
                (&local, "*.corp.test", "200"),
            ] {
                let input =
                    json!({"start": via(from, "link", &wiki), "hosts": hosts, "delayMs": 250});
                let items = run(
                    &Device::new(json!({})),
                    &json!({"type": "crawl", "input": input}),
                );
                assert_eq!(outcomes(&items), ["200", expected], "{hosts}");
            }
            assert_eq!(inner.paths(), ["/", "/"]);
        });
    }

    mod chromium {
        use super::*;
        use std::os::unix::fs::PermissionsExt;

        fn load(device: &Device, url: String) -> Value {
            let page = json!({"id": "0", "url": url, "waitMs": 1000});
            run(
                device,
                &json!({"type": "browser.batch", "input": {"pages": [page]}}),
            )
        }

        #[test]
        fn only_a_private_page_leads_the_browser_to_a_private_address() {
            in_own_network(|| {
                let (public, inner, local) = (site(PUBLIC), site(INTRANET), site("127.0.0.2"));
                let device = Device::new(json!({}));
                let by_name = named("wiki.corp.test", &inner, "/robots.txt");
                for url in [
                    via(&public, "go", &inner.url("/")),
                    via(&public, "script", &by_name),
                ] {
                    assert_eq!(outcomes(&load(&device, url)), ["network_denied"]);
                }
                assert!(inner.all_visits().is_empty());
                for way in ["go", "script"] {
                    let url = via(&local, way, &inner.url("/meant"));
                    assert_eq!(outcomes(&load(&device, url)), ["200"]);
                }
                assert_eq!(inner.paths().iter().filter(|it| *it == "/meant").count(), 2);
            });
        }

        #[test]
        fn a_name_that_is_private_only_for_the_browser_gives_no_content() {
            in_own_network(|| {
                let site = site("0.0.0.0");
                let device = Device::new(json!({}));
                let launcher = device.path("launcher");
                let rule = format!("--host-resolver-rules='MAP shop.test {INTRANET}'");
                fs::write(&launcher, format!("#!/bin/sh\nexec chromium {rule} \"$@\"")).unwrap();
                fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
                let device = device.with_env("SI_AGENT_CHROME", launcher);
                let path = format!("/go?{}", named("shop.test", &site, "/"));
                let results = load(&device, named(PUBLIC, &site, &path));
                assert_eq!(outcomes(&results), ["network_denied"]);
                assert!(!results.to_string().contains("the page"), "{results}");
            });
        }
    }
}
