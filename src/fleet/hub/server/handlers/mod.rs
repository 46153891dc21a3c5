//! One function for each route. They read the request and word the answer; `hub` decides.

pub mod claims;
pub mod devices;
pub mod jobs;
pub mod requests;
pub mod watch;
