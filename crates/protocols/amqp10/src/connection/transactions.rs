//! The coordinator (part 4). A transaction belongs to the whole connection.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::{ChannelId, Command, Effects, Error, Request, Tags, Time, TransactionId};

use super::link::Link;
use super::outcomes::Manner;
use super::session::SessionNumber;
use super::settle::Retirement;
use super::{Amqp10Connection, MAIN};
use crate::codec::messaging::{Control, Declared, Discharge, State};
use crate::fault::Fault;

const REVISITS_FOR_EACH: u64 = 64;

#[derive(Default)]
pub struct Transactions {
    open: BTreeMap<TransactionId, Transaction>,
    /// Each has a channel of its own, since the engine may answer it after later requests.
    commits: BTreeMap<ChannelId, Commit>,
    last: TransactionId,
    spare_revisits: u64,
}

struct Transaction {
    coordinator: ChannelId,
    /// The deliveries whose outcomes it has.
    retired: Vec<(SessionNumber, u32)>,
    /// The links that have begun a delivery in it, and not finished that.
    unfinished: BTreeSet<ChannelId>,
    /// Why it can only be rolled back.
    doom: Option<String>,
}

struct Commit {
    id: TransactionId,
    transaction: Transaction,
    discharge: (u32, Manner),
    is_channel_open: bool,
}

impl Transactions {
    pub fn open(&self, txn_id: &[u8]) -> Result<TransactionId, Fault> {
        let id = txn_id.try_into().map(|bytes| TransactionId(u32::from_be_bytes(bytes)));
        id.ok().filter(|id| self.open.contains_key(id)).ok_or(Fault::UnknownTransaction)
    }

    pub fn involve(&mut self, id: TransactionId, session: SessionNumber, delivery: u32) {
        self.open.entry(id).and_modify(|transaction| transaction.retired.push((session, delivery)));
        self.spare_revisits += REVISITS_FOR_EACH;
    }

    /// A sender that has not waited for its outcomes must not commit without one of its messages.
    pub fn doom(&mut self, id: TransactionId, why: &Fault) {
        if let Some(Transaction { doom: doom @ None, .. }) = self.open.get_mut(&id) {
            *doom = Some(why.to_string());
        }
    }

    pub fn note_progress(&mut self, id: TransactionId, link: ChannelId, is_finished: bool) {
        if let Some(Transaction { unfinished, .. }) = self.open.get_mut(&id) {
            if is_finished {
                unfinished.remove(&link)
            } else {
                unfinished.insert(link)
            };
        }
    }

    /// A delivery stays in the way of dispositions until its transaction ends, and one small frame
    /// can name a million of them.
    pub fn note_revisit(&mut self) -> Result<(), Fault> {
        let fault = Fault::OutOfOrder("dispositions keep naming deliveries that have outcomes");
        self.spare_revisits = self.spare_revisits.checked_sub(1).ok_or(fault)?;
        Ok(())
    }

    pub fn doom_named(&mut self, txn_id: &[u8], why: &Fault) {
        self.open(txn_id).into_iter().for_each(|id| self.doom(id, why));
    }

    pub fn is_committing_on(&self, channel: ChannelId) -> bool {
        self.commits.contains_key(&channel)
    }

    fn new_id(&mut self) -> TransactionId {
        self.last = self.last.next_free(|id| self.open.contains_key(&id));
        self.last
    }
}

impl Amqp10Connection {
    /// An error is the outcome of the delivery that has brought it.
    pub(super) fn take_control(
        &mut self,
        coordinator: ChannelId,
        delivery @ (id, manner): (u32, Manner),
        control: &Control<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        match control {
            _ if manner.is_settled => {
                Err(Fault::OutOfOrder("a declare or a discharge cannot be sent settled"))
            }
            Control::Declare(declare) if !declare.global_id.is_null() => {
                Err(Fault::Unsupported("a distributed transaction".into()))
            }
            Control::Declare(_) => {
                let txn_id = &self.declare(coordinator, effects)?.0.to_be_bytes();
                self.write_outcome(
                    coordinator,
                    (id, 1),
                    manner,
                    State::Declared(Declared { txn_id }),
                    effects,
                );
                Ok(())
            }
            Control::Discharge(discharge) => {
                self.discharge(coordinator, delivery, discharge, effects)
            }
        }
    }

    fn declare(
        &mut self,
        coordinator: ChannelId,
        effects: &mut Effects,
    ) -> Result<TransactionId, Fault> {
        let (transactions, limit) =
            (&mut self.transactions, self.limits.max_transactions_per_channel);
        if !limit.allows((transactions.open.len() + transactions.commits.len()) as u64 + 1) {
            return Err(Error::TooMany { what: "open transactions", limit }.into());
        }
        let id = transactions.new_id();
        transactions.open.insert(
            id,
            Transaction {
                coordinator,
                retired: Vec::new(),
                unfinished: BTreeSet::new(),
                doom: None,
            },
        );
        effects
            .commands
            .push(Command::request(MAIN, Request::Join { transaction: id, branch: None }));
        Ok(id)
    }

    fn discharge(
        &mut self,
        coordinator: ChannelId,
        discharge: (u32, Manner),
        asked: &Discharge<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let id = self.transactions.open(asked.txn_id)?;
        let transaction = self
            .transactions
            .open
            .extract_if(id..=id, |_, it| it.coordinator == coordinator)
            .next();
        let (_, mut transaction) = transaction.ok_or(Fault::UnknownTransaction)?;

        if !transaction.unfinished.is_empty() {
            transaction
                .doom
                .get_or_insert_with(|| "one of its messages has not arrived whole".into());
        }
        if let (None, false) = (&transaction.doom, asked.fail) {
            let channel = self.new_channel();
            effects.commands.extend(
                [Request::OpenChannel, Request::Commit(id)].map(|it| Command::request(channel, it)),
            );
            self.transactions
                .commits
                .insert(channel, Commit { id, transaction, discharge, is_channel_open: false });
            return Ok(());
        }
        self.roll_back(id, &transaction, effects);
        transaction
            .doom
            .take()
            .filter(|_| !asked.fail)
            .map_or(Ok(()), |cause| Err(Fault::RolledBack(cause)))?;
        self.write_outcome(coordinator, (discharge.0, 1), discharge.1, State::ACCEPTED, effects);
        Ok(())
    }

    pub(super) fn take_commit_answer(
        &mut self,
        channel: ChannelId,
        result: Result<(), Error>,
        now: Time,
        effects: &mut Effects,
    ) {
        let is_last = |_: &_, commit: &mut Commit| {
            std::mem::replace(&mut commit.is_channel_open, true) || result.is_err()
        };
        let Some((_, commit)) =
            self.transactions.commits.extract_if(channel..=channel, is_last).next()
        else {
            return;
        };
        let Commit { id, transaction, discharge, .. } = commit;
        match result {
            Ok(()) => self.conclude(id, &transaction, true, effects),
            Err(_) => self.roll_back(id, &transaction, effects),
        }
        effects.commands.push(Command::request(channel, Request::CloseChannel));
        let result = result.map_err(|error| Fault::RolledBack(error.to_string()));
        self.answer(transaction.coordinator, (discharge.0, 1), discharge.1, result, now, effects);
    }

    pub(super) fn roll_back_all_of(&mut self, coordinator: ChannelId, effects: &mut Effects) {
        let own = self.transactions.open.extract_if(.., |_, it| it.coordinator == coordinator);
        for (id, transaction) in Vec::from_iter(own) {
            self.roll_back(id, &transaction, effects);
        }
    }

    fn roll_back(&mut self, id: TransactionId, transaction: &Transaction, effects: &mut Effects) {
        effects.commands.push(Command::request(MAIN, Request::Rollback(id)));
        self.conclude(id, transaction, false, effects);
    }

    /// Section 4.4.4: after a rollback the receiver still has what it has not settled, and the rest
    /// gets the default outcome.
    fn conclude(
        &mut self,
        id: TransactionId,
        transaction: &Transaction,
        is_committed: bool,
        effects: &mut Effects,
    ) {
        for &(number, delivery_id) in &transaction.retired {
            let Some(session) = self.sessions.get(number) else { continue };
            let Some(sent) = session.sent.get_mut(&delivery_id) else { continue };
            let Some(Retirement { verdict, is_settled, .. }) =
                sent.retirement.take_if(|it| it.transaction == id)
            else {
                continue;
            };
            let (channel, tags) = (sent.channel, Tags::One(sent.delivery));
            let Some(outgoing) = self.links.get_mut(&channel).and_then(Link::outgoing) else {
                continue;
            };
            match (is_committed, is_settled) {
                (false, false) => continue,
                (false, true) if !outgoing.browses => {
                    effects.commands.push(Command::Settle {
                        channel,
                        tags,
                        outcome: outgoing.default_outcome,
                        transaction: None,
                    });
                }
                (true, false) => {
                    session.write_settlement((delivery_id, delivery_id), verdict, effects)
                }
                _ => {}
            }
            session.sent.remove(&delivery_id);
            outgoing.unsettled -= 1;
        }
    }
}
