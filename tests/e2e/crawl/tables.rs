//! Filters, whole tables, all keys, feeds, and lists with their detail pages.

use super::*;

pub fn rows_of(results: &Value) -> Value {
    let items = results.as_array().unwrap().iter();
    items
        .flat_map(|item| item["rows"].as_array().cloned().unwrap_or_default())
        .collect()
}

fn serving(kind: &'static str, body: &'static str) -> Site {
    Site::new(move |_| Reply::new(200, kind, body))
}

/// The table of `crawl URL FLAGS`, without its column `pageUrl`.
fn table(site: &Site, flags: &[&str]) -> String {
    let (device, url) = (Device::new(json!({})), site.url("/"));
    let command = ["crawl", &url, "--follow", "false", "--format", "csv"];
    let printed = device.ok(&[&command[..], flags].concat()).stdout;
    printed
        .replace(&format!("{url},"), "")
        .replace("pageUrl,", "")
        .replace("\r\n", "\n")
}

#[test]
fn filters_clean_each_value_and_a_warning_counts_what_they_cannot_read() {
    let site = serving(
        "text/html",
        "<html lang=de><li id=a><b>1.299 €</b><i>No. 7 | 3.1.2021</i><u>2 cm</u><u>3 cm</u><li id=b><b>ask us</b><li id=c><b>soon</b>",
    );
    let fields = json!({"id": ":scope@id", "price": "b | number", "day": r"i:contains(' | ') | /\d \| (.*)/ | date",
                        "sizes": "u | all | number(.)", "sale": {"selector": "s", "match": "(?i)sale", "optional": true}});
    let ended = crawl(
        site.url("/"),
        json!({"rows": {"each": "li", "fields": fields}}),
    );
    assert_eq!(
        rows_of(&ended.json())[0],
        json!({"id": "a", "price": 1299, "day": "2021-01-03", "sizes": [2, 3], "sale": null})
    );
    assert!(
        ended.stderr.contains("null: 2.") && ended.stderr.contains("\"ask us\" in price"),
        "{}",
        ended.stderr
    );
}

#[test]
fn a_filter_cannot_cut_a_part_out_of_a_secret() {
    let site =
        Site::new(|visit| Reply::html(format!("<p>{}", visit.header("x-key").unwrap_or("none"))));
    let device = Device::new(json!({}));
    device.set_secret("key", "hunter-2931-long", &["--host", &site.host]);
    let options = json!({"headers": {"X-Key": {"secret": "key"}}, "rows": {"fields": {"start": "p | /.{6}/"}}});
    assert_eq!(
        rows_of(&device.run(&job(site.url("/"), options))),
        json!([{"start": "[secre"}])
    );
}

#[test]
fn a_table_s_header_names_its_columns_and_a_span_fills_all_that_it_covers() {
    let site = serving(
        "text/html",
        "<div><table><tr><th rowspan=2>Tea&nbsp;▼<th colspan=2>Price<th><tr><th>kg<th>kg<th>\
         <tr><td rowspan=2><a href=/s>Sencha</a><td colspan=2>1,050<td><table><tr><td>new</table><tr><td>7<td>8\
         <tr><th>Tea<th>kg<th>kg<th></table></div>",
    );
    let all = "Tea,Price kg,Price kg 2,4\nSencha,\"1,050\",\"1,050\",new\nSencha,7,8,\n";
    assert_eq!(table(&site, &["--table", "div"]), all);
    let named = table(
        &site,
        &[
            "--table",
            "div > table",
            "--field",
            "p=price KG | number",
            "--field",
            r"l=Tea@href | /\w$/",
            "--bom",
        ],
    );
    assert_eq!(named, "\u{feff}p,l\n1050,s\n7,s\n");
    with_gap(
        "no_match (1)",
        site.url("/"),
        json!({"follow": false, "rows": {"table": "div", "fields": {"a": "Coffee"}}}),
    );
}

#[test]
fn json_without_fields_gives_every_key_from_a_run_and_from_the_queue() {
    let site = serving(
        "application/json",
        r#"{"teas": [{"name": "a", "price": {"net": 1.10}}, {"tags": [1], "name": "b"}]}"#,
    );
    let expected = "name,price.net,tags\na,1.10,\nb,,[1]\n";
    assert_eq!(
        table(&site, &["--from", "json", "--each", "teas"]),
        expected
    );
    let device = Device::new(json!({}));
    let id = device.submit(&job(
        site.url("/"),
        json!({"rows": {"from": "json", "each": "teas"}}),
    ));
    device.ok(&["once"]);
    assert!(
        device
            .ok(&["result", &id, "--format", "csv"])
            .stdout
            .starts_with("pageUrl,name,price.net,tags\r\n")
    );
}

#[test]
fn a_feed_is_read_as_xml_and_one_that_breaks_off_is_a_gap() {
    let feed = "<rss><item><m:title>x</m:title><title>A &amp; B</title><link>/1</link><pubDate>3 Jan 2021</pubDate></item></rss>";
    let flags = [
        "--each",
        "item",
        "--field",
        "t=title",
        "--field",
        "l=link",
        "--field",
        "d=pubDate | date",
    ];
    assert_eq!(
        table(&serving("application/rss+xml", feed), &flags),
        "t,l,d\nA & B,/1,2021-01-03\n"
    );
    let options = json!({"rows": {"each": "item", "fields": {"t": "title"}}});
    let device = Device::new(json!({}));
    let ended = device.exits(
        3,
        &[
            "run",
            &device.job_file(&job(serving("text/xml", &feed[..40]).url("/"), options)),
        ],
    );
    assert!(ended.stderr.contains("not well-formed"), "{}", ended.stderr);
}

fn list_of(links: &[&str]) -> Reply {
    let rows = links
        .iter()
        .enumerate()
        .map(|(n, link)| format!("<li><b>{n}</b><a href='{link}'></a>"));
    Reply::html(rows.collect::<String>())
}

fn detail(visit: &Visit) -> Reply {
    match &*visit.path {
        "/gone" => Reply::status(404),
        "/old" => Reply::redirect(301, "/p1"),
        "/early" => Reply::redirect(301, "/p2"),
        path => Reply::html(format!(
            "<h1>{path}</h1><li><b>never</b><a href=/never></a>"
        )),
    }
}

fn opening() -> Value {
    json!({"rows": {"each": "li", "fields": {"n": "b"}, "open": {"link": "a", "fields": {"page": "h1"}}}})
}

fn opened_pages(results: &Value) -> Value {
    rows_of(results)
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["page"].clone())
        .collect()
}

#[test]
fn each_row_gets_its_page_s_fields_once_and_in_order_whatever_becomes_of_the_page() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => list_of(&[
            "/p1",
            "/old",
            "/early",
            "/p2",
            "#",
            "/gone",
            "http://elsewhere.invalid/",
            "/p1",
        ]),
        _ => detail(visit),
    });
    let results = with_gap("page_failed (2)", site.url("/"), opening()).json();
    assert_eq!(
        opened_pages(&results),
        json!(["/p1", "/p1", "/p2", "/p2", null, null, null, "/p1"])
    );
    assert_eq!(site.paths(), ["/", "/p1", "/old", "/early", "/p2", "/gone"]);
}

#[test]
fn a_kill_or_a_cancel_while_pages_are_opened_loses_no_row_and_repeats_none() {
    for (is_canceled, expected) in [
        (false, json!(["/p1", "/p2", "/p3"])),
        (true, json!(["/p1", null, null])),
    ] {
        let gate = Latch::default();
        let held = gate.clone();
        let site = Site::new(move |visit| {
            match &*visit.path {
                "/" => return list_of(&["/p1", "/p2", "/p3"]),
                "/p2" => held.wait(),
                _ => {}
            }
            detail(visit)
        });
        let device = Device::new(json!({}));
        let id = device.submit(&job(site.url("/"), opening()));
        let agent = device.spawn(&["once"]);
        site.await_visit("/p2");
        if is_canceled {
            device.ok(&["cancel", &id]);
            agent.exits(0);
        } else {
            agent.kill();
            gate.open();
            device.ok(&["once"]);
            assert_eq!(site.paths(), ["/", "/p1", "/p2", "/p2", "/p3"]);
        }
        let printed = device.exits(if is_canceled { 3 } else { 0 }, &["result", &id]);
        assert_eq!(opened_pages(&printed.json()), expected);
    }
}

#[test]
fn an_opened_page_without_any_of_its_fields_is_named_unless_all_are_optional() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => Reply::html("<li><a href=/wok>Wok</a><li><a href=/pot>Pot</a>"),
        "/wok" => Reply::html("<b>39</b>"),
        _ => Reply::html("<p>Are you a robot?"),
    });
    for (price, warns) in [("b", true), ("b | optional", false)] {
        let open = json!({"link": "a", "fields": {"price": price}});
        let rows = json!({"each": "li", "fields": {"name": "a"}, "open": open});
        let stderr = crawl(site.url("/"), json!({"rows": rows})).stderr;
        assert_eq!(stderr.contains("/pot was opened"), warns, "{stderr}");
        assert!(!stderr.contains("/wok"), "{stderr}");
    }
}

#[test]
fn a_head_that_is_never_closed_does_not_take_in_the_rows() {
    let site = serving(
        "text/html",
        "<table><thead><tr><th>Tea<tr><td>Sencha<tr><td>Assam</table>\
         <table><thead><tr><td>Tea<tr><td>Matcha<tfoot><tr><td>All</table>\
         <table><thead><tr><th>Tea<tr><td>Filter<tbody></table>",
    );
    assert_eq!(
        table(&site, &["--table", "table"]),
        "Tea\nSencha\nAssam\nMatcha\nAll\n"
    );
}

#[test]
fn a_column_that_gives_up_its_name_to_an_opened_field_still_gives_the_link() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => Reply::html("<table><tr><th>Tea<tr><td><a href=/sencha>Sen.</a></table>"),
        _ => Reply::html("<h1>Sencha"),
    });
    let flags = ["--table", "table", "--open", "Tea", "--field", "Tea=h1"];
    assert_eq!(table(&site, &flags), "Tea 2,Tea\nSen.,Sencha\n");
}
