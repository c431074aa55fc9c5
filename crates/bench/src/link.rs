//! A socket and its input buffer: first as a blocking [`Handshake`], then as a polled [`Link`].

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use mio::event::Event;
use mio::{Interest, Registry, Token};

use crate::BenchError;

/// More than any frame, not counting its body. Pages that are never read into cost no memory.
const INPUT_BYTES: usize = 256 * 1024;

pub struct Handshake {
    socket: TcpStream,
    input: Input,
    timeout: Duration,
}

impl Handshake {
    pub fn connect(host: &str, port: u16, timeout: Duration) -> Result<Self, BenchError> {
        let socket = connect_to_any(host, port, timeout).map_err(|cause| BenchError::Connect {
            host: host.to_owned(),
            port,
            cause,
        })?;
        let input = Input { bytes: vec![0; INPUT_BYTES], filled: 0, max_bytes: INPUT_BYTES };
        Ok(Self { socket, input, timeout })
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<(), BenchError> {
        self.socket.write_all(bytes).map_err(BenchError::Broken)
    }

    /// Reads until `parse` finds something, which it returns with the number of bytes it took.
    pub fn receive<T>(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> Result<Option<(T, usize)>, BenchError>,
    ) -> Result<T, BenchError> {
        loop {
            if let Some((found, used_bytes)) = parse(self.input.unparsed())? {
                self.input.discard(used_bytes);
                return Ok(found);
            }
            if self.input.read_from(&mut self.socket)? == 0 {
                return Err(BenchError::Stalled { waited: self.timeout, awaited: "a reply" });
            }
        }
    }

    /// The input can grow to hold a frame with a body of `body_bytes`.
    pub fn into_link(
        self,
        registry: &Registry,
        token: Token,
        body_bytes: usize,
    ) -> Result<Link, BenchError> {
        self.socket.set_nonblocking(true).map_err(BenchError::system("set up a socket"))?;
        let mut socket = mio::net::TcpStream::from_std(self.socket);
        registry
            .register(&mut socket, token, Interest::READABLE | Interest::WRITABLE)
            .map_err(BenchError::system("poll a socket"))?;
        let input = Input { max_bytes: INPUT_BYTES + body_bytes, ..self.input };
        Ok(Link { socket, input, readable: true, writable: true, hung_up: false })
    }
}

fn connect_to_any(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
    for address in (host, port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

/// Remembers what the poll said, so that no system call is made only to learn that it would block.
pub struct Link {
    socket: mio::net::TcpStream,
    input: Input,
    readable: bool,
    writable: bool,
    hung_up: bool,
}

impl Link {
    pub fn handle_event(&mut self, event: &Event) {
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable();
        self.writable |= event.is_writable();
    }

    pub fn is_readable(&self) -> bool {
        self.readable || self.hung_up
    }

    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// Reads once, and lets `parse` take bytes from the front of the input.
    #[inline]
    pub fn receive(
        &mut self,
        parse: impl FnOnce(&[u8]) -> Result<usize, BenchError>,
    ) -> Result<(), BenchError> {
        self.input.read_from(&mut self.socket)?;
        // A read that leaves room has emptied the socket, and more bytes will raise a new event.
        self.readable = self.input.is_full();
        let used_bytes = parse(self.input.unparsed())?;
        self.input.discard(used_bytes);
        Ok(())
    }

    /// Writes as much as the socket takes, and returns how much that was.
    pub fn send(&mut self, bytes: &[u8]) -> usize {
        let mut sent = 0;
        while self.writable && sent < bytes.len() {
            match self.socket.write(&bytes[sent..]) {
                Ok(count) => sent += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    self.writable = false;
                    // Reading reports a failure, because the broker's reason may be waiting there.
                    self.hung_up |= error.kind() != ErrorKind::WouldBlock;
                }
            }
        }
        sent
    }

    /// Writes from the front of `out`, and leaves there what the socket did not take.
    pub fn flush(&mut self, out: &mut Vec<u8>) {
        let sent = self.send(out);
        out.drain(..sent);
    }
}

struct Input {
    bytes: Vec<u8>,
    filled: usize,
    max_bytes: usize,
}

impl Input {
    /// Returns 0 if the socket had nothing in time.
    fn read_from(&mut self, socket: &mut impl Read) -> Result<usize, BenchError> {
        if self.is_full() {
            self.grow()?;
        }
        loop {
            match socket.read(&mut self.bytes[self.filled..]) {
                Ok(0) => return Err(BenchError::Disconnected),
                Ok(count) => {
                    self.filled += count;
                    return Ok(count);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(0),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(BenchError::Broken(error)),
            }
        }
    }

    fn is_full(&self) -> bool {
        self.filled == self.bytes.len()
    }

    #[cold]
    fn grow(&mut self) -> Result<(), BenchError> {
        if self.filled == self.max_bytes {
            let problem = format!("a frame is longer than {} bytes", self.max_bytes);
            return Err(BenchError::Protocol(problem));
        }
        self.bytes.resize(self.max_bytes, 0);
        Ok(())
    }

    fn unparsed(&self) -> &[u8] {
        &self.bytes[..self.filled]
    }

    fn discard(&mut self, count: usize) {
        self.bytes.copy_within(count..self.filled, 0);
        self.filled -= count;
    }
}
