//! Keeps the wait between two visits to a site, across all the jobs and processes of a device. How
//! long to wait is the caller's choice.
//!
//! A site has a small file. Whoever holds its lock is visiting the site, and writes there when the
//! visit ended, by a clock that cannot be set. A job that waits holds nothing open. Nothing is
//! synced: after a power cut, the reboot has been the wait.

mod record;

use crate::base::cancel::{Cancel, lock};
use crate::base::crypto;
use crate::home::Home;
use crate::home::files::{self, Lock};
use crate::job::Kind;
use crate::rules::policy::Host;
use crate::sys;
use record::{BUSY_POLL, LastVisit, Record};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

const SWEEP_EVERY: Duration = Duration::from_secs(3600);
/// The name of the file whose lock a process must hold to delete or replace the sites' files.
const MAINTENANCE_LOCK: &str = "swept";

pub struct Pace {
    folder: PathBuf,
    /// A process that has not renewed its turn for so long is taken to be suspended, as by Ctrl-Z.
    longest_visit: Duration,
    /// When the folder was last found deleted. Any site may have been visited just before.
    lost_at: Mutex<Option<Duration>>,
}

/// What a request remembers between two calls of [`Pace::try_turn`] for the same site.
#[derive(Default)]
pub struct QueuePosition {
    /// Identifies the request in the site's queue. The first call has none, so a request joins the
    /// queue only if it has to wait more than once.
    ticket: Option<u64>,
    /// Since when we have found the site's file locked and unchanged, and its modification time.
    taken: Option<(Instant, Option<SystemTime>)>,
}

/// The right to visit a site; dropping it starts the next wait.
pub struct Turn {
    lock: Lock,
    record: Record,
    hold: Duration,
}

pub enum TurnAttempt {
    Granted(Turn),
    /// It is not our turn yet; try again after this time.
    Wait(Duration),
}

impl Pace {
    pub fn new(home: &Home, kind: Kind) -> io::Result<Pace> {
        let pace = Pace {
            folder: home
                .path()
                .join(format!("pace-{}", kind.capability().name())),
            longest_visit: Duration::from_secs(if kind == Kind::Browser { 180 } else { 35 }),
            lost_at: Mutex::default(),
        };
        pace.create_folder()?;
        if let Err(error) = pace.sweep() {
            log::debug!("old visits stay on record: {error}");
        }
        Ok(pace)
    }

    /// Waits for the site's turn; `None` if the job is stopped first.
    pub fn wait(&self, site: &Host, delay: Duration, cancel: &Cancel) -> io::Result<Option<Turn>> {
        let mut position = QueuePosition::default();
        loop {
            match self.try_turn(site, delay, &mut position)? {
                TurnAttempt::Granted(turn) => return Ok(Some(turn)),
                TurnAttempt::Wait(time) => {
                    if cancel.sleep(time).is_err() {
                        return Ok(None);
                    }
                }
            }
        }
    }

    /// Takes the site's turn if nobody has it and `delay` has passed since the last visit ended. It
    /// never sleeps.
    pub fn try_turn(
        &self,
        site: &Host,
        delay: Duration,
        position: &mut QueuePosition,
    ) -> io::Result<TurnAttempt> {
        let path = self
            .folder
            .join(&crypto::sha256(site.site().to_string().as_bytes())[..32]);
        let ticket = position.ticket;
        position
            .ticket
            .get_or_insert_with(|| RandomState::new().hash_one(std::process::id()));
        let Some(file) = self.lock_site(&path)? else {
            self.replace_stale_lock(site, &path, position)?;
            return Ok(TurnAttempt::Wait(BUSY_POLL));
        };
        position.taken = None;

        let stored = read(&file)?;
        let mut record = stored.clone();
        if record.last.is_none() {
            record.last = lock(&self.lost_at).map(|at| LastVisit::Ended(at, Duration::ZERO));
        }
        let answer = record.try_begin(ticket, delay, sys::uptime());
        if record != stored {
            write(&file, &record).map_err(files::about(&path))?;
        }
        if let Err(time) = answer {
            return Ok(TurnAttempt::Wait(time));
        }
        *position = QueuePosition::default();
        Ok(TurnAttempt::Granted(Turn {
            lock: file,
            record,
            hold: Duration::ZERO,
        }))
    }

    /// Locks a site's file, or returns `None` if someone else has. A folder that was deleted is
    /// made again, and anything that stands in the file's place is removed.
    fn lock_site(&self, path: &Path) -> io::Result<Option<Lock>> {
        match Lock::attempt(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                *lock(&self.lost_at) = Some(sys::uptime());
                self.create_folder()?;
            }
            Err(_) if path.is_dir() => std::fs::remove_dir_all(path).map_err(files::about(path))?,
            other => return other,
        }
        Lock::attempt(path)
    }

    fn create_folder(&self) -> io::Result<()> {
        if self.folder.symlink_metadata().is_ok() && !self.folder.is_dir() {
            files::remove(&self.folder)?;
        }
        files::create_folder(&self.folder)
    }

    /// A suspended process keeps its lock for ever. Once the file has not changed for
    /// `longest_visit`, it is replaced by a new one. By then that process's request has run out of
    /// time.
    fn replace_stale_lock(
        &self,
        site: &Host,
        path: &Path,
        position: &mut QueuePosition,
    ) -> io::Result<()> {
        let changed = modified_at(path);
        let Some((since, _)) = position.taken.filter(|(_, seen)| *seen == changed) else {
            position.taken = Some((Instant::now(), changed));
            return Ok(());
        };
        if since.elapsed() > self.longest_visit
            && let Some(_maintenance) = Lock::attempt(&self.folder.join(MAINTENANCE_LOCK))?
            && modified_at(path) == changed
        {
            log::warn!("a stopped si-agent process holds the turn at {site}; going on without it");
            let record = Record::of(LastVisit::Ended(sys::uptime(), Duration::ZERO));
            files::write_unsynced(path, record.to_string().as_bytes())?;
        }
        Ok(())
    }

    /// Deletes the files of sites that were not visited lately, at most once an hour, so that the
    /// folder does not grow without end.
    fn sweep(&self) -> io::Result<()> {
        let Some(maintenance) = Lock::attempt(&self.folder.join(MAINTENANCE_LOCK))? else {
            return Ok(());
        };
        let now = sys::uptime();
        if matches!(read(&maintenance)?.last, Some(LastVisit::Began(at)) if at <= now && now - at < SWEEP_EVERY)
        {
            return Ok(());
        }
        write(&maintenance, &Record::of(LastVisit::Began(now)))?;
        for name in files::names(&self.folder)? {
            // An entry that cannot be deleted must not stop the sweep.
            let _ = forget(&self.folder.join(name), now);
        }
        Ok(())
    }
}

fn modified_at(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

fn forget(path: &Path, now: Duration) -> io::Result<()> {
    let Some(file) = Lock::attempt(path)? else {
        return Ok(());
    };
    if read(&file)?.is_recent(now) {
        return Ok(());
    }
    // Another process may have opened the file already, and lock it next. The mark tells it to open
    // the path anew.
    files::remove(path)?;
    write(&file, &Record::of(LastVisit::Swept))
}

fn read(Lock(file): &Lock) -> io::Result<Record> {
    let mut file = file;
    let mut bytes = [0; 4096];
    let length = file.read(&mut bytes)?;
    Ok(Record::parse(&String::from_utf8_lossy(&bytes[..length])))
}

fn write(Lock(file): &Lock, record: &Record) -> io::Result<()> {
    let mut file = file;
    file.rewind()?;
    file.write_all(record.to_string().as_bytes())
}

impl Turn {
    /// Rewrites the file, which shows waiting processes that this one is not suspended.
    pub fn renew(&mut self) -> io::Result<()> {
        write(&self.lock, &self.record)
    }

    /// Keeps every job off the site for so long after this visit.
    pub fn hold(&mut self, time: Duration) {
        self.hold = time;
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.record.end(self.hold, sys::uptime());
        // If this fails, the file still says "began", which makes the next visitor wait in full.
        let _ = write(&self.lock, &self.record);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn ask(pace: &Pace, delay: Duration, position: &mut QueuePosition) -> Result<Turn, Duration> {
        let site = Host::parse("a.example").unwrap();
        match pace.try_turn(&site, delay, position).unwrap() {
            TurnAttempt::Granted(turn) => Ok(turn),
            TurnAttempt::Wait(time) => Err(time),
        }
    }

    fn pace_in(folder: &tempfile::TempDir, kind: Kind) -> Pace {
        Pace::new(&Home::open(folder.path().into()).unwrap(), kind).unwrap()
    }

    #[test]
    fn a_site_has_one_visitor_and_a_patient_one_keeps_its_place() {
        let folder = tempfile::tempdir().unwrap();
        let pace = pace_in(&folder, Kind::Http);
        let hasty = || ask(&pace, Duration::ZERO, &mut QueuePosition::default());
        let turn = hasty().ok().unwrap();
        assert_eq!(hasty().err(), Some(BUSY_POLL));
        assert!(
            ask(
                &pace_in(&folder, Kind::Browser),
                MINUTE,
                &mut QueuePosition::default()
            )
            .is_ok()
        );
        drop(turn);

        let mut patient = QueuePosition::default();
        assert!(ask(&pace, MINUTE, &mut patient).err().unwrap() > MINUTE / 2);
        assert!(hasty().is_ok());
        assert!(ask(&pace, MINUTE, &mut patient).is_err());
        assert_eq!(hasty().err(), Some(BUSY_POLL));
    }

    #[cfg(unix)]
    #[test]
    fn a_visitor_that_gives_no_sign_loses_the_site_and_the_pace_holds() {
        let folder = tempfile::tempdir().unwrap();
        let pace = Pace {
            longest_visit: Duration::ZERO,
            ..pace_in(&folder, Kind::Http)
        };
        let _stopped = ask(&pace, MINUTE, &mut QueuePosition::default())
            .ok()
            .unwrap();
        let mut position = QueuePosition::default();
        for _ in 0..2 {
            assert_eq!(ask(&pace, MINUTE, &mut position).err(), Some(BUSY_POLL));
        }
        assert!(
            ask(&pace, MINUTE, &mut QueuePosition::default())
                .err()
                .unwrap()
                > MINUTE / 2
        );
        assert!(ask(&pace, Duration::ZERO, &mut position).is_ok());
    }

    #[test]
    fn a_folder_that_is_deleted_or_blocked_is_mended_and_the_pace_holds() {
        let folder = tempfile::tempdir().unwrap();
        let pace = pace_in(&folder, Kind::Http);
        std::fs::remove_dir_all(&pace.folder).unwrap();
        std::fs::write(&pace.folder, "stray").unwrap();
        assert!(
            ask(&pace, MINUTE, &mut QueuePosition::default())
                .err()
                .unwrap()
                > MINUTE / 2
        );
    }

    #[test]
    fn only_old_visits_are_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("site");
        std::fs::write(
            &path,
            Record::of(LastVisit::Ended(MINUTE, Duration::ZERO)).to_string(),
        )
        .unwrap();
        for (now, kept) in [(MINUTE * 2, true), (MINUTE * 9, false)] {
            forget(&path, now).unwrap();
            assert_eq!(path.exists(), kept);
        }
    }
}
