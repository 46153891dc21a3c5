//! The hub's HTTP server. It has a thread for each connection, and two for background tasks. It
//! parses, authenticates and limits requests, and leaves decisions to the modules of `hub`.

mod background;
mod call;
mod certificate;
mod connection;
mod files;
mod handlers;
mod incoming;
mod refused_tokens;
mod reply;
mod routes;
mod semaphore;
mod state;
#[cfg(test)]
mod tests;
mod waiters;
mod watchers;

pub use background::run_background_tasks;
pub use certificate::Certificate;
pub use state::{ConnectionLimits, Hub};

use crate::base::panics;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// Accepts connections, and never returns.
pub fn accept(hub: &Arc<Hub>, listener: &TcpListener) {
    for (number, stream) in (0..).zip(listener.incoming()) {
        match stream {
            Ok(stream) => _ = panics::catch(|| admit(hub, stream, number)),
            // Most likely it is out of descriptors.
            Err(_) => {
                hub.make_room();
                thread::sleep(Duration::from_millis(10));
            }
        }
    }
}

fn admit(hub: &Arc<Hub>, stream: TcpStream, number: u64) {
    let ConnectionLimits {
        connections, spare, ..
    } = hub.limits;
    let mut slot = hub.connections.take(1);
    let is_admitted =
        slot.total <= connections || (slot.total <= connections + spare && hub.make_room());
    if !is_admitted {
        slot = hub.rejected_connections.take(1);
        if slot.total > spare {
            return;
        }
    }
    let serving = hub.clone();
    let started = thread::Builder::new().spawn(move || {
        connection::serve(&serving, stream, number, is_admitted);
        drop(slot);
    });
    if started.is_err() {
        hub.make_room();
    }
}
