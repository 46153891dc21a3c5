//! Requests that are malformed, oversized or slow.

use super::*;
use std::io::{Read, Write};
use std::net::TcpStream;

fn send(hub: &Hub, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(hub.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(text.as_bytes()).map(|()| stream).unwrap()
}

fn status(stream: &mut TcpStream) -> String {
    let mut start = [0; 12];
    stream
        .read_exact(&mut start)
        .map(|()| String::from_utf8_lossy(&start[9..]).into_owned())
        .unwrap()
}

#[test]
fn a_bad_or_slow_client_gets_a_reason_and_holds_up_no_other() {
    let hub = Hub::start(&[]);
    let post = |rest: &str| {
        format!(
            "POST /v1/jobs HTTP/1.1\r\nAuthorization: Bearer {}\r\n{rest}",
            hub.owner
        )
    };
    let slow = [
        "GET /healthz HTTP/1.1\r\nA: ".into(),
        post("Content-Length: 9\r\n\r\n{"),
    ]
    .map(|text| send(&hub, &text));
    let job = empty_batch().to_string();
    for (text, expected) in [
        ("\x16\x03\x01 hello\r\n\r\n".into(), "400"),
        (
            format!("GET / HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(40_000)),
            "431",
        ),
        (post("Content-Length: 67108865\r\n\r\n"), "413"),
        (
            post("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
            "400",
        ),
        (
            post("Content-Length: 1\r\nExpect: 100-continue\r\n\r\n"),
            "100",
        ),
        (
            post(&format!(
                "Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{job}\r\n0\r\n\r\n",
                job.len()
            )),
            "201",
        ),
        (
            post("\r\n").replacen("POST /v1/jobs", "GET /v1/jobs/..%2F..", 1),
            "404",
        ),
        (
            post("\r\n").replacen("POST /v1/jobs", "GET /v1/jobs?device=%00", 1),
            "400",
        ),
        (post("\r\n").replacen("POST", "PATCH", 1), "405"),
    ] {
        assert_eq!(status(&mut send(&hub, &text)), expected, "{text:.60}");
    }
    assert_eq!(slow.map(|mut stream| status(&mut stream)), ["408"; 2]);
}

#[test]
fn large_bodies_share_a_budget_and_small_ones_pass_regardless() {
    let hub = Hub::start(&[]);
    let start = format!(
        "POST /v1/jobs HTTP/1.1\r\nAuthorization: Bearer {}\r\nContent-Length: 67108864\r\n\r\n{:20000}",
        hub.owner, ""
    );
    let mut uploads = [(); 3].map(|()| send(&hub, &start));
    hub.submit(&empty_batch());
    let mut statuses = uploads.each_mut().map(status);
    statuses.sort();
    assert_eq!(statuses, ["408", "408", "503"]);
}

#[cfg(unix)]
#[test]
fn when_connections_run_out_idle_ones_give_way_and_then_newcomers_are_told_503() {
    const SEATS: usize = 64;
    let mut home = Device::new(json!({}));
    home.program.splice(
        ..0,
        [
            "sh",
            "-c",
            &format!("ulimit -n {}; exec \"$@\"", SEATS * 3),
            "sh",
        ]
        .map(Into::into),
    );
    let hub = Hub::start_in(home, &[]);
    let answered = |text: &str, expected| {
        let mut stream = send(&hub, text);
        (status(&mut stream) == expected).then_some(stream)
    };
    let health = "GET /healthz HTTP/1.1\r\n\r\n";
    let _idle: Vec<_> = (0..=SEATS)
        .map(|_| answered(health, "200").unwrap())
        .collect();

    let upload = format!(
        "POST /v1/jobs HTTP/1.1\r\nAuthorization: Bearer {}\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n",
        hub.owner
    );
    let mut busy = Vec::new();
    wait_until("uploads have every seat", || {
        busy.extend(std::iter::from_fn(|| answered(&upload, "100")).take(SEATS - busy.len()));
        busy.len() == SEATS
    });
    let _silent = send(&hub, "");
    let mut refusal = answered(health, "503").unwrap();
    assert!(
        std::io::read_to_string(&mut refusal)
            .unwrap()
            .contains("too many connections")
    );
    assert!(answered(health, "503").is_some());

    busy.pop();
    assert!(
        hub.server
            .as_ref()
            .unwrap()
            .stderr()
            .contains("room for 64 connections")
    );
    wait_until("the free seat is given out", || {
        answered(health, "200").is_some()
    });
}

#[cfg(unix)]
#[test]
fn waiting_polls_leave_seats_for_people() {
    let mut home = Device::new(json!({}));
    let with_16_seats = ["sh", "-c", "ulimit -n 48; exec \"$@\"", "sh"];
    home.program.splice(..0, with_16_seats.map(Into::into));
    let hub = Hub::start_in(home, &[]);
    let token = hub.admin(&["device", "add", "laptop"]);
    let body = poll("k", 4000).to_string();
    let head = format!(
        "Authorization: Bearer {token}\r\nContent-Length: {}",
        body.len()
    );
    let request = format!("POST /v1/device/poll HTTP/1.1\r\n{head}\r\n\r\n{body}");
    let mut polls = [(); 15].map(|()| send(&hub, &request));
    assert_eq!(hub.get("jobs")["jobs"], json!([]));
    let statuses = polls.each_mut().map(status);
    assert_eq!(
        statuses.iter().filter(|it| *it == "503").count(),
        1,
        "{statuses:?}"
    );
}

#[test]
fn an_answer_has_a_date_and_a_405_names_the_methods() {
    let hub = Hub::start(&[]);
    let answer = std::io::read_to_string(send(&hub, "PUT /v1/jobs HTTP/1.0\r\n\r\n")).unwrap();
    assert!(
        answer.contains(" GMT\r\n") && answer.contains("Allow: GET, POST, HEAD\r\n"),
        "{answer}"
    );
}

#[test]
fn a_folder_has_one_hub_and_holds_no_token() {
    let hub = Hub::start(&[]);
    assert!(
        hub.home
            .exits(1, &["serve", "--listen", "127.0.0.1:0"])
            .stderr
            .contains("another hub")
    );
    let accounts = std::fs::read_dir(hub.home.home().join("hub/accounts")).unwrap();
    let stored: String = accounts
        .map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap())
        .collect();
    assert!(stored.contains("owner") && !stored.contains(&hub.owner[20..]));
}

#[test]
fn a_host_that_reads_as_a_wildcard_cannot_be_approved() {
    let hub = Hub::start(&[]);
    let device = hub.client(
        &hub.admin(&["device", "add", "laptop", "--allowlist", ""]),
        json!({}),
    );
    hub.submit(&batch(["http://*.invalid/"]));
    device.ok(&["once"]);
    let request = format!(
        "POST /v1/network-requests/{}/approve",
        column(&hub.get("network-requests")["requests"], "id")[0]
    );
    assert_eq!(hub.call(&hub.owner, &request, &Value::Null).0, 409);
    assert_eq!(hub.get("devices")["devices"][0]["allowlist"], json!([]));
}
