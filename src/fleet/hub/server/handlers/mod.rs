//! One function for each route. They read the request and write the answer, and leave decisions to
//! the modules of `hub`.

pub mod claims;
pub mod devices;
pub mod jobs;
pub mod monitoring;
pub mod requests;
