//! `rows`, `markdown` and `links` of the rendered document.

use super::*;

#[test]
fn what_a_script_added_is_in_the_rows_the_markdown_and_the_links() {
    let site = site_of(
        format!(
            "<base href=/shop/><main>outside</main><i title='{}'></i>",
            "x".repeat(3 << 20)
        ),
        r#"document.body.insertAdjacentHTML("beforeend", '<section><h2>Wok</h2><a href="1#top">see</a></section>')"#,
    );
    let rows = json!({"each": "section", "fields": {"name": "h2", "link": "a@href"}});
    let job = pages([
        json!({"url": site.url("/"), "rows": rows, "main": "section", "extract": ["markdown", "links"]}),
    ]);
    let device = Device::new(json!({}));
    let result = device.run(&job)[0].take();
    let link = site.url("/shop/1#top");
    assert_eq!(result["rows"], json!([{"name": "Wok", "link": link}]));
    assert_eq!(result["links"], json!([site.url("/shop/1")]));
    assert!(result["markdown"].as_str().unwrap().starts_with("## Wok\n"));
    assert_eq!(result["truncated"], Value::Null);

    let table = device
        .ok(&["run", &device.job_file(&job), "--format", "csv"])
        .stdout;
    assert_eq!(
        table,
        format!("pageUrl,link,name\r\n{},{link},Wok\r\n", site.url("/"))
    );
}

#[test]
fn rows_come_from_embedded_data_or_a_json_response_and_only_on_their_pages() {
    let data = r#"{"pans": [{"price": 19}]}"#;
    let site = Site::new(move |visit| match visit.path.as_str() {
        "/api" => open_json(data),
        _ => doc(&next_data(data), ""),
    });
    let pan = json!([{"price": 19}]);
    for (path, from, extract, rows) in [
        ("/", "nextData", json!([]), &pan),
        ("/", "nextData", json!(["nextData"]), &pan),
        ("/api", "json", json!([]), &pan),
        ("/other", "nextData", json!([]), &json!([])),
    ] {
        let asked = json!({"on": ["/$", "/api"], "from": from, "each": "pans", "fields": {"price": "price"}});
        let job = pages([json!({"url": site.url(path), "rows": asked, "extract": extract})]);
        // A job whose `on` names none of its pages has a gap.
        let status = if *rows == pan { 0 } else { 3 };
        let device = Device::new(json!({}));
        let result = device
            .exits(status, &["run", &device.job_file(&job)])
            .json()[0]
            .take();
        assert_eq!(&result["rows"], rows, "{result}");
        assert_eq!(
            result["nextData"].is_object(),
            extract != json!([]),
            "{result}"
        );
    }
}

#[test]
fn a_bad_selector_is_refused_when_the_job_is_created() {
    let device = Device::new(json!({}));
    let job = pages([json!({"url": "http://a.invalid/", "rows": {"fields": {"a": "b[["}}})]);
    let ended = device.exits(2, &["submit", &device.job_file(&job)]);
    assert!(
        ended.stderr.contains("input.pages[0].rows.fields.a"),
        "{}",
        ended.stderr
    );
}
