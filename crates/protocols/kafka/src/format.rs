//! Kafka's messages as they are stored.
//!
//! A **batch** is a bundle with an empty head, and the producer's own bytes as its body. A **record**
//! by itself has its value as its body, and this head:
//!
//! | bytes | field |
//! | --- | --- |
//! | 8 | Timestamp, big-endian |
//! | 1 | 1 if the value is null, and otherwise 0 |
//! | | The key and then the headers, as in a batch |

use waybill_model::stream::{self, Bundle, KEY_HEADER, TOMBSTONE_HEADER, Unbundled, Unbundling};
use waybill_model::{
    Absence, Address, ConversionError, Envelope, Format, FormatId, Message, MessageBuilder,
    Payload, Properties, Table, Time, Value, View, text_of_bytes,
};

use crate::records::{Batch, HEADER_BYTES, Record, RecordReader, put_headers, put_sized};

/// Of a batch that has left its stream by way of a salvage.
const BATCH_TYPE: &str = "application/vnd.kafka.record-batch";
const REPLY_TO: &str = "reply-to";
const QUEUE: &str = "/queue/";
const TOPIC: &str = "/topic/";

pub struct KafkaFormat;

impl Format for KafkaFormat {
    fn id(&self) -> FormatId {
        FormatId::KAFKA
    }

    fn read<'a>(&self, message: &'a Message) -> Result<View<'a>, ConversionError> {
        let (mut properties, mut headers) = (Properties::default(), Table::default());
        let Some((timestamp, record)) = record_of(message) else {
            properties.content_type = Some(BATCH_TYPE.into());
            return Ok(View {
                properties,
                headers,
                payload: Payload::Bytes(message.body().into()),
            });
        };
        properties.timestamp = Some(timestamp).filter(|millis| *millis >= 0);
        headers.0.extend(record.key.map(|key| (KEY_HEADER.into(), Value::from_bytes(key))));
        headers
            .0
            .extend(record.value.is_none().then(|| (TOMBSTONE_HEADER.into(), Value::Bool(true))));
        for (name, value) in record.each_header() {
            let name = String::from_utf8_lossy(name);
            let text = value.and_then(|value| str::from_utf8(value).ok());
            let property =
                texts_of(&mut properties).into_iter().find(|property| property.0 == name);
            match (&*name, property, value, text.and_then(address_of)) {
                (KEY_HEADER | TOMBSTONE_HEADER, ..) => {}
                (_, Some((_, property)), Some(value), _) => *property = Some(text_of_bytes(value)),
                (REPLY_TO, .., Some(address)) => properties.reply_to = Some(address),
                _ => headers.0.push((name.into(), value.map_or(Value::Null, Value::from_bytes))),
            }
        }
        let payload = record
            .value
            .map_or(Payload::Absent(Absence::OfAnyBody), |value| Payload::Bytes(value.into()));
        Ok(View { properties, headers, payload })
    }

    fn write(&self, source: &Message, view: &View<'_>, builder: &mut MessageBuilder) {
        let mut properties = view.properties.clone();
        if matches!(view.payload, Payload::Typed(..)) {
            properties.content_type.get_or_insert_with(|| Payload::JSON.into());
        }
        let reply_to = properties.reply_to.take().map(|address| match address {
            Address::Queue(name) => [QUEUE, &name].concat(),
            Address::Topic(name) => [TOPIC, &name].concat(),
        });
        let own = record_of(source).filter(|_| source.format() == FormatId::KAFKA);
        let timestamp =
            properties.timestamp.filter(|_| own.is_none()).map(|millis| millis.to_string());
        let others = [
            (REPLY_TO, reply_to),
            ("timestamp", timestamp),
            ("user-id", properties.user_id.take()),
        ];
        let texts = texts_of(&mut properties)
            .map(|(name, text)| (name, text.take()))
            .into_iter()
            .chain(others);
        let mut headers: Vec<_> =
            texts.filter_map(|(name, text)| Some((name, Some(text?.into_bytes())))).collect();
        if !source.exchange().is_empty() {
            let address =
                [("x-exchange", source.exchange()), ("x-routing-key", source.routing_key())];
            headers.extend(address.map(|(name, part)| (name, Some(part.to_vec()))));
        }
        let named =
            view.headers.iter().filter(|(name, _)| ![KEY_HEADER, TOMBSTONE_HEADER].contains(name));
        headers.extend(named.map(|(name, value)| {
            let bytes = value.as_bytes().map_or_else(|| value.to_string().into(), Vec::from);
            (name, (*value != Value::Null).then_some(bytes))
        }));

        let (envelope, is_null) = (source.envelope(), stream::is_tombstone(view));
        let timestamp = own.map_or(envelope.arrived.0 as i64, |(millis, _)| millis);
        let mut head =
            head_up_to_headers(timestamp, is_null, stream::key_of(source, view).as_deref());
        put_headers(&headers, &mut head);
        builder.head(envelope, &head).body(if is_null { &[] } else { view.payload.as_bytes() });
    }

    fn unbundle(&self, bundle: &Message) -> Unbundling {
        let (bundle, mut builder) = (bundle.clone(), MessageBuilder::default());
        let mut reader = reader_of(&bundle);
        Box::new(std::iter::from_fn(move || {
            let record = reader.as_mut()?.next()?;
            let timestamp = timestamp_of(Batch::of(bundle.body())?, &record);
            let mut envelope =
                Envelope { persistent: true, arrived: bundle.arrived(), ..Envelope::default() };
            for (name, value) in record.each_header() {
                // Its producer has long had its answer. A header that asks for nothing valid is only a header.
                let _ = envelope.heed(name, value.unwrap_or_default());
            }
            let mut head = head_up_to_headers(timestamp, record.value.is_none(), record.key);
            head.extend_from_slice(record.headers);
            builder.begin(FormatId::KAFKA, b"", bundle.routing_key()).head(envelope, &head);
            let message = builder.body(record.value.unwrap_or_default()).finish();
            Some(Unbundled { delta: record.offset_delta, timestamp, message })
        }))
    }

    fn thin(&self, message: &Message, kept: &[u32]) -> Message {
        let thin = || {
            let (bundle, batch, mut reader) =
                (message.bundle()?, Batch::of(message.body())?, reader_of(message)?);
            let (mut records, mut newest) = (Vec::new(), i64::MIN);
            while let Some(record) = reader.next() {
                if kept.binary_search(&record.offset_delta).is_ok() {
                    newest = newest.max(timestamp_of(batch, &record));
                    record.write(&mut records);
                }
            }
            let bundle = Bundle { records: kept.len() as u32, newest, ..bundle };
            let bytes =
                batch.with_records(&batch.codec()?.deflate(records), bundle.records, newest);
            Some(stored_batch(message.routing_key(), bundle, message.arrived(), &bytes))
        };
        thin().expect("it was checked when it came")
    }
}

pub fn stored_batch(topic: &[u8], bundle: Bundle, arrived: Time, bytes: &[u8]) -> Message {
    let envelope = Envelope { persistent: true, arrived, ..Envelope::default() };
    let mut builder = MessageBuilder::default();
    builder.reserve(topic.len() + bytes.len());
    builder
        .begin(FormatId::KAFKA, b"", topic)
        .bundle(bundle)
        .head(envelope, &[])
        .body(bytes)
        .finish()
}

/// With its timestamp. `None` for a batch.
pub fn record_of(message: &Message) -> Option<(i64, Record<'_>)> {
    let (timestamp, rest) = message.head().split_first_chunk()?;
    let (&is_null, rest) = rest.split_first()?;
    Some((
        i64::from_be_bytes(*timestamp),
        Record::of_parts(rest, (is_null == 0).then(|| message.body()))?,
    ))
}

fn reader_of(bundle: &Message) -> Option<RecordReader<impl std::io::BufRead + Send + use<>>> {
    let codec = Batch::of(bundle.body())?.codec()?;
    codec.inflate(bundle.shared_body().slice(HEADER_BYTES..), u64::MAX).ok().map(RecordReader::new)
}

fn timestamp_of(batch: Batch<'_>, record: &Record<'_>) -> i64 {
    batch.stamp().unwrap_or(batch.first_timestamp().wrapping_add(record.timestamp_delta))
}

fn head_up_to_headers(timestamp: i64, is_null: bool, key: Option<&[u8]>) -> Vec<u8> {
    let mut head = Vec::with_capacity(64);
    head.extend_from_slice(&timestamp.to_be_bytes());
    head.push(is_null.into());
    put_sized(key, &mut head);
    head
}

/// The properties that are headers here, under STOMP's names. `user-id` only ever leaves as one,
/// because nobody has checked what a producer puts there.
fn texts_of(properties: &mut Properties) -> [(&'static str, &mut Option<String>); 6] {
    [
        ("content-type", &mut properties.content_type),
        ("content-encoding", &mut properties.content_encoding),
        ("message-id", &mut properties.message_id),
        ("correlation-id", &mut properties.correlation_id),
        ("type", &mut properties.kind),
        ("app-id", &mut properties.app_id),
    ]
}

fn address_of(text: &str) -> Option<Address> {
    let queue = text.strip_prefix(QUEUE).map(|name| Address::Queue(name.into()));
    queue.or_else(|| text.strip_prefix(TOPIC).map(|name| Address::Topic(name.into())))
}
