//! A page's `steps`, and secrets in them.

use super::*;
use std::fs;

fn stepping(url: String, steps: Value) -> Value {
    json!({"url": url, "steps": steps, "fields": {"said": {"selector": "output:last-of-type"}}})
}

fn with_secret(host: &str) -> Device {
    let device = Device::new(json!({}));
    fs::write(device.path("token"), "hunter-2931").unwrap();
    let mut set = device.command(&["secret", "set", "key", "--host", host]);
    set.stdin(fs::File::open(device.path("token")).unwrap());
    Process::start(set).exits(0);
    device
}

#[test]
fn inputs_of_each_kind_are_filled_and_a_click_is_the_mouses() {
    let site = site_of(
        r#"<form><select name=size><option value=s>Small<option value=l>Large</select>
        <input name=day type=date><textarea name=note>old</textarea><input name=gone value=old>
        <input name=query value=old><button hidden></button></form><p contenteditable>old</p>
        <a hidden></a><div style="height: 3000px"></div><a>buy</a>"#,
        r#"const form = document.forms[0], seen = {};
        oninput = ({target}) => seen[target.name ?? "p"] = target.value ?? target.textContent;
        form.onsubmit = (event) => { event.preventDefault(); seen.sentFrom = document.activeElement.name };
        onkeydown = ({key}) => seen.lastKey = key;
        onclick = async ({target, isTrusted}) => target.matches("a") && say({...seen, isTrusted, late: await get("/late") != null});"#,
    );
    let steps = json!([
        {"fill": "select", "value": "Large"}, {"fill": "[name=day]", "value": "2031-02-03"},
        {"fill": "textarea", "value": "a\n\"b\""}, {"fill": "[name=gone]", "value": ""},
        {"fill": "p", "value": "<b>"}, {"fill": "[name=query]", "value": "größe"},
        {"press": "Enter"}, {"press": "escape"}, {"click": "a"},
    ]);
    assert_eq!(
        said(&load(stepping(site.url("/"), steps))),
        json!({"size": "l", "day": "2031-02-03", "note": "a\n\"b\"", "gone": "", "p": "<b>", "query": "größe",
            "sentFrom": "query", "lastKey": "Escape", "isTrusted": true, "late": true})
    );
}

#[test]
fn a_fill_is_heard_as_typing_and_a_link_without_a_box_is_clicked() {
    let site = site_of(
        "<input><a style='display: contents'>go</a>",
        r#"const heard = [];
        for (const name of ["keydown", "beforeinput", "input", "keyup"]) addEventListener(name, () => heard.push(name));
        onclick = ({target}) => target.matches("a") && say(heard);"#,
    );
    let steps = json!([{"fill": "input", "value": "tea"}, {"click": "a"}]);
    let heard = said(&load(stepping(site.url("/"), steps)));
    assert_eq!(heard, json!(["keydown", "beforeinput", "input", "keyup"]));
}

#[test]
fn a_repeated_click_waits_for_its_requests_and_ends_with_its_element() {
    let site = Site::new(|visit| {
        match visit.path.as_str() {
        "/more" => {
            std::thread::sleep(std::time::Duration::from_millis(800));
            open_json("1")
        }
        _ => doc(
            "<button id=more>more</button>",
            "let clicks = 0;
             more.onclick = async () => { more.disabled = true; await get('/more'); say(++clicks); more.disabled = clicks == 3 }",
        ),
    }
    });
    let result = load(stepping(
        site.url("/"),
        json!([{"click": "#more", "repeat": 50}]),
    ));
    assert_eq!((outcome(&result), said(&result)), ("200".into(), json!(3)));
}

#[test]
fn a_repeated_click_waits_for_an_element_that_is_away_for_a_moment() {
    let site = site_of(
        "<button id=more>more</button>",
        "const button = more;
         const ways = [(away) => button.disabled = away, (away) => button.hidden = away,
                       (away) => away ? button.remove() : document.body.append(button)];
         let clicks = 0;
         button.onclick = async () => {
             const setAway = ways[clicks++];
             if (!setAway) return button.remove(), say(clicks);
             setAway(true); await sleep(1200); setAway(false);
         }",
    );
    let steps = json!([{"click": "#more", "repeat": 50}]);
    assert_eq!(said(&load(stepping(site.url("/"), steps))), 4);
}

#[test]
fn a_repeated_click_does_not_wait_for_a_pages_polls_and_notices_its_own_failed_request() {
    let site = Site::new(|visit| match visit.path.as_str() {
        "/poll" => {
            std::thread::sleep(std::time::Duration::from_millis(300));
            open_json("1")
        }
        "/more?fails" => Reply::status(500),
        "/more" => open_json("1"),
        _ => doc(
            "<button id=more>more</button>",
            "setInterval(() => get('/poll'), 2000);
             more.onclick = () => { more.hidden = true; get('/more' + location.search) }",
        ),
    });
    let device = Device::new(json!({}));
    for (path, has_more) in [("/", false), ("/?fails", true)] {
        let page = json!({"url": site.url(path), "steps": [{"click": "#more", "repeat": 9}]});
        let ended = device.ok(&["run", &device.job_file(&pages([page]))]);
        assert_eq!(outcome(&ended.json()[0]), "200");
        assert_eq!(ended.stderr.contains("there was more"), has_more);
    }
}

#[cfg(feature = "crawl")]
#[test]
fn clicks_that_run_out_while_there_is_more_are_a_gap_of_a_batch_with_rows() {
    let site = site_of(
        "<button id=more>more</button>",
        "let clicks = 0; more.onclick = () => { say(++clicks); if (clicks == 2) more.remove() }",
    );
    let device = Device::new(json!({}));
    for (repeat, status) in [(1, 3), (2, 0)] {
        let page = json!({"url": site.url("/"), "steps": [{"click": "#more", "repeat": repeat}],
                          "rows": {"each": "output", "fields": {"click": ""}}});
        let ended = device.exits(status, &["run", &device.job_file(&pages([page]))]);
        assert_eq!(
            ended.stderr.contains("left_over"),
            status == 3,
            "{}",
            ended.stderr
        );
    }
}

#[test]
fn a_link_that_leads_nowhere_is_clicked_and_not_waited_for() {
    let site = site_of(
        r##"<a id=a href="javascript:void(0)">a</a><a id=b href="/prevented">b</a>
        <a id=c href="#" style="display: contents"><b>c</b></a><a id=d href="/elsewhere" download>d</a>"##,
        "let clicked = '';
         navigation.onnavigate = (event) => event.destination.url.endsWith('prevented') && event.preventDefault();
         onclick = ({target}) => say(clicked += target.textContent)",
    );
    let steps = ["#a", "#b", "#c", "#d"].map(|css| json!({"click": css}));
    let result = load(stepping(site.url("/"), json!(steps)));
    assert_eq!(
        (outcome(&result), said(&result)),
        ("200".into(), json!("abcd"))
    );
}

#[test]
fn a_covered_element_is_not_clicked_and_the_page_keeps_what_it_had() {
    let site = site_of(
        "<button onclick=\"get('/bought')\">buy</button><div id=banner style='position: fixed; inset: 0'></div>",
        "say('kept')",
    );
    let result = load(stepping(
        site.url("/"),
        json!([{"press": "Escape"}, {"click": "button"}]),
    ));
    assert_eq!(
        (outcome(&result), said(&result)),
        ("step_failed".into(), json!("kept"))
    );
    let detail = result["errorDetail"].as_str().unwrap();
    assert!(
        detail.contains("steps[1] (click button)") && detail.contains("div#banner"),
        "{detail}"
    );
    assert_eq!(site.paths(), ["/"]);
}

#[test]
fn a_new_tab_that_a_click_opens_sends_nothing() {
    let outside = Site::echo();
    let target = outside.url("/");
    let site = site_of(
        format!(
            "<a href='{target}' target=_blank>a</a><button onclick=\"window.open('{target}'); document.body.append('after')\">b</button>"
        ),
        "",
    );
    let device = Device::new(json!({"allowlist": [site.host]}));
    let page = json!({"url": site.url("/"), "steps": [{"click": "a"}, {"click": "button"}], "fields": {"all": {"selector": "body"}}});
    let ended = device.ok(&["run", &device.job_file(&pages([page.clone(), page]))]);
    assert_eq!(outcomes(&ended.json()), ["200", "200"]);
    assert_eq!(ended.json()[1]["fields"]["all"], "abafter");
    assert!(
        ended.stderr.contains("opened a new tab"),
        "{}",
        ended.stderr
    );
    assert!(outside.all_visits().is_empty());
}

#[test]
fn a_steps_navigation_waits_for_the_pace_off_the_pages_clock() {
    let site = Site::new(|visit| match visit.path.as_str() {
        "/go" => Reply::redirect(303, "/next"),
        "/next" => doc("", "say('next')"),
        _ => doc(
            "<form method=post action=/go><button>go</button></form>",
            "",
        ),
    });
    let page = stepping(site.url("/"), json!([{"click": "button"}]));
    // Longer than a page may wait.
    let job = with(pages([page]), json!({"delayMs": 41_000}));
    let result = Device::new(json!({})).run(&job)[0].take();
    assert_eq!(
        (outcome(&result), said(&result)),
        ("200".into(), json!("next"))
    );
    let visits = site.visits();
    assert!((visits[1].at - visits[0].at).as_secs() >= 41);

    let args = [
        "browser-test",
        &site.url("/"),
        "--click",
        "button",
        "--json",
    ];
    assert_eq!(
        Device::new(json!({})).ok(&args).json()["finalUrl"],
        site.url("/next")
    );
}

#[test]
fn a_secret_is_typed_only_on_its_hosts_and_is_masked_wherever_it_comes_back() {
    let site = Site::new(|visit| match visit.path.split_once("?key=") {
        Some(("/api", key)) => open_json(key),
        Some((_, key)) => doc(
            &next_data(&format!("{key:?}")),
            &format!("say(await get('/api?key={key}'))"),
        ),
        None => doc("<form><input name=key></form>", ""),
    });
    let steps = json!([{"fill": "input", "value": {"secret": "key"}}, {"press": "Enter"}, {"waitFor": "output"}]);
    let mut page = stepping(site.url("/"), steps);
    page["extract"] = json!(["html", "nextData"]);
    page["capture"] = json!({"urlPattern": "/api"});
    let job = pages([page]);

    let denied = with_secret("other.example").run(&job);
    assert_eq!(
        (outcomes(&denied), site.paths()),
        (vec!["secret_denied".into()], vec!["/".into()])
    );

    let result = with_secret(&site.host).run(&job)[0].take();
    assert!(site.paths().contains(&"/api?key=hunter-2931".into()));
    assert!(!result.to_string().contains("hunter"), "{result}");
    for masked in [
        &said(&result),
        &result["nextData"],
        &result["captures"][0]["body"],
    ] {
        assert_eq!(masked, "[secret]");
    }
}

#[test]
fn a_page_with_steps_is_not_loaded_again_after_a_crash() {
    let site = site_of("<button onclick=\"get('/order')\">buy</button>", "");
    let device = Device::new(json!({}));
    let steps = json!([{"click": "button"}, {"waitFor": "#never"}]);
    let id = device.submit(&pages([stepping(site.url("/"), steps)]));
    let agent = device.spawn(&["once"]);
    site.await_visit("/order");
    agent.kill();
    device.ok(&["once"]);
    assert_eq!(outcomes(&device.result(&id)), ["interrupted"]);
    assert_eq!(site.paths(), ["/", "/order"]);
}

#[test]
fn a_step_with_two_actions_or_bad_css_is_refused_before_any_page() {
    let site = Site::echo();
    let device = Device::new(json!({}));
    for (step, code, message) in [
        (
            json!({"click": "a", "press": "Tab"}),
            2,
            "steps[0]: must have exactly one of",
        ),
        (
            json!({"fill": "a[[", "value": ""}),
            1,
            "steps[0].fill: \"a[[\" is not a CSS selector",
        ),
    ] {
        let job = device.job_file(&pages([stepping(site.url("/"), json!([step]))]));
        let ended = device.exits(code, &["run", &job]);
        assert!(ended.stderr.contains(message), "{}", ended.stderr);
    }
    assert!(site.paths().is_empty());
}
