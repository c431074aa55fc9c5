//! HAProxy's PROXY protocol, versions 1 and 2: a load balancer says whom it connects for.

use std::io;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use proxy_header::{Error, ParseConfig};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

/// Version 2 could declare 64 KiB. Real headers, with all their extensions, have a few hundred bytes.
const MAX_HEADER_BYTES: usize = 4 << 10;

const PARSING: ParseConfig = ParseConfig { include_tlvs: false, allow_v1: true, allow_v2: true };

/// The addresses whose connections begin with a header.
#[derive(Clone, Default)]
pub enum Proxies {
    #[default]
    None,
    Within(Vec<IpNet>),
    Everybody,
}

/// What a port asks of those addresses.
#[derive(Clone, Copy, PartialEq)]
pub enum ProxyHeader {
    Required,
    /// For health checks, which often come from a proxy's address and without one.
    Optional,
}

impl Proxies {
    pub(super) fn include(&self, address: IpAddr) -> bool {
        match self {
            Self::None => false,
            Self::Within(networks) => networks.iter().any(|network| network.contains(&address)),
            Self::Everybody => true,
        }
    }
}

/// Returns the client's source and destination, unless the proxy speaks for itself or does not know.
///
/// It peeks before it reads, so that what follows the header stays in the socket, and the
/// connection goes on as a plain one.
pub async fn read_header(
    socket: &mut TcpStream,
    rule: ProxyHeader,
) -> io::Result<Option<(SocketAddr, SocketAddr)>> {
    let mut buffer = vec![0; MAX_HEADER_BYTES];
    let mut taken = 0;
    while taken < MAX_HEADER_BYTES {
        let seen = match socket.peek(&mut buffer[taken..]).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            peeked => taken + peeked,
        };
        match parse(&buffer[..seen]) {
            Ok((client, header_bytes)) => {
                socket.read_exact(&mut buffer[taken..header_bytes]).await?;
                return Ok(client);
            }
            Err(Error::BufferTooShort) if declares_too_much(&buffer[..seen]) => break,
            Err(Error::BufferTooShort) => socket.read_exact(&mut buffer[taken..seen]).await?,
            Err(_) if rule == ProxyHeader::Optional && taken == 0 => return Ok(None),
            Err(_) => {
                return Err(io::Error::other(
                    "it did not begin with a valid PROXY header (setting proxy_protocol)",
                ));
            }
        };
        taken = seen;
    }
    Err(io::Error::other(format!("its PROXY header is above {MAX_HEADER_BYTES} bytes")))
}

/// Version 2 gives the size of the rest in the last two of its first 16 bytes.
fn declares_too_much(begun: &[u8]) -> bool {
    let Some(&[b'\r', .., high, low]) = begun.first_chunk::<16>() else { return false };
    16 + usize::from(u16::from_be_bytes([high, low])) > MAX_HEADER_BYTES
}

fn parse(bytes: &[u8]) -> Result<(Option<(SocketAddr, SocketAddr)>, usize), Error> {
    let (header, header_bytes) = proxy_header::ProxyHeader::parse(bytes, PARSING)?;
    Ok((header.proxied_address().map(|client| (client.source, client.destination)), header_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `read_header` relies on this: a header is not over before its last byte, nor wrong.
    #[test]
    fn splitting_a_header_at_any_byte_changes_nothing() {
        let headers: [&[u8]; 5] = [
            b"PROXY TCP4 192.0.2.1 192.0.2.2 1000 5672\r\n",
            b"PROXY TCP6 2001:db8::1 2001:db8::2 1000 5672\r\n",
            b"PROXY UNKNOWN\r\n",
            b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x10\xc0\0\x02\x01\xc0\0\x02\x02\x03\xe8\x16\x28\x04\0\x01\0",
            b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0",
        ];
        for header in headers {
            for end in 0..header.len() {
                assert!(matches!(parse(&header[..end]), Err(Error::BufferTooShort)), "at {end}");
            }
            assert_eq!(parse(&[header, b"AMQP"].concat()).unwrap().1, header.len());
        }
    }
}
