//! A port for one server, which no other process has or is about to be given.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// Below the ports that systems hand out by themselves. One of those could go to another process
/// while the server is starting, and we would test that process.
const PORTS: Range<u16> = 20_000..30_000;
const TRIES: usize = 200;

pub(super) struct Port {
    pub number: u16,
    /// The UDP port of the same number. It is in no server's way, and keeps every run on this
    /// machine from choosing the number again.
    _claim: UdpSocket,
}

fn is_taken(socket: io::Result<TcpSocket>, address: IpAddr, number: u16) -> bool {
    let bound = socket.and_then(|socket| socket.bind((address, number).into()));
    bound.is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
}

impl Port {
    pub(super) fn claim() -> io::Result<Self> {
        let mut last = io::Error::from(io::ErrorKind::AddrInUse);
        for _ in 0..TRIES {
            match Self::claim_number(fastrand::u16(PORTS)) {
                Ok(port) => return Ok(port),
                Err(error) => last = error,
            }
        }
        Err(last)
    }

    fn claim_number(number: u16) -> io::Result<Self> {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number))?;
        // `localhost` may be either address.
        if is_taken(TcpSocket::new_v4(), Ipv4Addr::LOCALHOST.into(), number)
            || is_taken(TcpSocket::new_v6(), Ipv6Addr::LOCALHOST.into(), number)
        {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        Ok(Self {
            number,
            _claim: claim,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_is_claimed_or_listened_on_is_not_given_out() {
        let port = Port::claim().unwrap();
        let number = port.number;
        assert!(Port::claim_number(number).is_err());
        let _listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, number)).unwrap();
        drop(port);
        assert!(Port::claim_number(number).is_err());
    }
}
