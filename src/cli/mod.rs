//! The command line. It turns arguments into calls of `service` and `fleet`, and is the only place
//! that prints. [`commands`] is the one table behind parsing, help, the man page and the
//! completions.

mod agent;
mod args;
mod browser_test;
mod crawl;
mod dispatch;
mod doctor;
mod enroll;
mod help;
#[cfg(feature = "hub")]
mod hub;
mod inspect;
mod jobs;
#[cfg(feature = "crawl")]
mod mcp;
mod print;
mod progress;
mod read;
mod requests;
mod results;
mod run;
mod secret;
mod submit;
mod terminal;

#[cfg(fuzzing)]
pub(crate) use crawl::inputs;

use crate::base::cancel::{Cancel, Stop};
use crate::base::json_input::Invalid;
use crate::home::files;
use crate::service::{self, Device};
use crate::sys::{self, Signal};
use args::{Args, Command, Flag};
use std::io;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

/// The commands of a device, which every build has.
const DEVICE_COMMANDS: &[&Command] = &[
    &run::RUN,
    &crawl::CRAWL,
    &read::READ,
    &inspect::INSPECT,
    &submit::SUBMIT,
    &agent::ONCE,
    &agent::START,
    &agent::DRAIN,
    &jobs::JOBS,
    &jobs::JOB,
    &jobs::RESULT,
    &jobs::RETRY,
    &jobs::CANCEL,
    &jobs::REMOVE,
    &requests::REQUESTS,
    &requests::APPROVE,
    &requests::DENY,
    &secret::SECRET,
    &browser_test::BROWSER_TEST,
    &doctor::DOCTOR,
    &enroll::ENROLL,
];

const HELP_COMMANDS: &[&Command] = &[&help::COMPLETIONS, &help::MANUAL, &help::HELP];

/// Every command of this build, in the order in which help lists them.
fn commands() -> impl Iterator<Item = &'static Command> + Clone {
    let groups = [
        DEVICE_COMMANDS,
        #[cfg(feature = "crawl")]
        &[&mcp::MCP],
        #[cfg(feature = "hub")]
        hub::COMMANDS,
        HELP_COMMANDS,
    ];
    groups.into_iter().flatten().copied()
}

/// How a command ends when it does not succeed.
#[derive(Debug)]
enum Exit {
    /// Bad usage, job file or settings: status 2.
    Usage(String),
    /// It could not be done: status 1.
    Failed(String),
    /// The results were written, and have gaps: status 3.
    Incomplete(String),
    /// Exit with this status and no further message.
    Status(u8),
}

type Result<T = ()> = std::result::Result<T, Exit>;

pub fn main() -> ExitCode {
    print::start_log();
    crate::base::panics::report_to_log();
    let (status, message) = match dispatch::dispatch(std::env::args_os().skip(1)) {
        Ok(()) => (0, None),
        Err(Exit::Status(status)) => (status, None),
        Err(Exit::Failed(message)) => (1, Some(message)),
        Err(Exit::Usage(message)) => (2, Some(message)),
        Err(Exit::Incomplete(message)) => (3, Some(message)),
    };
    crate::base::warnings::release(|_| true);
    if let Some(message) = message {
        print::error(&message);
    }
    status.into()
}

/// Turns Ctrl-C and SIGTERM into a stop. A second signal ends the process at once.
struct Interruption {
    cancel: Cancel,
    status: Arc<OnceLock<u8>>,
}

impl Interruption {
    fn watch(stop: Stop) -> Result<Interruption> {
        let cancel = Cancel::default();
        let status = Arc::new(OnceLock::new());
        files::end_waits_at(&cancel);
        let watcher = Interruption {
            cancel: cancel.clone(),
            status: status.clone(),
        };
        sys::on_termination(move |signal| {
            let code = if signal == Signal::Interrupt {
                130
            } else {
                143
            };
            if status.set(code).is_err() {
                std::process::exit(code.into());
            }
            cancel.stop(stop);
        })?;
        Ok(watcher)
    }

    /// Gives the signal's exit status as an error, if a signal came.
    fn check(&self) -> Result {
        self.status
            .get()
            .map_or(Ok(()), |&status| Err(Exit::Status(status)))
    }
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Exit {
        // The reader closed the pipe, as `head` does, which is not a failure.
        if error.kind() == io::ErrorKind::BrokenPipe {
            Exit::Status(0)
        } else {
            Exit::Failed(error.to_string())
        }
    }
}

impl From<Invalid> for Exit {
    fn from(invalid: Invalid) -> Exit {
        Exit::Usage(invalid.0)
    }
}

impl From<service::Error> for Exit {
    fn from(error: service::Error) -> Exit {
        match error {
            service::Error::Invalid(invalid) => invalid.into(),
            service::Error::Io(error) => error.into(),
            other => Exit::Failed(other.to_string()),
        }
    }
}

impl From<crate::fleet::client::Error> for Exit {
    fn from(error: crate::fleet::client::Error) -> Exit {
        Exit::Failed(error.to_string())
    }
}
