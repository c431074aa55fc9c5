//! Watches the sensors through Redis pub/sub.

use std::net::SocketAddr;

use super::connect;
use crate::BenchError;

pub fn run(address: SocketAddr) -> Result<(), BenchError> {
    let mut socket = connect(address)?;
    socket.send(b"PSUBSCRIBE sensors/*\r\n")?;
    loop {
        socket.receive(|input| Ok((!input.is_empty()).then_some(((), input.len()))))?;
    }
}
