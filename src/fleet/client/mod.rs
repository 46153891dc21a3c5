//! The client of a hub: which hub this machine is enrolled with, the calls that users make, and the
//! hub as an agent's queue. The messages are in `protocol`, and HTTP is left to `net`.

mod api;
mod device;
mod enrollment;
mod error;
mod users;

pub use api::Api;
pub use device::HubQueue;
pub use enrollment::Enrollment;
pub use error::Error;
