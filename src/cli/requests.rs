//! `requests`, `approve` and `deny`: their flags and their table. The work is done by `service`.

use super::{Args, Command, Exit, Flag, Result, print};
use crate::fleet::protocol::ListedRequest;
use crate::home::requests::Decision;
use crate::rules::policy::AllowlistEntry;
use crate::service::Backend;

const DEVICE: Flag = Flag {
    name: "device",
    value: "NAME",
    help: "On a hub, decide only this device's request",
};

pub const REQUESTS: Command = Command {
    name: "requests",
    operands: "",
    count: 0..=0,
    summary: "List the hosts that jobs were refused",
    about: "On an allowlist, each refused host is filed as a network request for `approve` or `deny` to decide.",
    flags: &[print::JSON],
    examples: &["si-agent requests"],
    run: list,
};

pub const APPROVE: Command = Command {
    name: "approve",
    operands: "HOST[:PORT]",
    count: 1..=1,
    summary: "Add a host to the allowlist",
    about: "With a port, only that port is allowed. On a device without an allowlist, nothing changes.",
    flags: &[DEVICE],
    examples: &[
        "si-agent approve example.com",
        "si-agent approve api.example.com:8443",
    ],
    run: |args| decide(args, Decision::Approved),
};

pub const DENY: Command = Command {
    name: "deny",
    operands: "HOST",
    count: 1..=1,
    summary: "Turn down a network request",
    about: "The host stays denied, however often jobs ask for it, until someone approves it. On a hub, denying a host takes back its approvals, and leaves an administrator's entries.",
    flags: &[DEVICE],
    examples: &["si-agent deny tracker.example"],
    run: |args| decide(args, Decision::Denied),
};

fn list(args: &Args) -> Result {
    let requests = Backend::open()?.requests()?;
    if args.has("json") {
        return print::json(&requests);
    }
    let titles = [
        "HOST", "PORTS", "STATE", "BY", "REFUSALS", "LAST JOB", "DEVICE", "NOTE",
    ];
    print::table(titles, requests.into_iter().map(row))
}

fn row(listed: ListedRequest) -> [String; 8] {
    let request = listed.request;
    let ports: Vec<_> = request.ports.iter().map(u16::to_string).collect();
    [
        request.host.to_string(),
        ports.join(","),
        request.state.name().into(),
        listed.decided_by.unwrap_or_default(),
        request.count.to_string(),
        request.last_job.unwrap_or_default(),
        listed.device.unwrap_or_default(),
        listed.note.unwrap_or_default(),
    ]
}

fn decide(args: &Args, decision: Decision) -> Result {
    let entry = AllowlistEntry::parse(&args.operand(0))
        .map_err(|why| Exit::Usage(format!("HOST: {why}")))?;
    let device = args.text("device");
    Ok(Backend::open()?.decide(&entry, decision, device.as_deref())?)
}
