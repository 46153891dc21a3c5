//! The rules that say where a request or a secret may go: allowlists, robots.txt, URL patterns and
//! masking. All of it is pure. Fetching robots.txt and enforcing the rules are left to `polite`.

pub mod header;
pub mod path_patterns;
pub mod pattern;
pub mod policy;
pub mod robots;
pub mod route;
pub mod secret;
