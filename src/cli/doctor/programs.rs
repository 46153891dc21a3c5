//! Checks that the browser starts, and that commands have a working sandbox.

use super::report::Finding;
use crate::browser::{self, Policies};
use crate::confine::sandbox::{self, SandboxScope};
use crate::home::{Channel, Home, Settings};
use crate::rules::policy::Capability;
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
    let verdict = sandbox::check(home.path(), SandboxScope::of(&settings.writable));
    let mut finding = match verdict.mode {
        Some(_) => Finding::good(&verdict),
        None => Finding::bad(&verdict),
    };
    for (mode, _) in &verdict.failures {
        finding.note(mode.cure());
    }
    match verdict.mode {
        Some(mode) => {
            for limit in mode.limits(home.path()) {
                finding.note(limit);
            }
        }
        None => finding.note(
            "Without one, no command runs on an allowlist or with \"writable\": use a device that \
             has one, or one with neither setting.",
        ),
    }
    for folder in settings.writable.iter().flatten() {
        if let Err(why) = folder.metadata() {
            finding.note(format!("\"writable\" lists {}: {why}.", folder.display()));
        }
    }
    let is_needed = run::exec::needs_sandbox(settings, &settings.access());
    if !is_needed || !settings.capabilities.contains(&Capability::Exec) {
        finding.downgrade(
            "These settings need none: only exec jobs on an allowlist or with \"writable\" do.",
        );
    }
    finding
}
