//! What becomes of a job's items: they are stored in a journal, counted, and written out in the
//! format that the user chose. Making the items is left to `run`.

#[cfg(feature = "crawl")]
pub mod changes;
pub mod expect;
pub mod export;
pub mod gaps;
pub mod journal;
pub mod tally;
