//! The inside of the `si-agent` binary. It is not an interface: see `docs/code.md` for a map.

pub mod cancel;
