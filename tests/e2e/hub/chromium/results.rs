//! What the page shows of results is what the download holds.

use super::*;

#[test]
fn the_last_failure_of_a_large_result_is_found_with_its_url() {
    let hub = Hub::start(&[]);
    let token = hub.admin(&["device", "add", "office"]);
    let urls = (0..2000).map(|number| format!("http://a.invalid/page-{number}"));
    let id = hub.submit(&batch(urls));
    hub.poll(&token, "k", 0).unwrap();
    let mut tab = Tab::signed_in(&format!("{}/#jobs/{id}", hub.url), &hub.owner);
    let progress = json!({"claim": "k", "progress": {"items": 2000, "itemsDone": 500}});
    hub.call(
        &token,
        &format!("POST /v1/device/jobs/{id}/heartbeat"),
        &progress,
    );
    tab.awaits("document.querySelector('progress')?.position === 0.25");

    let body = "x".repeat(20_000);
    let line = |number| {
        let status = if number == 1999 { 500 } else { 200 };
        format!(r#"{{"id":"{number}","status":{status},"body":"{body}"}}"#)
    };
    let results = format!(
        "[\n{}\n]\n",
        (0..2000).map(line).collect::<Vec<_>>().join(",\n")
    );
    let agent = ureq::Agent::config_builder()
        .proxy(None)
        .build()
        .new_agent();
    let upload = agent.put(format!(
        "{}/v1/device/jobs/{id}/result?claim=k&state=done",
        hub.url
    ));
    upload
        .header("Authorization", format!("Bearer {token}"))
        .send(results)
        .unwrap();

    tab.shows("http://a.invalid/page-49");
    tab.activate("Next");
    tab.shows("51 to 100");
    tab.activate("Failures");
    tab.shows("500 1999 http://a.invalid/page-1999");
    assert_eq!(tab.value("document.querySelectorAll('.item').length"), 1);
}

#[cfg(feature = "crawl")]
#[test]
fn the_short_form_crawls_a_site_into_a_table_and_numbers_keep_their_spelling() {
    let data = r#"<script type="application/ld+json">{"sku": 1234567890123456789, "price": 19.90}</script>"#;
    let products: String = (0..60).map(|n| format!("<li><b>Pan {n}</b>")).collect();
    let site = Site::new(move |_| Reply::html(format!("{data}{products}")));
    let hub = Hub::start(&[]);
    let device = hub.device("office");
    let mut tab = Tab::signed_in(&format!("{}/#new", hub.url), &hub.owner);
    tab.fill("Start at", &format!(" {} ", site.url("/")));
    tab.fill("Each row", "li");
    tab.fill("Columns", "b");
    tab.activate("Submit");
    tab.shows("Columns: write \"b\" as a name");
    tab.fill("Columns", "name = b\npageUrl=b");
    tab.activate("Submit");
    tab.shows("Submitted by");
    let input = json!({"start": site.url("/"), "extract": "jsonLd"});
    let with_data = hub.submit(&json!({"type": "crawl", "input": input}));
    device.ok(&["once"]);

    tab.shows("60 rows, 1 item");
    tab.shows("Pan 49\t");
    tab.activate("Next");
    tab.shows("51 to 60");
    tab.activate("Download CSV");
    let id = jobs(&hub)[0]["id"].as_str().unwrap().to_owned();
    let saved = tab.folder.path().join(format!("{id}.csv"));
    let table = hub.user().ok(&["result", &id, "--format", "csv"]).stdout;
    assert!(table.starts_with("pageUrl,name,rows.pageUrl\r\n"));
    wait_until("the table is saved", || {
        std::fs::read_to_string(&saved).is_ok_and(|text| text == format!("\u{feff}{table}"))
    });

    tab.go(&format!("jobs/{with_data}"));
    tab.shows("\"sku\": 1234567890123456789");
    tab.shows("\"price\": 19.90");
    assert_eq!(tab.complaints, [""; 0]);
}

#[cfg(feature = "crawl")]
#[test]
fn a_gap_shows_as_trouble_with_its_detail_as_text_and_is_retried_whole() {
    let (hub, shop) = (Hub::start(&[]), crate::gaps::Shop::new());
    let rows = json!({"rows": {"each": "[title='<i>x</i>']", "fields": {"name": "h2"}}});
    let id = hub.submit(&with(shop.job(), rows));
    hub.device("office").ok(&["once"]);
    let mut tab = Tab::signed_in(&format!("{}/#jobs/{id}", hub.url), &hub.owner);
    tab.shows("done, trouble");
    tab.shows("Gap no_match (1): rows.each ([title='<i>x</i>']) matched on no page.");
    tab.shows("0 rows, ");
    tab.activate("Retry what failed");
    tab.shows("Retry of");
    assert_eq!(jobs(&hub).len(), 2);
}

#[test]
fn an_items_error_is_explained_once() {
    let hub = Hub::start(&[]);
    let id = hub.submit(&batch(["nonsense"]));
    hub.device("office").ok(&["once"]);
    let detail = hub.get(&format!("jobs/{id}/result"))[0]["errorDetail"].take();
    let detail = detail.as_str().unwrap();
    let mut tab = Tab::signed_in(&format!("{}/#jobs/{id}", hub.url), &hub.owner);
    tab.shows(detail);
    assert_eq!(tab.text().matches(detail).count(), 1);
}

#[test]
fn columns_that_only_the_rows_name_are_shown_in_their_order() {
    let hub = Hub::start(&[]);
    let token = hub.admin(&["device", "add", "office"]);
    let id = hub.submit(&empty_batch());
    hub.poll(&token, "k", 0).unwrap();
    let results = r#"[{"url":"u","rows":[{"Land":"a,\"1\":","2020":2,"2019":1},{"Note":"n"}]}]"#;
    let agent = ureq::Agent::config_builder()
        .proxy(None)
        .build()
        .new_agent();
    let path = format!("v1/device/jobs/{id}/result?claim=k&state=done&items=1&rows=2");
    let upload = agent.put(format!("{}/{path}", hub.url));
    upload
        .header("Authorization", format!("Bearer {token}"))
        .send(results)
        .unwrap();
    let mut tab = Tab::signed_in(&format!("{}/#jobs/{id}", hub.url), &hub.owner);
    tab.shows("Land\t2020\t2019\tNote\tFound on");
    tab.shows("a,\"1\":\t2\t1\t\tu");
}
