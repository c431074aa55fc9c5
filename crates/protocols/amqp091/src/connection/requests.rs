//! Synchronous methods, as requests to the engine.

use std::sync::Arc;

use waybill_model::{
    BindingSpec, Consume, Error, ExchangeKind, ExchangeSpec, Limits, Prefetch, QueueSpec, Quoted,
    Request, Table,
};

use super::channel::{Answer, Channel, Ending};
use super::publish::{DIRECT_REPLY_TO, direct_reply_to_refused};
use crate::codec::{Method, RawTable};
use crate::exception::{Code, Exception};

/// A request, how to answer it, and whether the client said that it wants no answer.
type Translation = (Request, Answer, bool);

impl Channel {
    pub(super) fn translate(
        &mut self,
        method: Method<'_>,
        limits: &Limits,
    ) -> Result<Translation, Exception> {
        use Answer::Fixed;
        let table = |arguments: RawTable<'_>| arguments.decode(limits.max_nesting_depth);

        Ok(match method {
            Method::ChannelClose { .. } => {
                self.ending = Some(Ending::asked_for());
                (Request::CloseChannel, Answer::Closed, false)
            }
            Method::ChannelFlow { active: true } => {
                (Request::Barrier, Fixed(Method::ChannelFlowOk { active: true }), false)
            }
            // Left over from AMQP 0-8. Old clients ask, and the ticket means nothing.
            Method::AccessRequest { .. } => {
                (Request::Barrier, Fixed(Method::AccessRequestOk { ticket: 1 }), false)
            }
            Method::ConfirmSelect { no_wait } => {
                self.confirmed.get_or_insert(0);
                (Request::Barrier, Fixed(Method::ConfirmSelectOk), no_wait)
            }

            Method::ExchangeDeclare { exchange, passive: true, no_wait, .. } => {
                let request = Request::InspectExchange { name: name(exchange) };
                (request, Fixed(Method::ExchangeDeclareOk), no_wait)
            }
            Method::ExchangeDeclare {
                exchange,
                kind,
                durable,
                auto_delete,
                internal,
                no_wait,
                arguments,
                ..
            } => {
                let (name, kind, arguments) = (name(exchange), kind_of(kind)?, table(arguments)?);
                let spec = ExchangeSpec { name, kind, durable, auto_delete, internal, arguments };
                (Request::DeclareExchange(spec), Fixed(Method::ExchangeDeclareOk), no_wait)
            }
            Method::ExchangeDelete { exchange, if_unused, no_wait, .. } => {
                let request = Request::DeleteExchange { name: name(exchange), if_unused };
                (request, Fixed(Method::ExchangeDeleteOk), no_wait)
            }

            Method::QueueDeclare { queue: DIRECT_REPLY_TO, .. }
            | Method::BasicConsume { queue: DIRECT_REPLY_TO, .. } => {
                return Err(direct_reply_to_refused());
            }
            Method::QueueDeclare { queue, passive: true, no_wait, .. } => {
                self.last_queue = self.queue_name(queue)?;
                let request = Request::InspectQueue { name: self.last_queue.clone() };
                (request, Answer::Declared { server_named: false }, no_wait)
            }
            Method::QueueDeclare {
                queue,
                durable,
                exclusive,
                auto_delete,
                no_wait,
                arguments,
                ..
            } => {
                let (name, arguments) = (name(queue), table(arguments)?);
                let answer = Answer::Declared { server_named: name.is_empty() };
                self.last_queue.clone_from(&name);
                let spec = QueueSpec { name, durable, exclusive, auto_delete, arguments };
                (Request::DeclareQueue(spec), answer, no_wait)
            }
            Method::QueueBind { queue, exchange, routing_key, no_wait, arguments, .. } => {
                let binding = self.binding(queue, exchange, routing_key, table(arguments)?)?;
                (Request::Bind(binding), Fixed(Method::QueueBindOk), no_wait)
            }
            Method::QueueUnbind { queue, exchange, routing_key, arguments, .. } => {
                let binding = self.binding(queue, exchange, routing_key, table(arguments)?)?;
                (Request::Unbind(binding), Fixed(Method::QueueUnbindOk), false)
            }
            Method::QueuePurge { queue, no_wait, .. } => {
                (Request::PurgeQueue { name: self.queue_name(queue)? }, Answer::Purged, no_wait)
            }
            Method::QueueDelete { queue, if_unused, if_empty, no_wait, .. } => {
                let name = self.queue_name(queue)?;
                (Request::DeleteQueue { name, if_unused, if_empty }, Answer::Deleted, no_wait)
            }

            Method::BasicQos { prefetch_size: 0, prefetch_count, global } => {
                let scope = if global { Prefetch::WholeChannel } else { Prefetch::EachConsumer };
                (
                    Request::SetPrefetch(scope(prefetch_count.into())),
                    Fixed(Method::BasicQosOk),
                    false,
                )
            }
            Method::BasicConsume {
                queue,
                consumer_tag,
                no_local,
                no_ack,
                exclusive,
                no_wait,
                arguments,
                ..
            } => {
                let (queue, arguments) = (self.queue_name(queue)?, table(arguments)?);
                self.add_consumer(consumer_tag)?;
                let (consumer, auto_ack) = (self.last_consumer, no_ack);
                let consume = Consume { consumer, queue, auto_ack, exclusive, no_local, arguments };
                (Request::Consume(consume), Answer::Consuming(consumer), no_wait)
            }
            Method::BasicCancel { consumer_tag, no_wait } => {
                let consumer = self.consumers_by_tag.remove(consumer_tag);
                let answer = Answer::Cancelled { consumer, tag: consumer_tag.to_vec() };
                (consumer.map_or(Request::Barrier, Request::Cancel), answer, no_wait)
            }
            Method::BasicGet { queue, no_ack, .. } => (
                Request::Get { queue: self.queue_name(queue)?, auto_ack: no_ack },
                Answer::Get,
                false,
            ),
            Method::BasicRecover { requeue: true } => {
                (Request::Recover, Fixed(Method::BasicRecoverOk), false)
            }
            Method::BasicRecoverAsync { requeue: true } => {
                (Request::Recover, Fixed(Method::BasicRecoverOk), true)
            }

            _ => return Err(refuse(method)),
        })
    }

    /// An empty name means the queue that the channel declared last.
    fn queue_name(&self, queue: &str) -> Result<String, Exception> {
        match (queue, self.last_queue.as_str()) {
            ("", "") => Err(Code::NotFound.because("no previously declared queue")),
            ("", last) => Ok(last.to_owned()),
            _ => Ok(name(queue)),
        }
    }

    /// With no queue and no key, the key is the last queue's name too.
    fn binding(
        &self,
        queue: &str,
        exchange: &str,
        key: &[u8],
        arguments: Table,
    ) -> Result<BindingSpec, Exception> {
        let key = if queue.is_empty() && key.is_empty() { self.last_queue.as_bytes() } else { key };
        let (exchange, queue) = (name(exchange), self.queue_name(queue)?);
        Ok(BindingSpec { exchange, queue, key: key.to_vec(), arguments })
    }

    fn add_consumer(&mut self, tag: &[u8]) -> Result<(), Exception> {
        if self.consumers_by_tag.contains_key(tag) {
            return Err(Code::NotAllowed.because(format_args!(
                "attempt to reuse consumer tag {}",
                Quoted(&String::from_utf8_lossy(tag))
            )));
        }
        let mut tag: Arc<[u8]> = tag.into();
        self.last_consumer = self.last_consumer.next();
        if tag.is_empty() {
            tag = format!("amq.ctag-{:016x}-{}", self.nonce, self.last_consumer).as_bytes().into();
        }
        self.consumers_by_tag.insert(tag.clone(), self.last_consumer);
        self.consumer_tags.insert(self.last_consumer, tag);
        Ok(())
    }
}

/// RabbitMQ drops line breaks from names, so a name read from a file works with its newline.
fn name(name: &str) -> String {
    name.replace(['\r', '\n'], "")
}

fn kind_of(kind: &str) -> Result<ExchangeKind, Error> {
    ExchangeKind::from_name(kind)
        .ok_or_else(|| Error::Unsupported { what: "exchange type", name: kind.to_owned() })
}

fn refuse(method: Method<'_>) -> Exception {
    match method {
        Method::ChannelOpen { .. } => Code::ChannelError.because("second 'channel.open' seen"),
        Method::ChannelFlow { .. } => Exception::not_implemented("channel.flow with active=false"),
        Method::BasicQos { .. } => Exception::not_implemented("a prefetch_size other than 0"),
        Method::BasicRecover { .. } | Method::BasicRecoverAsync { .. } => {
            Exception::not_implemented("basic.recover with requeue=false")
        }
        Method::ExchangeBind { .. }
        | Method::ExchangeUnbind { .. }
        | Method::TxSelect
        | Method::TxCommit
        | Method::TxRollback => Exception::not_implemented(method.name()),
        _ => {
            let name = method.name();
            Code::CommandInvalid.because(format_args!("a client cannot send {name} on a channel"))
        }
    }
}
