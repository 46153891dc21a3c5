//! `inspect`: from a URL to the command that gives its table.

use super::tables::rows_of;
use super::*;

fn inspected(site: &Site) -> Value {
    let device = Device::new(json!({}));
    device.ok(&["inspect", &site.url("/"), "--json"]).json()
}

#[cfg(unix)]
#[test]
fn the_printed_command_gives_every_page_s_rows_and_runs_nothing_of_the_page_s() {
    let site = Site::new(|visit| {
        let (first, next) = match &*visit.path {
            "/" => (
                0,
                "<a href=/?p=2 title=\"Next $(touch x) it's `here`\">»</a>",
            ),
            _ => (3, ""),
        };
        let card =
            |n| format!("<li class=pan><a href=/p/{n}><h2>Pan \x1b[2J {n}</h2></a> <b>${n}.90</b>");
        Reply::html(format!(
            "<ul>{}</ul>{next}",
            String::from_iter((first..first + 3).map(card))
        ))
    });
    let mut device = Device::new(json!({}));
    let report = device.ok(&["inspect", &site.url("/")]).stdout;
    assert_eq!(site.paths(), ["/"]);
    assert!(
        report.starts_with("List 1: 3 rows") && !report.contains('\x1b'),
        "{report}"
    );
    let command = report
        .lines()
        .find_map(|line| line.strip_prefix("si-agent "))
        .unwrap();
    device.program = vec!["sh".into(), "-c".into()];
    let table = device.ok(&[&format!("'{AGENT}' {command}")]).stdout;
    assert!(table.starts_with("pageUrl,title,link,price\r\n"), "{table}");
    assert_eq!(
        (table.lines().count(), device.path("x").exists()),
        (7, false)
    );
}

#[test]
fn what_is_suggested_for_a_table_for_json_and_for_a_feed_gives_the_sample() {
    for (kind, body, rows) in [
        (
            "text/html",
            "<table id=sizes><tr><th>Pan<th>Size<tr><td>Wok<td>30<tr><td>Pot<td>20</table>",
            json!({"table": "#sizes"}),
        ),
        (
            "application/json",
            r#"{"tags": ["a"], "data": {"pans": [{"Pan": "Wok"}, {"Pan": "Pot"}]}}"#,
            json!({"from": "json", "each": "data.pans"}),
        ),
        (
            "application/rss+xml",
            "<rss><channel><item><Pan>Wok</Pan></item><item><Pan>Pot</Pan></item></channel></rss>",
            json!({"each": "item", "fields": {"Pan": "Pan"}}),
        ),
    ] {
        let site = Site::new(move |_| Reply::new(200, kind, body));
        let best = &inspected(&site)["lists"][0];
        assert_eq!(
            (&best["rows"], &best["count"], &best["sample"][1]["Pan"]),
            (&rows, &json!(2), &json!("Pot"))
        );
        assert_eq!(
            rows_of(&crawl(site.url("/"), json!({"rows": rows})).json()),
            best["sample"]
        );
    }
}

#[test]
fn a_page_without_a_list_and_one_that_failed_are_told_apart() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => Reply::html("<p>We are closed today."),
        "/logo" => Reply::new(200, "image/png", "x"),
        _ => Reply::status(404),
    });
    let nothing = json!({"url": site.url("/"), "status": 200, "rendered": false, "lists": [], "follow": null, "data": []});
    assert_eq!(inspected(&site), nothing);
    for (path, cause) in [("/gone", "404"), ("/logo", "image/png")] {
        let ended = Device::new(json!({})).exits(3, &["inspect", &site.url(path)]);
        assert!(
            ended.stdout.is_empty() && ended.stderr.contains(cause),
            "{}",
            ended.stderr
        );
    }
}
