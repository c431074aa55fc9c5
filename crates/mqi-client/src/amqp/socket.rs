//! A blocking socket, with or without TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

const READ_BYTES: usize = 64 << 10;

pub struct Socket {
    stream: TcpStream,
    tls: Option<ClientConnection>,
    buffer: Vec<u8>,
}

impl Socket {
    /// A write fails once it has made no progress for `patience`.
    pub fn dial(host: &str, port: u16, wait: Duration, patience: Duration) -> io::Result<Self> {
        let mut stream = Err(ErrorKind::AddrNotAvailable.into());
        for address in (host, port).to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, wait));
        }
        let stream = stream?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(patience))?;
        Ok(Self { stream, tls: None, buffer: vec![0; READ_BYTES] })
    }

    pub fn secure(
        &mut self,
        config: Arc<ClientConfig>,
        host: &str,
        input: &mut Vec<u8>,
        patience: Duration,
    ) -> io::Result<()> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut tls = ClientConnection::new(config, name).map_err(io::Error::other)?;
        tls.set_buffer_limit(None);
        self.tls = Some(tls);
        let deadline = Instant::now() + patience;
        self.send(&[])?;
        while self.tls.as_ref().is_some_and(|tls| tls.is_handshaking()) {
            let left =
                deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
            self.receive(input, left)?;
        }
        Ok(())
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(tls) = &mut self.tls else { return self.stream.write_all(bytes) };
        tls.writer().write_all(bytes)?;
        // Straight to the socket this would be a `writev`, which raises SIGPIPE in a C program.
        let mut records = Vec::new();
        while tls.wants_write() {
            tls.write_tls(&mut records)?;
        }
        self.stream.write_all(&records)
    }

    /// Appends what arrives within `wait`, and returns whether anything has.
    pub fn receive(&mut self, input: &mut Vec<u8>, wait: Duration) -> io::Result<bool> {
        let mut arrived = match self.read(wait) {
            Ok(0) => return Err(io::Error::other("the broker has hung up")),
            Ok(size_bytes) => &self.buffer[..size_bytes],
            Err(error) if is_momentary(&error) => return Ok(false),
            Err(error) => return Err(error),
        };
        let Some(tls) = &mut self.tls else {
            input.extend_from_slice(arrived);
            return Ok(true);
        };
        while !arrived.is_empty() && tls.read_tls(&mut arrived)? > 0 {
            let state = tls.process_new_packets().map_err(io::Error::other)?;
            tls.reader().take(state.plaintext_bytes_to_read() as u64).read_to_end(input)?;
        }
        self.send(&[]).map(|()| true)
    }

    pub fn hang_up(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }

    fn read(&mut self, wait: Duration) -> io::Result<usize> {
        if !wait.is_zero() {
            self.stream.set_read_timeout(Some(wait))?;
            return self.stream.read(&mut self.buffer);
        }
        self.stream.set_nonblocking(true)?;
        let result = self.stream.read(&mut self.buffer);
        self.stream.set_nonblocking(false).and(result)
    }
}

fn is_momentary(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
