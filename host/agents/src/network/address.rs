//! Decides which addresses an agent may connect to.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use rustix::io::Errno;

use crate::Config;

#[derive(Clone, Default)]
pub struct AddressRule {
    /// Each `host:port` that the operator lets agents reach, whatever its address.
    private_hosts: Vec<String>,
    /// A server may have a public address, behind which it serves more to itself than to the world.
    refuses_own: bool,
    /// Whether every other host is refused, public or not.
    pub(super) is_closed: bool,
}

impl AddressRule {
    pub fn of(config: &Config) -> Self {
        Self { private_hosts: config.settings.private_hosts.clone(), refuses_own: config.is_tenant, is_closed: false }
    }

    /// Allows each `host:port` of `hosts`, and nothing else.
    pub fn only(hosts: Vec<String>) -> Self {
        Self { private_hosts: hosts, refuses_own: false, is_closed: true }
    }

    /// `name` is a `host:port`, and `addresses` are all that it stands for.
    pub fn allows(&self, name: &str, addresses: &[SocketAddr]) -> bool {
        self.allows_given(name, addresses, is_own)
    }

    fn allows_given(&self, name: &str, addresses: &[SocketAddr], is_own: fn(IpAddr) -> bool) -> bool {
        let is_listed = self.private_hosts.iter().any(|listed| listed.eq_ignore_ascii_case(name));
        let is_allowed = |address: IpAddr| is_public(address) && !(self.refuses_own && is_own(address));
        is_listed || (!self.is_closed && addresses.iter().all(|address| is_allowed(address.ip().to_canonical())))
    }
}

/// Whether one of this machine's interfaces has the address. Finding that out sends no packet.
fn is_own(address: IpAddr) -> bool {
    // Some machines let a socket bind to any address, but such a socket has no route to itself.
    let bound = UdpSocket::bind((address, 0)).and_then(|socket| socket.connect(socket.local_addr()?));
    match bound {
        Ok(()) => true,
        // Running out of sockets must not open the machine's own address.
        Err(error) => matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE | Errno::ADDRINUSE)),
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let special = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [168, 63, 129, 16]
            );
            !(special || v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.is_documentation())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 stands for the IPv4 address inside it.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(Ipv4Addr::from_bits(v6.to_bits() as u32).into()),
            // Tunnels and documentation.
            [0x2001, 0 | 0xdb8, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_global_addresses_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.0.1 198.18.0.1 224.0.0.1 \
                       255.255.255.255 :: ::1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: fd00::1 fe80::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["93.184.216.34", "172.32.0.1", "100.128.0.1", "2606:2800::1", "64:ff9b::93.184.216.34"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn a_tenant_reaches_a_name_only_if_each_address_is_public_and_not_the_servers() {
        let rule = AddressRule { private_hosts: vec!["Mirror:80".into()], refuses_own: true, is_closed: false };
        let allows = |name, addresses: &[&str]| {
            let addresses: Vec<SocketAddr> = addresses.iter().map(|address| address.parse().unwrap()).collect();
            rule.allows_given(name, &addresses, |address| address == Ipv4Addr::new(172, 32, 0, 9))
        };
        assert!(allows("site:80", &["172.32.0.1:80"]));
        assert!(!allows("site:80", &["172.32.0.1:80", "10.0.0.1:80"]));
        assert!(!allows("site:80", &["172.32.0.9:80"]));
        assert!(!allows("site:80", &["[::ffff:172.32.0.9]:80"]));
        assert!(allows("mirror:80", &["10.0.0.1:80"]));
        assert!(!allows("mirror:81", &["10.0.0.1:81"]));
    }

    #[test]
    fn loopback_is_found_among_the_machines_addresses() {
        assert!(is_own(Ipv4Addr::LOCALHOST.into()));
    }
}
