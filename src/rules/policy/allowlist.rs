//! Allowlists, and the two questions asked of them: may this host be reached, and at this address?
//! How one entry is written and matched is in `entry.rs`.

use super::{AddressSpace, AllowlistEntry, Host};
use serde::{Deserialize, Serialize};
use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::sync::Arc;
use url::Url;

/// Entries in the order written. They are shared and indexed, so cloning the list and checking a
/// host are cheap even with 100,000 of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<AllowlistEntry>", into = "Vec<AllowlistEntry>")]
pub struct Allowlist {
    entries: Arc<[AllowlistEntry]>,
    /// Indexes into `entries`, in the order of their hosts.
    by_host: Arc<[usize]>,
}

impl Allowlist {
    /// The hosts of these URLs, each at any port.
    pub fn of_urls(urls: impl IntoIterator<Item = impl Borrow<Url>>) -> Allowlist {
        let hosts = urls.into_iter().filter_map(|url| Host::of(url.borrow()));
        let hosts: BTreeSet<Host> = hosts.map(|(host, _)| host).collect();
        let entries = hosts.into_iter().map(|host| AllowlistEntry {
            host,
            subdomains: false,
            port: None,
        });
        entries.collect()
    }

    pub fn allows(&self, host: &Host, port: u16) -> bool {
        self.covering(host).any(|entry| entry.allows(host, port))
    }

    /// The entries that match this host, whatever their port. Only entries for the host itself or
    /// for one of its parent domains can.
    pub fn covering<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = &'a AllowlistEntry> {
        let name = match host {
            Host::Name(name) => name.as_str(),
            Host::Address(_) => "",
        };
        // Parents longer than DNS allows are skipped, since a job could make up a name with a
        // million dots.
        let dots = name
            .rmatch_indices('.')
            .take_while(|(dot, _)| name.len() - dot <= 254);
        let parents = dots.map(|(dot, _)| Host::Name(name[dot + 1..].to_owned()));
        let candidates = parents
            .chain([host.clone()])
            .flat_map(|listed| self.entries_for(&listed));
        candidates
            .map(|&index| &self.entries[index])
            .filter(move |entry| entry.covers(host))
    }

    pub fn push(&mut self, entry: AllowlistEntry) {
        *self = self.iter().cloned().chain([entry]).collect();
    }

    /// The indexes of the entries whose host is exactly `host`, by binary search.
    fn entries_for(&self, host: &Host) -> &[usize] {
        let start = self
            .by_host
            .partition_point(|&index| self.entries[index].host < *host);
        let end = self
            .by_host
            .partition_point(|&index| self.entries[index].host <= *host);
        &self.by_host[start..end]
    }
}

impl Deref for Allowlist {
    type Target = [AllowlistEntry];

    fn deref(&self) -> &[AllowlistEntry] {
        &self.entries
    }
}

impl FromIterator<AllowlistEntry> for Allowlist {
    fn from_iter<I: IntoIterator<Item = AllowlistEntry>>(entries: I) -> Allowlist {
        let entries: Arc<[AllowlistEntry]> = entries.into_iter().collect();
        let mut by_host: Vec<_> = (0..entries.len()).collect();
        by_host.sort_by_key(|&index| &entries[index].host);
        Allowlist {
            entries,
            by_host: by_host.into(),
        }
    }
}

impl From<Vec<AllowlistEntry>> for Allowlist {
    fn from(entries: Vec<AllowlistEntry>) -> Allowlist {
        entries.into_iter().collect()
    }
}

impl From<Allowlist> for Vec<AllowlistEntry> {
    fn from(list: Allowlist) -> Vec<AllowlistEntry> {
        list.to_vec()
    }
}

/// What a job may reach. The default is the whole network.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// The machine's and a hub's.
    allowlists: Vec<Allowlist>,
    /// The only hosts at whose private addresses a public site may point. `None` if that is not judged.
    private_hosts: Option<Allowlist>,
    /// The job is a model's, so it cannot add to `private_hosts`, and they bind every initiator.
    is_for_model: bool,
}

impl Access {
    /// Adds one more allowlist, if there is one. A host must be on all of them.
    pub fn within(mut self, allowlist: Option<Allowlist>) -> Access {
        self.allowlists.extend(allowlist);
        self
    }

    /// Keeps public sites from leading a job to any private address but those of the hosts that it
    /// `names`. An allowlist has said already which hosts are meant, so then nothing changes.
    pub fn for_job(mut self, names: Allowlist) -> Access {
        if self.is_full() {
            self.private_hosts = Some(names);
        }
        self
    }

    /// Keeps a model's job from any private address but those of the hosts that the owner has named,
    /// in `private_hosts` or on an allowlist.
    pub fn for_model(mut self, private_hosts: Allowlist) -> Access {
        self.private_hosts = self.allowlists.is_empty().then_some(private_hosts);
        self.is_for_model = true;
        self
    }

    pub fn is_for_model(&self) -> bool {
        self.is_for_model
    }

    /// Whether a request from `initiator` may go to `host`, whose address lies in `space`. This is
    /// the one rule on private addresses, which the gate and the dialer both ask.
    pub fn allows_space(
        &self,
        host: &Host,
        port: u16,
        space: AddressSpace,
        initiator: AddressSpace,
    ) -> bool {
        let Some(private_hosts) = &self.private_hosts else {
            return true;
        };
        space == AddressSpace::Public
            || (initiator == AddressSpace::Private && !self.is_for_model)
            || private_hosts.allows(host, port)
    }

    /// Whether the whole network is open to the job, so that no command or browser needs a filter.
    pub fn is_full(&self) -> bool {
        self.allowlists.is_empty() && !self.is_for_model
    }

    pub fn allows(&self, host: &Host, port: u16) -> bool {
        self.allowlists.iter().all(|list| list.allows(host, port))
    }

    /// Whether `host`, which is on loopback, is allowed at any port.
    #[cfg(unix)]
    pub fn lists(&self, host: &Host) -> bool {
        self.lists_over_loopback()
            .all(|list| list.covering(host).next().is_some())
    }

    /// Whether some host on the machine's own loopback is allowed.
    #[cfg(unix)]
    pub fn lists_loopback(&self) -> bool {
        let has_one = |list: &Allowlist| list.iter().any(|entry| entry.host.is_loopback());
        self.lists_over_loopback().all(has_one)
    }

    /// The lists that a host on loopback must be on.
    #[cfg(unix)]
    fn lists_over_loopback(&self) -> impl Iterator<Item = &Allowlist> {
        let of_model = self.private_hosts.iter().filter(|_| self.is_for_model);
        self.allowlists.iter().chain(of_model)
    }

    /// Whether an allowed `host` may be dialed at the address that it resolved to. Whoever controls
    /// a name can point it at this machine or at a cloud's metadata service, so such an address
    /// must be listed too.
    pub fn allows_address(&self, host: &Host, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        let link_local = match ip {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        let is_internal = ip.is_loopback() || ip.is_unspecified() || link_local;
        !is_internal
            || (host.is_loopback() && ip.is_loopback())
            || self.allows(&Host::Address(ip), address.port())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(entries: &[&str]) -> Access {
        Access::default().within(Some(
            entries
                .iter()
                .map(|entry| AllowlistEntry::parse(entry).unwrap())
                .collect(),
        ))
    }

    fn allows(access: &Access, url: &str) -> bool {
        let (host, port) = Host::of(&url.parse().unwrap()).unwrap();
        access.allows(&host, port)
    }

    #[test]
    fn every_spelling_of_an_entry_is_the_same_entry() {
        let mut random = fastrand::Rng::with_seed(1);
        let hosts = [
            ("bücher.example", "xn--bcher-kva.example"),
            ("*.a-b.example", "*.a-b.example"),
            ("[0::1]", "[::1]"),
        ];
        for _ in 0..2000 {
            let (typed, clean) = hosts[random.usize(..hosts.len())];
            let mut pick = |options: &[&'static str]| options[random.usize(..options.len())];
            let (before, after) = (
                pick(&["", " ", "\t", "https://", " HTTP://"]),
                pick(&["", "/", " ", "/\r\n"]),
            );
            let (dot, port) = (
                if typed.ends_with(']') {
                    ""
                } else {
                    pick(&["", "."])
                },
                pick(&["", ":80", ":8443"]),
            );
            let host: String = typed
                .chars()
                .map(|c| {
                    if random.bool() {
                        c.to_uppercase().to_string()
                    } else {
                        c.into()
                    }
                })
                .collect();
            let text = format!("{before}{host}{dot}{port}{after}");
            let entry = AllowlistEntry::parse(&text).unwrap();
            assert_eq!(entry.to_string(), format!("{clean}{port}"), "{text:?}");
            assert_eq!(AllowlistEntry::parse(&entry.to_string()), Ok(entry));
        }
    }

    #[test]
    fn a_malformed_entry_is_refused() {
        let entries = "|*|*.|.|a b|a,b|a.*.b|*a.b|.a.b|a..b|a:0|a:65536|a:|a/path|10.0.0.0/8|u@a|ftp://a|*.127.0.0.1";
        for entry in entries.split('|') {
            assert!(AllowlistEntry::parse(entry).is_err(), "{entry:?}");
        }
    }

    #[test]
    fn wildcards_and_ports_allow_no_more_than_they_say() {
        let listed = access(&["*.shop.example", "api.example:8443", "::1", "127.0.0.2"]);
        for url in [
            "http://a.b.shop.example",
            "https://A.shop.example.:1",
            "http://api.example:8443",
            "http://[::1]",
        ] {
            assert!(allows(&listed, url), "{url}");
        }
        assert!(allows(&listed, "http://[::ffff:127.0.0.2]") && allows(&listed, "http://0x7f.2"));
        for url in [
            "http://shop.example",
            "http://myshop.example",
            "http://.shop.example",
            "https://api.example",
        ] {
            assert!(!allows(&listed, url), "{url}");
        }
        assert!(
            !allows(&access(&[]), "http://a.example")
                && allows(&Access::default(), "http://a.example")
        );
    }

    #[test]
    fn two_lists_allow_only_what_both_do() {
        let both = access(&["*.example"]).within(Some(Allowlist::from(vec![
            AllowlistEntry::parse("a.example").unwrap(),
            AllowlistEntry::parse("b").unwrap(),
        ])));
        assert_eq!(
            ["http://a.example", "http://b.example", "http://b"].map(|url| allows(&both, url)),
            [true, false, false]
        );
    }

    #[test]
    fn a_name_may_point_inward_only_at_a_listed_address() {
        let listed = access(&["a.example", "localhost", "127.0.0.2:80"]);
        let at = |name, address: &str| {
            listed.allows_address(&Host::parse(name).unwrap(), address.parse().unwrap())
        };
        for address in [
            "127.0.0.1:80",
            "127.0.0.2:81",
            "0.0.0.0:80",
            "169.254.0.7:80",
            "[fe80::1]:80",
            "[::ffff:127.0.0.1]:80",
        ] {
            assert!(!at("a.example", address), "{address}");
        }
        assert!(
            at("a.example", "127.0.0.2:80")
                && at("a.example", "192.0.2.1:80")
                && at("localhost", "[::1]:80")
        );
        assert!(!at("localhost", "169.254.0.7:80"));
    }

    #[test]
    fn only_a_public_site_is_kept_from_a_private_host_that_nobody_has_named() {
        use AddressSpace::{Private, Public};
        let names = Allowlist::of_urls([Url::parse("http://wiki.example:81/a").unwrap()]);
        let open = Access::default().for_job(names.clone());
        let listed = access(&["*.example"]).for_job(names);
        for (access, host, space, initiator, expected) in [
            (&open, "db.example", Private, Public, false),
            (&open, "db.example", Private, Private, true),
            (&open, "db.example", Public, Public, true),
            (&open, "wiki.example", Private, Public, true),
            (&listed, "db.example", Private, Public, true),
        ] {
            let allowed = access.allows_space(&Host::parse(host).unwrap(), 80, space, initiator);
            assert_eq!(allowed, expected, "{host} at {space:?}, from {initiator:?}");
        }
    }

    #[test]
    fn a_model_reaches_only_the_private_hosts_that_the_owner_has_named() {
        use AddressSpace::{Private, Public};
        let names = |url| Allowlist::of_urls([Url::parse(url).unwrap()]);
        let of_model = |access: Access| {
            let access = access.for_model(names("http://wiki.example"));
            access.for_job(names("http://db.example"))
        };
        let open = of_model(Access::default());
        let listed = of_model(access(&["db.example"]));
        for (access, host, space, expected) in [
            (&open, "db.example", Private, false),
            (&open, "db.example", Public, true),
            (&open, "wiki.example", Private, true),
            (&listed, "db.example", Private, true),
            (&listed, "wiki.example", Private, false),
        ] {
            let host = Host::parse(host).unwrap();
            let allowed =
                access.allows(&host, 80) && access.allows_space(&host, 80, space, Private);
            assert_eq!(allowed, expected, "{host} at {space:?}");
        }
    }

    #[test]
    fn the_index_finds_what_a_walk_over_the_entries_finds() {
        let mut random = fastrand::Rng::with_seed(16);
        let name = |random: &mut fastrand::Rng| {
            let labels: Vec<_> = (0..random.usize(1..4))
                .map(|_| ["a", "b", "ab"][random.usize(..3)])
                .collect();
            labels.join(".")
        };
        for _ in 0..2000 {
            let mut entries = Vec::new();
            for _ in 0..6 {
                let (star, port) = (
                    ["", "*."][random.usize(..2)],
                    ["", ":1", ":2"][random.usize(..3)],
                );
                entries.push(
                    AllowlistEntry::parse(&format!("{star}{}{port}", name(&mut random))).unwrap(),
                );
            }
            let host = Host::parse(&name(&mut random)).unwrap();
            let expected = entries.iter().any(|entry| entry.allows(&host, 1));
            assert_eq!(
                Allowlist::from(entries).allows(&host, 1),
                expected,
                "{host}"
            );
        }
    }
}
