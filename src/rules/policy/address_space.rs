//! Tells private addresses from public ones. Who may reach a private address is left to `Access`.

use super::Host;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Where an address lies. It also stands for the *initiator* of a request, which is the address that
/// led to it by a redirect, a link or a sitemap. What the device asks for by itself has a private one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressSpace {
    Public,
    /// This machine, or a network that the internet cannot reach.
    #[default]
    Private,
}

impl AddressSpace {
    pub fn of(address: IpAddr) -> AddressSpace {
        AddressSpace::private_if(match address {
            IpAddr::V4(address) => is_private_v4(address),
            IpAddr::V6(address) => is_private_v6(address),
        })
    }

    /// As far as it shows without a look-up. Behind a proxy nothing more is known.
    pub fn of_host(host: &Host) -> AddressSpace {
        match host {
            Host::Address(address) => AddressSpace::of(*address),
            Host::Name(_) => AddressSpace::private_if(host.is_loopback()),
        }
    }

    pub fn private_if(is_private: bool) -> AddressSpace {
        match is_private {
            true => AddressSpace::Private,
            false => AddressSpace::Public,
        }
    }
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    // 0/8 means "this network", and 100.64/10 is for carriers and VPNs.
    let is_local = matches!(address.octets(), [0, ..] | [100, 64..=127, ..]);
    is_local || address.is_loopback() || address.is_link_local() || address.is_private()
}

fn is_private_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // These forms hold an IPv4 address: compatible (with `::` and `::1`), mapped, translated, NAT64
        // and 6to4.
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => {
            is_private_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        }
        _ => address.is_unique_local() || address.is_unicast_link_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_private_range_ends_where_it_should_in_every_spelling() {
        let space = |host| AddressSpace::of_host(&Host::parse(host).unwrap());
        let private = "localhost LOCALHOST. 127.9.9.9 0x7f.1 0.0.0.0 169.254.0.7 10.255.0.1 172.16.0.0 \
            172.31.255.255 192.168.0.1 100.64.0.0 100.127.255.255 :: ::1 fe80::1 fc00::1 fdff::1 \
            ::ffff:10.0.0.1 ::10.0.0.1 ::ffff:0:a00:1 64:ff9b::10.0.0.1 2002:c0a8:1::1";
        for host in private.split_whitespace() {
            assert_eq!(space(host), AddressSpace::Private, "{host}");
        }
        let public = "intranet.example 203.0.113.1 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 \
            2001:db8::a00:1 fe00::1 ::ffff:203.0.113.1 64:ff9b::203.0.113.1 2002:cb00:7101::1";
        for host in public.split_whitespace() {
            assert_eq!(space(host), AddressSpace::Public, "{host}");
        }
    }
}
