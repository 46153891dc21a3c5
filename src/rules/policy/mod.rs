//! What a device may do (capabilities) and which hosts it may reach (allowlists). Pure: it looks up
//! no name and reads no file. Enforcing the rules is left to `polite`, `net` and `confine`.

mod address_space;
mod allowlist;
mod entry;
mod error;
mod host;

pub use address_space::AddressSpace;
pub use allowlist::{Access, Allowlist};
pub use entry::AllowlistEntry;
pub use error::InvalidHost;
pub use host::Host;

use serde::{Deserialize, Serialize};

/// Permission to run one type of job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Capability {
    Http,
    Browser,
    Exec,
}

impl Capability {
    pub const ALL: [Capability; 3] = [Self::Http, Self::Browser, Self::Exec];
    pub const DEFAULT: [Capability; 2] = [Self::Http, Self::Browser];

    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Browser => "browser",
            Self::Exec => "exec",
        }
    }
}
