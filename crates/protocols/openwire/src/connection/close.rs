//! How consumers, producers, sessions and connections end.

use waybill_model::{Action, Command, Effects, Interruption};

use super::answers::{Awaited, MAIN};
use super::{OpenWireConnection, Phase};
use crate::calls::Call;
use crate::codec::commands::RemoveInfo;
use crate::codec::identifiers::ObjectId;
use crate::fault::Fault;

impl OpenWireConnection {
    pub(super) fn remove(&mut self, info: &RemoveInfo, effects: &mut Effects) -> Result<(), Fault> {
        let of_sessions = |first, last| (first, i64::MIN)..=(last, i64::MAX);
        match &**info.object.as_ref().ok_or(Fault::Missing("object id"))? {
            ObjectId::Producer(id) => {
                self.producers.remove((id.session, id.value)..=(id.session, id.value))
            }
            ObjectId::Consumer(id) => {
                self.close_consumers(
                    (id.session, id.value)..=(id.session, id.value),
                    info.last_delivered,
                    effects,
                );
            }
            ObjectId::Session(id) => {
                self.producers.remove(of_sessions(id.value, id.value));
                self.close_consumers(of_sessions(id.value, id.value), info.last_delivered, effects);
            }
            ObjectId::Connection(_) => {
                self.leave_transactions(effects);
                self.producers.remove(of_sessions(i64::MIN, i64::MAX));
                self.close_consumers(of_sessions(i64::MIN, i64::MAX), info.last_delivered, effects);
                self.channels.submit(MAIN, Call::Detach.on(MAIN, None), Awaited::Nothing, effects);
                self.phase = Phase::Leaving(info.header);
                return Ok(());
            }
        }
        self.respond(info.header, Ok(()), effects);
        Ok(())
    }

    #[cold]
    pub(super) fn fail(&mut self, fault: Fault, effects: &mut Effects) {
        if !matches!(self.phase, Phase::Closing(_) | Phase::Closed) {
            effects.actions.push(Action::Failed { cause: fault.to_string() });
            self.close(Some(fault), effects);
        }
    }

    pub(super) fn interrupt(&mut self, why: Interruption, effects: &mut Effects) {
        // An error would reach the application, which a `failover:` transport is there to spare.
        let is_quiet = self.failover.is_fault_tolerant;
        match why {
            _ if matches!(self.phase, Phase::Closed) => {}
            Interruption::Failover { .. } => {
                let is_heard = !is_quiet && !matches!(self.phase, Phase::Greeting);
                self.phase = Phase::Closing(is_heard.then(|| Box::new(why.into())));
                self.finish_close(effects);
            }
            Interruption::Shutdown if is_quiet => self.close(None, effects),
            _ => self.fail(why.into(), effects),
        }
    }

    /// By way of the engine, so that the answers which the client has earned come first.
    pub(super) fn close(&mut self, fault: Option<Fault>, effects: &mut Effects) {
        let fault = match self.phase {
            Phase::Closing(_) | Phase::Closed => return,
            Phase::Greeting => None,
            _ => fault,
        };
        self.phase = Phase::Closing(fault.map(Box::new));
        if self.channels.is_main_open {
            effects.commands.push(Command::Close);
        } else {
            self.finish_close(effects);
        }
    }

    pub(super) fn finish_close(&mut self, effects: &mut Effects) {
        if let Phase::Closing(Some(fault)) = std::mem::replace(&mut self.phase, Phase::Closed) {
            self.write_error(&fault, effects);
        }
        effects.actions.push(Action::Close);
    }
}
