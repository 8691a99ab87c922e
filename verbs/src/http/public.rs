//! Keeps addresses that a model chooses away from this machine and its networks.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use serde::Deserialize;
use url::{Host, Url};

const NOT_PUBLIC_V4: [([u8; 4], u32); 13] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address.to_bits()),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(bits: u32) -> bool {
    NOT_PUBLIC_V4.iter().all(|&(network, length)| (bits ^ Ipv4Addr::from(network).to_bits()).leading_zeros() < length)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(u32::from(high) << 16 | u32::from(low))
        }
        // Teredo and other special uses, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

pub fn refusal(host: &str) -> String {
    format!(
        "{host} is a loopback, private or link-local address, which is not allowed unless it is in `tools.allow_hosts`"
    )
}

/// The connection is made to the very addresses that were checked.
pub struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !found.iter().all(|address| is_public(address.ip())) {
                return Err(refusal(name.as_str()).into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// An entry of `tools.allow_hosts`. Without a port, it allows all.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct AllowedHost(Host, Option<u16>);

impl TryFrom<String> for AllowedHost {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let with_port = text.rsplit_once(':').and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        let (host, port) = with_port.unwrap_or((&text, None));
        let host = Host::parse(host).ok().filter(|_| !host.contains('*'));
        let fix = "write a name or an address, with or without a port, such as \"wiki.corp\" or \"[::1]:8080\"";
        host.map(|host| Self(host, port)).ok_or_else(|| format!("{text:?} is not a host; {fix}"))
    }
}

impl AllowedHost {
    pub fn allows(&self, url: &Url) -> bool {
        url.host().is_some_and(|host| host == self.0) && (self.1.is_none() || self.1 == url.port_or_known_default())
    }
}

#[cfg(test)]
mod tests {
    use super::is_public;

    #[test]
    fn only_global_addresses_are_public() {
        let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 192.169.0.0 \
                      223.255.255.255 2606:4700::1 2001:4860::1 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::";
        let private = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.1 169.254.0.1 172.16.0.0 \
                       172.31.255.255 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 fe80::1 \
                       fec0::1 fc00::1 fd12::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 \
                       2002:7f00:1:: 2001::1 2001:db8::1";
        for (addresses, expected) in [(public, true), (private, false)] {
            for address in addresses.split(' ') {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
