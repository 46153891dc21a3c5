//! `docs/openapi.json`, held against a running hub.

use super::*;
use std::collections::BTreeSet;

#[test]
fn every_described_operation_answers_as_described() {
    let (hub, description) = (Hub::start(&[]), document("openapi.json"));
    let device = hub.admin(&["device", "add", "laptop", "--allowlist", "a.invalid"]);
    let mut untried = BTreeSet::new();
    for (path, item) in description["paths"].as_object().unwrap() {
        untried.extend(
            item.as_object()
                .unwrap()
                .keys()
                .map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    let mut hold = |token: &str, request: &str, id: &str, body: Value| {
        let operation = request.split('?').next().unwrap();
        let (method, path) = operation.split_once(' ').unwrap();
        let at = format!(
            "/paths/{}/{}",
            path.replace('/', "~1"),
            method.to_lowercase()
        );
        let check = |at: &str, value: &Value| {
            let pointer = format!("{at}/content/application~1json/schema");
            if description.pointer(&pointer).is_some() {
                assert_eq!(
                    Schema::load(
                        "openapi.json",
                        &pointer.replace('{', "%7B").replace('}', "%7D")
                    )
                    .check(value),
                    Ok(()),
                    "{request}"
                );
            }
        };
        check(&format!("{at}/requestBody"), &body);
        let [_, (status, answer)] = ["wrong", token].map(|token| {
            let (status, answer) = hub.call(
                token,
                &request.replace("{id}", id).replace("{name}", id),
                &body,
            );
            let at = format!("{at}/responses/{status}");
            let response = description
                .pointer(&at)
                .unwrap_or_else(|| panic!("{request}: {status} is not described"));
            check(
                response["$ref"].as_str().map_or(&at, |shared| &shared[1..]),
                &answer,
            );
            (status, answer)
        });
        assert!(status < 300, "{request}: {answer}");
        untried.remove(operation);
        answer
    };
    let (owner, none) = (&hub.owner, Value::Null);
    let [run, dropped] = [(); 2].map(|()| {
        hold(owner, "POST /v1/jobs", "", empty_batch())["id"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let hosts = json!([{"host": "b.invalid", "ports": [80], "count": 1, "byMachine": false}]);
    hold(&device, "POST /v1/device/poll", "", poll("k", 0));
    hold(
        &device,
        "GET /v1/device/jobs/{id}/input?claim=k",
        &run,
        none.clone(),
    );
    hold(
        &device,
        "POST /v1/device/jobs/{id}/heartbeat",
        &run,
        json!({"claim": "k"}),
    );
    hold(
        &device,
        "POST /v1/device/jobs/{id}/refusals",
        &run,
        json!({"claim": "k", "hosts": hosts}),
    );
    hold(
        &device,
        "POST /v1/device/jobs/{id}/warnings",
        &run,
        json!({"claim": "k", "warnings": ["w"]}),
    );
    hold(
        &device,
        "POST /v1/device/jobs/{id}/missing",
        &run,
        json!({"claim": "k", "gaps": [{"kind": "page_cut", "count": 1, "detail": "d"}]}),
    );
    hold(
        &hub.admin(&["device", "invite"]),
        "POST /v1/join",
        "",
        json!({"name": "till"}),
    );
    hold(owner, "POST /v1/jobs?check=true", "", empty_batch());
    hold(owner, "POST /v1/jobs?all=true", "", empty_batch());
    hold(
        &device,
        "PUT /v1/device/jobs/{id}/result?claim=k&state=done",
        &run,
        json!([]),
    );
    let request = hold(owner, "GET /v1/network-requests", "", none.clone())["requests"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    for (operation, id) in [
        ("GET /", ""),
        ("GET /healthz", ""),
        ("GET /readyz", ""),
        ("GET /openapi.json", ""),
        ("GET /metrics", ""),
        ("GET /v1/audit", ""),
        ("GET /v1/audit?order=newest&limit=1", ""),
        ("GET /v1/overview", ""),
        ("GET /v1/jobs/{id}/columns", &run),
        ("GET /v1/jobs/{id}", &run),
        ("GET /v1/jobs/{id}/input", &run),
        ("POST /v1/jobs/{id}/retry", &run),
        ("POST /v1/jobs/{id}/retry?all=true&check=true", &run),
        ("POST /v1/jobs/{id}/retry?all=true", &run),
        ("POST /v1/devices/{name}/pause", "laptop"),
        ("POST /v1/devices/{name}/resume", "laptop"),
        ("GET /v1/whoami", ""),
        ("GET /v1/devices", ""),
        ("GET /v1/jobs?limit=1", ""),
        ("GET /v1/jobs/{id}", &dropped),
        ("GET /v1/jobs/{id}/result", &run),
        ("POST /v1/jobs/{id}/cancel", &dropped),
        ("DELETE /v1/jobs/{id}", &dropped),
        ("POST /v1/network-requests/{id}/deny", &request),
        ("POST /v1/network-requests/{id}/approve?port=80", &request),
    ] {
        hold(owner, operation, id, none.clone());
    }
    assert_eq!(untried, BTreeSet::new());
}

#[cfg(all(unix, feature = "crawl"))]
mod chromium {
    use super::*;

    #[test]
    fn the_files_and_the_items_of_real_jobs_have_their_types() {
        let site = Site::new(|_| Reply::html("<h2>Pan</h2><a href=/file>more</a>"));
        let device = Device::new(json!({"capabilities": ["http", "browser", "exec"]}));
        let (url, rows) = (site.url("/"), json!({"fields": {"name": "h2"}}));
        let extract = [
            "nextData",
            "jsonLd",
            "html",
            "markdown",
            "links",
            "screenshot",
        ];
        let page = json!({"id": "p", "url": url, "extract": extract, "rows": rows, "capture": {"urlPattern": "."}});
        let crawl = json!({"start": url, "rows": rows, "extract": ["markdown", "links"], "files": "/file", "delayMs": 250});
        let more = json!({"include": ["finalUrl", "headers"], "retries": 1});
        let schema =
            |name: &str| Schema::load("openapi.json", &format!("/components/schemas/{name}"));
        let described = document("openapi.json")["components"]["schemas"].take();
        for (name, job) in [
            (
                "HttpItem",
                with(batch([url.clone(), "nonsense".into()]), more),
            ),
            (
                "BrowserItem",
                json!({"type": "browser.batch", "input": {"pages": [page]}}),
            ),
            ("CrawlItem", json!({"type": "crawl", "input": crawl})),
            ("ExecResult", command()),
        ] {
            assert_eq!(schema("JobFile").check(&job), Ok(()));
            let results = device.run(&job);
            for item in results.as_array().unwrap_or(&vec![results.clone()]) {
                assert_eq!(schema(name).check(item), Ok(()));
                for field in item.as_object().unwrap().keys() {
                    assert!(
                        described[name]["properties"].get(field).is_some(),
                        "{name} lacks {field}"
                    );
                }
            }
        }
    }
}
