//! Checks that the browser starts, and that commands have a working sandbox.

use super::report::Finding;
use crate::browser::{self, Policies};
use crate::confine::sandbox::{self, SandboxScope};
use crate::home::{Channel, Home, Settings};
use crate::rules::policy::Capability;
use crate::run::exec::SandboxNeed;
use crate::run::{self, Context};

pub fn browser(context: &Context) -> Finding {
    let mut finding = start_browser(context);
    if !context.settings.capabilities.contains(&Capability::Browser) {
        finding.downgrade("The browser capability is off.");
    }
    finding
}

fn start_browser(context: &Context) -> Finding {
    let executable = match browser::find(&context.settings) {
        Ok(executable) => executable,
        Err(why) => return Finding::bad(why),
    };
    let mut finding = match run::browser::probe(context) {
        Ok(version) => Finding::good(format!("{version} at {}", executable.display())),
        Err(halt) => return Finding::bad(halt),
    };
    finding.note(match context.settings.devtools {
        Channel::Pipe => "It is driven over a pipe, and listens on no port.",
        Channel::WebSocket => {
            "It is driven over a WebSocket. While a job runs, anyone on this machine can reach that \
             port, and through it read every file that the agent's user can. \"devtools\": \"pipe\" \
             in config.json closes it."
        }
    });
    if let Some(policy) = Policies::of(&executable).proxy_override() {
        finding.note(format!("Note that {policy}."));
    }
    if browser::is_snap(&executable) {
        finding.note(
            "It is a snap, which starts here but not from cron or a system service. Run the agent as \
             a user service, or install a browser that is not a snap.",
        );
    }
    finding
}

pub fn sandbox(home: &Home, settings: &Settings) -> Finding {
    let verdict = sandbox::check(home.path(), SandboxScope::of(settings));
    let mut finding = match verdict.mode {
        Some(_) => Finding::good(&verdict),
        None => Finding::bad(&verdict),
    };
    for (mode, _) in &verdict.failures {
        finding.note(mode.cure());
    }
    let has_commands = settings.capabilities.contains(&Capability::Exec);
    match SandboxNeed::of(home, settings, &settings.access()) {
        _ if !has_commands => finding.downgrade("The exec capability is off."),
        Some(need) => finding.note(format!("Here {need}.")),
        None => {
            finding.downgrade("These settings need none.");
            finding.note(
                "Here commands run outside the sandbox, and can read and write all that their user \
                 can, unless a hub gives the device an allowlist.",
            );
        }
    }
    if let Some(mode) = verdict.mode {
        for note in sandbox::describe(mode, home.path(), settings) {
            finding.note(note);
        }
    }
    finding
}
