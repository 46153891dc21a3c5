//! Runs one job. `run`, `once` and `start` all come through here, and differ only in where the results go.

pub mod browser;
#[cfg_attr(not(feature = "crawl"), path = "without_crawl.rs")]
mod crawl;
pub mod exec;
mod findings;
mod http;
mod output;
mod results;
mod web;

pub use output::Output;
pub use results::{Progress, Results, Sink};

use crate::base::cancel::{Cancel, Stop};
use crate::base::text::printable;
use crate::base::warnings::{WarningKind, Warnings};
use crate::base::{ErrorName, Failure, Halt};
use crate::home::{Home, Settings, requests};
use crate::job::{Job, Kind};
use crate::net::fetch::Fetcher;
use crate::net::{Client, Dialer};
use crate::polite::{Gate, Idleness, OnRefusal};
use crate::read::HAS_HTML_PARSER;
use crate::rules::policy::{Access, Allowlist};
use crate::rules::secret::Secrets;
use std::fmt::Display;
use std::io;
use std::sync::Arc;

/// How many characters of a long URL a message shows.
const SHOWN_AT_EACH_END: usize = 60;

/// All that a job may use of its device.
pub struct Context {
    pub home: Home,
    pub settings: Settings,
    pub access: Access,
    pub cancel: Cancel,
    pub on_refusal: OnRefusal,
    pub warnings: Warnings,
    /// Those that the job names, and no others.
    pub secrets: Secrets,
    pub idleness: Idleness,
    /// False for a job from a hub that has not given this device the browser capability.
    pub is_browser_granted: bool,
    /// The job's id, if it is from a queue.
    pub job: Option<String>,
    /// The id of the job that it tries again.
    pub retry_of: Option<String>,
}

impl Context {
    /// Under the device's own settings, filing refused hosts in its home in the name of `job`.
    pub fn new(home: Home, settings: Settings, cancel: Cancel, job: Option<String>) -> Context {
        let (filing_home, filing_job) = (home.clone(), job.clone());
        let on_refusal: OnRefusal = Arc::new(move |host, port| {
            if let Err(error) = requests::file(&filing_home, host, port, filing_job.as_deref()) {
                log::warn!("cannot file the network request for {host}: {error}");
            }
        });
        Context {
            access: settings.access(),
            home,
            settings,
            cancel,
            on_refusal,
            warnings: Warnings::default(),
            secrets: Secrets::default(),
            idleness: Idleness::default(),
            is_browser_granted: true,
            job,
            retry_of: None,
        }
    }

    /// Files refused hosts, but none whose name holds a secret: network requests go to the hub.
    pub fn on_refusal_without_secrets(&self) -> OnRefusal {
        let on_refusal = self.on_refusal.clone();
        let mask = self.secrets.mask().clone();
        let warnings = self.warnings.clone();
        Arc::new(move |host, port| {
            if mask.is_part_of(host) {
                warnings.add(
                    "secret host",
                    "a refused host is not listed or filed: its name holds a secret",
                );
            } else {
                on_refusal(host, port);
            }
        })
    }

    /// Adds a warning that may quote a page, and so a secret or a control character.
    pub fn warn(&self, kind: WarningKind, warning: impl AsRef<str>) {
        self.warnings.add(kind, self.safe_message(warning.as_ref()));
    }

    fn safe_message(&self, message: &str) -> String {
        printable(&self.secrets.mask().message(message)).into_owned()
    }

    /// A URL as a message shows it: masked, and if it is long without its middle, since its end tells
    /// the pages of a list apart.
    pub fn shown(&self, url: &str) -> String {
        let masked: Vec<char> = self.secrets.mask().text(url.to_owned()).chars().collect();
        if masked.len() <= 2 * SHOWN_AT_EACH_END {
            return masked.into_iter().collect();
        }
        let start = &masked[..SHOWN_AT_EACH_END];
        let end = &masked[masked.len() - SHOWN_AT_EACH_END..];
        start.iter().chain(&['…']).chain(end).collect()
    }

    pub fn dialer(&self) -> Dialer {
        Dialer {
            proxies: self.settings.proxies.clone(),
            access: self.access.clone(),
            ..Dialer::default()
        }
    }

    /// The gate of a job that `names` these hosts. The browser looks names up itself, so on an allowlist
    /// its gate judges names only, not the addresses behind them.
    pub fn gate(&self, kind: Kind, names: Allowlist) -> Gate {
        let access = self.access.clone().for_job(names);
        let for_addresses = if kind == Kind::Browser && !access.is_full() {
            Access::default()
        } else {
            access.clone()
        };
        let client = Client::new(
            Dialer {
                access: for_addresses,
                ..self.dialer()
            },
            self.settings.trust.clone(),
            self.cancel.clone(),
        );
        let fetcher = Fetcher {
            client,
            secrets: self.secrets.clone(),
        };
        Gate::new(
            fetcher,
            access,
            self.on_refusal_without_secrets(),
            self.home.clone(),
        )
    }
}

/// What keeps this device from running a type of job now, and how to mend it.
pub fn why_unavailable(
    kind: Kind,
    home: &Home,
    settings: &Settings,
    access: &Access,
) -> Option<String> {
    capability_off(kind, home, settings).or_else(|| match kind {
        Kind::Http => None,
        Kind::Crawl if HAS_HTML_PARSER => None,
        Kind::Crawl => Some(crate::job::NOT_IN_CORE_BUILD.into()),
        Kind::Browser => browser::why_unavailable(settings),
        Kind::Exec => exec::why_unavailable(home, settings, access),
    })
}

/// Says so if the job's capability is off, which [`run`] does not check by itself.
pub fn capability_off(kind: Kind, home: &Home, settings: &Settings) -> Option<String> {
    let (name, path) = (kind.capability().name(), Settings::path(home));
    let cure = || {
        format!(
            "the {name} capability is off; add \"{name}\" to \"capabilities\" in {}",
            path.display()
        )
    };
    (!settings.capabilities.contains(&kind.capability())).then(cure)
}

/// Does the items that `results` lacks. A canceled job has all its items when this returns `Stopped(Canceled)`.
pub fn run(job: &Job, context: &Context, results: &Results) -> Result<(), Halt> {
    let outcome = match job {
        Job::Http(batch) => http::run(batch, context, results),
        Job::Browser(batch) => browser::run(batch, context, results),
        Job::Exec(exec) => exec::run(exec, context, results),
        Job::Crawl(crawl) => crawl::run(crawl, context, results),
    };
    if let Some(warning) = results
        .tally()
        .findings
        .unconverted_warning()
        .filter(|_| outcome.is_ok())
    {
        context.warn("unconverted", warning);
    }
    if let Err(Halt::Stopped(stop @ Stop::Canceled)) = outcome {
        abandon(job, results, &stop.into())?;
    }
    outcome
}

/// Ends the remaining items of a failed batch with an error, so that its results say what is missing.
pub fn abandon_failed(job: &Job, results: &Results, why: impl Display) -> io::Result<()> {
    let failure = Failure::new(ErrorName::Interrupted, format!("The job failed: {why}."));
    abandon(job, results, &failure)
}

/// Ends every unfinished item of a batch with `failure`, and makes no request.
pub fn abandon(job: &Job, results: &Results, failure: &Failure) -> io::Result<()> {
    results.stop_growing();
    results
        .pending()
        .into_iter()
        .try_for_each(|index| match job {
            Job::Http(batch) => http::abandon(batch, index, failure, results),
            Job::Browser(batch) => browser::abandon(batch, index, failure, results),
            _ => Ok(()),
        })
}
