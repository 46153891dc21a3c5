//! The hub as its clients see it: where it is, and calls to it.

mod api;
mod device;
mod enrollment;
mod error;
mod users;

pub use api::Api;
pub use device::HubQueue;
pub use enrollment::Enrollment;
pub use error::Error;
