//! `paging`, `post` and `inputs`.

use super::tables::rows_of;
use super::*;

fn items() -> Value {
    json!({"from": "json", "each": "items"})
}

fn with_items(names: &[&str]) -> Reply {
    let items: Vec<_> = names.iter().map(|name| json!({"n": name})).collect();
    json_reply(json!({"items": items}))
}

#[test]
fn numbered_pages_end_without_a_gap_however_a_site_shows_their_end() {
    let endings: [fn() -> Reply; 5] = [
        || with_items(&[]),
        || with_items(&["10"]),
        || with_items(&["0"]),
        || Reply::status(404),
        || Reply::redirect(302, "/0"),
    ];
    for ending in endings {
        let site = Site::new(move |visit| match &visit.path[1..] {
            number @ ("0" | "10") => with_items(&[number]),
            _ => ending(),
        });
        let device = Device::new(json!({}));
        let file = job(
            site.url("/{page}"),
            json!({"paging": {"first": 0, "step": 10}, "rows": items()}),
        );
        let ended = device.ok(&["run", &device.job_file(&file), "--fail"]);
        assert_eq!(rows_of(&ended.json()), json!([{"n": "0"}, {"n": "10"}]));
        assert_eq!(site.paths(), ["/0", "/10", "/20"]);
    }
    let site = Site::new(|visit| {
        if visit.path == "/1" {
            with_items(&["1"])
        } else {
            Reply::status(403)
        }
    });
    with_gap(
        "page_failed (1)",
        site.url("/{page}"),
        json!({"paging": {}, "rows": items()}),
    );
}

#[test]
fn a_query_is_posted_cursor_by_cursor_and_goes_on_at_the_same_one_after_a_kill() {
    let gate = Latch::default();
    let held = gate.clone();
    let site = Site::new(move |visit| {
        assert_eq!(visit.header("content-type"), Some("application/json"));
        let sent: Value = serde_json::from_slice(&visit.body).unwrap();
        let number = sent["after"].as_u64().unwrap_or(0);
        if number == 2 {
            held.wait();
        }
        json_reply(json!({"items": [{"n": number}], "next": number + 1, "more": number < 3}))
    });
    let device = Device::new(json!({}));
    let options = json!({"post": {"after": "{page}"}, "paging": {"next": "next", "while": "more"}, "rows": items()});
    let id = device.submit(&job(site.url("/query"), options));
    let agent = device.spawn(&["once"]);
    wait_until("the third query", || site.visits().len() == 3);
    agent.kill();
    gate.open();
    device.ok(&["once"]);
    assert_eq!(
        rows_of(&device.result(&id)),
        json!([{"n": 0}, {"n": 1}, {"n": 2}, {"n": 3}])
    );
    assert_eq!(site.visits().len(), 5);
}

#[test]
fn each_input_starts_its_rows_through_links_too_and_none_goes_missing() {
    let site = Site::new(|visit| match &*visit.path {
        "/?q=green%20%26%20hot" | "/?q=black" => linking(&["/shared"]),
        "/?q=blue" => linking(&["/empty"]),
        "/shared" => product("Pot", ""),
        _ => Reply::html("nothing"),
    });
    let device = Device::new(json!({}));
    std::fs::write(
        device.path("in.csv"),
        "\u{feff}Note;TERM\r\nx;green & hot\r\n\r\n;black\r\n;blue\r\n;red\r\n;red\r\n",
    )
    .unwrap();
    let flags = "--input in.csv --delay 250 --follow a --each .product --field name=h2";
    let url = site.url("/?q={term}");
    let command: Vec<_> = ["crawl", &url]
        .into_iter()
        .chain(flags.split(' '))
        .collect();
    assert_eq!(
        rows_of(&device.ok(&command).json()),
        json!([{"term": "red"}, {"term": "green & hot", "name": "Pot"}, {"term": "black", "name": "Pot"}, {"term": "blue"}])
    );
}

#[test]
fn a_mistake_names_its_field() {
    let device = Device::new(json!({}));
    let field = |field: Value| json!({"rows": {"fields": {"a": field}}});
    for (options, cause) in [
        (
            field(json!("b | numbr")),
            "fields.a: \"numbr\" is no filter",
        ),
        (field(json!("b | /(/")), "fields.a: the regular expression"),
        (
            field(json!({"as": "date", "format": "dd.mm"})),
            "fields.a.format",
        ),
        (field(json!({"decimal": ","})), "fields.a.decimal"),
        (
            json!({"rows": {"table": "table", "each": "tr"}}),
            "rows.table",
        ),
        (
            json!({"rows": {"fields": {"a": "b"}, "open": {"link": "a", "fields": {"a": "b"}}}}),
            "open.fields.a",
        ),
        (
            json!({"paging": {}, "rows": items()}),
            "paging: needs a {page}",
        ),
        (json!({"inputs": [{"other": 1}]}), "inputs: no start URL"),
        (json!({"inputs": [{"q": ".."}]}), "start: cannot have"),
        (
            json!({"inputs": [{"q": 1}], "rows": {"fields": {"q": "b"}}}),
            "inputs: q is also",
        ),
    ] {
        let ended = device.exits(
            2,
            &[
                "run",
                &device.job_file(&job("http://127.0.0.1:9/{q}", options)),
            ],
        );
        assert!(ended.stderr.contains(cause), "{}", ended.stderr);
    }
}

#[test]
fn a_refresh_that_paging_or_an_opened_page_cannot_follow_is_a_gap() {
    let site = Site::new(|visit| match &*visit.path {
        "/moved/1" => Reply::html("<meta http-equiv=refresh content='0; url=/list'>"),
        "/list" => Reply::html("<li><a href=/moved/1>Wok</a><li><a href=/pot>Pot</a>"),
        _ => Reply::html("<b>19</b>"),
    });
    let rows = json!({"each": "li", "fields": {"name": "a"}});
    let paging = json!({"paging": {}, "rows": rows});
    with_gap("not_understood (1)", site.url("/moved/{page}"), paging);
    let open = json!({"link": "a", "fields": {"price": "b"}});
    let opening = json!({"rows": {"each": "li", "fields": {"name": "a"}, "open": open}});
    with_gap("not_understood (1)", site.url("/list"), opening);
}
