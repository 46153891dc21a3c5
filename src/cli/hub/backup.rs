//! `export` and `import`: they open the file and the store, and report. The format is left to
//! `hub::backup`.

use super::store::{self, DATABASE};
use crate::cli::{Args, Command, Device, Exit, Flag, Result, print};
use crate::fleet::hub::audit::Actor;
use crate::fleet::hub::backup;
use crate::fleet::hub::store::{Location, Purpose};
use crate::home::files::{self, Draft};
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::Path;

pub const EXPORT: Command = Command {
    name: "export",
    operands: "FILE",
    count: 1..=1,
    summary: "Write all that a hub has to one file",
    about: "Run it in the hub's home, whether or not the hub is running. The file is private and \
            appears whole or not at all. It holds every job and result, so keep it safe. A FILE of - \
            is standard output.",
    flags: &[DATABASE],
    examples: &["si-agent export /backups/hub-$(date +%F).gz"],
    run: export,
};

pub const IMPORT: Command = Command {
    name: "import",
    operands: "FILE",
    count: 1..=1,
    summary: "Read an export into an empty store",
    about: "A job that was open in the file may have run since, so those that are not safe to repeat \
            are failed. A cut or damaged file leaves the store empty. A FILE of - is standard input.",
    flags: &[
        Flag {
            name: "keep-open",
            value: "",
            help: "Keep every open job, for a move from a hub that was stopped first",
        },
        DATABASE,
    ],
    examples: &[
        "si-agent import /backups/hub-2026-01-31.gz",
        "si-agent import hub.gz --keep-open --database-url postgres://hub@db.example/hub",
    ],
    run: import,
};

fn export(args: &Args) -> Result {
    let path = Path::new(&args.operands[0]);
    let is_stdout = path == Path::new("-");
    if is_stdout && io::stdout().is_terminal() {
        return Err(Exit::Usage(
            "an export is no text for a terminal; name a file".into(),
        ));
    }
    let registry = store::open_to_read(args)?;
    let contents = if is_stdout {
        backup::export(&*registry, print::raw_stdout()?)?
    } else if path.exists() && !path.is_file() {
        // A rename would replace a device or a pipe, not write to it.
        let out = File::options().write(true).open(path);
        backup::export(&*registry, out.map_err(files::about(path))?)?
    } else {
        let draft = Draft::new(
            &fs::canonicalize(path).unwrap_or(path.into()),
            files::private(),
        )?;
        let contents = backup::export(&*registry, &draft.file)?;
        draft.commit()?;
        contents
    };
    if contents.accounts == 0 && contents.jobs == 0 {
        log::warn!("the store has no token, device or job; is this the hub's home?");
    }
    log::info!(
        "exported {} accounts and {} jobs",
        contents.accounts,
        contents.jobs
    );
    Ok(())
}

fn import(args: &Args) -> Result {
    let path = Path::new(&args.operands[0]);
    let file: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(files::about(path))?),
    };
    let device = Device::open()?;
    let location = store::named(&device, args)?;
    let registry = location.registry(Purpose::Write)?;
    let contents = backup::import(&*registry, &Actor::local(), file, args.has("keep-open"))?;
    if matches!(location, Location::Folder(_)) {
        store::remember(&device.home, &location)?;
    }
    let backup::Contents {
        accounts,
        jobs,
        failed_jobs,
        exported_at,
    } = contents;
    print::status(&format!(
        "imported {accounts} accounts and {jobs} jobs into {location}"
    ));
    if failed_jobs > 0 {
        log::warn!(
            "open jobs that may have run since and are not safe to repeat, and so were failed: \
             {failed_jobs}; `si-agent retry ID --all` queues one again"
        );
    }
    log::warn!(
        "tokens that were revoked or rotated after {exported_at} work again; revoke them again"
    );
    Ok(())
}
