//! What is taken from a page. The decoders' own cases are unit tests in `src/read/data`.

use super::*;
use base64::prelude::{BASE64_STANDARD, Engine};

fn nuxt_data(json: &str, attributes: &str) -> String {
    format!(r#"<script id="__NUXT_DATA__" type="application/json" {attributes}>{json}</script>"#)
}

fn run_page(page: Value) -> Ended {
    let device = Device::new(json!({}));
    device.ok(&["run", &device.job_file(&pages([page]))])
}

#[test]
fn data_stays_exact_whatever_the_page_does_to_its_built_ins() {
    let body = next_data(r#"{"z": 1.10, "1": 12345678901234567890123, "half": "\ud83d"}"#)
        + r#"<script type=" Application/LD+JSON">{"a": [1,],};</script><script type="application/ld+json">{no</script>"#
        + "<img name=querySelectorAll>";
    let site = site_of(
        body,
        "JSON.stringify = Array.prototype.map = Document.prototype.querySelector = () => 0",
    );
    let ended = run_page(site.url("/").into());
    let expected = r#""jsonLd":[{"a":[1]}],"nextData":{"z":1.10,"1":12345678901234567890123,"half":"�"},"nuxtData":null}"#;
    assert!(ended.stdout.contains(expected), "{}", ended.stdout);
    assert!(
        ended.stderr.contains("jsonLd leaves out 1 of 2"),
        "{}",
        ended.stderr
    );
}

#[test]
fn nuxt_2_becomes_plain_json() {
    let script = "const shared = {n: 1n}, root = {a: shared, b: shared, gone: undefined, list: [NaN, , new Date(0)],
        map: new Map([[1, new Set(['x'])]]), pattern: /a+/g}; root.self = root; window.__NUXT__ = root";
    let expected = json!({"a": {"n": "1"}, "b": {"n": "1"}, "list": [null, null, "1970-01-01T00:00:00.000Z"],
        "map": {"1": ["x"]}, "pattern": "/a+/", "self": null});
    let site = site_of("", script);
    assert_eq!(load(site.url("/"))["nuxtData"], expected);
}

#[test]
fn the_nuxt_payload_file_is_merged_where_robots_txt_permits() {
    let site = Site::at(&new_host(), None, |visit| match visit.path.as_str() {
        "/robots.txt" => Reply::html("User-agent: *\nDisallow: /private/_"),
        path if path.ends_with(".json") => open_json(r#"[{"data":1},2]"#),
        _ => doc(
            &nuxt_data(r#"[{"state":1},1]"#, "data-src=_payload.json"),
            "",
        ),
    });
    assert_eq!(
        load(site.url("/open/"))["nuxtData"],
        json!({"state": 1, "data": 2})
    );
    assert_eq!(load(site.url("/private/"))["nuxtData"], json!({"state": 1}));
    assert_eq!(site.paths(), ["/open/", "/open/_payload.json", "/private/"]);
}

#[test]
fn a_payload_that_expands_costs_only_its_own_extract() {
    let doubling: String = (1..50).map(|next| format!("[{next},{next}],")).collect();
    let others = next_data(&("[".repeat(5000) + &"]".repeat(5000)))
        + "<script type=application/ld+json>7</script>";
    let nuxt_3 = site_of(
        nuxt_data(&format!("[{doubling}\"{}\"]", "x".repeat(9999)), "") + &others,
        "",
    );
    let nuxt_2 = site_of(
        others,
        "let a = 'x'.repeat(9999); for (let n = 0; n < 50; n++) a = [a, a]; __NUXT__ = a",
    );
    for site in [nuxt_3, nuxt_2] {
        let ended = run_page(site.url("/").into());
        let result = &ended.json()[0];
        assert_eq!(
            json!([result["nextData"], result["nuxtData"], result["jsonLd"]]),
            json!([null, null, [7]])
        );
        assert!(
            ended.stderr.contains("deeper than 512") && ended.stderr.contains("more than 64 MB"),
            "{ended:?}"
        );
    }
}

#[test]
fn html_is_the_rendered_document_cut_between_characters() {
    let site = site_of(
        "<p hidden></p>",
        "document.querySelector('p').append('🔪'.repeat(2 ** 21))",
    );
    let result = load(json!({"url": site.url("/"), "extract": ["html"]}));
    let html = result["html"].as_str().unwrap();
    assert!(html.starts_with("<!DOCTYPE html><html>") && html.ends_with('🔪'));
    assert_eq!(
        (
            html.chars().count(),
            &result["truncated"],
            result.get("jsonLd")
        ),
        (1 << 21, &json!(true), None)
    );
}

#[test]
fn fields_give_text_or_attributes_of_the_first_match_or_of_all() {
    let site = site_of("<a href=/1> one <b>1</b> </a><a>two</a>", "");
    let fields = json!({"text": {"selector": "a"}, "none": {"selector": "h1"}, "empty": {"selector": "h1", "all": true},
        "links": {"selector": "a", "attribute": "href", "all": true}});
    let expected = json!({"text": "one 1", "none": null, "empty": [], "links": ["/1", null]});
    assert_eq!(
        load(json!({"url": site.url("/"), "fields": fields}))["fields"],
        expected
    );
}

#[test]
fn the_example_jobs_run_on_the_example_site() {
    let site = Site::new(|visit| {
        let file = project_file(&format!(
            "fixtures/site{}",
            visit.path.split('?').next().unwrap()
        ));
        std::fs::read(file).map_or(Reply::status(404), Reply::html)
    });
    let run = |name: &str| {
        let job =
            std::fs::read_to_string(project_file(&format!("fixtures/jobs/{name}.json"))).unwrap();
        let job =
            serde_json::from_str(&job.replace("http://127.0.0.1:8000", &site.origin)).unwrap();
        Device::new(json!({})).run(&job)[0].take()
    };
    let shop = run("browser");
    assert_eq!(
        shop["fields"],
        json!({"names": ["Trowel", "Rake", "Shears"], "firstSku": "T-1"})
    );
    assert_eq!(
        (&shop["nextData"], &shop["jsonLd"]),
        (&json!(3), &json!(["Garden tools"]))
    );
    assert_eq!(
        column(&shop["captures"], "url"),
        [site.url("/shop/products.json?page=1")]
    );

    let offers = run("browser-app-router");
    assert_eq!(offers["nextFlight"], json!([15.75, 12.5]));
    let png = BASE64_STANDARD
        .decode(offers["screenshot"].as_str().unwrap())
        .unwrap();
    assert_eq!(
        (&png[1..4], &png[16..24]),
        (
            &b"PNG"[..],
            [1280u32, 900].map(u32::to_be_bytes).as_flattened()
        )
    );
}

#[test]
fn a_fields_text_is_what_a_reader_sees_unless_it_names_a_script() {
    let site = site_of(
        "<div id=d><style>p{color:red}</style><p>A <b>w</b>ok.</p><p>28 cm<br>2 kg</p>\
         <script>var n=1</script><ul><li style='display:inline'>a<li style='display:inline'>b</ul></div>\
         <pre>x\n  y</pre>",
        "",
    );
    let fields = json!({"text": {"selector": "#d"}, "code": {"selector": "pre"}, "script": {"selector": "#d script"}});
    assert_eq!(
        load(json!({"url": site.url("/"), "fields": fields}))["fields"],
        json!({"text": "A wok. 28 cm 2 kg a b", "code": "x\n  y", "script": "var n=1"})
    );
}
