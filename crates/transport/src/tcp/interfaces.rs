//! Which addresses to listen on, and in what order to try a peer's.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::{fs, io};

use ipnet::IpNet;
use tutti_job::settings::restrictions::{lists_interface, words};

#[derive(Clone, Debug)]
pub struct Interface {
    pub name: String,
    /// Its address, and the subnet around that.
    pub net: IpNet,
}

/// This host's, the best first: hardware before bridges and tunnels, faster before slower, IPv4 before IPv6.
pub fn of_this_host() -> io::Result<Vec<Interface>> {
    let is_usable = |found: &if_addrs::Interface| found.is_loopback() || found.is_oper_up();
    let convert = |found: if_addrs::Interface| {
        let prefix = match &found.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        };
        Some(Interface { net: IpNet::new(found.ip(), prefix).ok()?, name: found.name })
    };
    let mut all: Vec<_> = if_addrs::get_if_addrs()?.into_iter().filter(is_usable).filter_map(convert).collect();
    all.sort_by_cached_key(|Interface { name, net }| {
        let is_hardware = fs::exists(format!("/sys/class/net/{name}/device")).unwrap_or(false);
        let speed = || fs::read_to_string(format!("/sys/class/net/{name}/speed")).ok()?.trim().parse::<u32>().ok();
        (Reverse(is_hardware.then(speed)), net.addr().is_ipv6())
    });
    Ok(all)
}

/// The addresses to listen on. `allowed` is the text of `TUTTI_INTERFACES`.
pub fn to_listen_on(all: &[Interface], allowed: &str, is_on_one_host: bool) -> io::Result<Vec<IpAddr>> {
    let is_open = words(allowed).next().is_none();
    let is_chosen = |Interface { name, net }: &&Interface| match is_open {
        true => !is_on_one_host && !net.addr().is_loopback(),
        false => lists_interface(allowed, name, &net.addr()),
    };
    match all.iter().filter(is_chosen).map(|interface| interface.net.addr()).collect::<Vec<_>>() {
        chosen if !chosen.is_empty() => Ok(chosen),
        _ if is_open => Ok(vec![Ipv4Addr::LOCALHOST.into()]),
        _ => {
            let known: Vec<_> = all.iter().map(|Interface { name, net }| format!("{name} ({net})")).collect();
            Err(io::Error::other(format!("TUTTI_INTERFACES is {allowed:?}, but this host has {}", known.join(", "))))
        }
    }
}

/// An IPv6 address may be listed and yet refuse to be bound, so this fails only if all do.
pub fn listen(addresses: Vec<IpAddr>) -> io::Result<Vec<TcpListener>> {
    let listen = |address| {
        let listener = TcpListener::bind((address, 0))?;
        // The kernel lowers this to its own limit.
        rustix::net::listen(&listener, i32::MAX)?;
        listener.set_nonblocking(true).map(|()| listener)
    };
    let (bound, refused): (Vec<io::Result<_>>, Vec<_>) = addresses.into_iter().map(listen).partition(Result::is_ok);
    (if bound.is_empty() { refused } else { bound }).into_iter().collect()
}

/// Puts first the address that has `worked` before, then those on a subnet of ours. One that we have too, as with
/// `docker0`, most likely leads back here, and goes last.
pub fn sort_for_calling(sockets: &mut [SocketAddr], ours: &[Interface], worked: Option<IpAddr>) {
    sockets.sort_by_key(|socket| {
        let (address, mut nets) = (socket.ip(), ours.iter().map(|interface| interface.net));
        (
            worked != Some(address),
            nets.clone().any(|net| net.addr() == address),
            !nets.any(|net| net.contains(&address)),
        )
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host() -> Vec<Interface> {
        [("lo", "127.0.0.1/8"), ("docker0", "172.17.0.1/16"), ("ib0", "10.1.0.5/16"), ("ib0", "fd00::5/64")]
            .map(|(name, net)| Interface { name: name.into(), net: net.parse().unwrap() })
            .into()
    }

    #[test]
    fn one_host_listens_on_loopback_only_and_a_setting_is_obeyed() {
        let chosen = |allowed, one_host| format!("{:?}", to_listen_on(&host(), allowed, one_host).unwrap());
        assert_eq!(chosen("", true), "[127.0.0.1]");
        assert_eq!(chosen("", false), "[172.17.0.1, 10.1.0.5, fd00::5]");
        assert_eq!(chosen("eth9, fd00::/8", false), "[fd00::5]");
        assert!(to_listen_on(&host(), "eth0", false).unwrap_err().to_string().contains("ib0 (10.1.0.5/16)"));
    }

    #[test]
    fn a_shared_subnet_is_tried_first_and_our_own_address_last() {
        let mut sockets = ["172.17.0.1:1", "192.168.0.6:2", "10.1.0.6:3"].map(|text| text.parse().unwrap());
        sort_for_calling(&mut sockets, &host(), None);
        assert_eq!(sockets.map(|socket| socket.port()), [3, 2, 1]);
        sort_for_calling(&mut sockets, &host(), "192.168.0.6".parse().ok());
        assert_eq!(sockets.map(|socket| socket.port()), [2, 3, 1]);
    }
}
