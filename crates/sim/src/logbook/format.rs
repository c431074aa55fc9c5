//! A format with keys, tombstones and bundles.
//!
//! A record's head is whether it is a tombstone, and then its key. A bundle's body is its records.

use serde::{Deserialize, Serialize};
use waybill_model::service::{decode_each, encode_onto};
use waybill_model::stream::{Bundle, KEY_HEADER, TOMBSTONE_HEADER, Unbundled, Unbundling};
use waybill_model::{
    ConversionError, Envelope, Format, FormatId, Message, MessageBuilder, Payload, Properties,
    Table, Value, View, WriterId,
};

use crate::body::{Serial, body};

const ID: FormatId = FormatId(254);

pub struct Logged;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Content {
    pub serial: Serial,
    pub stamps: usize,
    pub key: Option<u8>,
    pub is_tombstone: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Bundled {
    pub delta: u32,
    pub timestamp: i64,
    pub content: Content,
}

impl Content {
    pub fn to_message(self, stream: &[u8], envelope: Envelope) -> Message {
        let head = Vec::from_iter([self.is_tombstone.into()].into_iter().chain(self.key));
        let mut builder = MessageBuilder::default();
        builder.begin(ID, b"", stream).head(envelope, &head);
        builder.body(&body(self.serial, self.stamps)).finish()
    }
}

pub fn bundle_of(
    (stream, partition): (&[u8], u32),
    writer: Option<WriterId>,
    span: u32,
    records: &[Bundled],
) -> Message {
    let newest = records.iter().map(|it| it.timestamp).max().expect("no bundle is empty");
    let bundle = Bundle { partition, span, records: records.len() as u32, newest, writer };
    let mut bytes = Vec::new();
    for record in records {
        // The padding gives it the weight of its records.
        let padding = " ".repeat(record.content.stamps * crate::body::STAMP_BYTES);
        encode_onto(&(record, padding), &mut bytes);
    }
    let envelope = Envelope { persistent: true, ..Envelope::default() };
    let mut builder = MessageBuilder::default();
    builder.begin(ID, b"", stream).bundle(bundle).head(envelope, b"").body(&bytes).finish()
}

/// Each with its distance from the entry's offset, and its timestamp.
pub fn records_of(entry: &Message) -> Vec<Unbundled> {
    match entry.bundle() {
        Some(_) => Logged.unbundle(entry).collect(),
        None => {
            let timestamp = entry.arrived().0 as i64;
            vec![Unbundled { delta: 0, timestamp, message: entry.clone() }]
        }
    }
}

fn bundled_in(bundle: &Message) -> impl Iterator<Item = Bundled> {
    decode_each::<(Bundled, String)>(bundle.body()).map(|(record, _)| record)
}

impl Format for Logged {
    fn id(&self) -> FormatId {
        ID
    }

    fn read<'a>(&self, message: &'a Message) -> Result<View<'a>, ConversionError> {
        let mut headers = Table::default();
        if let [is_tombstone, key] = *message.head() {
            headers.0.push((KEY_HEADER.into(), Value::Bytes(vec![key])));
            headers.0.push((TOMBSTONE_HEADER.into(), Value::Bool(is_tombstone == 1)));
        }
        let payload = Payload::Bytes(message.body().into());
        Ok(View { properties: Properties::default(), headers, payload })
    }

    fn write(&self, _: &Message, _: &View<'_>, _: &mut MessageBuilder) {
        unreachable!("only protocols convert messages")
    }

    fn unbundle(&self, bundle: &Message) -> Unbundling {
        let records = bundled_in(bundle).map(|Bundled { delta, timestamp, content }| {
            let message = content.to_message(bundle.routing_key(), bundle.envelope());
            Unbundled { delta, timestamp, message }
        });
        Box::new(Vec::from_iter(records).into_iter())
    }

    fn thin(&self, message: &Message, kept: &[u32]) -> Message {
        let Bundle { partition, span, writer, .. } = message.bundle().expect("it is a bundle");
        let records = Vec::from_iter(bundled_in(message).filter(|it| kept.contains(&it.delta)));
        bundle_of((message.routing_key(), partition), writer, span, &records)
    }
}
