//! File names for what sites and job files have named. Each is valid on Linux, macOS and Windows,
//! stays inside its folder, and differs from the others even where letter case and Unicode form
//! count for nothing. Pure.

use crate::base::crypto;
use crate::rules::route;
use icu_normalizer::ComposingNormalizerBorrowed;
use percent_encoding::percent_decode_str;
use std::collections::HashMap;
use url::Url;

const MAX_PART_BYTES: usize = 100;
/// Leaves the chosen folder some room within the 260 of Windows.
const MAX_FOLDERS_BYTES: usize = 100;
const MAX_ENDING_BYTES: usize = 12;
const WINDOWS_DEVICES: [&str; 6] = ["con", "prn", "aux", "nul", "conin$", "conout$"];

/// The name that a file gets unless another has it.
pub struct PreferredName {
    folders: Vec<String>,
    stem: String,
    /// With its dot.
    ending: String,
    /// What tells it apart from an equal name.
    source: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    Folder,
    File,
}

/// The names given so far.
#[derive(Default)]
pub struct Names {
    /// By a digest of the folded path. A folder has the spelling that it was first given.
    taken: HashMap<[u8; 16], Option<Box<str>>>,
}

impl PreferredName {
    pub fn of_id(id: &str, ending: &str) -> PreferredName {
        let (stem, ending) = if ending.is_empty() {
            split_ending(id)
        } else {
            (id, ending)
        };
        PreferredName {
            folders: Vec::new(),
            stem: portable(stem),
            ending: ending.to_owned(),
            source: id.to_owned(),
        }
    }

    pub fn add_ending(&mut self, ending: &str) {
        self.ending += ending;
    }

    /// By host, path and route. An `ending` takes the place of `.html`, and follows any other.
    pub fn of_url(url: &Url, ending: &str) -> PreferredName {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let route = route::of(url);
        let mut parts: Vec<_> = url.path().split('/').skip(1).map(decoded).collect();
        if let Some(route) = &route {
            parts.extend(route.trim_start_matches('!').split('/').map(decoded));
        }
        let last = parts
            .pop()
            .filter(|last| !last.is_empty())
            .unwrap_or("index".to_owned());
        let (stem, ending) = match split_ending(&last) {
            split if ending.is_empty() => split,
            (stem, ".html" | ".htm") => (stem, ending),
            _ => (last.as_str(), ending),
        };
        let query = url
            .query()
            .map(|query| format!("_{}", decoded(query)))
            .unwrap_or_default();

        let port = url
            .port()
            .map(|port| format!("_{port}"))
            .unwrap_or_default();
        let mut folders = vec![portable(&format!(
            "{}{port}",
            url.host_str().unwrap_or_default()
        ))];
        let mut length = folders[0].len();
        for folder in parts
            .iter()
            .filter(|part| !part.is_empty())
            .map(|part| portable(part))
        {
            length += folder.len() + 1;
            if length > MAX_FOLDERS_BYTES {
                break;
            }
            folders.push(folder);
        }
        PreferredName {
            folders,
            stem: portable(&format!("{stem}{query}")),
            ending: ending.to_owned(),
            source: url.to_string(),
        }
    }
}

impl Names {
    /// Returns a path, with `/` between its parts, that no earlier call has returned. `fits` says whether
    /// a path on the disk is free, or already holds an entry of that kind.
    pub fn assign(
        &mut self,
        preferred: &PreferredName,
        fits: impl Fn(&str, EntryKind) -> bool,
    ) -> String {
        let mut parent = String::new();
        for folder in &preferred.folders {
            parent = self.first_free(
                &format!("{parent}{folder}"),
                "",
                folder,
                EntryKind::Folder,
                &fits,
            ) + "/";
        }
        self.first_free(
            &format!("{parent}{}", preferred.stem),
            &preferred.ending,
            &preferred.source,
            EntryKind::File,
            &fits,
        )
    }

    fn first_free(
        &mut self,
        stem: &str,
        ending: &str,
        source: &str,
        kind: EntryKind,
        fits: impl Fn(&str, EntryKind) -> bool,
    ) -> String {
        let mut attempt = 0;
        loop {
            let path = match attempt {
                0 => format!("{stem}{ending}"),
                _ => format!(
                    "{stem}~{:.8}{ending}",
                    crypto::sha256(format!("{attempt} {source}").as_bytes())
                ),
            };
            attempt += 1;
            let key = folded(&path);
            match self.taken.get(&key) {
                Some(Some(spelling)) if kind == EntryKind::Folder => return spelling.to_string(),
                None if fits(&path, kind) => {
                    self.taken.insert(
                        key,
                        (kind == EntryKind::Folder).then(|| path.as_str().into()),
                    );
                    return path;
                }
                _ => {}
            }
        }
    }
}

/// For the names that an earlier run has given.
impl Names {
    pub fn reserve(&mut self, path: &str) {
        for (end, _) in path.match_indices('/') {
            let folder = &path[..end];
            self.taken
                .entry(folded(folder))
                .or_insert_with(|| Some(folder.into()));
        }
        self.taken.insert(folded(path), None);
    }

    pub fn release(&mut self, path: &str) {
        self.taken.remove(&folded(path));
    }

    pub fn is_taken(&self, path: &str) -> bool {
        self.taken.contains_key(&folded(path))
    }
}

/// A digest that is equal for two paths that any of the three systems takes for the same.
fn folded(path: &str) -> [u8; 16] {
    let composed = ComposingNormalizerBorrowed::new_nfc();
    let without_case = composed
        .normalize(path)
        .to_lowercase()
        .to_uppercase()
        .to_lowercase();
    let digest = ring::digest::digest(
        &ring::digest::SHA256,
        composed.normalize(&without_case).as_bytes(),
    );
    digest.as_ref().first_chunk().copied().unwrap_or_default()
}

/// An ending is a few letters or digits after the last dot.
fn split_ending(name: &str) -> (&str, &str) {
    let is_ending = |ending: &str| {
        (2..=MAX_ENDING_BYTES).contains(&ending.len())
            && ending[1..].bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    match name.rfind('.') {
        Some(dot) if is_ending(&name[dot..]) => name.split_at(dot),
        _ => (name, ""),
    }
}

/// One part of a path. It starts with no dot and no dash, so it is neither hidden nor an option.
fn portable(name: &str) -> String {
    let mut part = String::new();
    for letter in name.chars() {
        if part.len() + letter.len_utf8() > MAX_PART_BYTES {
            break;
        }
        let is_plain = letter.is_alphanumeric()
            || " !#%&'()+,-.;=@[]^_{}".contains(letter)
            || ('\u{300}'..='\u{36f}').contains(&letter);
        let is_bad_start = part.is_empty() && ".- ".contains(letter);
        part.push(if is_plain && !is_bad_start {
            letter
        } else {
            '_'
        });
    }
    if part.is_empty() || part.ends_with(['.', ' ']) {
        part.push('_');
    }
    if is_a_device(&part) {
        format!("_{part}")
    } else {
        part
    }
}

/// Windows has these in every folder, whatever follows a dot.
fn is_a_device(part: &str) -> bool {
    let name = part
        .split('.')
        .next()
        .unwrap_or_default()
        .trim_end()
        .to_lowercase();
    let number = name.strip_prefix("com").or(name.strip_prefix("lpt"));
    WINDOWS_DEVICES.contains(&name.as_str())
        || number.is_some_and(|number| {
            number.chars().count() == 1 && number.chars().all(char::is_numeric)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_host_and_the_path() {
        let mut names = Names::default();
        for (url, ending, expected) in [
            ("https://a.example/", ".md", "a.example/index.md"),
            (
                "https://a.example/Guide/café.html",
                ".md",
                "a.example/Guide/café.md",
            ),
            (
                "https://a.example/guide/v1.2?page=2",
                ".md",
                "a.example/Guide/v1.2_page=2.md",
            ),
            (
                "http://a.example:81/dl/manual.pdf?v=1",
                "",
                "a.example_81/dl/manual_v=1.pdf",
            ),
            (
                "http://[::1]/..%2f..%2f.git/NUL.txt",
                "",
                "[__1]/_._.._.git/_NUL.txt",
            ),
        ] {
            assert_eq!(
                names.assign(
                    &PreferredName::of_url(&url.parse().unwrap(), ending),
                    |_, _| true
                ),
                expected
            );
        }
    }

    #[test]
    fn no_two_names_are_alike_and_each_is_valid_everywhere() {
        let pieces = [
            "a",
            "A",
            "é",
            "e\u{301}",
            "É",
            "/",
            "/",
            ".",
            "..",
            "%2F",
            "%5C",
            "%20",
            ":",
            "con",
            "%00",
            "?",
            &"x".repeat(90),
        ];
        let mut random = fastrand::Rng::with_seed(255);
        let mut names = Names::default();
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for _ in 0..2000 {
            let text: String = (0..random.usize(..6))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let preferred = match random.bool() {
                true => PreferredName::of_id(&text, ""),
                false => PreferredName::of_url(&format!("http://a/{text}").parse().unwrap(), ""),
            };
            let name = names.assign(&preferred, |_, _| true);
            for part in name.split('/') {
                let is_bad = part.is_empty()
                    || part.len() > 255
                    || part.starts_with('.')
                    || part.ends_with(['.', ' ']);
                assert!(
                    !is_bad && !is_a_device(part) && !part.contains(['\\', ':', '?', '\0']),
                    "{name:?}"
                );
            }
            let alike = name.replace("e\u{301}", "é").to_lowercase();
            folders.extend(
                alike
                    .match_indices('/')
                    .map(|(at, _)| alike[..at].to_owned()),
            );
            assert!(!files.contains(&alike), "{name:?}");
            files.push(alike);
        }
        assert!(!folders.iter().any(|folder| files.contains(folder)));
    }
}
