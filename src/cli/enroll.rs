//! `enroll`: tries a token on a hub, and saves both in the home.

use super::{Args, Command, Device, Exit, Flag, Result, print};
use crate::base::cancel::Cancel;
use crate::fleet::client::{Api, Enrollment};
use crate::fleet::protocol::account_name;
use crate::sys;
use std::io::{self, BufRead, IsTerminal, Read};

pub const ENROLL: Command = Command {
    name: "enroll",
    operands: "URL",
    count: 1..=1,
    summary: "Make the queue commands work on a hub",
    about: "Takes the token from SI_AGENT_TOKEN or standard input, tries it, and saves it with the URL \
            as hub.json in SI_AGENT_HOME. A join token is first traded for a new device. Deleting \
            that file leaves the hub.",
    flags: &[Flag {
        name: "name",
        value: "NAME",
        help: "With a join token, the device's name (default: the machine's)",
    }],
    examples: &[
        "si-agent enroll https://hub.example:8470 < token.txt",
        "si-agent enroll https://hub.example:8470 --name till-7 < join.token",
    ],
    run: enroll,
};

fn enroll(args: &Args) -> Result {
    let name = args.parsed("name", account_name)?;
    let device = Device::open()?;
    device.home.migrate()?;
    let mut enrollment = Enrollment::new(&args.operand(0), &read_token()?)?;
    if enrollment.has_join_token() {
        let name = name.map_or_else(name_of_machine, Ok)?;
        let api = Api::new(&enrollment, &device.settings, Cancel::default());
        enrollment = api.join(name)?;
        // It is saved at once, since the hub never shows this token again.
        enrollment.save(&device.home)?;
        if std::env::var_os("SI_AGENT_TOKEN").is_some() {
            log::warn!("unset SI_AGENT_TOKEN now, or it is used instead of the device's own token");
        }
    } else if name.is_some() {
        return Err(Exit::Usage(
            "--name goes with a join token from `si-agent device invite`; this token has its name"
                .into(),
        ));
    }
    let api = Api::new(&enrollment, &device.settings, Cancel::default());
    let identity = api.whoami()?;
    enrollment.save(&device.home)?;
    log::info!(
        "enrolled at {} as the {} {}",
        api.url(),
        identity.role,
        identity.name
    );
    Ok(())
}

fn read_token() -> Result<String> {
    let given = std::env::var("SI_AGENT_TOKEN").unwrap_or_default();
    if !given.trim().is_empty() {
        return Ok(given);
    }
    if io::stdin().is_terminal() {
        print::status("paste the token, then press Enter");
    }
    let mut line = Vec::new();
    io::stdin().lock().take(4096).read_until(b'\n', &mut line)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&line);
    // In UTF-16, the line was cut in the middle of its line end.
    Ok(text.trim_end_matches('\u{fffd}').to_owned())
}

fn name_of_machine() -> Result<String> {
    let name = sys::host_name().and_then(|name| account_name(&name).ok());
    name.ok_or_else(|| Exit::Failed("this machine has no usable name; give --name".into()))
}
