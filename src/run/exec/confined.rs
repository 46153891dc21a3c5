//! Runs a command in the sandbox, and records the hosts that the proxy refused it.

use std::io;
use std::process::Command;
use std::sync::Mutex;

use super::watch::{CommandResult, watch};
use super::{SandboxNeed, environment, not_started, unavailable};
use crate::base::Halt;
use crate::base::cancel::{Cancel, lock};
use crate::confine::egress::{self, Destination, DialError};
use crate::confine::sandbox::{self, Sandbox, SandboxOptions};
use crate::job::exec::Exec;
use crate::rules::policy::Host;
use crate::run::Context;

/// Further hosts are refused all the same, but neither listed nor filed: a loop must not fill the
/// disk.
const MAX_DENIED_HOSTS: usize = 1000;

pub fn execute(
    mut command: Command,
    job: &Exec,
    need: &SandboxNeed,
    context: &Context,
) -> Result<CommandResult, Halt> {
    let settings = &context.settings;
    let options = SandboxOptions {
        home: context.home.path(),
        access: &context.access,
        settings,
        warnings: &context.warnings,
    };
    let sandbox = match Sandbox::new(&options) {
        Err(sandbox::Error::Unavailable(outcome)) => {
            return Err(Halt::Failed(unavailable(need, &outcome).into()));
        }
        other => other?,
    };
    let folder = command.get_current_dir().unwrap_or(".".as_ref());
    sandbox.check_working_folder(folder, &options)?;
    if settings.ca_file.is_some() {
        environment::add_trust(&mut command, &settings.trust, sandbox.temp_folder())?;
    }

    let dialer = context.dialer();
    let on_refusal = context.on_refusal_without_secrets();
    let denied = Mutex::new(Vec::new());
    let gateway = |to: &Destination, ended: &Cancel| {
        let dialed = egress::dial(&dialer, to, ended);
        if matches!(dialed, Err(DialError::Denied)) && remember(&denied, &to.host) {
            on_refusal(&to.host, to.port);
        }
        dialed
    };
    let watch = |tree| watch(tree, job, context, drop);
    let watched = sandbox.run(command, &gateway, watch).map_err(not_started)?;
    let mut result = watched?;
    result.denied_hosts = std::mem::take(&mut lock(&denied));
    let mask = context.secrets.mask();
    // A host's name may hold a secret, which must not reach the result.
    result.denied_hosts.retain(|host| !mask.is_part_of(host));
    Ok(result)
}

/// Adds `host` to the list if there is room, and says whether it is now on the list.
fn remember(denied: &Mutex<Vec<Host>>, host: &Host) -> bool {
    let mut denied = lock(denied);
    if denied.len() < MAX_DENIED_HOSTS && !denied.contains(host) {
        denied.push(host.clone());
    }
    denied.contains(host)
}

impl From<sandbox::Error> for Halt {
    fn from(error: sandbox::Error) -> Halt {
        match error {
            sandbox::Error::Shortage(_) => Halt::Machine(io::Error::other(error)),
            other => Halt::Failed(other.into()),
        }
    }
}
