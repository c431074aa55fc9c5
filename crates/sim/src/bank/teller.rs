//! One connection with one channel and one consumer, and what it makes of each event.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use waybill_model::{
    ChannelId, Command, ConsumerId, Delivery, DeliveryTag, Error, Event, GroupId, Reply, Request,
};

use super::books::{ActionId, Books, Fate, Name};
use crate::body::Serial;
use crate::rules::Overflow;
use crate::subscription::Subscription;
use crate::verdict::{Verdict, ensure};
use crate::{Reached, Tally};

pub const CHANNEL: ChannelId = ChannelId(1);
pub const CONSUMER: ConsumerId = ConsumerId(1);

#[derive(Default)]
pub struct Teller {
    /// No two open connections have the same, and each has groups of its own to send.
    pub desk: u64,
    pub queue: Name,
    /// Of its queue, before it began to consume.
    pub deletions: u32,
    pub subscription: Subscription,
    pub is_consuming: bool,
    /// For the next input.
    pub commands: Vec<Command>,
    pub credit_bytes: usize,
    pub awaited: VecDeque<Awaited>,
    pub unconfirmed: VecDeque<Serial>,
    /// Each with its group.
    pub held: BTreeMap<DeliveryTag, (Serial, Option<GroupId>)>,
    /// Acknowledgements that are on disk once its close is answered.
    pub unsynced: Vec<ActionId>,
    pub is_closing: bool,
    pub is_closed: bool,
    /// They came during a commit, whose failure would mean that they have gone back already.
    in_doubt: Vec<Delivery>,
    seen: BTreeMap<GroupId, BTreeSet<Serial>>,
}

#[derive(Debug)]
pub enum Awaited {
    Anything,
    Commit(ActionId),
    Prepare(ActionId),
    CommitPrepared(ActionId),
    RollbackPrepared(ActionId),
    /// It publishes too, so a full disk can close the channel.
    Rollback,
    /// The fates when it was asked for.
    List(Vec<Fate>),
}

pub fn branch_of(action: ActionId) -> Vec<u8> {
    action.to_le_bytes().into()
}

pub fn action_of(branch: &[u8]) -> ActionId {
    ActionId::from_le_bytes(branch.try_into().expect("it was named after an action"))
}

impl Teller {
    pub fn request(&mut self, request: Request, awaited: Awaited) {
        self.awaited.push_back(awaited);
        self.commands.push(Command::request(CHANNEL, request));
    }

    /// It may send nothing but a close.
    pub fn is_waiting(&self) -> bool {
        self.is_in_doubt() || matches!(self.awaited.back(), Some(Awaited::CommitPrepared(_)))
    }

    /// Its channel may have been closed without its knowing.
    pub fn is_in_doubt(&self) -> bool {
        self.is_closing
            || matches!(
                self.awaited.back(),
                Some(Awaited::Commit(_) | Awaited::Prepare(_) | Awaited::Rollback)
            )
    }

    pub fn close(&mut self) {
        self.is_closing = true;
        self.commands.push(Command::Close);
    }

    /// Returns the deliveries that it now knows to be its own.
    pub fn receive(
        &mut self,
        event: Event,
        books: &mut Books,
        tally: &mut Tally,
    ) -> Verdict<Vec<Delivery>> {
        self.credit_bytes += event.credit_bytes();
        match event {
            Event::Deliver { delivery, .. } => {
                self.check_delivery(&delivery, books)?;
                self.in_doubt.extend((!self.subscription.browses).then_some(delivery));
            }
            Event::Confirmed { count, .. } => {
                for _ in 0..count {
                    let serial = self.unconfirmed.pop_front().ok_or("a stray confirm")?;
                    books.learn_done(books.transfers[serial].put, || {
                        format!("message {serial} is confirmed")
                    })?;
                }
            }
            Event::Refused { .. } => {
                let serial = self.unconfirmed.pop_front().ok_or("a stray refusal")?;
                let transfer = &books.transfers[serial];
                // It may live on as a dead letter, or have been sent twice.
                if books.queues[transfer.home].overflow != Overflow::RefuseAndDeadLetter
                    && transfer.message.envelope().duplicate_id.is_none()
                {
                    books.learn_undone(transfer.put, || format!("message {serial} is refused"))?;
                }
            }
            Event::Reply { reply, .. } => self.receive_reply(*reply, books)?,
            Event::ChannelFailed { error, .. } => {
                ensure!(
                    self.is_in_doubt() && matches!(*error, Error::DiskFull | Error::QueueFull(_)),
                    "a channel fails: {error}"
                );
                if let Some(Awaited::Commit(id) | Awaited::Prepare(id)) = self.awaited.pop_back() {
                    books.learn_undone(id, || format!("it fails with: {error}"))?;
                }
                if !self.is_closing {
                    self.close();
                }
            }
            Event::Cancelled { .. } => self.is_consuming = false,
            Event::Closed => {
                let was_committing = matches!(self.awaited.back(), Some(Awaited::Commit(_)));
                tally.extend(was_committing.then_some(Reached::ClosedDuringCommit));
                self.unsynced.iter().for_each(|&id| books.actions[id].fate = Fate::Done);
                self.is_closed = true;
            }
            Event::Blocked | Event::Unblocked => {}
            Event::Returned { .. }
            | Event::Notice { .. }
            | Event::Failed { .. }
            | Event::Drained { .. }
            | Event::Concluded { .. } => {
                return Err(format!("nothing asked for {event:?}"));
            }
        }
        Ok(if self.is_in_doubt() { Vec::new() } else { std::mem::take(&mut self.in_doubt) })
    }

    fn receive_reply(&mut self, reply: Reply, books: &mut Books) -> Verdict {
        let answered = || "it is answered".to_owned();
        match (self.awaited.pop_front().ok_or("a stray reply")?, reply) {
            (Awaited::Commit(id) | Awaited::CommitPrepared(id), _) => {
                books.learn_done(id, answered)?
            }
            (Awaited::RollbackPrepared(id), _) => books.learn_undone(id, answered)?,
            (Awaited::Prepare(id), _) => books.learn_prepared(id),
            (Awaited::List(fates), Reply::Prepared(branches)) => {
                let listed: BTreeSet<_> =
                    branches.iter().map(|branch| action_of(&branch.0)).collect();
                for (id, fate) in fates.into_iter().enumerate() {
                    match (fate, listed.contains(&id)) {
                        (Fate::Preparing, true) => books.learn_prepared(id),
                        (Fate::Prepared | Fate::CommittingPrepared, true) => {}
                        (fate, true) => {
                            return Err(format!("branch {id} is listed while {fate:?}"));
                        }
                        (Fate::Prepared, false) => {
                            return Err(format!("branch {id} is not listed"));
                        }
                        (_, false) => {}
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// What holds for a delivery even if it has gone back since.
    fn check_delivery(&mut self, delivery: &Delivery, books: &mut Books) -> Verdict {
        let (serial, deaths) = books.identify(&delivery.message)?;
        books
            .learn_done(books.transfers[serial].put, || format!("message {serial} is delivered"))?;
        let (transfer, rules) = (&books.transfers[serial], &books.queues[self.queue]);
        let envelope = transfer.message.envelope();
        ensure!(
            self.subscription.selects(delivery.message.head()),
            "message {serial} is not selected"
        );
        ensure!(
            rules.delivery_limit.is_none_or(|limit| u64::from(delivery.returns) <= limit),
            "message {serial} is past its delivery limit"
        );
        if deaths > 0 {
            return Ok(());
        }
        ensure!(transfer.home == self.queue, "message {serial} has strayed into {}", self.queue);
        ensure!(envelope.due <= Some(books.latest_time), "message {serial} is early");
        if let Some(group) = envelope.group.filter(|_| transfer.is_in_order) {
            let seen = self.seen.entry(group).or_default();
            let is_late = seen.insert(serial) && seen.last() != Some(&serial);
            ensure!(
                !is_late,
                "message {serial} is reordered: its consumer has had {:?}",
                seen.last()
            );
        }
        Ok(())
    }
}
