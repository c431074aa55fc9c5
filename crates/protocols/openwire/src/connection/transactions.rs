//! What local transactions and XA branches have in common, and the end of a local one.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use waybill_model::{self as model, ChannelId, Effects, Error, Request, Time};

use super::OpenWireConnection;
use super::answers::{Awaited, MAIN};
use super::consumers::Consumers;
use super::failover::Continuity;
use super::held::Ending;
use super::xa::Step;
use crate::codec::commands::{Header, TransactionInfo};
use crate::codec::identifiers::TransactionId;
use crate::fault::{Doom, Fault, XaCode};

const NOT_BEGUN: &str = "the transaction has not been begun, or has ended";

#[derive(Default)]
pub struct Transactions {
    by_name: FxHashMap<Arc<TransactionId>, Transaction>,
    /// How many may have a `Continuity`.
    watched: usize,
    last: model::TransactionId,
}

pub struct Transaction {
    id: model::TransactionId,
    pub state: State,
    /// Those whose messages it has acknowledged.
    pub consumers: SmallVec<[ChannelId; 2]>,
    /// If it may have been replayed, and may have had acknowledgements before that.
    continuity: Option<Continuity>,
}

pub enum State {
    /// An XA branch has a deadline.
    Open(Option<Time>),
    /// The engine has rolled it back, and the client has yet to ask.
    Doomed(Doom),
    Deciding,
    Prepared,
}

impl Transactions {
    pub fn get(&mut self, name: &TransactionId) -> Option<&mut Transaction> {
        self.by_name.get_mut(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<TransactionId>, &Transaction)> {
        self.by_name.iter()
    }

    pub fn name_of(&self, id: model::TransactionId) -> Option<Arc<TransactionId>> {
        self.iter().find(|(_, transaction)| transaction.id == id).map(|(name, _)| name.clone())
    }

    #[inline]
    pub fn open_id(&self, name: &TransactionId) -> Result<model::TransactionId, Fault> {
        let transaction = self.by_name.get(name).ok_or(Fault::OutOfOrder(NOT_BEGUN))?;
        match &transaction.state {
            State::Open(_) => Ok(transaction.id),
            State::Doomed(doom) => Err(Fault::RolledBack(doom.clone())),
            State::Deciding | State::Prepared => {
                Err(Fault::OutOfOrder("the transaction is being decided"))
            }
        }
    }

    /// Like `open_id`, for an acknowledgement on that channel.
    #[inline]
    pub fn involve(
        &mut self,
        name: &TransactionId,
        consumer: ChannelId,
    ) -> Result<model::TransactionId, Fault> {
        let id = self.open_id(name)?;
        if let Some(transaction) = self.get(name).filter(|it| !it.consumers.contains(&consumer)) {
            transaction.consumers.push(consumer);
        }
        Ok(id)
    }

    #[inline]
    pub fn note_command(&mut self, command: i32) {
        if self.watched > 0 {
            let watched = self.by_name.values_mut().filter_map(|it| it.continuity.as_mut());
            self.watched = watched.map(|continuity| continuity.note(command)).count();
        }
    }

    /// The engine remembers it too. A client replays, for ever, each branch that it had only joined.
    fn drop_lost_branch(&mut self) -> bool {
        let lost = self.iter().filter(|(name, it)| {
            matches!((&***name, &it.state), (TransactionId::Xa(_), State::Doomed(_)))
        });
        let oldest = lost.min_by_key(|(_, it)| it.id).map(|(name, _)| name.clone());
        oldest.and_then(|name| self.by_name.remove(&name)).is_some()
    }

    fn new_id(&mut self) -> model::TransactionId {
        self.last = self.last.next_free(|id| self.name_of(id).is_some());
        self.last
    }
}

impl OpenWireConnection {
    pub(super) fn transact(
        &mut self,
        info: TransactionInfo,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let TransactionInfo { header, transaction, verb, .. } = info;
        if verb == TransactionInfo::RECOVER {
            self.channels.ask(MAIN, Request::ListPrepared, Awaited::Recovery(header), effects);
            return Ok(());
        }
        let name = transaction.ok_or(Fault::Missing("transaction id"))?;
        self.failover.may_be_replaying &= verb != TransactionInfo::COMMIT_ONE_PHASE;
        match (&*name, verb) {
            (TransactionId::Xa(xid), _) => {
                self.transact_xa(header, (&name, xid), verb, now, effects).map_err(Fault::into_xa)
            }
            (_, TransactionInfo::BEGIN) => {
                self.begin(header, &name, None, effects)?;
                self.respond(header, Ok(()), effects);
                Ok(())
            }
            (_, TransactionInfo::COMMIT_ONE_PHASE) => {
                self.check_continuity(&name, effects);
                let id = self
                    .transactions
                    .open_id(&name)
                    .inspect_err(|_| self.forget_if_doomed(&name))?;
                self.decide(header, &name, Step::CommitLocal, Request::Commit(id), effects);
                Ok(())
            }
            (_, TransactionInfo::ROLLBACK) => {
                self.doom(&name, Doom::because("the client has asked for that"), effects);
                self.forget_if_doomed(&name);
                self.channels.ask(MAIN, Request::Barrier, Awaited::response_to(header), effects);
                Ok(())
            }
            _ => Err(Fault::OutOfOrder("a local transaction is begun, committed or rolled back")),
        }
    }

    /// Does nothing if it has been begun. `branch` is its name and its deadline, if it is one.
    pub(super) fn begin(
        &mut self,
        header: Header,
        name: &Arc<TransactionId>,
        branch: Option<(Vec<u8>, Time)>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let (transactions, limit) =
            (&mut self.transactions, self.limits.max_transactions_per_channel);
        if transactions.by_name.contains_key(name) {
            return Ok(());
        }
        let ((branch, deadline), id) = (branch.unzip(), transactions.new_id());
        self.channels.ask(
            MAIN,
            Request::Join { transaction: id, branch },
            Awaited::Nothing,
            effects,
        );
        if !limit.allows(transactions.by_name.len() as u64 + 1) && !transactions.drop_lost_branch()
        {
            // Or the branch's other members would commit without this one's part.
            self.channels.ask(MAIN, Request::Rollback(id), Awaited::Nothing, effects);
            return Err(Error::TooMany { what: "open transactions", limit }.into());
        }
        let is_watched = self.failover.may_be_replaying && self.consumers.any_takes_messages();
        let continuity = is_watched.then(|| Continuity::since(header.id));
        transactions.watched += usize::from(is_watched);
        let transaction = Transaction {
            id,
            state: State::Open(deadline),
            consumers: SmallVec::new(),
            continuity,
        };
        transactions.by_name.insert(name.clone(), transaction);
        Ok(())
    }

    /// Call when all its acknowledgements have been sent.
    pub(super) fn check_continuity(&mut self, name: &TransactionId, effects: &mut Effects) {
        if self
            .transactions
            .get(name)
            .and_then(|it| it.continuity.as_ref())
            .is_some_and(Continuity::has_gap)
        {
            let cause = "a failover may have lost some of its acknowledgements".into();
            self.doom(name, Doom { cause, code: XaCode::CommunicationFailure }, effects);
        }
    }

    /// Rolls it back now, if it is open. Returns whether its commit will tell of a rollback.
    pub(super) fn doom(&mut self, name: &TransactionId, doom: Doom, effects: &mut Effects) -> bool {
        let Some(transaction) = self.transactions.get(name) else { return false };
        if let State::Open(_) = transaction.state {
            transaction.state = State::Doomed(doom);
            self.channels.ask(MAIN, Request::Rollback(transaction.id), Awaited::Nothing, effects);
            transaction.release(&mut self.consumers, Ending::Undone);
        }
        matches!(transaction.state, State::Doomed(_))
    }

    pub(super) fn forget_if_doomed(&mut self, name: &TransactionId) {
        if self.transactions.get(name).is_some_and(|it| matches!(it.state, State::Doomed(_))) {
            self.conclude(name, Ending::Undone);
        }
    }

    /// The engine has finished with it.
    pub(super) fn conclude(&mut self, name: &TransactionId, ending: Ending) {
        if let Some(mut transaction) = self.transactions.by_name.remove(name) {
            if ending == Ending::Unknown {
                for channel in &transaction.consumers {
                    let lent =
                        self.consumers.on(*channel).into_iter().flat_map(|it| it.held.iter());
                    self.failover
                        .take_back(lent.filter(|it| it.transaction == Some(transaction.id)));
                }
            }
            transaction.release(&mut self.consumers, ending);
        }
    }

    pub(super) fn decide(
        &mut self,
        header: Header,
        name: &Arc<TransactionId>,
        step: Step,
        request: Request,
        effects: &mut Effects,
    ) {
        if let Some(transaction) = self
            .transactions
            .get(name)
            .filter(|it| matches!(it.state, State::Open(_)) && step.closes())
        {
            transaction.state = State::Deciding;
        }
        let channel = self.channels.borrow(effects);
        self.channels.ask(channel, request, Awaited::Decision(header, name.clone(), step), effects);
    }

    /// The open ones are rolled back, and the others go on without this connection.
    pub(super) fn leave_transactions(&mut self, effects: &mut Effects) {
        for (_, mut transaction) in self.transactions.by_name.drain() {
            self.channels.ask(MAIN, Request::Rollback(transaction.id), Awaited::Nothing, effects);
            // Another connection may have prepared a branch.
            if matches!(transaction.state, State::Open(None)) {
                transaction.release(&mut self.consumers, Ending::Undone);
            }
        }
    }
}

impl Transaction {
    fn release(&mut self, consumers: &mut Consumers, ending: Ending) {
        for channel in self.consumers.drain(..) {
            if let Some(consumer) = consumers.on(channel) {
                consumer.held.conclude(self.id, ending);
            }
        }
    }
}
