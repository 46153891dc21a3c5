//! The model is not the owner.

use super::*;

fn open_device() -> Device {
    Device::new(json!({"capabilities": ["http", "browser", "exec"]}))
}

#[track_caller]
fn assert_is_only_request(device: &Device, host: &str) {
    assert_eq!(
        column(&device.ok(&["requests", "--json"]).json(), "host"),
        [host]
    );
}

#[test]
fn a_private_host_is_refused_and_filed_unless_the_owner_has_named_it() {
    let payroll = Site::echo();
    let target = payroll.url("/");
    let named = Site::new(move |visit| match &*visit.path {
        "/away" => Reply::redirect(302, &target),
        _ => article("<p>The wiki.</p>"),
    });
    let device = open_device();
    let mut client = Client::start(&device, &["--private", &named.host]);
    assert_has(
        &client.call("read", json!({"url": named.url("/")})).unwrap(),
        &["The wiki."],
    );
    for (tool, arguments) in [
        ("read", json!({"url": payroll.url("/")})),
        ("read", json!({"url": named.url("/away")})),
        (
            "crawl",
            json!({"start": payroll.url("/"), "hosts": payroll.host}),
        ),
    ] {
        let cure = format!("--private {}", payroll.host);
        assert_has(&client.call(tool, arguments).unwrap_err(), &[&cure]);
    }
    assert!(payroll.all_visits().is_empty());
    assert_is_only_request(&device, &payroll.host);
}

#[test]
fn an_approval_holds_from_the_next_call() {
    let site = Site::new(|_| article("<p>Cast iron.</p>"));
    let device = Device::new(json!({"allowlist": []}));
    let mut client = Client::start(&device, &["--private", &site.host]);
    let mut read = || client.call("read", json!({"url": site.url("/")}));
    let cure = format!("approve {}:{}`", site.host, site.port);
    assert_has(&read().unwrap_err(), &["not on the allowlist", &cure]);
    device.ok(&["approve", &site.host]);
    assert_has(&read().unwrap(), &["Cast iron."]);
}

mod exec {
    use super::*;

    #[test]
    fn no_tool_gets_a_secret_or_learns_whether_one_exists() {
        let site = Site::echo();
        let device = open_device();
        device.set_secret(
            "shop",
            "s3cret-of-the-shop",
            &["--host", &site.host, "--exec"],
        );
        let mut client = Client::start(&device, &["--private", &site.host]);
        let [known, unknown] = ["shop", "other"].map(|name| {
            let headers = json!({"X-Key": {"secret": name}});
            client.call("crawl", json!({"start": site.url("/"), "headers": headers}))
        });
        assert_eq!(known, unknown);
        assert_has(&known.unwrap_err(), &["no tool may use a secret"]);
        assert!(site.all_visits().is_empty());

        let search = json!({"command": "grep -rah s3cret home; env; echo ended"});
        let text = client.call("run", search).unwrap();
        assert!(
            text.contains("ended") && !text.contains("of-the-shop"),
            "{text}"
        );
    }
}

mod tools {
    use super::*;

    #[test]
    fn a_command_reaches_only_the_private_hosts_that_the_owner_has_named() {
        let (named, payroll) = (Site::echo(), Site::echo());
        let device = open_device();
        let mut client = Client::start(&device, &["--private", &named.host]);
        let (allowed, refused) = (named.url("/wiki"), payroll.url("/"));
        let command = format!("curl -s {allowed} {refused}; curl -s -m 3 --noproxy '*' {refused}");
        let text = client.call("run", json!({"command": command})).unwrap();
        assert_has(
            text.split_once("Refused hosts").unwrap().1,
            &[&payroll.host],
        );
        assert_eq!(named.paths(), ["/wiki"]);
        assert!(payroll.all_visits().is_empty());
        assert_is_only_request(&device, &payroll.host);
    }
}

mod chromium {
    use super::*;

    #[test]
    fn a_rendered_page_sends_nothing_to_a_host_that_the_owner_has_not_named() {
        let payroll = Site::echo();
        let url = payroll.url("/");
        let named = Site::new(move |_| {
            article(&format!(
                "<img src={url}><iframe src={url}></iframe><p id=app></p><script>\
                 new WebSocket('{url}'.replace('http', 'ws'));\
                 fetch('{url}').catch(() => app.textContent = 'Drawn by ' + 'a script.')</script>"
            ))
        });
        for device in [open_device(), device_for(&named)] {
            let mut client = Client::start(&device, &["--private", &named.host]);
            let arguments = json!({"url": named.url("/"), "render": true});
            let text = client.call("read", arguments).unwrap();
            let (content, notes) = content_and_notes(&text);
            assert_has(content, &["Drawn by a script."]);
            assert_has(notes, &[&payroll.host]);
            assert!(payroll.all_visits().is_empty());
            assert_is_only_request(&device, &payroll.host);
        }
    }
}
