//! XA. To the broker, a start, a join and a resume are all a begin, and a suspend is an end.
//!
//! A lost connection rolls back an unprepared branch, so a branch that the `failover:` transport
//! replays is not done again. All that is left to say is how it had fared.

use std::sync::Arc;

use waybill_model::{BranchProblem, BranchStep, Effects, Error, Reply, Request, Time};

use super::OpenWireConnection;
use super::answers::{Awaited, MAIN};
use super::held::Ending;
use super::transactions::State;
use crate::calls::Call;
use crate::codec::commands::{DataArrayResponse, Header, IntegerResponse, TransactionInfo};
use crate::codec::identifiers::{TransactionId, Xid};
use crate::fault::{Doom, Fault, XaCode};

/// The votes of `XAResource`.
const OK: i32 = 0;
const READ_ONLY: i32 = 3;
/// Four times what the standard allows.
const MAX_ID_BYTES: usize = 256;

/// What the engine has been asked to do with a transaction.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    CommitLocal,
    CommitAtOnce,
    Prepare,
    /// To say whether a replayed branch had been prepared.
    Recall,
    CommitPrepared,
    Rollback,
    Forget,
}

impl Step {
    /// Whether an open transaction takes no more work from then on.
    pub fn closes(self) -> bool {
        matches!(self, Self::CommitLocal | Self::CommitAtOnce | Self::Prepare | Self::Rollback)
    }
}

impl OpenWireConnection {
    pub(super) fn transact_xa(
        &mut self,
        header: Header,
        (name, xid): (&Arc<TransactionId>, &Xid),
        verb: u8,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        if xid.global.len().max(xid.branch.len()) > MAX_ID_BYTES {
            return Err(Fault::Unsupported(format!(
                "an Xid with a part of over {MAX_ID_BYTES} bytes"
            )));
        }
        let on_branch = |step| Request::Branch { name: xid.to_name(), step };
        let (step, request) = match (verb, self.transactions.get(name).map(|it| &it.state)) {
            (TransactionInfo::BEGIN, _) => {
                return self.begin_branch(header, (name, xid), now, effects);
            }
            // It never fails: `TransactionContext` would forget to roll its consumers back. The answer
            // means that the engine has all this connection's work, should another prepare it.
            (TransactionInfo::END, _) => {
                self.check_continuity(name, effects);
                self.channels.ask(MAIN, Request::Barrier, Awaited::response_to(header), effects);
                return Ok(());
            }
            (TransactionInfo::PREPARE, Some(State::Prepared)) => {
                self.vote(header, OK, effects);
                return Ok(());
            }
            (TransactionInfo::PREPARE, _) if self.failover.has_replayed(name) => {
                (Step::Recall, Request::ListPrepared)
            }
            (
                TransactionInfo::PREPARE | TransactionInfo::COMMIT_ONE_PHASE,
                Some(State::Doomed(doom)),
            ) => {
                let doom = doom.clone();
                self.abandon_branch(name, xid, effects);
                return Err(Fault::RolledBack(doom));
            }
            (TransactionInfo::COMMIT_ONE_PHASE, Some(State::Prepared)) => {
                return Err(Fault::OutOfOrder("a prepared branch is committed in two phases"));
            }
            (TransactionInfo::PREPARE, _) => (Step::Prepare, on_branch(BranchStep::Prepare)),
            (TransactionInfo::COMMIT_ONE_PHASE, _) => {
                (Step::CommitAtOnce, on_branch(BranchStep::CommitAtOnce))
            }
            (TransactionInfo::COMMIT_TWO_PHASE, _) => {
                (Step::CommitPrepared, Request::CommitPrepared { branch: xid.to_name() })
            }
            (TransactionInfo::ROLLBACK, _) => (Step::Rollback, on_branch(BranchStep::Rollback)),
            (TransactionInfo::FORGET, _) => (Step::Forget, on_branch(BranchStep::Forget)),
            _ => return Err(Fault::Unsupported(format!("step {verb} of a transaction"))),
        };
        self.decide(header, name, step, request, effects);
        Ok(())
    }

    fn begin_branch(
        &mut self,
        header: Header,
        (name, xid): (&Arc<TransactionId>, &Xid),
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let deadline = now.plus_millis(1000 * self.limits.xa_timeout_seconds.value);
        self.begin(header, name, Some((xid.to_name(), deadline)), effects)?;
        self.wake_at(deadline, effects);
        if self.failover.recognise(name, header.id) {
            self.doom(name, lost_with_connection(), effects);
        } else if self.failover.is_fault_tolerant {
            // Durable by the time that its end is answered.
            self.channels.submit(
                MAIN,
                Call::Begun(header.id).on(MAIN, None),
                Awaited::Nothing,
                effects,
            );
        }
        self.respond(header, Ok(()), effects);
        Ok(())
    }

    /// Its coordinator will say no more of it, so its other members have to be told.
    fn abandon_branch(&mut self, name: &TransactionId, xid: &Xid, effects: &mut Effects) {
        self.conclude(name, Ending::Undone);
        let request = Request::Branch { name: xid.to_name(), step: BranchStep::Abandon };
        self.channels.ask(MAIN, request, Awaited::Nothing, effects);
    }

    pub(super) fn finish_step(
        &mut self,
        header: Header,
        name: &Arc<TransactionId>,
        step: Step,
        answer: Result<Reply, Error>,
        effects: &mut Effects,
    ) {
        let problem = match &answer {
            Err(Error::Branch { problem, .. }) => Some(*problem),
            _ => None,
        };
        let is_unknown = problem == Some(BranchProblem::Unknown);
        let is_replayed = self.failover.has_replayed(name);
        let state = self.transactions.get(name).map(|it| &mut it.state);
        let result = match (step, answer, state) {
            (Step::Recall, Ok(Reply::Prepared(branches)), _) => {
                let TransactionId::Xa(xid) = &**name else { return };
                self.abandon_branch(name, xid, effects);
                let own = xid.to_name();
                if branches.iter().any(|(other, _)| *other == own) {
                    return self.vote(header, OK, effects);
                }
                Err(Fault::RolledBack(lost_with_connection()))
            }
            (Step::Prepare, Ok(Reply::Empty), _) => {
                self.conclude(name, Ending::Committed);
                return self.vote(header, READ_ONLY, effects);
            }
            (Step::Prepare, Ok(_), state) => {
                state.into_iter().for_each(|state| *state = State::Prepared);
                return self.vote(header, OK, effects);
            }
            // Nothing has changed, and the coordinator has to ask again.
            (_, Err(error), _) if step == Step::Forget || problem == Some(BranchProblem::Busy) => {
                Err(error.into())
            }
            (Step::Forget, ..) => Ok(()),
            (Step::CommitPrepared, _, Some(State::Open(_) | State::Doomed(_)))
                if is_unknown && !is_replayed =>
            {
                Err(Fault::OutOfOrder("the branch has not been prepared"))
            }
            (_, Ok(_), _) => {
                let ending =
                    if step == Step::Rollback { Ending::Undone } else { Ending::Committed };
                self.conclude(name, ending);
                Ok(())
            }
            (_, Err(error), state) => {
                // A coordinator commits only what was prepared, and an operator's decision is kept.
                let was_known = state.is_some() || is_replayed;
                let is_done = is_unknown
                    && was_known
                    && matches!(step, Step::CommitPrepared | Step::Rollback);
                self.conclude(name, Ending::Undone);
                match step {
                    Step::CommitLocal => Err(Fault::RolledBack(Doom::because(error))),
                    _ if is_done => Ok(()),
                    _ => Err(error.into()),
                }
            }
        };
        let is_local = step == Step::CommitLocal;
        self.respond(
            header,
            result.map_err(|fault| if is_local { fault } else { fault.into_xa() }),
            effects,
        );
    }

    fn vote(&mut self, header: Header, result: i32, effects: &mut Effects) {
        self.write(&IntegerResponse { request: header.id, result, ..Default::default() }, effects);
    }

    pub(super) fn list_branches(
        &mut self,
        header: Header,
        answer: Result<Reply, Error>,
        effects: &mut Effects,
    ) {
        let Ok(Reply::Prepared(branches)) = answer else {
            return self.respond(header, answer.map(drop).map_err(Fault::from), effects);
        };
        let data =
            Some(branches.iter().filter_map(|(name, _)| Xid::of_name(name)).map(Some).collect());
        self.write(&DataArrayResponse { request: header.id, data, ..Default::default() }, effects);
    }

    /// Returns the next deadline.
    pub(super) fn time_out_branches(&mut self, now: Time, effects: &mut Effects) -> Option<Time> {
        let deadlines =
            self.transactions.iter().filter_map(|(name, transaction)| match transaction.state {
                State::Open(deadline) => Some((deadline?, name.clone())),
                _ => None,
            });
        let (due, later): (Vec<_>, Vec<_>) = deadlines.partition(|(deadline, _)| *deadline <= now);
        for (_, name) in due {
            let limit = self.limits.xa_timeout_seconds;
            let holders = self.transactions.get(&name).map(|it| it.consumers.clone());
            let cause = format!("it was not prepared in time: {limit}");
            self.doom(&name, Doom { cause, code: XaCode::Timeout }, effects);
            // A consumer that went on would show its own copies again, beside those given back.
            for channel in holders.unwrap_or_default() {
                self.evict_consumer(channel, &Fault::HeldTooLong(limit), effects);
            }
        }
        later.into_iter().map(|(deadline, _)| deadline).min()
    }
}

fn lost_with_connection() -> Doom {
    Doom {
        cause: "its connection was lost before it was prepared".into(),
        code: XaCode::CommunicationFailure,
    }
}
