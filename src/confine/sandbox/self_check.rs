//! Finds out which sandbox mode works on this machine, by running the [`probe`] in each as a job
//! would be run. The probe's own report is not enough: the [`Decoys`] show from outside whether it
//! escaped.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::decoy_files::DecoyFiles;
use super::decoys::Decoys;
use super::step::{StepError, require, step};
use super::temp_folder::TempFolder;
use super::tool_settings::ToolSettings;
use super::{Mode, Sandbox, SandboxScope, SelfCheck, probe};
use crate::base::cancel::{Cancel, lock};
use crate::confine::egress::{Destination, DialError};
use crate::confine::process::{self, Pipe, ProcessTree};
use crate::rules::policy::Access;

const PROBE_TIME: Duration = Duration::from_secs(10);
/// How long a failed check is cached. The cause may be fixed meanwhile, or may have been a full
/// disk.
const FAILURE_KEPT: Duration = Duration::from_secs(60);

static LAST: Mutex<Option<CachedCheck>> = Mutex::new(None);

struct CachedCheck {
    home: PathBuf,
    scope: SandboxScope,
    when: Instant,
    outcome: SelfCheck,
}

/// Tries each mode with the state folder `home`, which must exist. The process remembers the
/// answer.
pub fn check(home: &Path, scope: SandboxScope) -> SelfCheck {
    let mut last = lock(&LAST);
    if let Some(checked) = &*last
        && checked.home == home
        && checked.scope == scope
        && (checked.outcome.mode.is_some() || checked.when.elapsed() < FAILURE_KEPT)
    {
        return checked.outcome.clone();
    }
    let outcome = try_modes(home, scope);
    log::debug!("{outcome}");
    if outcome.shortage().is_none() {
        *last = Some(CachedCheck {
            home: home.into(),
            scope,
            when: Instant::now(),
            outcome: outcome.clone(),
        });
    }
    outcome
}

/// Whether no result is cached.
pub(super) fn is_due() -> bool {
    lock(&LAST).is_none()
}

/// Drops the cached result, so that the next command checks again.
pub(super) fn forget() {
    *lock(&LAST) = None;
}

impl SelfCheck {
    /// A step that failed for want of descriptors or processes, and may pass a moment later.
    pub(super) fn shortage(&self) -> Option<&StepError> {
        let mut steps = self.failures.iter().map(|(_, step)| step);
        steps.find(|step| step.is_shortage)
    }
}

/// Tries the modes from the best down, until one passes.
fn try_modes(home: &Path, scope: SandboxScope) -> SelfCheck {
    let mut outcome = SelfCheck {
        mode: None,
        failures: Vec::new(),
        works_with_free_writes: false,
    };
    for &mode in Mode::ALL {
        match try_mode(mode, home, scope) {
            Ok(()) => {
                outcome.mode = Some(mode);
                break;
            }
            Err(step) => outcome.failures.push((mode, step)),
        }
    }
    if outcome.mode.is_none() && scope == SandboxScope::NetworkAndWrites {
        outcome.works_with_free_writes = try_modes(home, SandboxScope::Network).mode.is_some();
    }
    outcome
}

/// Runs the probe in one mode, and verifies from outside what it could and could not do.
fn try_mode(mode: Mode, home: &Path, scope: SandboxScope) -> Result<(), StepError> {
    let home = step("finding the state folder", home.canonicalize())?;
    let private = step("making a temporary folder", TempFolder::create())?;
    let files = DecoyFiles::create(&home, scope);
    let files = step("making decoy files", files)?;
    let tool_settings = ToolSettings::new(mode, private, &Access::default());
    let sandbox = Sandbox::set_up(mode, files.rules(home), tool_settings)?;
    let decoys = Decoys::open(mode, sandbox.port);
    let decoys = step("opening decoys", decoys)?;

    let asked = Mutex::new(Vec::new());
    let refuse = |to: &Destination, _: &Cancel| {
        lock(&asked).push(to.host.to_string());
        Err(DialError::Denied)
    };
    let ran =
        probe_command(&decoys, &files).and_then(|command| sandbox.run(command, &refuse, watch));
    let probe_outcome = step("confining and starting the probe", ran)?;
    let tree = probe_outcome?;

    let was_recorded = *lock(&asked) == [decoys.targets.made_up_host.as_str()];
    let otherwise = "the proxy did not record the refused host";
    require(probe::STEP, was_recorded, otherwise)?;
    files.verify()?;
    decoys.verify()?;
    drop((files, decoys));
    check_no_process_survives(tree)
}

fn probe_command(decoys: &Decoys, files: &DecoyFiles) -> io::Result<Command> {
    let mut command = Command::new(process::own_binary()?);
    command.arg(probe::ROLE);
    command.arg(serde_json::to_string(&decoys.targets)?);
    command.arg(&files.canary).arg(files.top());
    command.args(files.confines_writes.then_some(probe::CONFINED));
    Ok(command)
}

/// Waits for the probe, and gives the tree back if it has passed. Otherwise the error quotes its
/// standard error.
fn watch(mut tree: ProcessTree) -> Result<ProcessTree, StepError> {
    let ending = match tree.wait(PROBE_TIME).map(|exit| exit.code) {
        Some(Some(code)) if code == i32::from(probe::PASSED) => return Ok(tree),
        Some(Some(code)) => format!("exit code {code}"),
        Some(None) => "ended by a signal".to_owned(),
        None => return step(probe::STEP, Err(io::Error::other("it did not end in time"))),
    };
    let complaint = step(probe::STEP, io::read_to_string(end(tree)?))?;
    let fault = format!("{} ({ending})", complaint.trim());
    step(probe::STEP, Err(io::Error::other(fault)))
}

/// Verifies that killing the tree kills detached processes too. The probe has left one behind,
/// which holds standard error open for as long as it lives.
#[cfg(target_os = "linux")]
fn check_no_process_survives(tree: ProcessTree) -> Result<(), StepError> {
    let mut stderr = end(tree)?;
    step(probe::STEP, io::copy(&mut stderr, &mut io::sink()))?;
    let is_gone = step(probe::STEP, stderr.is_abandoned(super::decoys::SHORT_WAIT))?;
    require(probe::STEP, is_gone, "a detached process outlived it")
}

/// macOS makes no such promise.
#[cfg(not(target_os = "linux"))]
fn check_no_process_survives(_: ProcessTree) -> Result<(), StepError> {
    Ok(())
}

/// Kills the tree, and gives its standard error.
fn end(mut tree: ProcessTree) -> Result<Pipe, StepError> {
    let stderr = tree.stderr.take().ok_or(io::ErrorKind::BrokenPipe.into());
    step(probe::STEP, stderr)
}
