//! Putting a stanza into a session's, an account's or a peer's queue, if that has room.

use waybill_model::survey::Receipt;
use waybill_model::{Envelope, MessageId, Quoted};

use super::sessions::durable;
use super::state::{Session, SessionId};
use super::{Room, Router, Sender};
use crate::fault::{Condition, Fault};
use crate::stanza::{Kind, Stanza};
use crate::{jid, names};

/// What a stanza adds to a backlog besides its content.
const STANZA_BYTES: u64 = 200;

/// After this, nobody at a peer still wants an iq, a chat state or that somebody was available.
const FLEETING_MILLIS: u64 = 300_000;

impl Router<'_> {
    /// All that a session which can be resumed is given is stored, since its client counts on a stream without gaps.
    pub(super) fn give(&mut self, id: SessionId, stanza: &Stanza<'_>) -> Result<(), Fault> {
        let session: &mut Session = self.state.session(id);
        session.may_hold_messages |= stanza.is_kept;
        let (queue, is_resumable) = (session.queue.clone(), session.record.resumption.is_some());
        let posted = match self.post(&queue, stanza, stanza.is_kept || is_resumable, None) {
            Err(fault) if fault.condition == Condition::ItemNotFound => {
                self.restore_queue(id)?;
                self.post(&queue, stanza, stanza.is_kept, None)
            }
            // Errors must get through on a full disk.
            Err(_) if is_resumable && stanza.is_answer() => self.post(&queue, stanza, false, None),
            posted => posted,
        }?;
        if stanza.sort == "error" {
            self.state.session(id).last_error = posted;
        }
        Ok(())
    }

    /// All of it is stored, so an answer to an iq leaves after what came before that.
    pub(super) fn send_to_peer(&mut self, stanza: &Stanza<'_>) -> Result<(), Fault> {
        let domain = jid::normalized_domain(jid::domain(stanza.to)).unwrap_or_default();
        if !self.state.domains.peers.iter().any(|peer| *peer == domain) {
            let text = format_args!(
                "this server does not federate with {} (setting xmpp_peers)",
                Quoted(&domain)
            );
            return Err(Condition::RemoteServerNotFound.because(text));
        }
        let is_fleeting = match stanza.kind {
            Kind::Presence => matches!(stanza.sort, "" | "probe"),
            Kind::Message => stanza.is_only_a_chat_state(),
            Kind::Iq | Kind::Item => true,
        };
        let queue = names::peer_queue(&domain);
        self.desk.ensure_own_queue(durable(&queue))?;
        self.post(&queue, stanza, true, is_fleeting.then_some(FLEETING_MILLIS)).map(drop)
    }

    pub(super) fn post(
        &mut self,
        queue: &str,
        stanza: &Stanza<'_>,
        persistent: bool,
        lifetime_millis: Option<u64>,
    ) -> Result<Option<MessageId>, Fault> {
        self.check_backlog(queue)?;
        let arrived = self.desk.now();
        let expires = lifetime_millis.map(|millis| arrived.plus_millis(millis));
        let message = stanza.to_message(
            "",
            queue.as_bytes(),
            Envelope { persistent, arrived, expires, ..Envelope::default() },
        );
        // All else is the broker's own talk, for which no sender answers.
        let sender = self.sender.filter(|_| stanza.is_kept);
        let receipt_of = |sender: Sender| match sender.session {
            Some(_) => Receipt::ConfirmOnce,
            None if sender.is_acknowledged => Receipt::Confirm,
            None => Receipt::None,
        };
        let posted =
            self.desk.post(sender.map(|it| (it.caller, receipt_of(it))), queue, message)?;
        if let Some((key, counts)) = sender.and_then(|_| self.count_with_stanza()) {
            self.desk.put(key, counts);
        }
        Ok(posted)
    }

    pub(super) fn check_backlog(&self, queue: &str) -> Result<(), Fault> {
        self.check_backlogs([queue])
    }

    /// For queues that share one limit.
    pub(super) fn check_backlogs<'q>(
        &self,
        queues: impl IntoIterator<Item = &'q str>,
    ) -> Result<(), Fault> {
        let backlogs = queues.into_iter().map(|queue| self.desk.backlog(queue));
        let size_bytes: u64 =
            backlogs.map(|(messages, size_bytes)| size_bytes + messages * STANZA_BYTES).sum();
        let limit = self.limits.xmpp_max_backlog_bytes;
        if limit.allows(size_bytes * 100 / self.room as u64) {
            return Ok(());
        }
        Err(Condition::ResourceConstraint
            .because(format_args!("too many bytes wait for that address: {limit}")))
    }

    pub(super) fn bounce(&mut self, stanza: &Stanza<'_>, fault: &Fault) -> Result<(), Fault> {
        if stanza.is_answer() {
            return Ok(());
        }
        self.send_back(&stanza.answer("error", &fault.to_xml()))
    }

    pub(super) fn reply(&mut self, iq: &Stanza<'_>, content: &str) -> Result<(), Fault> {
        self.send_back(&iq.answer("result", content))
    }

    fn send_back(&mut self, answer: &Stanza<'_>) -> Result<(), Fault> {
        self.with_room(Room::Ample, |router| match router.state.by_address.get(answer.to) {
            Some(&id) => router.give(id, answer),
            None if router.state.is_local(answer.to) => Ok(()),
            None => router.send_to_peer(answer),
        })
    }

    pub(super) fn with_room<T>(&mut self, room: Room, work: impl FnOnce(&mut Self) -> T) -> T {
        let usual = std::mem::replace(&mut self.room, room);
        let result = work(self);
        self.room = usual;
        result
    }

    /// An iq from the account to those of its sessions that have asked to hear of changes.
    pub(super) fn push(&mut self, name: &str, wants: impl Fn(&Session) -> bool, content: &str) {
        for session in self.state.sessions_of(name, wants) {
            let (id, to) = (&self.new_id(), &self.state.address_of(session));
            let _ = self.give(
                session,
                &Stanza { kind: Kind::Iq, sort: "set", to, id, content, ..Stanza::default() },
            );
        }
    }

    /// No other has been the same, also before a restart.
    pub(super) fn new_id(&mut self) -> String {
        self.state.last_serial += 1;
        format!("{:x}-{:x}", self.desk.progress().0, self.state.last_serial)
    }
}
