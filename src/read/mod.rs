//! Turns a page into what a job asked for. All of it is pure: how the page was loaded, and where the
//! results go, are left to the rooms above.

pub mod data;
#[cfg(feature = "crawl")]
pub mod html;
#[cfg(feature = "crawl")]
pub mod request;
#[cfg(feature = "crawl")]
pub mod sitemap;
