//! Packs orders that it takes over STOMP. One without an address goes back, until it is a dead letter.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;
use waybill_stomp::codec::Verb;

use super::connect;
use crate::BenchError;
use crate::stomp::frames::{Frame, begin, next_frame, unexpected};

const PACKING: Duration = Duration::from_millis(35);

pub fn run(address: SocketAddr) -> Result<(), BenchError> {
    let (mut socket, mut greeting) = (connect(address)?, Vec::new());
    begin(&mut greeting, Verb::Connect).header("accept-version", "1.2").header("host", "/").end();
    begin(&mut greeting, Verb::Subscribe)
        .header("id", "warehouse")
        // Unlike `/queue/`, this does not make it again without its arguments.
        .header("destination", "/amq/queue/orders")
        .header("ack", "client-individual")
        .number("prefetch-count", 10)
        .end();
    socket.send(&greeting)?;
    loop {
        let answer = socket.receive(|input| {
            let mut rest = input;
            let answer = next_frame(&mut rest)?.map(|frame| answer_to(&frame)).transpose()?;
            Ok(answer.map(|answer| (answer, input.len() - rest.len())))
        })?;
        sleep(PACKING);
        socket.send(&answer)?;
    }
}

fn answer_to(frame: &Frame<'_>) -> Result<Vec<u8>, BenchError> {
    let mut answer = Vec::new();
    match (frame.verb, frame.header("ack")) {
        (Verb::Connected, _) => {}
        (Verb::Message, Some(id)) => {
            let order: Value = serde_json::from_slice(frame.body).unwrap_or_default();
            let verb = if order["address"].is_string() { Verb::Ack } else { Verb::Nack };
            begin(&mut answer, verb).header("id", &String::from_utf8_lossy(id)).end();
        }
        _ => return Err(unexpected(frame)),
    }
    Ok(answer)
}
