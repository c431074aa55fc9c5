//! From each request to the part of the engine that carries it out, and back to its reply.

use waybill_model::{ChannelId, Error, LogIndex, Operation, QueueSpec, Reply, Request};

use crate::queue::Purpose;
use crate::{ChannelKey, ConnectionKey, Engine};

impl Engine {
    pub(crate) fn handle_request(
        &mut self,
        connection: ConnectionKey,
        id: ChannelId,
        request: Request,
    ) {
        if request == Request::OpenChannel {
            return self.open_channel(connection, id);
        }
        let Some(channel) = self.channel_key(connection, id) else { return };
        if request == Request::CloseChannel {
            return self.close_channel(channel);
        }
        let waits_for_changes = request.is_about_stored_state();
        match self
            .check_request(connection, &request)
            .and_then(|()| self.begin_request(channel, request))
        {
            Ok(Some(reply)) if waits_for_changes => self.reply_once_stored(channel, reply),
            Ok(Some(reply)) => {
                self.outbox.reply(&mut self.channels[channel].address, LogIndex(0), reply)
            }
            Ok(None) => {}
            Err(error) => self.fail_channel(channel, Operation::Request, error),
        }
    }

    /// `None` if the request sends its own reply, now or later.
    fn begin_request(
        &mut self,
        channel: ChannelKey,
        request: Request,
    ) -> Result<Option<Reply>, Error> {
        match request {
            Request::Get { queue, auto_ack } => self.get(channel, &queue, auto_ack).map(|()| None),
            Request::DeleteQueue { name, if_unused, if_empty } => {
                self.delete_queue(channel, &name, if_unused, if_empty).map(|()| None)
            }
            Request::Sync => {
                let channel = &mut self.channels[channel];
                self.outbox.reply(&mut channel.address, channel.last_write, Reply::Done);
                Ok(None)
            }
            Request::Read(read) => {
                self.begin_read(channel, read);
                Ok(None)
            }
            Request::Commit(id) => self.commit(channel, id).map(|()| None),
            Request::Prepare { transaction, branch } => {
                self.prepare(channel, transaction, branch).map(|()| None)
            }
            Request::CommitPrepared { branch } => {
                self.commit_prepared(channel, branch).map(|()| None)
            }
            Request::Branch { name, step } => self.take_step(channel, name, step).map(|()| None),
            request => self.answer(channel, request).map(Some),
        }
    }

    /// Two clients may declare one thing at once. Neither may hear of it before it is on disk.
    pub(crate) fn reply_once_stored(&mut self, channel: ChannelKey, reply: Reply) {
        let after = self.cx.log.last_change_index();
        self.outbox.reply(&mut self.channels[channel].address, after, reply);
    }

    /// For the requests whose answers are known at once.
    pub(crate) fn answer(&mut self, channel: ChannelKey, request: Request) -> Result<Reply, Error> {
        let connection = self.channels[channel].connection;
        match request {
            Request::DeclareQueue(spec) => return self.declare_queue(connection, spec),
            Request::EnsureQueue(spec) => return self.ensure_queue(connection, spec),
            Request::DeclareSubscription(spec) => {
                return self.declare_subscription(connection, spec);
            }
            Request::Move(wanted) => return self.move_in(channel, wanted),
            Request::InspectQueue { name } => return self.inspect_queue(connection, &name),
            Request::OutlineQueue { name } => return self.outline_queue(connection, &name),
            Request::PurgeQueue { name } => return self.purge_queue(connection, &name),
            Request::ReleaseReserved { queue } => {
                let messages = self.release_reserved(self.accessible_queue(connection, &queue)?);
                return Ok(Reply::Removed { messages });
            }
            Request::QueueStatus { name } => {
                let key = self.accessible_queue(connection, &name)?;
                return Ok(Reply::Status(self.status_of(key).into()));
            }
            Request::ListPrepared => return Ok(self.list_prepared(connection)),
            Request::Rollback(id) => self.rollback(channel, id),
            Request::Join { transaction, branch } => self.join(channel, transaction, branch)?,
            Request::DeclareReplies { name } => {
                let spec = QueueSpec { name, ..QueueSpec::default() };
                self.declare_replies(connection, spec, Purpose::Temporary)?;
            }
            Request::ConsumeMatching(consume) => self.consume_matching(channel, consume)?,

            Request::SurviveErrors => self.channels[channel].survives_errors = true,
            Request::RequireDurability => self.channels[channel].requires_durability = true,
            Request::RefuseSingly => self.channels[channel].refuses_singly = true,
            Request::DeclareExchange(spec) => self.declare_exchange(spec)?,
            Request::InspectExchange { name } => self.exchange(&name).map(drop)?,
            Request::DeleteExchange { name, if_unused } => {
                self.delete_exchange(&name, if_unused)?
            }
            Request::Bind(spec) => self.bind(connection, spec)?,
            Request::Rebind(spec) => self.rebind(connection, spec)?,
            Request::Unbind(spec) => self.unbind(connection, spec)?,
            Request::Consume(consume) => self.consume(channel, &consume)?,
            Request::ConsumeReplies(consume) => self.consume_replies(channel, &consume)?,
            Request::Cancel(consumer) => self.cancel(channel, consumer),
            Request::SetPrefetch(prefetch) => self.set_prefetch(channel, prefetch),
            Request::FailOnRefusal => self.channels[channel].fails_on_refusal = true,
            Request::PublishToAllOrFail => {
                let channel = &mut self.channels[channel];
                (channel.fails_on_refusal, channel.publishes_to_all_or_none) = (true, true);
            }
            Request::Recover => self.requeue_all(channel),
            Request::SetPaused { queue, paused } => {
                self.set_paused(self.accessible_queue(connection, &queue)?, paused)
            }
            Request::SetOwner { queue, owner } => {
                self.set_owner(self.accessible_queue(connection, &queue)?, owner)?
            }
            Request::SetPolicy(policy) => self.set_policy(policy)?,
            Request::ClearPolicy { name } => self.clear_policy(&name)?,
            Request::Barrier => {}
            Request::Sync
            | Request::OpenChannel
            | Request::CloseChannel
            | Request::Get { .. }
            | Request::Read(_)
            | Request::DeleteQueue { .. }
            | Request::Commit(_)
            | Request::Prepare { .. }
            | Request::Branch { .. }
            | Request::CommitPrepared { .. } => {
                let name = format!("{request:?}");
                return Err(Error::Unsupported { what: "a service's request", name });
            }
        }
        Ok(Reply::Done)
    }
}
