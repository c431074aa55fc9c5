//! Offline messages (XEP-0160). Each account has a queue, which its best session reads. A message
//! that a session has ended without goes there too.

use waybill_model::service::Lookup;
use waybill_model::{Request, topic};

use super::Router;
use super::sessions::durable;
use super::state::SessionId;
use super::stored::Key;
use crate::calls::INBOX;
use crate::fault::Fault;
use crate::names;
use crate::stanza::{Kind, Stanza};

impl Router<'_> {
    /// One that has a connection comes before any that has none.
    pub(super) fn best_session(&self, name: &str) -> Option<SessionId> {
        let account = &self.state.accounts[name];
        let rank = |&id| {
            let session = &self.state.sessions[&id];
            Some((session.caller.is_some(), session.priority()?, account.reader == Some(id), id))
        };
        account.sessions.iter().filter_map(rank).max().map(|rank| rank.3)
    }

    pub(super) fn elect_reader(&mut self, name: &str) {
        let with_caller = |id| Some((id, self.state.sessions[&id].caller?));
        let (old, new) = (
            self.state.accounts[name].reader.and_then(with_caller),
            self.best_session(name).and_then(with_caller),
        );
        if old == new {
            return;
        }
        if let Some((_, caller)) = old {
            let _ = self.desk.request(caller, Request::Cancel(INBOX));
        }
        let reader =
            new.filter(|&(id, caller)| self.read_inbox(id, caller).is_ok()).map(|(id, _)| id);
        self.state.account(name).reader = reader;
        self.put_inbox_first(name);
    }

    /// A message for a session, or for whichever comes next.
    pub(super) fn deliver(
        &mut self,
        name: &str,
        session: Option<SessionId>,
        stanza: &Stanza<'_>,
    ) -> Result<(), Fault> {
        let inbox = names::inbox(name);
        if stanza.is_kept {
            // A session hands down what it has whatever the limit, so that counts from its end on.
            let leaving = self.state.accounts[name].leaving.iter();
            let on_their_way = leaving.map(|id| &*self.state.sessions[id].queue);
            self.check_backlogs(on_their_way.chain([&*inbox]))?;
        }
        let queue = match (session, self.state.accounts[name].leaving.last()) {
            (Some(id), _) => return self.give(id, stanza),
            _ if stanza.is_only_a_chat_state() && !stanza.is_kept => return Ok(()),
            _ if !stanza.is_kept => return Err(Fault::nobody_there()),
            // Behind the earlier ones that are on their way to the inbox.
            (None, Some(leaving)) => self.state.sessions[leaving].queue.clone(),
            (None, None) => inbox,
        };
        self.desk.ensure_own_queue(durable(&queue))?;
        self.post(&queue, stanza, true, None).map(drop)
    }

    /// A new login suggests that a client has started afresh, and would wait in vain for what its
    /// earlier session holds.
    pub(super) fn take_over_messages(&mut self, name: &str) {
        let holders = self.state.sessions_of(name, |it| {
            it.caller.is_none() && it.may_hold_messages && self.desk.has_messages(&it.queue)
        });
        holders.into_iter().for_each(|id| self.end(id));
    }

    /// Empties the queue of a session that has ended (XEP-0198, section 4), or leaves that as a chore.
    pub(super) fn hand_down(&mut self, id: SessionId, steps: &mut usize) {
        let (name, queue) = (self.state.name_of(id), self.state.sessions[&id].queue.clone());
        let inbox = names::inbox(&name);
        while *steps > 0 && self.state.accounts[&name].leaving.first() == Some(&id) {
            *steps -= 1;
            let (waiting, message) = match self.desk.first_waiting(&queue) {
                Lookup::Found(waiting, message) => (waiting, message),
                Lookup::Loading => break,
                Lookup::Nothing => return self.remove_session(id),
            };
            let is_event = message.exchange() == topic::EXCHANGE.as_bytes();
            let stanza = Stanza::of(&message).filter(|_| !is_event);
            let heir = Some(&inbox[..]).filter(|_| !is_event && stanza.is_none_or(|it| it.is_kept));
            if heir.is_some_and(|inbox| self.desk.ensure_own_queue(durable(inbox)).is_err())
                || !self.desk.pass_on(&queue, waiting, heir)
            {
                break;
            }
            if let Some(iq) = stanza.filter(|it| it.kind == Kind::Iq && !it.from.is_empty()) {
                let _ = self.bounce(&iq, &Fault::nobody_there());
            }
        }
        self.state.add_chore(id);
    }

    /// Its entry goes last, so that a crash leaves no queue without an owner.
    pub(super) fn remove_session(&mut self, id: SessionId) {
        let Some(session) = self.state.sessions.remove(&id) else { return };
        self.state.account(&session.name).leaving.retain(|&other| other != id);
        self.desk.delete_queue(&session.queue);
        self.discard(&session.name, &Key::Session(id), &session.record);
    }
}
