//! `read`, front matter, and the links that are no `a`.

use super::*;

const ARTICLE: &str = "<html lang=en><title>Green: tea | Tea House</title><meta name=author content='The Tasters'>\
                       <nav>Kettles</nav><h1>Green: tea</h1><p>Steep 2<sup>3</sup> leaves.";

fn tea_house() -> Site {
    Site::new(|visit| match &*visit.path {
        "/" => Reply::html("<meta http-equiv=refresh content='0; url=/tea'>"),
        "/tea" => Reply::html(ARTICLE),
        "/away" => Reply::html("").header("Refresh", "0; url=http://elsewhere.invalid/"),
        "/notes" => Reply::new(200, "text/plain", "* a_b"),
        "/data" => Reply::new(200, "application/json", r#"["```"]"#),
        "/strict" => Reply::new(
            200,
            "application/xhtml+xml",
            "<html><body><script/><p>a&nbsp;b</p></body></html>",
        ),
        "/old" => Reply::new(
            200,
            "text/html",
            *b"<p>Th\xe9 vert, d\xe9j\xe0 infus\xe9 et pr\xeat",
        ),
        "/frames" => Reply::html("<frameset><frame src=/tea></frameset>"),
        "/picture" => Reply::new(200, "image/png", [0]),
        _ => Reply::status(404),
    })
}

#[test]
fn read_prints_what_files_saves_and_goes_where_a_front_page_refreshes_to() {
    let (site, device) = (tea_house(), Device::new(json!({})));
    let url = site.url("/tea");
    let expected = format!(
        "---\nurl: \"{url}\"\ntitle: \"Green: tea\"\nauthor: \"The Tasters\"\nlanguage: \"en\"\n---\n\n\
         # Green: tea\n\nSteep 2<sup>3</sup> leaves.\n"
    );
    assert_eq!(device.ok(&["read", &site.url("/")]).stdout, expected);
    let saved = device
        .ok(&[
            "crawl",
            &url,
            "--extract",
            "markdown,metadata",
            "--files",
            "tea",
        ])
        .json();
    let path = device
        .path("tea")
        .join(saved[0]["markdownPath"].as_str().unwrap());
    assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
    let item = device
        .ok(&["read", &url, "--json", "--main", "nav", "--no-render"])
        .json();
    assert_eq!(
        (&item["markdown"], &item["metadata"]["published"]),
        (&json!("Kettles"), &Value::Null)
    );
}

#[test]
fn read_says_why_it_has_nothing_to_print() {
    let device = Device::new(json!({}));
    for (path, why) in [
        ("/gone", "404"),
        ("/picture", "image/png"),
        ("/away", "elsewhere.invalid"),
    ] {
        let ended = device.exits(3, &["read", &tea_house().url(path)]);
        assert!(ended.stderr.contains(why), "{}", ended.stderr);
    }
}

#[test]
fn each_kind_of_text_has_its_markdown() {
    for (path, expected) in [
        ("/notes", "* a_b"),
        ("/data", "````json\n[\"```\"]\n````"),
        ("/strict", "a\u{a0}b"),
        ("/old", "Thé vert, déjà infusé et prêt"),
    ] {
        let results = crawl(tea_house().url(path), json!({"render": false})).json();
        assert_eq!(results[0]["markdown"], expected);
    }
}

#[test]
fn a_page_is_fetched_once_by_its_first_spelling_and_names_who_linked_to_it() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => linking(&["/a?utm_source=top", "/a", "/a;jsessionid=1?gclid=2"]),
        "/a?utm_source=top" => Reply::redirect(302, "/a"),
        "/a" => Reply::html("<frameset><frame src=/gone>"),
        _ => Reply::status(404),
    });
    let device = Device::new(json!({}));
    let table = device
        .ok(&["crawl", &site.url("/"), "--delay", "250", "--format", "csv"])
        .stdout;
    let expected = "url,status,error,errorDetail,foundOn\r\n@/,200,,,\r\n@/a?utm_source=top,200,,,@/\r\n@/gone,404,,,@/a\r\n";
    assert_eq!(table, expected.replace('@', &site.origin));
}

#[test]
fn read_says_how_to_get_at_frames() {
    let (site, device) = (tea_house(), Device::new(json!({})));
    let url = site.url("/frames");
    let stderr = device.exits(3, &["read", &url]).stderr;
    assert!(stderr.contains("--follow frame"), "{stderr}");
    let crawled = device.ok(&["crawl", &url, "--follow", "frame"]);
    assert!(crawled.stdout.contains("Steep"), "{}", crawled.stdout);
}
