//! Both eras of the protocol, bad messages, and calls that run side by side.

use super::*;
use serde_json::Value;

#[test]
fn a_client_may_shake_hands_or_name_its_revision_in_each_request() {
    let device = Device::new(json!({}));
    let mut client = Client::start(&device, &[]);
    let found = client.request("server/discover", json!({}))["result"].take();
    assert_eq!(found["supportedVersions"][0], "2026-07-28");
    assert_eq!(
        (&found["resultType"], &found["ttlMs"]),
        (&json!("complete"), &json!(0))
    );

    client.meta = json!({});
    for (asked, agreed) in [("2025-03-26", "2025-03-26"), ("2026-07-28", "2025-11-25")] {
        let response = client.request("initialize", json!({"protocolVersion": asked}));
        assert_eq!(response["result"]["protocolVersion"], agreed);
    }
    assert_eq!(client.request("ping", json!({}))["result"], json!({}));
}

#[test]
fn the_tools_follow_the_settings_and_crawl_has_every_field_of_its_job() {
    let device = Device::new(json!({}));
    let mut client = Client::start(&device, &[]);
    let mut tools = || client.request("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(column(&tools(), "name"), ["read", "inspect", "crawl"]);
    device.configure(json!({"capabilities": ["http", "exec"]}));
    let tools = tools();
    assert_eq!(column(&tools, "name"), ["read", "inspect", "crawl", "run"]);

    let of_tool = &tools[2]["inputSchema"]["properties"];
    let of_job = &document("job.schema.json")["$defs"];
    for (of_tool, of_job) in [(of_tool, "crawl"), (&of_tool["rows"]["properties"], "rows")]
        .map(|(of_tool, name)| (of_tool, of_job[name]["properties"].as_object().unwrap()))
    {
        // The cache is for jobs that run again.
        let offered = of_job.keys().filter(|key| *key != "cache");
        let missing: Vec<_> = offered.filter(|key| of_tool[key].is_null()).collect();
        assert!(
            missing.is_empty(),
            "src/mcp/tools/crawl.json lacks {missing:?}"
        );
    }
}

#[test]
fn a_bad_message_gets_an_error_and_the_server_goes_on() {
    let device = Device::new(json!({}));
    let mut client = Client::start(&device, &[]);
    for (line, code) in [
        ("{nonsense".to_owned(), -32700),
        (format!("{{\"a\": {}", "[".repeat(1_000_000)), -32700),
        ("x".repeat(5_000_000), -32600),
    ] {
        client.write(&line);
        assert_eq!(client.response(&Value::Null)["error"]["code"], code);
    }
    assert_eq!(
        client.request("prompts/list", json!({}))["error"]["code"],
        -32601
    );
    let unknown = client.request("tools/call", json!({"name": "fetch"}));
    assert_eq!(unknown["error"]["code"], -32602);
    assert!(client.request("tools/list", json!({}))["result"].is_object());
}

#[test]
fn calls_run_side_by_side_up_to_a_limit_and_a_canceled_one_gets_no_answer() {
    let latch = Latch::default();
    let site = latch.site();
    let device = device_for(&site);
    let mut client = Client::start(&device, &[]);
    let held = json!({"url": site.url("/held")});
    let ids: Vec<_> = (0..16)
        .map(|_| client.begin("read", held.clone()))
        .collect();
    site.await_visit("/held");
    assert_has(
        &client.call("read", held).unwrap_err(),
        &["16 calls are running"],
    );

    for id in &ids {
        let params = json!({"requestId": id});
        let cancel =
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
        client.write(&cancel.to_string());
    }
    let elsewhere = json!({"url": Site::echo().url("/")});
    wait_until("a place is free", || {
        let refusal = client.call("read", elsewhere.clone()).unwrap_err();
        refusal.contains("not on the allowlist")
    });
    assert_eq!(client.unread, [] as [Value; 0]);
    latch.open();
}

#[test]
fn a_call_reports_growing_progress_and_ends_with_the_input() {
    let latch = Latch::default();
    let site = latch.site();
    let device = device_for(&site);
    let mut client = Client::start(&device, &[]);
    client.meta["progressToken"] = "mine".into();
    client.begin("crawl", json!({"start": site.url("/held")}));
    let [first, second] = [(); 2].map(|()| {
        client.await_message(|message| message["params"]["progressToken"] == "mine")["params"]
            .take()
    });
    assert!(first["progress"].as_u64() < second["progress"].as_u64());

    drop(client.child.stdin.take());
    wait_until("the server ends", || {
        client.child.try_wait().unwrap().is_some()
    });
    assert!(client.child.wait().unwrap().success());
    latch.open();
}
