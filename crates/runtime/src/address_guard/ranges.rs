//! Which addresses are not those of the public internet.

use std::net::{IpAddr, Ipv4Addr};

const PRIVATE: &str = "a private";
const LOOPBACK: &str = "a loopback";
const LINK_LOCAL: &str = "a link-local";
const RESERVED: &str = "a reserved";

/// The words for an address that is not public.
pub fn kind(address: IpAddr) -> Option<&'static str> {
    match address {
        IpAddr::V4(address) => match address.octets() {
            [127, ..] => Some(LOOPBACK),
            [169, 254, ..] => Some(LINK_LOCAL),
            // The last is for carrier-grade NAT, and many clouds and clusters use it as they do the others.
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => Some(PRIVATE),
            // This network, protocol assignments, benchmarks, multicast and above.
            [0, ..] | [192, 0, 0, _] | [192, 88, 99, _] | [198, 18..=19, ..] | [224..=255, ..] => Some(RESERVED),
            // Azure's hosts answer at an address that looks public.
            [168, 63, 129, 16] => Some(RESERVED),
            _ => address.is_documentation().then_some(RESERVED),
        },
        IpAddr::V6(address) => match address.segments() {
            [0, 0, 0, 0, 0, 0, 0, 1] => Some(LOOPBACK),
            [0xfe80..=0xfebf, ..] => Some(LINK_LOCAL),
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Some(PRIVATE),
            // Protocol assignments with Teredo, 6to4, and documentation.
            [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x2002, ..] | [0x3fff, 0..=0xfff, ..] => Some(RESERVED),
            [0x2000..=0x3fff, ..] => None,
            _ => Some(RESERVED),
        },
    }
}

/// The IPv4 address that an IPv6 address stands for: mapped, or behind NAT64.
pub fn embedded_v4(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    let [.., a, b, c, d] = address.octets();
    matches!(address.segments(), [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..])
        .then(|| Ipv4Addr::new(a, b, c, d))
}
