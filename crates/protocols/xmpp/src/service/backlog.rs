//! A session reads two queues. So that nothing overtakes an offline message (RFC 6120, section 10.1),
//! its own is held back until it has been sent what was in the inbox when it began to read that.

use waybill_model::service::Lookup;
use waybill_model::{Error, Request, Time};

use super::Router;
use super::sessions::consume;
use super::state::SessionId;
use crate::calls::{OWN, WINDOW};
use crate::fault::Fault;
use crate::names;

/// An inbox that does not move, as when it is paused, must not silence a session.
const PATIENCE_MILLIS: u64 = 5000;

#[derive(Clone, Copy)]
pub struct Hold {
    since: Time,
    /// How many wait in the inbox, and when that last fell.
    progress: (u64, Time),
}

impl Hold {
    pub fn new(now: Time) -> Self {
        Self { since: now, progress: (0, now) }
    }
}

impl Router<'_> {
    /// Call when an account has a new reader, or a session has handed down its messages.
    pub(super) fn put_inbox_first(&mut self, name: &str) {
        let Some(id) = self.state.accounts[name].reader else { return };
        let (session, hold) = (&self.state.sessions[&id], Hold::new(self.desk.now()));
        if let (Some(caller), None) = (session.caller, session.hold)
            && self.is_behind(id, hold)
            && self.desk.request(caller, Request::Cancel(OWN)).is_ok()
        {
            self.state.session(id).hold = Some(hold);
            self.state.add_chore(id);
        }
    }

    /// Lets a session that is held back read its own queue, or leaves that as a chore.
    pub(super) fn go_on_if_caught_up(&mut self, id: SessionId) -> Result<(), Error> {
        let (session, now) = (self.state.session(id), self.desk.now());
        let Some((caller, mut hold)) = session.caller.zip(session.hold.take()) else {
            return Ok(());
        };
        let waiting = self.desk.backlog(&names::inbox(&session.name)).0;
        hold.progress = (waiting, if waiting < hold.progress.0 { now } else { hold.progress.1 });
        if now.millis_since(hold.progress.1) < PATIENCE_MILLIS && self.is_behind(id, hold) {
            self.state.session(id).hold = Some(hold);
            self.state.add_chore(id);
            return Ok(());
        }
        self.restore_queue(id)?;
        let session = &self.state.sessions[&id];
        self.desk
            .request(caller, consume(OWN, &session.queue, &session.record.address, WINDOW, 0))
            .map(drop)
    }

    /// For a session that is ending, and has answers to get.
    pub(super) fn stop_holding_back(&mut self, id: SessionId) {
        if let Some(hold) = &mut self.state.session(id).hold {
            hold.progress = (0, Time(0));
            self.go_on_or_dismiss(id);
        }
    }

    /// Like [`Self::go_on_if_caught_up`], where no call can fail.
    pub(super) fn go_on_or_dismiss(&mut self, id: SessionId) {
        if let (Err(error), Some(caller)) =
            (self.go_on_if_caught_up(id), self.state.sessions[&id].caller)
        {
            self.dismiss(caller, Fault::from(error).into());
        }
    }

    fn is_behind(&mut self, id: SessionId, hold: Hold) -> bool {
        let name = self.state.name_of(id);
        let (account, inbox) = (&self.state.accounts[&name], names::inbox(&name));
        if account.reader != Some(id)
            || (account.leaving.is_empty() && self.desk.backlog(&inbox).0 == 0)
        {
            return false;
        }
        self.desk.deliver_pending();
        !account.leaving.is_empty()
            || match self.desk.first_waiting(&inbox) {
                Lookup::Found(_, message) => message.arrived() <= hold.since,
                Lookup::Loading => true,
                Lookup::Nothing => false,
            }
    }
}
