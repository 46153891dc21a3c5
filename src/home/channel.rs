//! Which channel drives the browser.

use super::{Home, Settings, secrets};
use crate::sys;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// On a loopback port, which has no password.
    WebSocket,
    Pipe,
}

impl Channel {
    pub const ALL: [Channel; 2] = [Self::WebSocket, Self::Pipe];

    pub fn name(self) -> &'static str {
        match self {
            Self::WebSocket => "websocket",
            Self::Pipe => "pipe",
        }
    }

    /// The one that the settings name, or else the pipe wherever there is more to guard.
    pub fn of(settings: &Settings, home: &Home) -> Channel {
        if let Some(chosen) = settings.devtools {
            return chosen;
        }
        // A store that cannot be read may hold some.
        let has_secret = || !secrets::list(home).is_ok_and(|stored| stored.is_empty());
        if sys::is_root() || settings.allowlist.is_some() || home.is_enrolled() || has_secret() {
            Channel::Pipe
        } else {
            Channel::WebSocket
        }
    }
}
