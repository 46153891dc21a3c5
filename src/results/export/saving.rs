//! `--files`: an item's files, Markdown, base64 body and screenshot, each as a file of its own.

use super::item::Object;
use super::names::{Names, Use, Wish};
use crate::base::json::quote;
use crate::home::files::{self, Draft};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub struct Saver {
    folder: PathBuf,
    names: Names,
}

impl Saver {
    pub fn new(folder: &Path) -> io::Result<Saver> {
        fs::create_dir_all(folder).map_err(files::about(folder))?;
        Ok(Saver {
            folder: folder.to_owned(),
            names: Names::default(),
        })
    }

    /// Gives the item with a path in the place of each content.
    pub fn save(&mut self, json: &[u8]) -> io::Result<Vec<u8>> {
        let item = Object::parse(json)?;
        let mut changes = Vec::new();
        if let Some(markdown) = item.text("markdown") {
            let line_end = if markdown.is_empty() { "" } else { "\n" };
            let path = self.write(&item, ".md", (markdown + line_end).as_bytes())?;
            changes.push(("markdown", "markdownPath", path));
        }
        if let Some(picture) = item.text("screenshot") {
            changes.push((
                "screenshot",
                "screenshotPath",
                self.write(&item, ".png", &decoded(picture)?)?,
            ));
        }
        // Only a body in base64 has a digest.
        if let Some(body) = item.get("sha256").and_then(|_| item.text("body")) {
            changes.push(("body", "bodyPath", self.write(&item, "", &decoded(body)?)?));
        }
        if let Some(file) = item.object("file")
            && let Some(content) = file.text("base64")
        {
            let path = self.write(&item, "", &decoded(content)?)?;
            changes.push(("file", "file", file.changed(&[("base64", "path", path)])));
        }
        Ok(item.changed(&changes).into_bytes())
    }

    /// Gives the path as JSON.
    fn write(&mut self, item: &Object, ending: &str, content: &[u8]) -> io::Result<String> {
        let url = item.text("finalUrl").and_then(|url| url.parse().ok());
        let wish = match (item.text("id"), url) {
            (None, Some(url)) => Wish::of_url(&url, ending),
            (id, _) => Wish::of_id(&id.unwrap_or_default(), ending),
        };
        // A link is never followed: it could lead out of the folder.
        let fits = |name: &str, purpose| match self.folder.join(name).symlink_metadata() {
            Ok(found) => found.is_dir() == (purpose == Use::Folder),
            Err(_) => true,
        };
        let name = self.names.give(&wish, fits);
        let path = self.folder.join(&name);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).map_err(files::about(parent))?;
        }
        let mut draft = Draft::new(&path, File::options())?;
        files::write_in_pieces(&mut draft.file, content).map_err(files::about(&path))?;
        draft.publish()?;
        Ok(quote(&name))
    }
}

fn decoded(base64: String) -> io::Result<Vec<u8>> {
    let decoded = BASE64_STANDARD.decode(base64);
    decoded.map_err(|_| {
        io::Error::new(
            io::ErrorKind::InvalidData,
            "the results hold damaged base64",
        )
    })
}
