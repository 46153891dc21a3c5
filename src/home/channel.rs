//! Decides whether the browser is driven over a WebSocket or over a pipe. Opening either is left to
//! `browser`.

use super::{Home, Settings, secrets};
use crate::sys;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// The browser listens on a loopback port without a password, which any local user can reach.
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

    /// The channel that the settings name. Without one it is the pipe for root, and for a device
    /// with an allowlist, a hub or a secret.
    pub fn of(settings: &Settings, home: &Home) -> Channel {
        if let Some(chosen) = settings.devtools {
            return chosen;
        }
        // A file of secrets that cannot be read may still hold some.
        let has_secret = || !secrets::list(home).is_ok_and(|stored| stored.is_empty());
        if sys::is_root() || settings.allowlist.is_some() || home.is_enrolled() || has_secret() {
            Channel::Pipe
        } else {
            Channel::WebSocket
        }
    }
}
