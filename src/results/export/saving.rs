//! `--files`: an item's files, Markdown, base64 body and screenshot, each as a file of its own.

use super::markdown_file;
use super::names::{EntryKind, Names, PreferredName};
use crate::base::json::OrderedObject;
use crate::home::files::{self, Draft};
use crate::rules::secret::MASKED;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub struct Saver {
    folder: PathBuf,
    pub names: Names,
    /// Those of the item that is being saved.
    written: Vec<String>,
}

impl Saver {
    pub fn new(folder: &Path) -> io::Result<Saver> {
        fs::create_dir_all(folder).map_err(files::about(folder))?;
        Ok(Saver {
            folder: folder.to_owned(),
            names: Names::default(),
            written: Vec::new(),
        })
    }

    /// Gives the item with a path in the place of each content, and those paths.
    pub fn save(&mut self, json: &str) -> io::Result<(String, Vec<String>)> {
        let item = OrderedObject::parse(json)?;
        let mut saved = item.clone();
        if let Some(markdown) = markdown_file(&item) {
            let path = self.write(&item, ".md", markdown.as_bytes())?;
            saved.replace("markdown", "markdownPath", &path)?;
        }
        if let Some(picture) = item.text("screenshot") {
            let path = self.write(&item, ".png", &decoded(picture)?)?;
            saved.replace("screenshot", "screenshotPath", &path)?;
        }
        // Only a body in base64 has a digest.
        if item.get("sha256").is_some()
            && let Some(body) = item.text("body")
        {
            let path = self.write(&item, "", &decoded(body)?)?;
            saved.replace("body", "bodyPath", &path)?;
        }
        if let Some(mut file) = item.object("file")
            && let Some(content) = file.text("base64")
        {
            let path = self.write(&item, "", &decoded(content)?)?;
            file.replace("base64", "path", &path)?;
            saved.set("file", &file)?;
        }
        Ok((
            serde_json::to_string(&saved)?,
            std::mem::take(&mut self.written),
        ))
    }

    /// Returns the file's path, relative to the folder.
    fn write(&mut self, item: &OrderedObject, ending: &str, content: &[u8]) -> io::Result<String> {
        // A host's name cannot hold the brackets of a masked secret.
        let url = item
            .text("finalUrl")
            .map(|url| url.replace(MASKED, "_secret_"));
        let url = url.and_then(|url| url.parse().ok());
        let mut preferred = match (item.text("id"), url) {
            (None, Some(url)) => PreferredName::of_url(&url, ending),
            (id, _) => PreferredName::of_id(&id.unwrap_or_default(), ending),
        };
        // An error page must not replace the file that an earlier run saved.
        let status = item.json("status").parse::<u16>();
        if item.get("error").is_some() || status.is_ok_and(|status| status >= 400) {
            preferred.add_ending(".failed");
        }
        // A link is never followed: it could lead out of the folder.
        let fits = |name: &str, kind| match self.folder.join(name).symlink_metadata() {
            Ok(found) => found.is_dir() == (kind == EntryKind::Folder),
            Err(_) => true,
        };
        let name = self.names.assign(&preferred, fits);
        let path = self.folder.join(&name);
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).map_err(files::about(parent))?;
        }
        let mut draft = Draft::new(&path, File::options())?;
        files::write_in_pieces(&mut draft.file, content).map_err(files::about(&path))?;
        draft.publish()?;
        self.written.push(name.clone());
        Ok(name)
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
