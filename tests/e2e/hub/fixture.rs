//! A running hub, with a user who has every scope.

use super::*;
use std::any::Any;

pub struct Hub {
    pub server: Option<Process>,
    pub home: Device,
    pub url: String,
    pub owner: String,
    flags: Vec<String>,
    /// What the store needs to stay alive.
    pub _store: Box<dyn Any>,
}

pub fn await_url(server: &Process) -> String {
    wait_until("the hub listens", || {
        server
            .stderr()
            .split_once("the hub is at ")
            .is_some_and(|(_, rest)| rest.contains('\n'))
    });
    server
        .stderr()
        .split("the hub is at ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap()
        .to_owned()
}

impl Hub {
    pub fn start(flags: &[&str]) -> Hub {
        Hub::start_in(Device::new(json!({})), flags)
    }

    pub fn start_in(home: Device, flags: &[&str]) -> Hub {
        let scopes = "jobs:read,jobs:write,agents:write";
        let owner = home.ok(&["token", "create", "owner", "--scopes", scopes]);
        Hub::start_with(home, owner.stdout.trim(), flags)
    }

    /// On a store that has this token of an owner already.
    pub fn start_with(home: Device, owner: &str, flags: &[&str]) -> Hub {
        let owner = owner.into();
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        let mut hub = Hub {
            server: None,
            home,
            url: format!("http://{}:0", new_host()),
            owner,
            flags,
            _store: Box::new(()),
        };
        hub.restart();
        hub
    }

    /// Kills the hub if it runs, and starts it at the same address.
    pub fn restart(&mut self) {
        self.server = None;
        let args: Vec<_> = ["serve", "--listen", self.address()]
            .into_iter()
            .chain(self.flags.iter().map(String::as_str))
            .collect();
        let server = self.home.spawn(&args);
        (self.url, self.server) = (await_url(&server), Some(server));
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// Runs `token` or `device`, and gives what it printed.
    pub fn admin(&self, args: &[&str]) -> String {
        self.home.ok(args).stdout.trim().to_owned()
    }

    pub fn client(&self, token: &str, settings: Value) -> Device {
        Device::new(settings)
            .with_env("SI_AGENT_HUB", &self.url)
            .with_env("SI_AGENT_TOKEN", token)
    }

    pub fn user(&self) -> Device {
        self.client(&self.owner, json!({}))
    }

    pub fn device(&self, name: &str) -> Device {
        self.client(&self.admin(&["device", "add", name]), json!({}))
    }

    pub fn call_with(
        &self,
        token: &str,
        request: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> (u16, Value) {
        call(&self.url, token, request, headers, body)
    }

    pub fn call(&self, token: &str, request: &str, body: &Value) -> (u16, Value) {
        self.call_with(token, request, &[], body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (status, answer) = self.call(&self.owner, &format!("GET /v1/{path}"), &Value::Null);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    pub fn metrics(&self) -> String {
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .build()
            .new_agent();
        let request = agent.get(format!("{}/metrics", self.url));
        let answer = request
            .header("Authorization", format!("Bearer {}", self.owner))
            .call();
        answer.unwrap().body_mut().read_to_string().unwrap()
    }

    #[track_caller]
    pub fn submit(&self, job: &Value) -> String {
        let (status, answer) = self.call(&self.owner, "POST /v1/jobs", job);
        assert_eq!(status, 201, "{answer}");
        answer["id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn await_state(&self, id: &str, state: &str) {
        wait_until(&format!("job {id} is {state}"), || {
            self.get(&format!("jobs/{id}"))["state"] == state
        });
    }

    /// Polls as a device would, and gives the id of the job that it got.
    #[track_caller]
    pub fn poll(&self, token: &str, claim: &str, wait_ms: u64) -> Option<String> {
        let (status, answer) = self.call(token, "POST /v1/device/poll", &poll(claim, wait_ms));
        assert_eq!(status, 200, "{answer}");
        answer["job"]["id"].as_str().map(str::to_owned)
    }
}

/// `request` is a method and a path. The answer is `null` unless it is JSON, and the status is 0 if
/// none came.
pub fn call(
    url: &str,
    token: &str,
    request: &str,
    headers: &[(&str, &str)],
    body: &Value,
) -> (u16, Value) {
    let (method, path) = request.split_once(' ').unwrap();
    let mut head = ureq::http::Request::builder()
        .method(method)
        .uri(format!("{url}{path}"))
        .header("Authorization", format!("Bearer {token}"));
    for (name, value) in headers {
        head = head.header(*name, *value);
    }
    let agent = ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(PATIENCE))
        .build()
        .new_agent();
    let answer = match (method, body) {
        ("GET" | "DELETE", _) => agent.run(head.body(()).unwrap()),
        (_, Value::Null) => agent.run(head.body("").unwrap()),
        _ => agent.run(head.body(body.to_string()).unwrap()),
    };
    let Ok(mut answer) = answer else {
        return (0, Value::Null);
    };
    let bytes = answer.body_mut().read_to_vec().unwrap();
    (
        answer.status().as_u16(),
        serde_json::from_slice(&bytes).unwrap_or_default(),
    )
}

pub fn poll(claim: &str, wait_ms: u64) -> Value {
    let report = json!({"version": "1", "platform": "test", "capabilities": ["http", "exec"], "browser": false, "sandbox": false, "restricted": false});
    json!({"claim": claim, "report": report, "run": "r", "waitMs": wait_ms})
}

pub fn command() -> Value {
    json!({"type": "exec", "input": {"command": "echo hi"}})
}
