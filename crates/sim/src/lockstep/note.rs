//! A message as plain fields, which the model can read and change.

use waybill_model::{CopyKey, Delivery, Envelope, Message, MessageBuilder, Reason};

use crate::FORMAT;
use crate::body::{STAMP_BYTES, Serial, body, serial_of};
use crate::verdict::{Verdict, ensure};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Note {
    pub serial: Serial,
    pub stamps: usize,
    pub exchange: String,
    pub key: String,
    /// And whether it is blind.
    pub copy_key: Option<(String, bool)>,
    pub color: String,
    pub envelope: Envelope,
    /// Where, why and how often, the latest first.
    pub deaths: Vec<(String, Reason, u64)>,
}

/// A note as a consumer is given it.
#[derive(Clone, Debug, PartialEq)]
pub struct Shown {
    pub note: Note,
    pub redelivered: bool,
    pub returns: u32,
}

impl Note {
    pub fn read(message: &Message) -> Verdict<Self> {
        let (serial, stamps) =
            (serial_of(message.body()).unwrap_or(0), message.body().len() / STAMP_BYTES);
        ensure!(message.body() == body(serial, stamps), "{message:?} is not as it was published");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let deaths = message.history().into_iter().flat_map(|history| history.deaths);
        Ok(Self {
            serial,
            stamps,
            exchange: text(message.exchange()),
            key: text(message.routing_key()),
            copy_key: message.copy_keys().next().map(|copy| (text(copy.key), copy.blind)),
            color: text(message.head()),
            envelope: message.envelope(),
            deaths: deaths.map(|death| (death.queue, death.reason, death.count)).collect(),
        })
    }

    pub fn to_message(&self) -> Message {
        let mut builder = MessageBuilder::default();
        builder.begin(FORMAT, self.exchange.as_bytes(), self.key.as_bytes());
        if let Some((key, blind)) = &self.copy_key {
            builder.copy_key(CopyKey { key: key.as_bytes(), blind: *blind });
        }
        builder
            .head(self.envelope, self.color.as_bytes())
            .body(&body(self.serial, self.stamps))
            .finish()
    }

    pub fn size_bytes(&self) -> u64 {
        (self.stamps * STAMP_BYTES) as u64
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        [&self.key].into_iter().chain(self.copy_key.as_ref().map(|copy| &copy.0)).map(|key| &**key)
    }
}

impl Shown {
    pub fn read(delivery: &Delivery) -> Verdict<Self> {
        let Delivery { redelivered, returns, .. } = *delivery;
        Ok(Self { note: Note::read(&delivery.message)?, redelivered, returns })
    }
}
