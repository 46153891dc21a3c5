//! `mcp`: gives standard input and output to the server of that name.

use super::{Args, Command, Device, Flag, Interruption, Result, print};
use crate::base::cancel::Stop;
use crate::mcp;
use crate::rules::policy::AllowlistEntry;
use std::io;

pub const MCP: Command = Command {
    name: "mcp",
    operands: "",
    count: 0..=0,
    summary: "Serve an AI agent over the Model Context Protocol",
    about: "Speaks on standard input and output until the input closes. Its tools are read, inspect, \
            crawl and, where commands are on, run. The settings, robots.txt and the pace bind every \
            call. A model gets no secret, its commands run only in the sandbox, and it reaches a \
            private address only if the allowlist or --private names the host.",
    flags: &[Flag {
        name: "private",
        value: "HOST",
        help: "Without an allowlist, allow this host although its address is private; may be repeated",
    }],
    examples: &["si-agent mcp", "si-agent mcp --private localhost:3000"],
    run: serve,
};

fn serve(args: &Args) -> Result {
    let private_hosts = args.list("private", AllowlistEntry::parse)?;
    // Each call reads the settings anew. This is so that the owner hears of a mistake at once.
    let has_allowlist = Device::open()?.settings.allowlist.is_some();
    if has_allowlist && private_hosts.is_some() {
        log::warn!("--private adds nothing to an allowlist; put the host on that list");
    }
    let private_hosts = private_hosts.unwrap_or_default().into();
    let interruption = Interruption::watch(Stop::Shutdown)?;
    let output = print::raw_stdout()?;
    mcp::serve(io::stdin(), output, private_hosts, &interruption.cancel)?;
    interruption.check()
}
