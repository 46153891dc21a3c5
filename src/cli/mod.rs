//! The command line, and the only place that prints. [`COMMANDS`] is the one table behind parsing, help, the man
//! page and the completions.

mod agent;
mod args;
mod backend;
mod browser_test;
mod crawl;
mod dispatch;
mod doctor;
mod help;
mod hub;
mod jobs;
mod presentation;
mod print;
mod progress;
mod requests;
mod run;
mod secret;
mod submit;
mod terminal;

use crate::base::cancel::{Cancel, Stop};
use crate::base::json_input::Invalid;
use crate::home::{Home, Settings, files};
use crate::sys::{self, Signal};
use args::{Args, Command, Flag};
use std::io;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

const COMMANDS: &[&Command] = &[
    &run::RUN,
    &crawl::CRAWL,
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
    &hub::serve::SERVE,
    &hub::accounts::TOKEN,
    &hub::accounts::DEVICE,
    &hub::serve::ENROLL,
    &hub::audit::AUDIT,
    &hub::backup::EXPORT,
    &hub::backup::IMPORT,
    &help::COMPLETIONS,
    &help::MANUAL,
    &help::HELP,
];

/// How a command ends, other than well.
#[derive(Debug)]
enum Exit {
    /// Bad usage, job file or settings: status 2.
    Usage(String),
    /// It could not be done: status 1.
    Failed(String),
    /// All is said already.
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
    };
    if let Some(message) = message {
        print::last_words(&message);
    }
    status.into()
}

/// The home and its checked settings, which nearly every command starts from.
struct Device {
    home: Home,
    settings: Settings,
}

impl Device {
    fn open() -> Result<Device> {
        let home = Home::open(Home::locate()?)?;
        Ok(Device {
            settings: Settings::load(&home)?,
            home,
        })
    }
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

    /// The exit that a signal calls for, if one came.
    fn check(&self) -> Result {
        self.status
            .get()
            .map_or(Ok(()), |&status| Err(Exit::Status(status)))
    }
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Exit {
        // Whoever closed the pipe has seen enough.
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

/// The errors that mean no more than "it could not be done".
macro_rules! exit_1_on {
    ($($error:ty),*) => {$(
        impl From<$error> for Exit {
            fn from(error: $error) -> Exit {
                Exit::Failed(error.to_string())
            }
        }
    )*};
}

exit_1_on!(
    crate::fleet::queue::Error,
    crate::fleet::hub::Error,
    crate::fleet::client::Error,
    crate::fleet::hub::store::Error
);
