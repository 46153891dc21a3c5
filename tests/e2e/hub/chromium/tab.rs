//! A tab of the real browser, worked with real key presses and clicks.

use super::*;
use std::net::TcpStream;
use std::process::Command;

const QUIET: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-default-apps --disable-extensions --password-store=basic \
    --disable-component-extensions-with-background-pages --use-mock-keychain --no-startup-window --no-proxy-server \
    --component-updater=url-source=about:blank --gaia-url=https://gaia.invalid --remote-debugging-port=0 \
    --ignore-certificate-errors --window-size=1280,900";

pub struct Tab {
    socket: tungstenite::WebSocket<TcpStream>,
    session: Option<String>,
    /// Script errors, and whatever the page's policy blocked.
    pub complaints: Vec<String>,
    browser: Option<Process>,
    pub folder: tempfile::TempDir,
}

impl Tab {
    pub fn signed_in(url: &str, token: &str) -> Tab {
        let mut tab = Tab::open(url);
        tab.sign_in(token);
        tab
    }

    pub fn sign_in(&mut self, token: &str) {
        self.shows("It is kept for this tab only");
        self.fill("Token", token);
        self.press("Enter", 13);
        self.awaits("document.querySelector('#user').textContent");
    }

    pub fn open(url: &str) -> Tab {
        let names = [
            "chromium",
            "chromium-browser",
            "google-chrome",
            "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        ];
        let installed = || {
            names
                .into_iter()
                .find(|name| Command::new(name).arg("--version").output().is_ok())
                .unwrap()
                .into()
        };
        let (mut command, folder) = (
            Command::new(std::env::var("SI_AGENT_CHROME").unwrap_or_else(|_| installed())),
            tempfile::tempdir().unwrap(),
        );
        command
            .args(QUIET.split(' '))
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*");
        command
            .arg(format!("--user-data-dir={}", folder.path().display()))
            .env("XDG_CONFIG_HOME", folder.path());
        #[cfg(unix)]
        command.args(
            (std::os::unix::fs::MetadataExt::uid(&folder.path().metadata().unwrap()) == 0)
                .then_some("--no-sandbox"),
        );
        let browser = Process::start(command);
        let endpoint = || {
            browser
                .stderr()
                .split_once("ws://")
                .and_then(|(_, rest)| Some(rest.split_once('\n')?.0.trim().to_owned()))
        };
        wait_until("the browser listens", || endpoint().is_some());
        let endpoint = endpoint().unwrap();
        let stream = TcpStream::connect(endpoint.split('/').next().unwrap()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let socket = tungstenite::client(format!("ws://{endpoint}"), stream)
            .unwrap()
            .0;
        let mut tab = Tab {
            socket,
            session: None,
            complaints: Vec::new(),
            browser: Some(browser),
            folder,
        };
        tab.call(
            "Browser.setDownloadBehavior",
            json!({"behavior": "allow", "downloadPath": tab.folder.path()}),
        );
        let target =
            tab.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        tab.session = tab.call(
            "Target.attachToTarget",
            json!({"targetId": target, "flatten": true}),
        )["sessionId"]
            .as_str()
            .map(Into::into);
        ["Runtime.enable", "Log.enable"]
            .iter()
            .for_each(|method| drop(tab.call(method, json!({}))));
        tab.call("Page.navigate", json!({"url": url}));
        tab
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({"id": 1, "method": method, "params": params});
        self.session
            .iter()
            .for_each(|session| message["sessionId"] = session.as_str().into());
        self.socket.send(message.to_string().into()).unwrap();
        loop {
            let mut answer: Value =
                serde_json::from_slice(&self.socket.read().unwrap().into_data()).unwrap();
            if answer["id"] == 1 {
                return answer["result"].take();
            }
            if answer["method"] == "Runtime.exceptionThrown"
                || answer["params"]["entry"]["source"] == "security"
            {
                self.complaints.push(answer.to_string());
            }
        }
    }

    pub fn value(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    pub fn is(&mut self, condition: &str) -> bool {
        self.value(&format!("Boolean({condition})")) == true
    }

    #[track_caller]
    pub fn awaits(&mut self, condition: &str) {
        let began = std::time::Instant::now();
        while !self.is(condition) {
            assert!(
                began.elapsed() < PATIENCE,
                "never {condition}:\n{}\n{:?}",
                self.text(),
                self.complaints
            );
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    /// What can be seen.
    pub fn text(&mut self) -> String {
        let text = self.value("document.body?.innerText");
        text.as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) {
        self.awaits(&format!(
            "document.body?.innerText.includes({})",
            json!(text)
        ));
    }

    #[track_caller]
    pub fn hides(&mut self, text: &str) {
        self.awaits(&format!(
            "!document.body.innerText.includes({})",
            json!(text)
        ));
    }

    pub fn go(&mut self, hash: &str) {
        self.value(&format!("location.hash = {}", json!(hash)));
    }

    pub fn reload(&mut self) {
        self.value("window.isOld = true; location.reload()");
        self.awaits("!window.isOld && document.readyState === 'complete'");
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// Waits until the first element that matches is wholly within the window.
    #[track_caller]
    pub fn has_in_sight(&mut self, selector: &str) {
        let place = format!(
            "document.querySelector({})?.getBoundingClientRect()",
            json!(selector)
        );
        self.awaits(&format!(
            "{place}.height && {place}.top >= 0 && {place}.bottom <= innerHeight"
        ));
    }

    /// Moves the pointer onto a button, and gives that place.
    #[track_caller]
    pub fn point_at(&mut self, label: &str) -> Value {
        self.point_at_first(&format!("button[aria-label^='{label}']"))
    }

    #[track_caller]
    pub fn point_at_first(&mut self, selector: &str) -> Value {
        let button = format!("document.querySelector({})", json!(selector));
        self.awaits(&format!("{button}?.checkVisibility()"));
        let place = self.value(&format!(
            "{button}.scrollIntoView({{block: 'nearest'}});
             ((box) => ({{x: box.x + box.width / 2, y: box.y + box.height / 2}}))({button}.getBoundingClientRect())"
        ));
        self.mouse("mouseMoved", &place, 0);
        place
    }

    /// `count` is 2 for the second half of a double click.
    pub fn click(&mut self, place: &Value, count: u8) {
        self.mouse("mousePressed", place, count);
        self.mouse("mouseReleased", place, count);
    }

    pub fn mouse(&mut self, kind: &str, place: &Value, count: u8) {
        let button = if count == 0 { "none" } else { "left" };
        let event = json!({"type": kind, "x": place["x"], "y": place["y"], "button": button, "clickCount": count});
        self.call("Input.dispatchMouseEvent", event);
    }

    /// Picks an option of a list by its text.
    #[track_caller]
    pub fn choose(&mut self, label: &str, option: &str) {
        let options = "[...document.querySelectorAll('option')]";
        self.awaits(&format!(
            "{options}.some((it) => it.text === {})",
            json!(option)
        ));
        self.reach(label);
        self.press("Home", 36);
        while self.value("document.activeElement.selectedOptions[0].text") != option {
            self.press("ArrowDown", 40);
        }
    }

    pub fn press(&mut self, key: &str, code: u8) {
        let text = if key == "Enter" { "\r" } else { "" };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code}),
            );
        }
    }

    /// Tabs to the control whose label starts so.
    #[track_caller]
    pub fn reach(&mut self, label: &str) {
        let name = "((it) => it.ariaLabel ?? it.labels?.[0]?.textContent ?? (it.tabIndex < 0 ? '' : it.textContent))(document.activeElement)";
        wait_until(&format!("{label} has the focus"), || {
            self.press("Tab", 9);
            self.is(&format!("{name}.startsWith({})", json!(label)))
        });
    }

    #[track_caller]
    pub fn activate(&mut self, label: &str) {
        self.reach(label);
        self.press("Enter", 13);
    }

    #[track_caller]
    pub fn fill(&mut self, label: &str, text: &str) {
        self.reach(label);
        self.is("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": text}));
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        if self
            .socket
            .send(
                json!({"id": 2, "method": "Browser.close"})
                    .to_string()
                    .into(),
            )
            .is_ok()
        {
            self.browser.take().map(Process::wait);
        }
    }
}
