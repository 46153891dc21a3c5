//! Crawls whose pages scripts draw. A site gets one page in the browser every 5 s, so these are short.

use super::*;
use crate::crawl::job;

const PROSE: &str =
    "A pan of cast iron lasts for generations, if it is dried after washing and rubbed with oil. ";

fn pans() -> Value {
    json!({"each": "li", "fields": {"name": "b"}})
}

/// An empty page, whose script draws `html`. That may hold `${expressions}`.
fn drawn(html: &str) -> Reply {
    doc("<div id=app></div>", &format!("app.innerHTML = `{html}`"))
}

/// A page with content of its own, whose script asks for `/ran`.
fn plain(more: &str) -> Reply {
    doc(&format!("<p>{}</p>{more}", PROSE.repeat(3)), "get('/ran')")
}

fn rendered(items: &Value) -> Vec<bool> {
    let items = items.as_array().unwrap().iter();
    items.map(|item| item["rendered"] == true).collect()
}

#[test]
fn only_a_page_that_its_script_draws_goes_to_the_browser() {
    let site = Site::new(|visit| match visit.path.as_str() {
        "/" => plain("<a href=/app>app</a>"),
        "/app" => drawn("<h1>Woks</h1><a href=/care>care</a>"),
        _ => plain(""),
    });
    let items = Device::new(json!({})).run(&job(site.url("/"), json!({})));
    assert_eq!(rendered(&items), [false, true, false]);
    assert!(column(&items, "markdown")[1].contains("Woks"), "{items}");
    assert_eq!(site.paths(), ["/", "/app", "/app", "/care"]);
}

#[test]
fn without_a_browser_such_a_page_is_a_gap_and_a_job_that_must_render_does_not_run() {
    let site = Site::new(|_| drawn("Woks"));
    let devices = [
        Device::new(json!({"capabilities": ["http"]})),
        Device::new(json!({})).with_env(
            "SI_AGENT_CHROME",
            std::env::current_exe().unwrap().with_extension("absent"),
        ),
    ];
    for device in devices {
        let run = |code, options| {
            device.exits(
                code,
                &["run", &device.job_file(&job(site.url("/"), options))],
            )
        };
        assert!(run(3, json!({})).stderr.contains("needs_browser (1)"));
        assert_eq!(rendered(&run(0, json!({"render": false})).json()), [false]);
        run(0, json!({"follow": false, "extract": "nextData"}));
        run(1, json!({"render": true}));
        assert!(
            run(2, json!({"render": false, "scroll": true}))
                .stderr
                .contains("input.render")
        );
        let queued = device.submit(&job(site.url("/"), json!({"scroll": true})));
        device.ok(&["once"]);
        assert_eq!(device.job(&queued)["state"], "queued");
    }
}

#[test]
fn each_route_is_a_page_and_a_file() {
    let links = "<a href='#/'>a</a><a href='#/care?id=top'>b</a><a href='#/care'>c</a><a href='#/old'>d</a><a href='#top'>e</a>";
    let site = Site::new(move |_| drawn(&format!("<h1>At ${{location.hash}}</h1>{links}")));
    let device = Device::new(json!({}));
    let folder = device.path("saved").display().to_string();
    let items = device
        .ok(&[
            "crawl",
            &site.url("/"),
            "--except",
            "/#/old",
            "--files",
            &folder,
        ])
        .json();
    assert_eq!(column(&items, "url"), [site.url("/"), site.url("/#/care")]);
    let saved = column(&items, "markdownPath")[1];
    assert!(saved.ends_with("/care.md"), "{saved}");
    let markdown = std::fs::read_to_string(device.path("saved").join(saved)).unwrap();
    assert!(markdown.contains("/care"), "{markdown}");
}

#[test]
fn clicks_give_every_row_once_and_running_out_of_them_is_a_gap() {
    let list = || {
        site_of(
            "<ul id=list></ul><button id=next>Next</button>",
            r#"let page = 0;
               next.onclick = () => {
                   page = Math.min(page + 1, 3);
                   list.innerHTML = `<li><b>Pan</b> ${page}<li><b>Wok ${page}</b><a href=/${page}>more</a>`;
               };
               next.onclick()"#,
        )
    };
    let (whole, cut, device) = (list(), list(), Device::new(json!({})));
    let options = |repeat| json!({"rows": pans(), "follow": false, "extract": "links", "steps": [{"click": "#next", "repeat": repeat}]});
    let item = device.run(&job(whole.url("/"), options(1000)))[0].take();
    assert_eq!(
        column(&item["rows"], "name"),
        ["Pan", "Wok 1", "Pan", "Wok 2", "Pan", "Wok 3"]
    );
    assert_eq!(
        item["links"],
        json!(["/1", "/2", "/3"].map(|path| whole.url(path)))
    );

    let ended = device.exits(
        3,
        &["run", &device.job_file(&job(cut.url("/"), options(1)))],
    );
    assert!(ended.stderr.contains("left_over (1)"), "{}", ended.stderr);
    assert_eq!(column(&ended.json()[0]["rows"], "name").len(), 4);
}

#[test]
fn a_script_cannot_lead_a_page_out_of_scope() {
    let other = Site::echo();
    let leave = format!("location = '{}'", other.url("/"));
    let site = Site::new(move |visit| match visit.path.as_str() {
        "/" => plain("<a href=/out>out</a>"),
        _ => doc("", &leave),
    });
    let items = Device::new(json!({})).run(&job(site.url("/"), json!({})));
    assert_eq!(items[1]["finalUrl"], other.url("/"));
    assert_eq!(
        (&items[1]["error"], &items[1]["markdown"]),
        (&Value::Null, &Value::Null)
    );
    assert!(other.all_visits().is_empty());
}

#[test]
fn a_login_by_steps_gives_its_cookies_and_its_storage_to_every_page() {
    let site = Site::new(|visit| match visit.path.as_str() {
        "/login" => doc(
            "<input id=password type=password><button id=enter>Enter</button>",
            r#"enter.onclick = async () => {
                   localStorage.token = sessionStorage.token = await get("/enter", {method: "POST", body: password.value});
                   say("in");
               }"#,
        ),
        "/enter" => Reply::html(visit.body.clone()).header("Set-Cookie", "ticket=1; HttpOnly"),
        "/" => plain("<a href=/app>app</a>").header("Set-Cookie", "seen=2"),
        _ => drawn("<li><b>${localStorage.token} ${sessionStorage.token} ${document.cookie}</b>"),
    });
    let steps = json!([{"fill": "#password", "value": "sesame"}, {"click": "#enter"}]);
    let options = json!({"follow": true, "rows": pans(), "login": {"url": site.url("/login"), "steps": steps, "success": "output"}});
    let items = Device::new(json!({})).run(&job(site.url("/"), options));
    assert_eq!(rendered(&items), [false, true]);
    assert_eq!(column(&items[1]["rows"], "name"), ["sesame sesame seen=2"]);
    assert_eq!(site.paths()[..3], ["/login", "/enter", "/"]);
    assert_eq!(site.visits()[2].header("cookie"), Some("ticket=1"));
}

#[test]
fn headers_go_with_the_browsers_requests_to_the_origin_of_start_alone() {
    let other = Site::new(|_| open_json("1"));
    let target = other.url("/hop");
    let site = Site::new(move |visit| match visit.path.as_str() {
        "/" => doc("", "await get('/away'); say('done')").header("Set-Cookie", "own=1"),
        _ => Reply::redirect(302, &target),
    });
    let headers = json!({"X-Key": "k", "Cookie": "given=2"});
    Device::new(json!({})).run(&job(site.url("/"), json!({"headers": headers})));
    assert_eq!(site.paths(), ["/", "/", "/away"]);
    for visit in &site.visits()[1..] {
        let cookies = visit.header("cookie").unwrap();
        assert!(
            cookies.contains("given=2") && cookies.contains("own=1"),
            "{cookies}"
        );
        assert_eq!(visit.header("x-key"), Some("k"));
    }
    let hop = &other.visits()[0];
    assert_eq!((hop.header("x-key"), hop.header("cookie")), (None, None));
}

#[cfg(target_os = "linux")]
#[test]
fn a_browser_that_dies_costs_one_page_and_none_outlives_the_crawl() {
    let site = Site::new(|visit| match visit.path.as_str() {
        "/" => doc("", "get('/ready')"),
        _ => drawn("<p>Woks"),
    });
    let device = lifetime::device();
    let crawl = job(
        [site.url("/"), site.url("/next")],
        json!({"waitForSelector": "p"}),
    );
    let agent = device.spawn(&["run", &device.job_file(&crawl)]);
    site.await_visit("/ready");
    lifetime::kill(lifetime::processes(&device, ""));
    assert_eq!(outcomes(&agent.exits(3).json()), ["crashed", "200"]);
    assert!(lifetime::processes(&device, "").is_empty());
}

#[test]
fn a_page_whose_own_request_fails_is_a_gap() {
    let site = Site::new(|visit| match visit.path.as_str() {
        "/" => doc("<p>Sorry</p>", "get('/api')"),
        _ => Reply::status(503),
    });
    let device = Device::new(json!({}));
    let file = device.job_file(&job(site.url("/"), json!({"rows": pans()})));
    let stderr = device.exits(3, &["run", &file]).stderr;
    assert!(
        stderr.contains("page_failed (1)") && stderr.contains("answered with 503"),
        "{stderr}"
    );
}

#[test]
fn an_application_that_forgets_its_token_is_logged_in_again() {
    let site = Site::new(|visit| match visit.path.as_str() {
        "/login" => doc(
            "<input type=password><button id=enter>Enter</button>",
            "enter.onclick = () => { localStorage.token = 1; say('in') }",
        ),
        _ => doc(
            "<div id=app></div>",
            "if (!localStorage.token) location = '/login'; else app.innerHTML = '<li><b>Wok'; localStorage.clear()",
        ),
    });
    let login =
        json!({"url": site.url("/login"), "steps": [{"click": "#enter"}, {"waitFor": "output"}]});
    let options = json!({"rows": pans(), "login": login});
    let items = Device::new(json!({})).run(&job([site.url("/a"), site.url("/b")], options));
    assert_eq!(column(&items, "finalUrl"), [site.url("/a"), site.url("/b")]);
    assert_eq!(column(&items[1]["rows"], "name"), ["Wok"]);
}

/// The standard error of a crawl that must have a gap. Its page's second request for more gets `failure`.
fn gaps_of(script: &'static str, options: Value, failure: fn() -> Reply) -> String {
    let site = Site::new(move |visit| match visit.path.as_str() {
        "/" => doc("<ul id=list></ul>", script),
        "/more?2" => failure(),
        _ => Reply::html("<li style='height: 1500px'><b>Wok</b>"),
    });
    let device = Device::new(json!({}));
    let file = device.job_file(&job(site.url("/"), options));
    device.exits(3, &["run", &file]).stderr
}

#[test]
fn a_list_that_did_not_get_some_of_its_rows_is_a_gap() {
    let list = r#"let page = 0;
        const more = async () => {
            if (++page == 3) button.remove();
            const answer = await fetch(`/more?${page}`);
            if (answer.ok) list.innerHTML += await answer.text();
        };
        const button = document.body.insertBefore(document.createElement("button"), list);
        button.onclick = more;
        onscroll = () => page == 1 && more();
        more()"#;
    let scroll = json!({"rows": pans(), "scroll": true});
    let told = gaps_of(list, scroll, Reply::hang_up);
    assert!(told.contains("scrolling set off failed"), "{told}");
    let click = json!({"rows": pans(), "steps": [{"click": "button", "repeat": 9}]});
    let told = gaps_of(list, click, || Reply::status(503));
    assert!(told.contains("left_over (1)"), "{told}");
}

#[test]
fn a_page_that_stays_blank_for_want_of_an_answer_is_a_gap() {
    let script = "list.innerHTML = await get('/more?2')";
    let told = gaps_of(script, json!({}), Reply::hang_up);
    assert!(told.contains("it stayed blank"), "{told}");
}
