//! `token` and `device`: their flags and their tables. The changes themselves are made by
//! `hub::admin`.

use super::store::{self, DATABASE};
use crate::base::clock;
use crate::base::json_input::choose;
use crate::cli::{Args, Command, Exit, Flag, Result, print};
use crate::fleet::hub::account::{Account, AccountKind, Grant, Invite, Role, Scope};
use crate::fleet::hub::admin;
use crate::fleet::hub::audit::Actor;
use crate::fleet::hub::devices::{self, DeviceView};
use crate::fleet::protocol::account_name;
use crate::job::options::{self, Labels};
use crate::rules::policy::{Allowlist, AllowlistEntry, Capability};
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);
const OVERLAP: Flag = Flag {
    name: "overlap",
    value: "TIME",
    help: "With rotate, how long the old token still works (default 1h; 0s ends it now)",
};
/// The flags that say what a device may do.
const GRANT_FLAGS: [&str; 5] = [
    "capabilities",
    "allowlist",
    "full-access",
    "labels",
    DATABASE.name,
];

pub const TOKEN: Command = Command {
    name: "token",
    operands: "create|list|rotate|revoke [NAME]",
    count: 1..=2,
    summary: "Manage the tokens of a hub's users",
    about: "Run it in the hub's home, whether or not the hub is running. A token is printed once; \
            only its hash is stored. Submitting a command or deciding a network request takes \
            agents:write.",
    flags: &[
        Flag {
            name: "scopes",
            value: "LIST",
            help: "Of jobs:read, jobs:write and agents:write",
        },
        OVERLAP,
        DATABASE,
    ],
    examples: &[
        "si-agent token create nightly --scopes jobs:read,jobs:write",
        "si-agent token rotate nightly --overlap 2h",
        "si-agent token revoke nightly",
    ],
    run: token,
};

pub const DEVICE: Command = Command {
    name: "device",
    operands: "add|invite|list|set|rotate|pause|resume|revoke [NAME]",
    count: 1..=2,
    summary: "Manage a hub's devices",
    about: "Run it in the hub's home, whether or not the hub is running. `add` and `rotate` print the \
            device's token, once. `invite` prints a join token, which `enroll` trades for a device; \
            `revoke` also takes an invite's id. A machine's own config.json stays a ceiling: a \
            capability or host must be allowed there too.",
    flags: &[
        Flag {
            name: "capabilities",
            value: "LIST",
            help: "Of http, browser and exec (default http,browser)",
        },
        Flag {
            name: "allowlist",
            value: "LIST",
            help: "The only hosts that it may reach (default: any)",
        },
        Flag {
            name: "full-access",
            value: "",
            help: "Take the hub's allowlist away again",
        },
        Flag {
            name: "labels",
            value: "LIST",
            help: "The labels by which jobs can choose it",
        },
        Flag {
            name: "uses",
            value: "N",
            help: "With invite, how many machines may join (default 1)",
        },
        Flag {
            name: "expires",
            value: "TIME",
            help: "With invite, for how long they may (default 24h)",
        },
        OVERLAP,
        DATABASE,
    ],
    examples: &[
        "si-agent device add office --allowlist example.com,*.example.org",
        "si-agent device set office --capabilities http --labels berlin",
        "si-agent device invite --uses 50 --expires 2h --labels shop",
    ],
    run: device,
};

fn token(args: &Args) -> Result {
    let actor = Actor::local();
    match (&*args.operand(0), name(args)?) {
        ("create", Some(name)) => {
            args.allow_only(&["scopes", DATABASE.name])?;
            let scopes = args.list("scopes", |word| choose(word, &Scope::ALL, Scope::name))?;
            let Some(scopes) = scopes.filter(|scopes| !scopes.is_empty()) else {
                return Err(Exit::Usage(
                    "give --scopes, such as jobs:read,jobs:write".into(),
                ));
            };
            show_token(admin::create(
                &*store::open(args)?,
                &actor,
                &name,
                Role::User { scopes },
            )?)
        }
        ("rotate", Some(name)) => rotate(args, AccountKind::User, &name),
        ("revoke", Some(name)) => {
            args.allow_only(&[DATABASE.name])?;
            Ok(admin::revoke_user(&*store::open(args)?, &actor, &name)?)
        }
        ("list", None) => {
            args.allow_only(&[DATABASE.name])?;
            let users = admin::list(&*store::open_to_read(args)?, AccountKind::User)?;
            print::table(
                ["NAME", "SCOPES", "CREATED (UTC)"],
                users.into_iter().map(user_row),
            )
        }
        _ => Err(args.misused()),
    }
}

fn device(args: &Args) -> Result {
    let actor = Actor::local();
    let edit = GrantEdit::read(args)?;
    match (&*args.operand(0), name(args)?) {
        ("add", Some(name)) => {
            args.allow_only(&GRANT_FLAGS)?;
            let role = Role::Device(edit.of_default());
            show_token(admin::create(&*store::open(args)?, &actor, &name, role)?)
        }
        ("invite", None) => invite(args, edit.of_default()),
        ("set", Some(name)) if !edit.is_empty() => {
            args.allow_only(&GRANT_FLAGS)?;
            Ok(admin::set_grant(
                &*store::open(args)?,
                &actor,
                &name,
                |grant| edit.apply(grant),
                edit.allowlist.is_some(),
            )?)
        }
        ("rotate", Some(name)) => rotate(args, AccountKind::Device, &name),
        (action @ ("pause" | "resume"), Some(name)) => {
            args.allow_only(&[DATABASE.name])?;
            Ok(admin::set_paused(
                &*store::open(args)?,
                &actor,
                &name,
                action == "pause",
            )?)
        }
        ("revoke", Some(name)) => {
            args.allow_only(&[DATABASE.name])?;
            Ok(admin::revoke_device(&*store::open(args)?, &actor, &name)?)
        }
        ("list", None) => list_devices(args),
        _ => Err(args.misused()),
    }
}

/// The changes that the flags ask for. The rest of a grant stays as it is.
struct GrantEdit {
    capabilities: Option<Vec<Capability>>,
    /// `Some(None)` is full access.
    allowlist: Option<Option<Allowlist>>,
    labels: Option<Labels>,
}

impl GrantEdit {
    fn read(args: &Args) -> Result<GrantEdit> {
        let capability = |word: &str| choose(word, &Capability::ALL, Capability::name);
        let allowlist = match (
            args.list("allowlist", AllowlistEntry::parse)?,
            args.has("full-access"),
        ) {
            (Some(_), true) => {
                return Err(Exit::Usage(
                    "give either --allowlist or --full-access".into(),
                ));
            }
            (Some(entries), false) => Some(Some(entries.into())),
            (None, true) => Some(None),
            (None, false) => None,
        };
        Ok(GrantEdit {
            capabilities: args.list("capabilities", capability)?,
            allowlist,
            labels: args.list("labels", options::label)?.map(Labels::from_iter),
        })
    }

    fn is_empty(&self) -> bool {
        self.capabilities.is_none() && self.allowlist.is_none() && self.labels.is_none()
    }

    fn apply(&self, grant: &mut Grant) {
        if let Some(capabilities) = &self.capabilities {
            grant.capabilities = capabilities.clone();
        }
        if let Some(allowlist) = &self.allowlist {
            grant.allowlist = allowlist.clone();
        }
        if let Some(labels) = &self.labels {
            grant.labels = labels.clone();
        }
    }

    fn of_default(&self) -> Grant {
        let mut grant = Grant::default();
        self.apply(&mut grant);
        grant
    }
}

fn invite(args: &Args, grant: Grant) -> Result {
    args.allow_only(&[&GRANT_FLAGS[..], &["uses", "expires"]].concat())?;
    let uses = args.parsed("uses", |text| {
        let uses = text.trim().parse().ok();
        uses.filter(|&uses| uses > 0)
            .ok_or("give a number from 1 up")
    })?;
    let lasts = args
        .parsed("expires", clock::duration)?
        .unwrap_or(24 * HOUR);
    if lasts.is_zero() {
        return Err(Exit::Usage("--expires: at least 1s".into()));
    }
    let registry = store::open(args)?;
    show_token(admin::invite(
        &*registry,
        &Actor::local(),
        grant,
        uses.unwrap_or(1),
        lasts,
    )?)
}

fn rotate(args: &Args, kind: AccountKind, name: &str) -> Result {
    args.allow_only(&[OVERLAP.name, DATABASE.name])?;
    let overlap = args.parsed(OVERLAP.name, clock::duration)?.unwrap_or(HOUR);
    show_token(admin::rotate(
        &*store::open(args)?,
        &Actor::local(),
        kind,
        name,
        overlap,
    )?)
}

fn show_token(token: String) -> Result {
    print::text(&(token + "\n"))
}

fn list_devices(args: &Args) -> Result {
    args.allow_only(&[DATABASE.name])?;
    let registry = store::open_to_read(args)?;
    let devices = devices::view_all(&*registry, clock::now())?;
    let titles = [
        "NAME",
        "STATE",
        "CAPABILITIES",
        "LABELS",
        "LAST POLL (UTC)",
        "VERSION",
        "BROWSER",
        "SANDBOX",
        "ALLOWLIST",
    ];
    print::table(titles, devices.into_iter().map(device_row))?;
    let invites = admin::invites(&*registry, clock::now())?;
    if invites.is_empty() {
        return Ok(());
    }
    print::text("\n")?;
    let titles = [
        "INVITE",
        "USES LEFT",
        "EXPIRES (UTC)",
        "CAPABILITIES",
        "LABELS",
        "ALLOWLIST",
    ];
    print::table(titles, invites.into_iter().map(invite_row))
}

fn user_row(user: Account) -> [String; 3] {
    [
        user.name,
        user.role.to_string(),
        print::minute(&user.created_at),
    ]
}

fn device_row(device: DeviceView) -> [String; 9] {
    let presence = if device.online { "online" } else { "away" };
    let pause = if device.grant.paused { ", paused" } else { "" };
    [
        device.name,
        format!("{presence}{pause}"),
        device.grant.capabilities_text(),
        device.grant.labels_text(),
        device
            .last_seen
            .map_or("never".into(), |at| print::minute(&at)),
        device.version.unwrap_or_default(),
        device.browser.map_or(String::new(), print::yes_or_no),
        device.sandbox.map_or(String::new(), print::yes_or_no),
        device.grant.allowlist_text(),
    ]
}

fn invite_row(invite: Invite) -> [String; 6] {
    [
        invite.id,
        invite.uses_left.to_string(),
        print::minute(&clock::iso(invite.expires_at)),
        invite.grant.capabilities_text(),
        invite.grant.labels_text(),
        invite.grant.allowlist_text(),
    ]
}

fn name(args: &Args) -> Result<Option<String>> {
    let name = args.operands.get(1).map(|_| account_name(&args.operand(1)));
    name.transpose().map_err(|why| Exit::Usage(why.to_string()))
}

impl Args {
    /// Refuses any other flag. The actions of one command take different flags.
    fn allow_only(&self, allowed: &[&str]) -> Result {
        let Some((name, _)) = self.flags.iter().find(|(name, _)| !allowed.contains(name)) else {
            return Ok(());
        };
        let (command, action) = (self.command.name, self.operand(0));
        Err(Exit::Usage(format!(
            "`si-agent {command} {action}` takes no --{name}"
        )))
    }
}
