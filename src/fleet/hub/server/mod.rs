//! The hub's HTTP server. It has a thread for each connection, and two for background tasks. It
//! parses, authenticates and limits requests, and leaves decisions to the modules of `hub`.

mod call;
mod certificate;
mod connection;
mod files;
mod handlers;
mod incoming;
mod reply;
mod routes;
mod state;
mod strangers;
mod tend;
#[cfg(test)]
mod tests;
mod turns;
mod waiters;

pub use certificate::Certificate;
pub use state::{Hub, Seats};
pub use tend::tend;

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
    let Seats {
        connections, spare, ..
    } = hub.seats;
    let mut seat = hub.connections.take(1);
    let is_welcome =
        seat.total <= connections || (seat.total <= connections + spare && hub.make_room());
    if !is_welcome {
        seat = hub.turned_away.take(1);
        if seat.total > spare {
            return;
        }
    }
    let serving = hub.clone();
    let started = thread::Builder::new().spawn(move || {
        connection::serve(&serving, stream, number, is_welcome);
        drop(seat);
    });
    if started.is_err() {
        hub.make_room();
    }
}
