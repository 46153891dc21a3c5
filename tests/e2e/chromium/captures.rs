//! Which responses are kept, and with which bytes.

use super::*;

const MB: usize = 1 << 20;

fn capturing(url: String, pattern: &str, max: usize) -> Value {
    until_said(url, json!({"capture": {"urlPattern": pattern, "max": max}}))
}

#[test]
fn bodies_are_kept_in_order_however_the_page_reads_them() {
    let script = "for (const path of ['utf8', 'latin1', 'moved', 'missing']) await get('/api/' + path);
        const request = new XMLHttpRequest(); request.open('GET', '/api/sync', false); request.send();
        await (await fetch('/api/blob')).blob();
        await new Promise((heard) => new Worker('/worker.js').onmessage = heard);
        await new Promise((heard) => new EventSource('/api/events').onmessage = heard);
        await get('/api/last'); location = '/end'";
    let site = Site::new(move |visit| match visit.path.as_str() {
        "/" => doc("", script),
        "/end" => doc("", "say(0)"),
        "/worker.js" => Reply::new(
            200,
            "text/javascript",
            "fetch('/api/worker').then((r) => r.text()).then(postMessage)",
        ),
        "/api/utf8" => Reply::new(200, "text/plain", "é🔪"),
        "/api/latin1" => Reply::new(200, "text/plain; charset=iso-8859-1", [0xe9]),
        "/api/moved" => Reply::redirect(302, "/api/new"),
        "/api/missing" => Reply::new(404, "text/plain", "gone"),
        "/api/events" => {
            unfinished("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
        }
        path => Reply::new(200, "text/plain", path),
    });
    let captures = load(capturing(site.url("/"), "/api/", 50))["captures"].take();
    let expected = [
        "é🔪",
        "é",
        "/api/new",
        "gone",
        "/api/sync",
        "/api/blob",
        "/api/worker",
        "data: 1\n\n",
        "/api/last",
    ];
    assert_eq!(column(&captures, "body"), expected);
    assert_eq!(
        captures[3],
        json!({"url": site.url("/api/missing"), "status": 404, "body": "gone"})
    );
}

#[test]
fn the_pages_own_document_is_a_capture() {
    let site = Site::new(|_| {
        Reply::new(
            200,
            "text/html",
            b"<meta charset=windows-1252><output>\x80</output>",
        )
    });
    let result = load(capturing(site.url("/"), "", 1));
    assert_eq!(
        column(&result["captures"], "body"),
        ["<meta charset=windows-1252><output>€</output>"]
    );
}

#[test]
fn forbidden_responses_are_dropped_without_counting_and_a_slow_robots_txt_holds_nothing_up() {
    let (latch, outside) = (Latch::default(), Site::new(|_| open_json("outside")));
    let held = latch.clone();
    let slow = Site::at(&new_host(), None, move |visit| match visit.path.as_str() {
        "/robots.txt" => {
            held.wait();
            Reply::html("User-agent: *\nDisallow: /api/private")
        }
        path => open_json(path),
    });
    let urls = json!([
        outside.url("/api"),
        slow.url("/api/private"),
        slow.url("/api/1"),
        "/api/2",
        "/api/3",
        "/open"
    ]);
    let site = Site::new(move |visit| match visit.path.as_str() {
        "/" => doc(
            "",
            &format!("for (const url of {urls}) await get(url); say(0)"),
        ),
        path => {
            if path == "/open" {
                latch.open();
            }
            open_json(path)
        }
    });
    let device = Device::new(json!({"allowlist": [site.host, slow.host]}));
    let job = device.job_file(&pages([capturing(site.url("/"), "/api", 2)]));
    let ended = device.ok(&["run", &job]);
    for warning in ["were not captured: 2", "more than 2 responses"] {
        assert!(ended.stderr.contains(warning), "{}", ended.stderr);
    }
    let results = ended.json();
    assert_eq!(
        column(&results[0]["captures"], "body"),
        ["/api/1", "/api/2"]
    );
    assert_eq!(
        (outside.paths(), device.ok(&["requests", "--json"]).json()),
        (vec!["/api".to_owned()], json!([]))
    );
}

#[test]
fn the_browser_matches_backreferences_under_a_time_limit() {
    let site = Site::new(|visit| match visit.path.as_str() {
        "/" => doc(
            "",
            "for (const path of ['x'.repeat(90) + '!', 'xy', 'xx']) await get('/' + path); say(0)",
        ),
        path => open_json(path),
    });
    let device = Device::new(json!({}));
    let ended = device.ok(&[
        "run",
        &device.job_file(&pages([capturing(site.url("/"), r"(?<=/)(x+)+\1$", 10)])),
    ]);
    assert_eq!(column(&ended.json()[0]["captures"], "body"), ["/xx"]);
    assert!(ended.stderr.contains("ran out of time"), "{}", ended.stderr);
}

#[test]
fn bodies_are_cut_at_5_mb_and_no_page_is_loaded_after_50() {
    let site = Site::new(|visit| match visit.path.as_str() {
        "/" => doc(
            "",
            "for (let n = 0; n < 10; n++) await get('/big?' + n); say(0)",
        ),
        "/big?0" => Reply::html("é".repeat(5 * MB + 1)),
        _ => Reply::html("x".repeat(5 * MB)),
    });
    let results = Device::new(json!({})).run(&pages([
        capturing(site.url("/"), "big", 10),
        site.url("/next").into(),
    ]));
    assert_eq!(outcomes(&results), ["200", "output_limit"]);
    let shape = |capture: &Value| {
        (
            capture["body"].as_str().unwrap().chars().count(),
            capture["truncated"] == true,
        )
    };
    let shapes: Vec<_> = results[0]["captures"]
        .as_array()
        .unwrap()
        .iter()
        .map(shape)
        .collect();
    assert_eq!(
        shapes,
        (0..10).map(|n| (5 * MB, n == 0)).collect::<Vec<_>>()
    );
    assert!(!site.paths().contains(&"/next".to_owned()));
}

#[test]
fn only_a_capture_that_did_not_end_is_marked_truncated() {
    const HEAD: &str =
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n[1,";
    let script =
        "for (const name of ['whole', 'empty', 'none', 'broken']) await get('/api/' + name).catch(() => {});
        await (await fetch('/api/whole')).blob();
        await fetch('/api/whole', {method: 'HEAD'});
        await (await fetch('/api/open')).body.getReader().read();
        say(1)";
    let site = Site::new(move |visit| match visit.path.as_str() {
        "/api/whole" => open_json("[]"),
        "/api/empty" => open_json(""),
        "/api/none" => Reply::status(204),
        "/api/broken" => Reply::raw(|stream| stream.write_all(HEAD.as_bytes())),
        "/api/open" => unfinished(HEAD),
        _ => doc("", script),
    });
    let page = until_said(
        site.url("/api/page"),
        json!({"capture": {"urlPattern": "/api/"}}),
    );
    let result = load(page);
    let captures = result["captures"].as_array().unwrap().iter();
    let marks: Vec<_> = captures
        .map(|capture| capture["truncated"] == true)
        .collect();
    assert_eq!(
        marks,
        [false, false, false, false, true, false, false, true],
        "{result}"
    );
}
