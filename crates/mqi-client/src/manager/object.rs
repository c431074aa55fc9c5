//! What an object handle stands for.

use waybill_amqp10::Address;
use waybill_amqp10::extensions::{COMPANION, EXISTING, PICKING};

use super::browse::Cursor;
use super::stamp::Group;
use crate::abi::*;
use crate::amqp::{LinkId, Session, Terminus};
use crate::reason::Result;

pub const INPUT: i32 = MQOO_INPUT_AS_Q_DEF | MQOO_INPUT_SHARED | MQOO_INPUT_EXCLUSIVE;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    QueueManager,
    /// With its `MQQDT_*`.
    Queue(i32),
    Topic,
    /// The two handles of an MQSUB. The first to be closed leaves their link to the other.
    Subscription {
        queue: i32,
        is_durable: bool,
    },
    ManagedQueue {
        subscription: i32,
    },
}

#[derive(Default)]
pub struct Object {
    pub kind: Kind,
    /// As the program knows it.
    pub name: String,
    /// As the broker knows it.
    pub address: String,
    pub options: i32,
    pub selector: String,

    pub sender: Option<LinkId>,
    /// For gets that match on nothing. It also keeps a temporary queue, or an exclusive claim.
    pub receiver: Option<LinkId>,
    /// For the latest get that did match, with its selector.
    pub matcher: Option<(LinkId, String)>,
    pub cursor: Cursor,
    /// The message that the latest get has left for want of room, and the link that it came on.
    pub too_long: Option<(MQMD, u64, LinkId)>,

    /// Of the latest message that it has got.
    pub context: Option<MQMD>,
    /// The one that is being put in logical order.
    pub group: Option<Group>,
    /// What `group` was before the unit of work, if this has taken part in it.
    pub group_before_unit: Option<Option<Group>>,
}

impl Object {
    pub fn queue(definition: i32, name: &str, address: &Address) -> Self {
        let kind = if matches!(address, Address::Queue(_)) {
            Kind::Queue(definition)
        } else {
            Kind::Topic
        };
        Self { kind, name: name.into(), address: address.spelled(), ..Self::default() }
    }

    /// Blank if it is not a named queue.
    pub fn queue_name(&self) -> [u8; 48] {
        padded(if matches!(self.kind, Kind::Queue(_)) { &self.name } else { "" })
    }

    pub fn is_open_for(&self, any: i32) -> bool {
        self.options & any != 0
    }

    pub fn is_in_unit(&self) -> bool {
        self.group_before_unit.is_some()
    }

    pub fn join_unit(&mut self) {
        self.group_before_unit.get_or_insert(self.group);
    }

    pub fn end_unit(&mut self, is_committed: bool) {
        if let Some(before) = self.group_before_unit.take().filter(|_| !is_committed) {
            self.group = before;
        }
    }

    /// The link on which to ask for a message that meets the condition, and the handle's selector.
    pub fn receiver_for(&mut self, condition: &str, session: &mut Session) -> Result<LinkId> {
        match (self.receiver, &self.matcher) {
            (Some(link), _) if condition.is_empty() => return Ok(link),
            (_, Some((link, known))) if known == condition => return Ok(*link),
            _ => {}
        }
        self.matcher.take().map_or(Ok(()), |(link, _)| session.close_link(link))?;
        let link = self.attach_where(condition, false, session)?;
        self.matcher = Some((link, condition.into()));
        Ok(link)
    }

    pub fn attach_where(
        &self,
        condition: &str,
        browses: bool,
        session: &mut Session,
    ) -> Result<LinkId> {
        let selector = match (self.selector.as_str(), condition) {
            (only, "") | ("", only) => only.into(),
            (own, condition) => format!("({own}) AND {condition}"),
        };
        let attached = session.attach_receiver(Terminus {
            address: Some(&self.address),
            selector: &selector,
            browses,
            extensions: &[EXISTING, PICKING, COMPANION],
            ..Terminus::default()
        });
        attached.map(|(link, _)| link)
    }

    /// A temporary queue goes with the last of them.
    pub fn close_links(&mut self, session: &mut Session) -> Result<()> {
        let links = [
            self.cursor.take_link(),
            self.matcher.take().map(|it| it.0),
            self.sender.take(),
            self.receiver.take(),
        ];
        links.into_iter().flatten().try_for_each(|link| session.close_link(link))
    }
}
