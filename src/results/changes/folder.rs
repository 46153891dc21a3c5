//! The folder of `--files`, kept in step with the pages. Only the files that the state names are deleted.

use super::page::Page;
use crate::home::files;
use crate::results::export::Saver;
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

pub struct Folder {
    path: PathBuf,
    saver: Saver,
}

impl Folder {
    pub fn new(path: &Path) -> io::Result<Folder> {
        Ok(Folder {
            path: path.to_owned(),
            saver: Saver::new(path)?,
        })
    }

    /// Keeps a new page from taking the names of one that stays.
    pub fn reserve(&mut self, names: &[String]) {
        names.iter().for_each(|name| self.saver.names.reserve(name));
    }

    pub fn has_files_of(&self, page: &Page) -> bool {
        page.saved && page.files.iter().all(|name| self.path.join(name).is_file())
    }

    /// Replaces the page's files, and gives its item with a path in the place of each content.
    pub fn save(&mut self, item: &str, page: &mut Page) -> io::Result<String> {
        page.files
            .iter()
            .for_each(|name| self.saver.names.release(name));
        let (item, names) = self.saver.save(item)?;
        let mut outdated = std::mem::replace(&mut page.files, names);
        // Where letter case counts for nothing, another spelling is the file that was just written.
        outdated.retain(|old| !self.saver.names.is_taken(old));
        self.delete(&outdated)?;
        page.saved = true;
        Ok(item)
    }

    /// Also deletes the folders that this leaves empty.
    pub fn delete(&self, names: &[String]) -> io::Result<()> {
        for name in names
            .iter()
            .map(Path::new)
            .filter(|name| self.is_inside(name))
        {
            let path = self.path.join(name);
            if path.is_file() {
                fs::remove_file(&path).map_err(files::about(&path))?;
            }
            for folder in folders_of(name) {
                // It fails for one that is not empty.
                let _ = fs::remove_dir(self.path.join(folder));
            }
        }
        Ok(())
    }

    /// The state is a file that anyone may have edited, and a link could lead out of the folder.
    fn is_inside(&self, name: &Path) -> bool {
        let is_plain = name
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        is_plain && folders_of(name).all(|folder| !self.path.join(folder).is_symlink())
    }
}

/// The innermost first.
fn folders_of(name: &Path) -> impl Iterator<Item = &Path> {
    name.ancestors()
        .skip(1)
        .filter(|folder| !folder.as_os_str().is_empty())
}
