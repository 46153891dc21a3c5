//! `doctor`: tries what jobs depend on, and says how to mend what does not work.

mod home;
mod network;
mod programs;
mod report;
mod url_checks;

use std::sync::Arc;

use super::{Args, Command, Exit, Flag, Result, print};
use crate::base::cancel::Cancel;
use crate::home::{Home, Settings};
use crate::run::Context;
use report::{Finding, Findings};
use url_checks::UrlChecks;

pub const DOCTOR: Command = Command {
    name: "doctor",
    operands: "[URL]",
    count: 0..=1,
    summary: "Check this device, and say how to mend what is wrong",
    about: "Checks the home, settings, browser, sandbox, proxy, trust store, disk and hub. With a URL, it also fetches that with \
            the HTTP client and the browser, as jobs would. Exits 1 if a capability that is on cannot work, or the URL fails.",
    flags: &[Flag {
        name: "json",
        value: "",
        help: "Print JSON instead of a report",
    }],
    examples: &[
        "si-agent doctor",
        "si-agent doctor https://example.com/ --json",
    ],
    run: doctor,
};

fn doctor(args: &Args) -> Result {
    let mut url_checks = None;
    if !args.operands.is_empty() {
        url_checks = Some(UrlChecks::of(&args.operand(0))?);
    }
    let mut report = Findings::default();
    let status = examine(&mut report, url_checks);
    if args.has("json") {
        print::json(&report)?;
    } else {
        print::text(&report.to_text())?;
    }
    match status {
        0 => Ok(()),
        status => Err(Exit::Status(status)),
    }
}

/// Returns the exit status.
fn examine(report: &mut Findings, url_checks: Option<UrlChecks>) -> u8 {
    let home = match Home::locate().and_then(Home::open) {
        Ok(home) => home,
        Err(why) => {
            report.add("home", Finding::bad(why));
            return 1;
        }
    };
    report.add("home", home::permissions(&home));
    let settings = match Settings::load(&home) {
        Ok(settings) => settings,
        Err(why) => {
            report.add("settings", Finding::bad(why));
            return 2;
        }
    };
    report.add("settings", home::settings(&home, &settings));
    report.add("environment", home::environment(&home, &settings));

    let mut context = Context::new(home.clone(), settings.clone(), Cancel::default(), None);
    // Trying a URL is no reason to ask the owner for its host.
    context.on_refusal = Arc::new(|_, _| {});
    let browser = programs::browser(&context);
    let has_browser = browser.is_ok;
    report.add("browser", browser);
    report.add("sandbox", programs::sandbox(&home, &settings));
    report.add("proxy", network::proxy(&settings));
    report.add("trust", network::trust(&settings));
    report.add("disk", home::disk(&home));
    report.add("hub", network::hub(&home, &settings));
    if let Some(url_checks) = url_checks {
        report.add("urlHttp", url_checks::run(&url_checks.fetch, &context));
        if has_browser {
            report.add("urlBrowser", url_checks::run(&url_checks.load, &context));
        }
    }
    report.has_failure().into()
}
