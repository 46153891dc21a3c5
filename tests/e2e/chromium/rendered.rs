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

#[test]
fn a_page_is_read_as_it_is_shown_and_steps_reach_into_shadow_roots() {
    let site = site_of(
        r#"<style>.gone, .tab-pane { display: none }</style><p class=gone>Sold out <a href=/old>old</a></p>
           <div class=tab-pane>Folded</div><a x-bind:href=wrong href=/right>link</a>
           <pan-card><b slot=name>Wok</b><i>Unslotted</i></pan-card>"#,
        r#"const root = document.querySelector("pan-card").attachShadow({mode: "open"});
           root.innerHTML = "<h2>Steel <slot name=name></slot></h2><input><button>Ask</button><address></address>";
           root.querySelector("button").onclick = () => root.lastChild.append(root.querySelector("input").value);
           const make = (name, parent) => parent.appendChild(document.createElement(name));
           make("div", make("p", document.body)).append("1 < 9 & more")"#,
    );
    let result = load(json!({
        "url": site.url("/"), "extract": ["markdown", "links"], "main": "body",
        "steps": [{"fill": "input", "value": "Quay"}, {"click": "pan-card button"}],
        "rows": {"fields": {"name": "pan-card h2", "shop": "address", "price": "p > div"}},
    }));
    let row = json!({"name": "Steel Wok", "shop": "Quay", "price": "1 < 9 & more"});
    assert_eq!(result["rows"], json!([row]), "{result}");
    assert_eq!(
        result["links"],
        json!([site.url("/old"), site.url("/right")])
    );
    let markdown = result["markdown"].as_str().unwrap();
    let has = ["Folded", "Sold out", "Unslotted"].map(|text| markdown.contains(text));
    assert_eq!(has, [true, false, false], "{markdown}");
}

#[test]
fn a_page_settles_until_its_requests_have_ended_and_its_rows_are_there() {
    let site = Site::new(|visit| match visit.path.as_str() {
        "/slow" => {
            std::thread::sleep(std::time::Duration::from_millis(1200));
            Reply::html("<li>b")
        }
        _ => doc(
            "<h1>Pans</h1><ul></ul>",
            r#"const list = document.querySelector("ul");
               await sleep(1200); list.innerHTML = "<li>a"; list.innerHTML += await get("/slow")"#,
        ),
    });
    let result =
        load(json!({"url": site.url("/"), "rows": {"each": "li", "fields": {"name": ""}}}));
    assert_eq!(column(&result["rows"], "name"), ["a", "b"]);
}

#[test]
fn scrolling_gives_the_rows_that_a_list_has_dropped() {
    let site = site_of(
        "<style>body, ul { margin: 0; overflow-anchor: none } li { height: 300px }</style><ul id=list></ul>",
        r#"onscroll = () => {
               const first = Math.min(Math.floor(scrollY / 300), 8);
               list.style = `padding-top: ${300 * first}px; height: ${3600 - 300 * first}px`;
               list.innerHTML = [0, 1, 2, 3].map((n) => `<li>${first + n}`).join("");
           };
           onscroll()"#,
    );
    let rows = json!({"each": "li", "fields": {"name": ""}});
    let result = load(json!({"url": site.url("/"), "scroll": true, "rows": rows}));
    let all: Vec<_> = (0..12).map(|number| number.to_string()).collect();
    assert_eq!(column(&result["rows"], "name"), all);
}
