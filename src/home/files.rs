//! Reads and writes files that are private to the user and appear whole or not at all, and locks
//! them. Errors name their path. What the files hold is left to the callers.

use crate::base::cancel::{Cancel, POLL};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

/// Adds the path to an error's message, for use with `map_err`.
pub fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Whether there is nothing at a path. A stray file in the place of one of its folders means that too.
fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether a read failed for what is at the path, so that another try would fail too.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidData | ErrorKind::IsADirectory
    )
}

/// Advice to append to the message of an error in the home; empty if there is none.
pub fn cure(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "; free some space, and unfinished batches go on at the next run"
        }
        _ => "",
    }
}

/// Turns "not found" into `None`.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if is_absence(&error) => Ok(None),
        other => other.map(Some),
    }
}

/// Options for a file that only its owner may read or write.
pub fn private() -> OpenOptions {
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(about(path))
}

/// Creates a folder of the home. A stray file that has its name is renamed, and kept.
pub fn create_own_folder(path: &Path) -> io::Result<()> {
    if path.is_file() {
        let mut aside = path.as_os_str().to_owned();
        aside.push(format!(".stray-{}", crate::base::crypto::random(4)?));
        if_present(rename(path, aside.as_ref())).map_err(about(path))?;
        log::warn!(
            "a stray file was in the way, and is now {}",
            aside.display()
        );
    }
    create_folder(path)
}

pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    if_present(fs::read(path)).map_err(about(path))
}

/// A file that does not parse is `InvalidData`.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let damaged = |error| {
        io::Error::new(
            ErrorKind::InvalidData,
            format!("{} is damaged: {error}", path.display()),
        )
    };
    read(path)?
        .map(|bytes| serde_json::from_slice(&bytes).map_err(damaged))
        .transpose()
}

/// The names in a folder, in order; none if it does not exist, or if a stray file has its name.
pub fn names(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if is_absence(&error) || folder.is_file() => return Ok(Vec::new()),
        entries => entries.map_err(about(folder))?,
    };
    let mut names = Vec::new();
    for entry in entries {
        names.extend(entry.map_err(about(folder))?.file_name().into_string());
    }
    names.sort_unstable();
    Ok(names)
}

/// Removes whatever has this name, a folder with all that is in it too.
pub fn remove(path: &Path) -> io::Result<()> {
    let removed = match fs::remove_file(path) {
        Err(error) if !is_absence(&error) && path.is_dir() => fs::remove_dir_all(path),
        removed => removed,
    };
    if_present(removed).map_err(about(path))?;
    Ok(())
}

/// Windows may refuse while another reader, or a virus scanner, has either file open; that passes in a moment.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    for doublings in 0..12 {
        match fs::rename(from, to) {
            Err(error)
                if cfg!(windows)
                    && matches!(
                        error.raw_os_error(),
                        Some(ACCESS_DENIED | SHARING_VIOLATION)
                    ) =>
            {
                thread::sleep(Duration::from_millis(1 << doublings))
            }
            outcome => return outcome,
        }
    }
    fs::rename(from, to)
}

/// Writes a large body in pieces. Linux backs one large write with huge fresh pages, which in a
/// virtual machine takes several times as long.
pub fn write_in_pieces(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    bytes
        .chunks(128 * 1024)
        .try_for_each(|piece| out.write_all(piece))
}

/// Replaces a file so that it survives a power cut.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = Draft::new(path, private())?;
    draft.file.write_all(bytes).map_err(about(path))?;
    draft.commit()
}

pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write(path, &serde_json::to_vec(value)?)
}

/// Writes and syncs a file without a draft. A crash can leave it cut, so the caller must write
/// another file afterwards that marks it as whole.
pub fn write_in_place(path: &Path, content: &mut dyn Read) -> io::Result<()> {
    copy_and_sync(path, content).map_err(about(path))
}

fn copy_and_sync(path: &Path, content: &mut dyn Read) -> io::Result<()> {
    let file = private()
        .write(true)
        .create(true)
        .truncate(true)
        .open(path)?;
    let mut out = BufWriter::with_capacity(64 * 1024, &file);
    io::copy(content, &mut out)?;
    out.flush()?;
    file.sync_data()
}

/// Replaces a file atomically but without a sync, for data that may be lost in a power cut.
pub fn write_unsynced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = Draft::new(path, private())?;
    draft.file.write_all(bytes).map_err(about(path))?;
    draft.publish()
}

pub fn write_json_unsynced(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write_unsynced(path, &serde_json::to_vec(value)?)
}

/// Creates a folder so that it survives a power cut, along with those above it that may be just as new.
pub fn create_durable_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    create_own_folder(path)?;
    for above in path.ancestors().skip(1) {
        // Above the home, a folder may not be ours to open.
        let _ = sync_folder(above);
    }
    Ok(())
}

/// Makes a folder's entries survive a power cut. Windows has no such call, and NTFS logs renames itself.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(folder)
            .and_then(|folder| folder.sync_all())
            .map_err(about(folder))
    } else {
        Ok(())
    }
}

/// A file that takes its name only when it is whole; dropped before that, it is gone.
pub struct Draft {
    pub file: File,
    temporary: PathBuf,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path, options: OpenOptions) -> io::Result<Draft> {
        Draft::with_prefix(path, ".", options)
    }

    /// Until it is whole, its name begins with `prefix`.
    pub fn with_prefix(path: &Path, prefix: &str, mut options: OpenOptions) -> io::Result<Draft> {
        let path = std::path::absolute(path)?;
        let temporary =
            path.with_file_name(format!("{prefix}{}.part", crate::base::crypto::random(6)?));
        let file = options
            .read(true)
            .write(true)
            .create_new(true)
            .open(&temporary)
            .map_err(about(&path))?;
        Ok(Draft {
            file,
            temporary,
            path,
        })
    }

    pub fn exists(&self) -> io::Result<bool> {
        self.temporary.try_exists().map_err(about(&self.path))
    }

    /// Syncs the file and gives it its name, so that it survives a power cut.
    pub fn commit(self) -> io::Result<()> {
        self.file.sync_data().map_err(about(&self.path))?;
        self.publish()?;
        self.path.parent().map_or(Ok(()), sync_folder)
    }

    /// Like `commit`, but under another name on the same file system.
    pub fn commit_as(mut self, path: &Path) -> io::Result<()> {
        self.path = std::path::absolute(path)?;
        self.commit()
    }

    /// Gives the file its name without a sync, for data that may be lost in a power cut.
    pub fn publish(&self) -> io::Result<()> {
        rename(&self.temporary, &self.path).map_err(about(&self.path))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}

/// A lock between threads and processes alike, held until it is dropped or its process ends.
#[derive(Debug)]
pub struct Lock(pub File);

/// Set once, by a command that catches signals.
static SHUTDOWN: OnceLock<Cancel> = OnceLock::new();
/// After a signal, a lock is still awaited for so long, so that last writes can finish.
const WAIT_AFTER_SHUTDOWN: Duration = Duration::from_millis(500);
const WAIT_IN_SILENCE: Duration = Duration::from_secs(10);

/// Makes every wait for a lock in this process end soon after `shutdown`.
pub fn end_waits_at(shutdown: &Cancel) {
    SHUTDOWN.get_or_init(|| shutdown.clone());
}

impl Lock {
    /// Waits for an exclusive lock. It is meant for locks that are held for a few writes only.
    pub fn wait(path: &Path) -> io::Result<Lock> {
        Lock::wait_with(path, File::try_lock)
    }

    /// Waits for a shared lock, which others may hold at the same time.
    pub fn share(path: &Path) -> io::Result<Lock> {
        Lock::wait_with(path, File::try_lock_shared)
    }

    /// Takes an exclusive lock without waiting, or gives `None` if someone else holds it.
    pub fn attempt(path: &Path) -> io::Result<Option<Lock>> {
        Lock::attempt_with(path, File::try_lock)
    }

    /// Takes a shared lock without waiting, or gives `None` if someone holds it alone.
    pub fn attempt_shared(path: &Path) -> io::Result<Option<Lock>> {
        Lock::attempt_with(path, File::try_lock_shared)
    }

    fn attempt_with(
        path: &Path,
        try_lock: fn(&File) -> Result<(), TryLockError>,
    ) -> io::Result<Option<Lock>> {
        let file = Lock::open(path)?;
        match try_lock(&file) {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(about(path)(error)),
        }
    }

    /// Tries again and again, because no signal would end a blocking wait.
    fn wait_with(path: &Path, try_lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<Lock> {
        let file = Lock::open(path)?;
        let began = Instant::now();
        let mut has_warned = false;
        loop {
            match try_lock(&file) {
                Ok(()) => return Ok(Lock(file)),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(about(path)(error)),
            }
            let waited = began.elapsed();
            let is_leaving = SHUTDOWN.get().is_some_and(|flag| flag.check().is_err());
            if is_leaving && waited > WAIT_AFTER_SHUTDOWN {
                return Err(about(path)(io::Error::other("it is locked")));
            }
            if waited > WAIT_IN_SILENCE && !has_warned {
                let path = path.display();
                log::warn!(
                    "waiting for {path}, which another si-agent holds; is that one stopped?"
                );
                has_warned = true;
            }
            thread::sleep((waited / 8).clamp(Duration::from_micros(200), POLL));
        }
    }

    fn open(path: &Path) -> io::Result<File> {
        private()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .map_err(about(path))
    }
}

impl Drop for Lock {
    /// Closing is not enough: a child that is being started holds a copy of the descriptor for a moment.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

#[cfg(all(test, windows))]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_replaced_once_its_reader_lets_go() {
        use std::os::windows::fs::OpenOptionsExt;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("record");
        write(&path, b"old").unwrap();
        let reader = File::options()
            .read(true)
            .share_mode(0)
            .open(&path)
            .unwrap();
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(200));
            drop(reader);
        });
        write(&path, b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
    }
}
