//! Arbitrary input through the OpenWire decoder, two connections and the real engine. Nothing may
//! panic, and whatever the broker answers must be well-formed.
//!
//! The first byte chooses the dialect, and whether the rest is raw frames. If not, it is a script:
//! few random frames would ever acknowledge a delivery or finish a transaction.

#![no_main]

use std::sync::Arc;

use waybill_fuzz::Broker;
use waybill_openwire::codec::commands::*;
use waybill_openwire::codec::identifiers::*;
use waybill_openwire::codec::{Code, Codec, Dialect, SIZE_BYTES, Structure};
use waybill_openwire::{OpenWireConnection, new_service};

const NAMES: [&str; 8] =
    ["a", "b", "a,b", ">", "a,topic://a", "Consumer.x.VirtualTopic.a", "VirtualTopic.a", "ID:0:1"];
const FIRST_MESSAGE_ID: i64 = 1 << 40;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&choice, rest)) = data.split_first() else { return };
    let is_set = |bit: u8| choice >> bit & 1 != 0;
    let dialect = Dialect {
        version: if is_set(0) { 12 } else { 6 },
        is_tight: is_set(1),
        cache_size: if is_set(2) { 4 } else { 0 },
    };
    let mut broker = Broker::new(&[new_service]);
    let mut clients = [0, 1].map(|_| Client::connect(&mut broker, dialect));
    if is_set(3) {
        for frame in rest.split(|&byte| byte == 0xFE) {
            broker.receive(0, &[&(frame.len() as u32).to_be_bytes(), frame].concat());
        }
    } else {
        for step in rest.as_chunks().0 {
            clients[usize::from(step[0] & 1)].perform(&mut broker, *step);
        }
    }
    clients.iter().for_each(|client| check_answers(&broker.close(client.number), dialect));
});

struct Client {
    number: usize,
    codec: Codec,
    connection: String,
    sequence: i64,
}

impl Client {
    fn connect(broker: &mut Broker<OpenWireConnection>, dialect: Dialect) -> Self {
        let number = broker.connect(OpenWireConnection::new);
        let mut client = Self {
            number,
            codec: Codec::new(Dialect::GREETING),
            connection: format!("ID:{number}"),
            sequence: 0,
        };
        let options = [
            &b"\0\0\0\x03\0\x14TightEncodingEnabled\x01"[..],
            &[dialect.is_tight.into()],
            b"\0\x0cCacheEnabled\x01",
            &[(dialect.cache_size > 0).into()],
            b"\0\x09CacheSize\x02\x04",
        ];
        let (magic, options) = (WireFormatInfo::MAGIC, options.concat());
        client.send(
            broker,
            &WireFormatInfo { magic, version: dialect.version, options: Some(&options) },
        );
        client.codec = Codec::new(dialect);
        client.log_in(broker, false);
        client
    }

    fn log_in(&mut self, broker: &mut Broker<OpenWireConnection>, is_reconnect: bool) {
        let connection = Some(Arc::new(ConnectionId { value: self.connection.clone() }));
        let is_fault_tolerant = self.number == 1;
        self.send(
            broker,
            &ConnectionInfo { connection, is_fault_tolerant, is_reconnect, ..Default::default() },
        );
    }

    fn send<'a>(&mut self, broker: &mut Broker<OpenWireConnection>, command: &impl Structure<'a>) {
        let mut frame = Vec::new();
        self.codec.encode(command, &mut frame);
        broker.receive(self.number, &frame);
    }

    fn perform(&mut self, broker: &mut Broker<OpenWireConnection>, [kind, a, b, c]: [u8; 4]) {
        self.sequence += 1;
        let (connection, is_set) = (self.connection.clone(), |bit: u8| c >> bit & 1 != 0);
        let header = Header { id: self.sequence as i32, wants_response: is_set(7) };
        let consumer =
            ConsumerId { connection: connection.clone(), session: 1, value: (a & 3).into() };
        let destination =
            Some(Arc::new(Destination::new(Code(100 + (b >> 3 & 3)), NAMES[usize::from(b & 7)])));
        let transaction = match a >> 2 & 3 {
            0 => None,
            1 => Some(TransactionId::Local(LocalTransactionId::default())),
            format => Some(TransactionId::Xa(Xid { format: format.into(), ..Xid::default() })),
        }
        .map(Arc::new);
        let delivered = |number: u8| {
            Some(MessageId {
                broker_sequence: FIRST_MESSAGE_ID + i64::from(number),
                ..Default::default()
            })
        };

        let command = match kind >> 1 & 15 {
            0..=2 => {
                let producer = Some(Arc::new(ProducerId { connection, ..Default::default() }));
                FromClient::Message(Message {
                    code: Code(23 + (a >> 5)),
                    header,
                    destination,
                    transaction,
                    id: Some(MessageId {
                        producer,
                        producer_sequence: self.sequence / 2,
                        ..Default::default()
                    }),
                    group: is_set(0).then(|| "g".into()),
                    correlation_id: is_set(1).then(|| "c".into()),
                    is_persistent: is_set(2),
                    expiration: if is_set(3) { 5000 } else { 0 },
                    ..Default::default()
                })
            }
            3..=5 => FromClient::Ack(MessageAck {
                header,
                transaction,
                consumer: Some(consumer.into()),
                kind: a >> 5,
                first: delivered(b & 15),
                last: delivered(b >> 4),
                count: (c & 3).into(),
                ..Default::default()
            }),
            6..=8 => FromClient::Transaction(TransactionInfo {
                header,
                transaction,
                verb: b & 7,
                ..Default::default()
            }),
            9 => FromClient::Consumer(ConsumerInfo {
                header,
                consumer: Some(consumer.into()),
                destination,
                prefetch: (a >> 6).into(),
                is_browser: is_set(0),
                is_exclusive: is_set(1),
                no_local: is_set(2),
                selector: is_set(3).then(|| "JMSCorrelationID = 'c'".into()),
                subscription: is_set(4).then(|| "s".into()),
                ..Default::default()
            }),
            10 => {
                let (consumer, timeout_millis) = (Some(consumer.into()), (b as i8).into());
                FromClient::Pull(MessagePull {
                    header,
                    consumer,
                    timeout_millis,
                    ..Default::default()
                })
            }
            11 => FromClient::Destination(DestinationInfo {
                header,
                destination,
                operation: c & 1,
                ..Default::default()
            }),
            12 => {
                let object = if is_set(0) {
                    ObjectId::Connection(ConnectionId::default())
                } else {
                    ObjectId::Consumer(consumer)
                };
                let (object, last_delivered) =
                    (Some(object.into()), FIRST_MESSAGE_ID + i64::from(b));
                self.send(broker, &RemoveInfo { header, object, last_delivered });
                return self.log_in(broker, is_set(1));
            }
            13 => FromClient::ConsumerControl(ConsumerControl {
                header,
                consumer: Some(consumer),
                prefetch: (b & 3).into(),
                ..Default::default()
            }),
            14 => FromClient::Unsubscribe(RemoveSubscriptionInfo {
                header,
                subscription: Some("s".into()),
                ..Default::default()
            }),
            _ => return broker.pass_seconds(u64::from(a) * u64::from(b)),
        };
        self.send(broker, &command);
    }
}

fn check_answers(mut answers: &[u8], dialect: Dialect) {
    let mut frames = std::iter::from_fn(|| {
        let size = answers.split_off(..SIZE_BYTES)?.try_into().ok()?;
        Some(answers.split_off(..u32::from_be_bytes(size) as usize).expect("a whole frame"))
    });
    let greeting = frames.next().expect("the broker greets");
    Codec::new(Dialect::GREETING).decode::<WireFormatInfo>(greeting).expect("a sound greeting");
    let mut codec = Codec::new(dialect);
    for frame in frames {
        if let FromBroker::Error(ConnectionError { exception: Some(thrown), .. })
        | FromBroker::Exception(ExceptionResponse { exception: Some(thrown), .. }) =
            codec.decode(frame).expect("a sound frame")
        {
            // The connection and the engine must agree on what is unacknowledged.
            assert!(!thrown.message.is_some_and(|text| text.contains("unknown delivery tag")));
        }
    }
}
