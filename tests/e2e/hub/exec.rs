//! Commands that come from a hub.

use super::*;

#[test]
fn a_stopped_device_sends_the_output_of_the_command_that_it_ended() {
    let hub = Hub::start(&[]);
    let token = hub.admin(&["device", "add", "laptop", "--capabilities", "exec"]);
    let device = hub.client(&token, json!({"capabilities": ["exec"]}));
    let id = hub.submit(
        &json!({"type": "exec", "input": {"command": "echo so far; touch ready; sleep 600"}}),
    );
    let agent = device.spawn(&["start"]);
    wait_until("the command runs", || device.path("ready").exists());
    agent.signal("TERM");
    agent.exits(0);
    assert_eq!(hub.user().job(&id)["state"], "failed");
    assert_eq!(hub.user().result(&id)["stdout"], "so far\n");
}

#[test]
fn a_device_tells_the_hub_when_a_secret_sends_its_commands_into_the_sandbox() {
    let hub = Hub::start(&[]);
    let device = hub.device("laptop");
    let is_restricted = || {
        device.ok(&["once"]);
        hub.get("devices")["devices"][0]["report"]["restricted"].take()
    };
    assert_eq!(is_restricted(), false);
    device.set_secret("shop", "a-long-secret", &["--host", "shop.invalid"]);
    assert_eq!(is_restricted(), true);
}
