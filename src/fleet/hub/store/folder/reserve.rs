//! A file that only takes up room, so that a full disk still has some for the changes that free it.
//! Those changes get a slice at a time. Jobs and results are refused until the file is whole again,
//! or they would use up each slice.

use crate::base::{KB, MB, crypto};
use crate::home::Home;
use crate::home::files::{self, Lock};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;

/// Room for the audit entries of about 20,000 cancels or removals.
const RESERVE_BYTES: u64 = 4 * MB as u64;
/// Several times what one change writes.
const SLICE_BYTES: usize = 256 * KB;

pub struct Reserve {
    home: Home,
    path: PathBuf,
}

impl Reserve {
    pub fn new(home: &Home, path: PathBuf) -> Reserve {
        let home = home.clone();
        Reserve { home, path }
    }

    /// Makes the reserve whole, and fails if the disk has no room for that.
    pub fn fill(&self) -> io::Result<()> {
        if self
            .path
            .metadata()
            .is_ok_and(|it| it.len() >= RESERVE_BYTES)
        {
            return Ok(());
        }
        let Lock(file) = &mut Lock::wait(&self.path)?;
        let slice = filler()?;
        while file.seek(SeekFrom::End(0))? < RESERVE_BYTES {
            file.write_all(&slice).map_err(files::about(&self.path))?;
        }
        Ok(())
    }

    /// Gives up a slice if the disk is full. It is not taken back while the lock is held.
    pub fn make_room(&self) -> io::Result<Option<Lock>> {
        if self.has_room() {
            return Ok(None);
        }
        let lock = Lock::wait(&self.path)?;
        // Whoever held the lock may have freed a slice that is still there.
        if !self.has_room() {
            let length = lock.0.metadata()?.len();
            let shortened = lock.0.set_len(length.saturating_sub(SLICE_BYTES as u64));
            shortened.map_err(files::about(&self.path))?;
        }
        Ok(Some(lock))
    }

    /// It tries a write, because the disk's count of free bytes knows nothing of quotas.
    fn has_room(&self) -> bool {
        let probe = self.home.scratch_file();
        probe
            .and_then(|mut file| file.write_all(&vec![1; SLICE_BYTES / 2]))
            .is_ok()
    }
}

/// Zeros would take no room on a file system that compresses.
fn filler() -> io::Result<Vec<u8>> {
    Ok(crypto::random(SLICE_BYTES / 2)?.into_bytes())
}
