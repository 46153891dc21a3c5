//! Cookies and logging in.

use super::*;

pub const FORM: &str = "<form action=/search><input name=q></form><form method=post action=/enter>\
                    <input type=hidden name=token value=t><input name=user><input type=password name=password>\
                    <button name=do value=in></button></form>";

/// Only Ann, with the password `p&ss`, gets to see what `pages` answers.
pub fn club(pages: impl Fn(&Visit) -> Reply + Send + Sync + 'static) -> Site {
    Site::new(
        move |visit| match (&*visit.path, visit.header("cookie").unwrap_or_default()) {
            ("/login", _) => Reply::html(FORM).header("Set-Cookie", "session=new"),
            ("/enter", "session=new")
                if visit.body == b"token=t&user=ann&password=p%26ss&do=in" =>
            {
                Reply::redirect(303, "/welcome").header("Set-Cookie", "session=ann; HttpOnly")
            }
            ("/enter", _) => Reply::html(FORM),
            ("/welcome", "session=ann") => Reply::html("<p class=greeting><a href=/logout></a>"),
            (_, "session=ann") => pages(visit),
            _ => Reply::status(403),
        },
    )
}

pub fn as_ann(site: &Site) -> Value {
    json!({"url": site.url("/login"), "values": {"user": "ann", "password": "p&ss"}})
}

#[test]
fn the_form_is_submitted_as_a_browser_would_and_no_link_is_followed_unasked() {
    let (site, device) = (club(|_| linking(&["/logout"])), Device::new(json!({})));
    device.set_secret("club", "p&ss\n", &["--host", &site.host]);
    let mut login = as_ann(&site);
    login["values"]["password"] = json!({"secret": "club"});
    login["success"] = ".greeting".into();
    let results = device.run(&job(site.url("/"), json!({"login": login})));
    assert_eq!(summary(&results, &site), ["/ 0 200"]);
    assert_eq!(site.paths(), ["/login", "/enter", "/welcome", "/"]);
    let sent = &site.visits()[1];
    assert_eq!(
        [sent.header("origin"), sent.header("referer")],
        [Some(&*site.origin), Some(&*site.url("/login"))]
    );
}

#[test]
fn a_login_that_fails_says_why_and_no_page_is_fetched() {
    let (site, device) = (club(|_| Reply::html("")), Device::new(json!({})));
    device.set_secret("elsewhere", "p&ss", &["--host", "other.invalid"]);
    for (key, value, cause) in [
        (
            "values",
            json!({"user": "ann", "password": "wrong"}),
            "still asks for a password",
        ),
        (
            "values",
            json!({"name": "ann"}),
            "no input named \"name\"; it has token, user, password, do",
        ),
        (
            "values",
            json!({"password": {"secret": "elsewhere"}}),
            "may not go to",
        ),
        ("form", json!("#absent"), "matches no form"),
        ("success", json!(".absent"), "has no match"),
        ("url", json!(site.url("/closed")), "it answered 403"),
    ] {
        let mut login = as_ann(&site);
        login[key] = value;
        let ended = device.exits(
            1,
            &[
                "run",
                &device.job_file(&job(site.url("/"), json!({"login": login}))),
            ],
        );
        assert!(ended.stderr.contains(cause), "{}", ended.stderr);
    }
    assert!(!site.paths().contains(&"/".to_owned()));
}

#[test]
fn a_redirect_does_not_carry_a_secret_password_to_another_host() {
    let other = Site::echo();
    let away = other.url("/");
    let site = Site::new(move |visit| match &*visit.path {
        "/login" => Reply::html(FORM),
        _ => Reply::redirect(307, &away),
    });
    let device = Device::new(json!({}));
    device.set_secret("club", "p&ss", &["--host", &site.host]);
    let login = json!({"url": site.url("/login"), "values": {"password": {"secret": "club"}}});
    let ended = device.exits(
        1,
        &[
            "run",
            &device.job_file(&job(site.url("/"), json!({"login": login}))),
        ],
    );
    assert!(
        ended.stderr.contains("secret_denied") && other.all_visits().is_empty(),
        "{}",
        ended.stderr
    );
}

#[test]
fn a_redirect_may_come_back_to_its_own_url_with_a_cookie() {
    let site = Site::new(|visit| match visit.header("cookie") {
        None => Reply::redirect(302, "/").header("Set-Cookie", "seen=1"),
        Some(_) => Reply::html("in"),
    });
    assert_eq!(
        column(&crawl(site.url("/"), json!({})).json(), "markdown"),
        ["in"]
    );
}
