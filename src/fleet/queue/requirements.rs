//! What a job requires of the device that would run it. Jobs with the same requirements wait in one
//! *line*, so a claim looks only at the first job of each line, however many wait. Comparing them
//! with a device is left to `agent` and `hub`.

use crate::base::crypto;
use crate::job::options::Labels;
use crate::job::{JobFile, Kind, Needs, needs};
use serde::{Deserialize, Serialize};

/// Files up to this size stand in one line.
const SMALL_FILE_BYTES: u64 = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirements {
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "is_nothing")]
    pub needs: Needs,
    /// The size of its file; 0 in a record that 0.1.0 stored.
    #[serde(default)]
    pub bytes: u64,
}

impl Requirements {
    /// The requirements of a job that needs nothing but its type.
    pub fn plain(kind: Kind) -> Requirements {
        Requirements {
            kind,
            labels: Labels::new(),
            needs: Needs::default(),
            bytes: 0,
        }
    }

    pub fn of(file: &JobFile) -> Requirements {
        let kind = file.job.kind();
        let mut needs = file.needs.clone();
        needs
            .features
            .extend(Requirements::of_type(kind).needs.features);
        Requirements {
            kind,
            labels: file.options.labels.clone(),
            needs,
            bytes: file.text.len() as u64,
        }
    }

    /// The least that any job of this type requires.
    pub fn of_type(kind: Kind) -> Requirements {
        let mut demand = Requirements::plain(kind);
        // Any other type of job is a feature of the same name.
        if !BASE_KINDS.contains(&kind) {
            demand.needs.features.insert(kind.name().into());
        }
        demand
    }

    /// The types of job that a device must be able to run: its own, and for a crawl that must render, a
    /// browser batch too.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> + use<> {
        let must_render = self.needs.features.contains(needs::RENDER);
        std::iter::once(self.kind).chain(must_render.then_some(Kind::Browser))
    }

    /// The name of its line, which is stored. That of a plain job is its type.
    pub fn line(&self) -> String {
        if self.labels.is_empty() && is_nothing(&self.needs) && self.bytes <= SMALL_FILE_BYTES {
            return self.kind.name().into();
        }
        // Large files stand apart by size, so that one which fits on no disk holds up no small ones.
        let size_class = self.bytes.max(SMALL_FILE_BYTES).next_power_of_two();
        let rest = serde_json::json!([self.labels, self.needs, size_class]);
        let digest = crypto::sha256(rest.to_string().as_bytes());
        format!("{} {digest:.16}", self.kind.name())
    }

    /// Its line in a device's own queue, where the file is stored already and its size is no matter.
    pub fn local_line(&self) -> String {
        let weightless = Requirements {
            bytes: 0,
            ..self.clone()
        };
        weightless.line()
    }
}

/// The types of job that every build runs.
pub const BASE_KINDS: [Kind; 3] = [Kind::Http, Kind::Browser, Kind::Exec];

fn is_nothing(needs: &Needs) -> bool {
    *needs == Needs::default()
}
