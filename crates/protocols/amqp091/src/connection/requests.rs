//! Synchronous methods, as requests to the engine.

use std::sync::Arc;

use waybill_model::{
    BindingSpec, Consume, Destination, Error, ExchangeKind, ExchangeSpec, Limits, Prefetch,
    QueueSpec, Quoted, Request, Table, TransactionId,
};

use super::channel::{Answer, Channel, Ending};
use super::publish::{DIRECT_REPLY_TO, is_reply_address};
use crate::codec::{Method, RawTable};
use crate::exception::{Code, Exception};

/// A get from this and a queue's name answers with the queue's figures.
const STATUS_PREFIX: &str = "amq.status.";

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
            Method::ConfirmSelect { .. } if self.transaction.is_some() => {
                return Err(
                    Code::PreconditionFailed.because("cannot switch from tx to confirm mode")
                );
            }
            Method::ConfirmSelect { no_wait } => {
                self.confirmed.get_or_insert(0);
                (Request::Barrier, Fixed(Method::ConfirmSelectOk), no_wait)
            }

            Method::TxSelect if self.confirmed.is_some() => {
                return Err(
                    Code::PreconditionFailed.because("cannot switch from confirm to tx mode")
                );
            }
            Method::TxSelect => {
                self.transaction.get_or_insert_default();
                (Request::Barrier, Fixed(Method::TxSelectOk), false)
            }
            Method::TxCommit => {
                (Request::Commit(self.open_transaction()?), Answer::Committed, false)
            }
            Method::TxRollback => {
                (Request::Rollback(self.open_transaction()?), Fixed(Method::TxRollbackOk), false)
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
            Method::ExchangeBind {
                destination, source, routing_key, no_wait, arguments, ..
            } => {
                let binding = exchange_binding(destination, source, routing_key, table(arguments)?);
                (Request::Bind(binding), Fixed(Method::ExchangeBindOk), no_wait)
            }
            Method::ExchangeUnbind {
                destination, source, routing_key, no_wait, arguments, ..
            } => {
                let binding = exchange_binding(destination, source, routing_key, table(arguments)?);
                (Request::Unbind(binding), Fixed(Method::ExchangeUnbindOk), no_wait)
            }

            // Frameworks declare it to find out whether the broker has direct replies.
            Method::QueueDeclare { queue: DIRECT_REPLY_TO, no_wait, .. } => {
                DIRECT_REPLY_TO.clone_into(&mut self.last_queue);
                let declared =
                    Method::QueueDeclareOk { queue: DIRECT_REPLY_TO, messages: 0, consumers: 1 };
                (Request::Barrier, Fixed(declared), no_wait)
            }
            Method::QueueDeclare { queue, passive, no_wait, .. }
                if passive || is_reply_address(queue.as_bytes()) =>
            {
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
                let consume = Consume {
                    consumer,
                    tag: String::from_utf8_lossy(&self.consumer_tags[&consumer]).into(),
                    queue,
                    auto_ack,
                    exclusive,
                    no_local,
                    arguments,
                    ..Consume::default()
                };
                (self.consume(consume)?, Answer::Consuming(consumer), no_wait)
            }
            Method::BasicCancel { consumer_tag, no_wait } => {
                let consumer = self.consumers_by_tag.remove(consumer_tag);
                self.publish.replies.take_if(|replies| Some(replies.0) == consumer);
                let answer = Answer::Cancelled { consumer, tag: consumer_tag.to_vec() };
                (consumer.map_or(Request::Barrier, Request::Cancel), answer, no_wait)
            }
            Method::BasicGet { queue, no_ack, .. } => {
                (get(self.queue_name(queue)?, no_ack)?, Answer::Get, false)
            }
            Method::BasicRecover { requeue: true } => {
                (Request::Recover, Fixed(Method::BasicRecoverOk), false)
            }
            Method::BasicRecoverAsync { requeue: true } => {
                (Request::Recover, Fixed(Method::BasicRecoverOk), true)
            }

            _ => return Err(refuse(method)),
        })
    }

    /// The next transaction begins where this one ends, under the same id.
    fn open_transaction(&self) -> Result<TransactionId, Exception> {
        self.transaction
            .ok_or_else(|| Code::PreconditionFailed.because("channel is not transactional"))
    }

    fn consume(&mut self, consume: Consume) -> Result<Request, Exception> {
        if consume.queue != DIRECT_REPLY_TO {
            return Ok(Request::Consume(consume));
        }
        if !consume.auto_ack {
            return Err(Code::PreconditionFailed.because("reply consumer cannot acknowledge"));
        }
        if self.publish.replies.is_some() {
            return Err(Code::PreconditionFailed.because("reply consumer already set"));
        }
        let queue = format!("{DIRECT_REPLY_TO}.{:016x}-{}", self.nonce, consume.consumer);
        self.publish.replies = Some((consume.consumer, queue.clone()));
        Ok(Request::ConsumeReplies(Consume { queue, ..consume }))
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
        let (exchange, destination) = (name(exchange), Destination::Queue(self.queue_name(queue)?));
        Ok(BindingSpec { exchange, destination, key: key.to_vec(), arguments })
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

fn exchange_binding(destination: &str, source: &str, key: &[u8], arguments: Table) -> BindingSpec {
    let destination = Destination::Exchange(name(destination));
    BindingSpec { exchange: name(source), destination, key: key.to_vec(), arguments }
}

fn get(queue: String, auto_ack: bool) -> Result<Request, Exception> {
    match queue.strip_prefix(STATUS_PREFIX) {
        None => Ok(Request::Get { queue, auto_ack }),
        Some(name) if auto_ack => Ok(Request::QueueStatus { name: name.to_owned() }),
        Some(_) => {
            Err(Code::PreconditionFailed
                .because("a status cannot be acknowledged; get it with no-ack"))
        }
    }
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
        _ => {
            let name = method.name();
            Code::CommandInvalid.because(format_args!("a client cannot send {name} on a channel"))
        }
    }
}
