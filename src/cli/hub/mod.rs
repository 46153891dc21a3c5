//! The commands that serve a hub and administer it. The core build leaves this module out.

mod accounts;
mod audit;
mod backup;
mod serve;
mod store;

use super::{Command, Exit};
use crate::fleet::hub;

/// `help::HUB_COMMANDS` has the same names, for the build that lacks them.
pub const COMMANDS: &[&Command] = &[
    &serve::SERVE,
    &accounts::TOKEN,
    &accounts::DEVICE,
    &audit::AUDIT,
    &backup::EXPORT,
    &backup::IMPORT,
];

impl From<hub::Error> for Exit {
    fn from(error: hub::Error) -> Exit {
        Exit::Failed(error.to_string())
    }
}

impl From<hub::store::Error> for Exit {
    fn from(error: hub::store::Error) -> Exit {
        Exit::Failed(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_core_build_knows_the_name_of_each_command_that_it_lacks() {
        let names: Vec<_> = super::COMMANDS.iter().map(|command| command.name).collect();
        assert_eq!(names, crate::cli::help::HUB_COMMANDS);
    }
}
