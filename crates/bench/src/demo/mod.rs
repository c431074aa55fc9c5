//! The traffic of `waybill demo`: a shop and its cold store, each client in another protocol and on a
//! socket of its own.

mod checkout;
mod dashboard;
mod sensors;
mod warehouse;

use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use crate::BenchError;
use crate::link::Handshake;

const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Only the ports that the broker has opened, since another program may have one of the usual ones.
pub struct Ports {
    pub amqp: SocketAddr,
    pub mqtt: Option<SocketAddr>,
    pub stomp: Option<SocketAddr>,
    pub redis: Option<SocketAddr>,
}

type Client = fn(SocketAddr) -> Result<(), BenchError>;

/// Returns once the queues are there. The clients run until the process ends.
pub fn start(ports: &Ports) -> Result<(), BenchError> {
    checkout::declare_all(ports.amqp)?;
    let clients: [(Client, _); 4] = [
        (checkout::run, Some(ports.amqp)),
        (warehouse::run, ports.stomp),
        (sensors::run, ports.mqtt),
        (dashboard::run, ports.redis),
    ];
    for (client, address) in clients {
        let Some(address) = address else { continue };
        // A visitor may close its connection or delete its queue, and then sees it come back.
        thread::spawn(move || {
            loop {
                let _ = client(address);
                thread::sleep(RETRY_AFTER);
            }
        });
    }
    Ok(())
}

fn connect(address: SocketAddr) -> Result<Handshake, BenchError> {
    Handshake::connect(&address.ip().to_string(), address.port(), PATIENCE)
}

/// Between -1 and 1, so that the charts have something to show.
fn wave(step: u64, steps_in_a_period: u64) -> f64 {
    (std::f64::consts::TAU * (step % steps_in_a_period) as f64 / steps_in_a_period as f64).sin()
}
