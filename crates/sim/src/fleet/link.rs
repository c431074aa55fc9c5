//! The real MQTT connection, with a simulated network on one side and the host on the other.

use bytes::Buf;
use waybill_host::Config;
use waybill_model::{Action, Command, Connection, ConnectionId, Effects, Event, Setup, Time};
use waybill_mqtt::MqttConnection;

pub struct Link {
    pub device: usize,
    /// What the device has sent.
    pub on_the_way: Vec<u8>,
    connection: MqttConnection,
    effects: Effects,
    unparsed: Vec<u8>,
    owed_credit_bytes: usize,
    is_closed: bool,
}

impl Link {
    pub fn new(id: ConnectionId, device: usize, config: &Config) -> Self {
        let (address, limits) = (([127, 0, 0, 1], 1883).into(), config.limits.clone());
        let setup =
            Setup { id, peer: address, local: address, nonce: 0, limits, formats: config.formats };
        Self {
            device,
            on_the_way: Vec::new(),
            connection: MqttConnection::new(setup),
            effects: Effects::default(),
            unparsed: Vec::new(),
            owed_credit_bytes: 0,
            is_closed: false,
        }
    }

    /// Lets some of the device's bytes arrive. Returns whether the connection had any to take.
    pub fn write(&mut self, most_bytes: usize, now: Time) -> bool {
        self.unparsed.extend(self.on_the_way.drain(..most_bytes.min(self.on_the_way.len())));
        let taken = self.connection.handle_bytes(&self.unparsed, now, &mut self.effects);
        self.unparsed.drain(..taken);
        while let Some(action) = self.effects.actions.pop() {
            match action {
                Action::Login(_) => self.connection.handle_login(Ok("guest"), &mut self.effects),
                Action::Open { .. } => self.connection.handle_open(Ok(()), &mut self.effects),
                Action::Close | Action::Release => self.is_closed = true,
                _ => {}
            }
        }
        taken > 0
    }

    /// The commands and the credit for the host, and some bytes for the device. As in the server,
    /// no byte leaves before the commands that were made with it.
    pub fn read(&mut self, most_bytes: usize) -> (Vec<Command>, usize, Vec<u8>) {
        let output = &mut self.effects.output;
        let answers = output.copy_to_bytes(most_bytes.min(output.remaining())).to_vec();
        let unwritten_bytes = output.remaining() + self.connection.withheld_credit_bytes();
        let credit_bytes = self.owed_credit_bytes.saturating_sub(unwritten_bytes);
        self.owed_credit_bytes -= credit_bytes;
        (std::mem::take(&mut self.effects.commands), credit_bytes, answers)
    }

    pub fn hear(&mut self, events: Vec<Event>, now: Time) {
        for event in events {
            self.owed_credit_bytes += event.credit_bytes();
            self.connection.handle_event(event, now, &mut self.effects);
        }
    }

    pub fn is_over(&self) -> bool {
        self.is_closed && !self.effects.output.has_remaining()
    }
}
