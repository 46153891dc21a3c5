//! What a finished request changed in the frontier. The journal stores it as the note beside the
//! item, and a resumed crawl rebuilds its frontier from these alone. URLs are stored sealed, so
//! that no secret is in the journal.

use super::frontier::Kind;
use super::held_items::RowNote;
use crate::base::Halt;
use crate::read::{Purpose, Request, Series, Source};
use crate::rules::policy::AddressSpace;
use crate::rules::secret::{Mask, SealedUrl};
use serde::{Deserialize, Serialize};
use std::fmt::Display;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub purpose: Purpose,
    pub url: String,
    pub input: Option<u32>,
    pub series: Option<Box<Series>>,
    pub rows: RowNote,
    /// The URLs that its redirects took.
    pub redirects: Vec<String>,
    /// The requests that it added, or moved to a lower depth.
    pub found: Vec<Request>,
    /// Where its response came from, which is the initiator of those requests.
    pub space: AddressSpace,
    /// The request is a sitemap's, and more checkpoints of it follow.
    pub is_partial: bool,
    /// It found more than there was room for.
    pub has_left_out: bool,
    /// The page did not end with a whole response of status 2xx, so it shows nothing of its site being up.
    pub has_failed: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    purpose: Purpose,
    url: SealedUrl,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    input: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    series: Option<StoredSeries>,
    #[serde(default, skip_serializing_if = "RowNote::is_empty")]
    rows: RowNote,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    via: Vec<SealedUrl>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    found: Vec<StoredRequest>,
    /// A home of format 2 does not say, and then public is the safe guess.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    private: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_partial: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    left_out: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    failed: bool,
}

/// Its purpose, depth, URL, source and series, as a list. A home of format 2 has only the first three.
#[derive(Serialize, Deserialize)]
struct StoredRequest(
    Purpose,
    u32,
    SealedUrl,
    #[serde(default)] Source,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<StoredSeries>,
);

/// A cursor may hold a secret as a URL does.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredSeries {
    template: u32,
    is_post: bool,
    page: Option<SealedUrl>,
    rows_before: Option<[u64; 2]>,
}

/// The note of a held item that has been written at last.
#[derive(Serialize, Deserialize)]
struct Release {
    released: u64,
}

impl Checkpoint {
    /// For a request that has found nothing yet.
    pub fn new(request: &Request, redirects: &[String], space: AddressSpace) -> Checkpoint {
        Checkpoint {
            purpose: request.purpose,
            url: request.url.to_string(),
            input: request.input,
            series: request.series.clone(),
            rows: RowNote::default(),
            redirects: redirects.to_vec(),
            found: Vec::new(),
            space,
            is_partial: false,
            has_left_out: false,
            has_failed: false,
        }
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind::new(self.purpose, self.input, self.series.as_deref())
    }

    /// The URL at which the request ended, and so found what it did.
    pub fn final_url(&self) -> Arc<str> {
        self.redirects.last().unwrap_or(&self.url).as_str().into()
    }

    pub fn to_note(&self, mask: &Mask) -> serde_json::Result<Vec<u8>> {
        let found = self.found.iter();
        let found = found.map(|it| {
            StoredRequest(
                it.purpose,
                it.depth,
                mask.seal(&it.url),
                it.source,
                seal_series(&it.series, mask),
            )
        });
        serde_json::to_vec(&Stored {
            purpose: self.purpose,
            url: mask.seal(&self.url),
            input: self.input,
            series: seal_series(&self.series, mask),
            rows: self.rows.clone(),
            via: self.redirects.iter().map(|url| mask.seal(url)).collect(),
            found: found.collect(),
            private: self.space == AddressSpace::Private,
            is_partial: self.is_partial,
            left_out: self.has_left_out,
            failed: self.has_failed,
        })
    }

    pub fn load(note: &[u8], mask: &Mask) -> Result<Checkpoint, Halt> {
        let stored: Stored = serde_json::from_slice(note).map_err(|why| damaged(&why))?;
        let redirects = stored.via.into_iter().map(|url| unseal(url, mask));
        let mut checkpoint = Checkpoint {
            purpose: stored.purpose,
            url: unseal(stored.url, mask)?,
            input: stored.input,
            series: unseal_series(stored.series, mask)?,
            rows: stored.rows,
            redirects: redirects.collect::<Result<_, _>>()?,
            found: Vec::new(),
            space: AddressSpace::private_if(stored.private),
            is_partial: stored.is_partial,
            has_left_out: stored.left_out,
            has_failed: stored.failed,
        };
        let found_on = checkpoint.final_url();
        for StoredRequest(purpose, depth, url, source, series) in stored.found {
            checkpoint.found.push(Request {
                purpose,
                source,
                url: unseal(url, mask)?.into(),
                depth,
                found_on: Some(found_on.clone()),
                initiator: checkpoint.space,
                // Rows of any input share an opened page.
                input: checkpoint.input.filter(|_| purpose == Purpose::Page),
                series: unseal_series(series, mask)?,
            });
        }
        Ok(checkpoint)
    }
}

pub fn release_note(number: u64) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Release { released: number })
}

/// The number of the held item, if this is the note of its release and no checkpoint.
pub fn released_by(note: &[u8]) -> Option<u64> {
    serde_json::from_slice::<Release>(note)
        .ok()
        .map(|it| it.released)
}

fn seal_series(series: &Option<Box<Series>>, mask: &Mask) -> Option<StoredSeries> {
    let series = series.as_ref()?;
    Some(StoredSeries {
        template: series.template,
        is_post: series.is_post,
        page: series.page.as_ref().map(|page| mask.seal(page)),
        rows_before: series.rows_before,
    })
}

fn unseal_series(stored: Option<StoredSeries>, mask: &Mask) -> Result<Option<Box<Series>>, Halt> {
    let Some(StoredSeries {
        template,
        is_post,
        page,
        rows_before,
    }) = stored
    else {
        return Ok(None);
    };
    let page = page.map(|page| unseal(page, mask)).transpose()?;
    Ok(Some(Box::new(Series {
        template,
        is_post,
        page,
        rows_before,
    })))
}

fn unseal(url: SealedUrl, mask: &Mask) -> Result<String, Halt> {
    let url = mask.unseal(url);
    url.ok_or_else(|| damaged(&"it names a secret that the job does not"))
}

pub fn damaged(why: &dyn Display) -> Halt {
    let message = format!("the crawl's journal is damaged ({why}); run the job again");
    Halt::Failed(message.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_of_format_2_loads_and_one_that_does_not_parse_fails_the_job() {
        let note = br#"{"purpose":"page","url":"http://a/","via":["http://b/"],"found":[["page",1,"http://b/c"]]}"#;
        let found = Checkpoint::load(note, &Mask::default()).unwrap().found;
        assert_eq!(
            (&*found[0].url, found[0].source),
            ("http://b/c", Source::Link)
        );
        assert_eq!(found[0].found_on.as_deref(), Some("http://b/"));
        assert_eq!(found[0].initiator, AddressSpace::Public);
        assert!(Checkpoint::load(b"{}", &Mask::default()).is_err());
    }

    #[test]
    fn a_resumed_crawl_knows_who_led_to_each_request() {
        let request = Request::new(Purpose::Page, Source::Link, &"http://a/".parse().unwrap());
        for space in [AddressSpace::Public, AddressSpace::Private] {
            let mut checkpoint = Checkpoint::new(&request, &[], space);
            checkpoint.found.push(request.clone());
            let note = checkpoint.to_note(&Mask::default()).unwrap();
            let loaded = Checkpoint::load(&note, &Mask::default()).unwrap();
            assert_eq!(loaded.found[0].initiator, space);
        }
    }
}
