//! Every method of AMQP 0-9-1 and of RabbitMQ's extensions, declared once for both directions.

use super::wire::{Reader, Writer};
use super::{DecodeError, Long, RawTable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MethodId {
    pub class: u16,
    pub method: u16,
}

macro_rules! methods {
    ($($class:literal, $method:literal, $name:literal =>
        $variant:ident $({ $($field:ident: $type:ty),* })?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Method<'a> {
            $($variant $({ $($field: $type),* })?,)*
        }

        impl<'a> Method<'a> {
            /// Reads a method frame's payload.
            #[inline]
            pub fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
                let mut reader = Reader::new(payload);
                let method = match (reader.read()?, reader.read()?) {
                    $(($class, $method) => Self::$variant $({ $($field: reader.read()?),* })?,)*
                    (class, method) => {
                        return Err(DecodeError::UnknownMethod(MethodId { class, method }));
                    }
                };
                reader.finish()?;
                Ok(method)
            }

            // Callers name one variant, so inlining leaves one arm of the match.
            #[inline(always)]
            pub(super) fn encode(&self, out: &mut Vec<u8>) {
                let mut writer = Writer::new(out);
                writer.write(self.id().class).write(self.id().method);
                match *self {
                    $(Self::$variant $({ $($field),* })? => { $($(writer.write($field);)*)? })*
                }
            }

            #[inline(always)]
            pub fn id(&self) -> MethodId {
                match self {
                    $(Self::$variant { .. } => MethodId { class: $class, method: $method },)*
                }
            }

            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                }
            }
        }
    };
}

methods! {
    10, 10, "connection.start" => ConnectionStart {
        major: u8, minor: u8, properties: RawTable<'a>, mechanisms: Long<'a>, locales: Long<'a> };
    10, 11, "connection.start-ok" => ConnectionStartOk {
        properties: RawTable<'a>, mechanism: &'a str, response: Long<'a>, locale: &'a [u8] };
    10, 20, "connection.secure" => ConnectionSecure { challenge: Long<'a> };
    10, 21, "connection.secure-ok" => ConnectionSecureOk { response: Long<'a> };
    10, 30, "connection.tune" => ConnectionTune {
        channel_max: u16, frame_max: u32, heartbeat: u16 };
    10, 31, "connection.tune-ok" => ConnectionTuneOk {
        channel_max: u16, frame_max: u32, heartbeat: u16 };
    10, 40, "connection.open" => ConnectionOpen {
        virtual_host: &'a str, reserved: &'a [u8], insist: bool };
    10, 41, "connection.open-ok" => ConnectionOpenOk { reserved: &'a [u8] };
    10, 50, "connection.close" => ConnectionClose {
        code: u16, text: &'a [u8], class: u16, method: u16 };
    10, 51, "connection.close-ok" => ConnectionCloseOk;
    10, 60, "connection.blocked" => ConnectionBlocked { reason: &'a str };
    10, 61, "connection.unblocked" => ConnectionUnblocked;
    10, 70, "connection.update-secret" => ConnectionUpdateSecret {
        secret: Long<'a>, reason: &'a [u8] };
    10, 71, "connection.update-secret-ok" => ConnectionUpdateSecretOk;

    20, 10, "channel.open" => ChannelOpen { reserved: &'a [u8] };
    20, 11, "channel.open-ok" => ChannelOpenOk { reserved: Long<'a> };
    20, 20, "channel.flow" => ChannelFlow { active: bool };
    20, 21, "channel.flow-ok" => ChannelFlowOk { active: bool };
    20, 40, "channel.close" => ChannelClose { code: u16, text: &'a [u8], class: u16, method: u16 };
    20, 41, "channel.close-ok" => ChannelCloseOk;

    30, 10, "access.request" => AccessRequest { realm: &'a [u8], rights: u8 };
    30, 11, "access.request-ok" => AccessRequestOk { ticket: u16 };

    40, 10, "exchange.declare" => ExchangeDeclare {
        ticket: u16, exchange: &'a str, kind: &'a str, passive: bool, durable: bool,
        auto_delete: bool, internal: bool, no_wait: bool, arguments: RawTable<'a> };
    40, 11, "exchange.declare-ok" => ExchangeDeclareOk;
    40, 20, "exchange.delete" => ExchangeDelete {
        ticket: u16, exchange: &'a str, if_unused: bool, no_wait: bool };
    40, 21, "exchange.delete-ok" => ExchangeDeleteOk;
    40, 30, "exchange.bind" => ExchangeBind {
        ticket: u16, destination: &'a str, source: &'a str, routing_key: &'a [u8], no_wait: bool,
        arguments: RawTable<'a> };
    40, 31, "exchange.bind-ok" => ExchangeBindOk;
    40, 40, "exchange.unbind" => ExchangeUnbind {
        ticket: u16, destination: &'a str, source: &'a str, routing_key: &'a [u8], no_wait: bool,
        arguments: RawTable<'a> };
    40, 51, "exchange.unbind-ok" => ExchangeUnbindOk;

    50, 10, "queue.declare" => QueueDeclare {
        ticket: u16, queue: &'a str, passive: bool, durable: bool, exclusive: bool,
        auto_delete: bool, no_wait: bool, arguments: RawTable<'a> };
    50, 11, "queue.declare-ok" => QueueDeclareOk { queue: &'a str, messages: u32, consumers: u32 };
    50, 20, "queue.bind" => QueueBind {
        ticket: u16, queue: &'a str, exchange: &'a str, routing_key: &'a [u8], no_wait: bool,
        arguments: RawTable<'a> };
    50, 21, "queue.bind-ok" => QueueBindOk;
    50, 30, "queue.purge" => QueuePurge { ticket: u16, queue: &'a str, no_wait: bool };
    50, 31, "queue.purge-ok" => QueuePurgeOk { messages: u32 };
    50, 40, "queue.delete" => QueueDelete {
        ticket: u16, queue: &'a str, if_unused: bool, if_empty: bool, no_wait: bool };
    50, 41, "queue.delete-ok" => QueueDeleteOk { messages: u32 };
    50, 50, "queue.unbind" => QueueUnbind {
        ticket: u16, queue: &'a str, exchange: &'a str, routing_key: &'a [u8],
        arguments: RawTable<'a> };
    50, 51, "queue.unbind-ok" => QueueUnbindOk;

    60, 10, "basic.qos" => BasicQos { prefetch_size: u32, prefetch_count: u16, global: bool };
    60, 11, "basic.qos-ok" => BasicQosOk;
    60, 20, "basic.consume" => BasicConsume {
        ticket: u16, queue: &'a str, consumer_tag: &'a [u8], no_local: bool, no_ack: bool,
        exclusive: bool, no_wait: bool, arguments: RawTable<'a> };
    60, 21, "basic.consume-ok" => BasicConsumeOk { consumer_tag: &'a [u8] };
    60, 30, "basic.cancel" => BasicCancel { consumer_tag: &'a [u8], no_wait: bool };
    60, 31, "basic.cancel-ok" => BasicCancelOk { consumer_tag: &'a [u8] };
    60, 40, "basic.publish" => BasicPublish {
        ticket: u16, exchange: &'a [u8], routing_key: &'a [u8], mandatory: bool, immediate: bool };
    60, 50, "basic.return" => BasicReturn {
        code: u16, text: &'a str, exchange: &'a [u8], routing_key: &'a [u8] };
    60, 60, "basic.deliver" => BasicDeliver {
        consumer_tag: &'a [u8], delivery_tag: u64, redelivered: bool, exchange: &'a [u8],
        routing_key: &'a [u8] };
    60, 70, "basic.get" => BasicGet { ticket: u16, queue: &'a str, no_ack: bool };
    60, 71, "basic.get-ok" => BasicGetOk {
        delivery_tag: u64, redelivered: bool, exchange: &'a [u8], routing_key: &'a [u8],
        messages: u32 };
    60, 72, "basic.get-empty" => BasicGetEmpty { reserved: &'a [u8] };
    60, 80, "basic.ack" => BasicAck { delivery_tag: u64, multiple: bool };
    60, 90, "basic.reject" => BasicReject { delivery_tag: u64, requeue: bool };
    60, 100, "basic.recover-async" => BasicRecoverAsync { requeue: bool };
    60, 110, "basic.recover" => BasicRecover { requeue: bool };
    60, 111, "basic.recover-ok" => BasicRecoverOk;
    60, 120, "basic.nack" => BasicNack { delivery_tag: u64, multiple: bool, requeue: bool };

    85, 10, "confirm.select" => ConfirmSelect { no_wait: bool };
    85, 11, "confirm.select-ok" => ConfirmSelectOk;

    90, 10, "tx.select" => TxSelect;
    90, 11, "tx.select-ok" => TxSelectOk;
    90, 20, "tx.commit" => TxCommit;
    90, 21, "tx.commit-ok" => TxCommitOk;
    90, 30, "tx.rollback" => TxRollback;
    90, 31, "tx.rollback-ok" => TxRollbackOk;
}

impl MethodId {
    pub(crate) const CONNECTION_OPEN: Self = Self { class: 10, method: 40 };
    pub(crate) const CHANNEL_OPEN: Self = Self { class: 20, method: 10 };
    pub(crate) const BASIC_PUBLISH: Self = Self { class: 60, method: 40 };
    pub(crate) const BASIC_ACK: Self = Self { class: 60, method: 80 };

    /// The id at the front of a method frame's payload, for an error about the rest of it.
    pub(crate) fn of_payload(payload: &[u8]) -> Self {
        let mut reader = Reader::new(payload);
        Self { class: reader.read().unwrap_or(0), method: reader.read().unwrap_or(0) }
    }
}
