//! The two Linux modes. The preferred one uses [`namespaces`]. Where those are not allowed,
//! [`landlock`] confines the files and the [`connect_broker`] the network. Both add a seccomp
//! filter. All of this runs in the sandbox's init process.

pub mod connect_broker;
mod filter;
pub mod landlock;
mod mounts;
pub mod namespaces;
