//! A Model Context Protocol server, which is a second face on `service` beside the command line.
//!
//! ```text
//! input ─▶ message ─▶ server ─▶ a thread for each call ─▶ tools ─▶ service::ModelRun
//!                       ▲                                   │
//! output ◀──────────────┴──────────── answer ◀──────────────┘
//! ```
//!
//! What a model may reach is left to `service` and `rules`.

mod answer;
mod kept;
pub mod message;
mod server;
mod tools;

pub use server::serve;
