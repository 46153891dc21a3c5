//! `secret`: stores, lists and removes the device's secrets.

use super::{Args, Command, Device, Exit, Flag, Result, print};
use crate::base::KB;
use crate::base::json_input;
use crate::home::secrets;
use crate::job::value::{SECRET_NAME_RULE, is_secret_name};
use crate::rules::policy::{AllowlistEntry, Capability};
use crate::rules::secret::{Hidden, Reach, Secret};
use crate::run::exec::SandboxNeed;
use std::io::{self, BufRead, IsTerminal, Read};

const MAX_VALUE_BYTES: usize = 64 * KB;

pub const SECRET: Command = Command {
    name: "secret",
    operands: "set|list|remove [NAME]",
    count: 1..=2,
    summary: "Manage the secrets that this device's jobs may use",
    about: "`set` reads the value from standard input, less one line end. A job file names it as \
            {\"secret\": NAME}, so the value reaches no job file, hub, result or log. It is sent \
            only where these options allow.",
    flags: &[
        Flag {
            name: "host",
            value: "HOST",
            help: "A host that may receive it, as in an allowlist; may be repeated",
        },
        Flag {
            name: "http",
            value: "",
            help: "Let it cross the network in plain http",
        },
        Flag {
            name: "exec",
            value: "",
            help: "Let commands have it, and so everyone who may submit one; without this they run in the sandbox",
        },
    ],
    examples: &[
        "si-agent secret set shop --host api.shop.example < token.txt",
        "si-agent secret list",
    ],
    run,
};

fn run(args: &Args) -> Result {
    let name = args.operand(1).trim().to_owned();
    let has_name = args.operands.len() > 1;
    if has_name && !is_secret_name(&name) {
        return Err(Exit::Usage(SECRET_NAME_RULE.into()));
    }
    let has_flags = ["host", "http", "exec"].iter().any(|flag| args.has(flag));
    match (args.operand(0).as_str(), has_name, has_flags) {
        ("set", true, _) => set(&name, args),
        ("list", false, false) => list(),
        ("remove", true, false) => Ok(secrets::remove(&Device::open()?.home, &name)?),
        _ => Err(args.misused()),
    }
}

fn set(name: &str, args: &Args) -> Result {
    let mut hosts = Vec::new();
    for host in args.all("host") {
        let entry = AllowlistEntry::parse(&host);
        hosts.push(entry.map_err(|why| Exit::Usage(format!("--host {host}: {why}")))?);
    }
    if hosts.is_empty() && !args.has("exec") {
        return Err(Exit::Usage(
            "say where the secret may go, with --host or --exec".into(),
        ));
    }
    let reach = Reach {
        hosts: hosts.into(),
        plain_http: args.has("http"),
        exec: args.has("exec"),
    };
    let Device { home, settings, .. } = Device::open()?;
    let value = read_value()?;
    secrets::set(&home, name, Secret { value, reach })?;
    if settings.capabilities.contains(&Capability::Exec)
        && !args.has("exec")
        && let Some(SandboxNeed::Secret(_)) = SandboxNeed::of(&home, &settings, &settings.access())
    {
        print::status(&SandboxNeed::Secret(name.to_owned()).to_string());
    }
    Ok(())
}

fn read_value() -> Result<Hidden> {
    let mut bytes = Vec::new();
    let mut input = io::stdin().lock().take(MAX_VALUE_BYTES as u64 + 1);
    if io::stdin().is_terminal() {
        print::status("paste the secret, then press Enter");
        input.read_until(b'\n', &mut bytes)?;
    } else {
        input.read_to_end(&mut bytes)?;
    }
    let refuse = |why: &str| Exit::Usage(format!("the secret on standard input: {why}"));
    if bytes.len() > MAX_VALUE_BYTES {
        return Err(refuse("it may be at most 64 KB"));
    }
    let text = json_input::text(&bytes).map_err(|why| refuse(&why.0))?;
    let value = text
        .strip_suffix("\r\n")
        .or(text.strip_suffix('\n'))
        .unwrap_or(&text);
    if value.trim().is_empty() {
        return Err(refuse("it is empty"));
    }
    if value.contains('\0') {
        return Err(refuse("it holds a NUL character; save it as UTF-8"));
    }
    Ok(Hidden::new(value.to_owned()))
}

fn list() -> Result {
    let mut rows = Vec::new();
    for (name, reach) in secrets::list(&Device::open()?.home)? {
        let hosts: Vec<_> = reach.hosts.iter().map(AllowlistEntry::to_string).collect();
        rows.push([
            name,
            print::yes_or_no(reach.exec),
            print::yes_or_no(reach.plain_http),
            hosts.join(","),
        ]);
    }
    print::table(["NAME", "COMMANDS", "PLAIN HTTP", "HOSTS"], rows)
}

impl From<secrets::Error> for Exit {
    fn from(error: secrets::Error) -> Exit {
        Exit::Failed(error.to_string())
    }
}
