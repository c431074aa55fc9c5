//! Links that can be resumed (section 2.6.13). For one that the broker receives on, this keeps the
//! tags that it has accepted. For one that it sends on, the engine keeps the deliveries.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::service::{self, Caller, Desk};
use waybill_model::{Error, HolderId, IfUnroutable, Limit, Message, Time};

use super::stored::{Key, Link, LinkId};
use crate::calls::{Notice, Tag};

/// What a link, and each of its tags, counts as against `max_topology_bytes`.
const ENTRY_BYTES: usize = 256;
const EXPIRED_AT_ONCE: usize = 16;

pub struct Resumables {
    /// Each with its end, while it is detached.
    links: BTreeMap<LinkId, (Link, Option<Time>)>,
    expiries: BTreeSet<(Time, LinkId)>,
    accepted: BTreeMap<HolderId, BTreeSet<Tag>>,
    last_holder: HolderId,
    counts_by_user: BTreeMap<String, u64>,
    max_per_user: Limit,
}

impl Resumables {
    pub fn new(max_per_user: Limit) -> Self {
        Self {
            links: BTreeMap::new(),
            expiries: BTreeSet::new(),
            accepted: BTreeMap::new(),
            last_holder: HolderId::default(),
            counts_by_user: BTreeMap::new(),
            max_per_user,
        }
    }

    /// The entry is always written, so that the answer waits for all that the link did before.
    pub fn resume(
        &mut self,
        caller: Caller,
        id: LinkId,
        kept_seconds: u32,
        desk: &mut dyn Desk,
    ) -> Result<HolderId, Error> {
        let user = desk.user_of(caller).to_owned();
        let holder = match self.take(id) {
            Some(link) => link.holder,
            None => {
                if !self
                    .max_per_user
                    .allows(self.counts_by_user.get(&user).map_or(1, |count| count + 1))
                {
                    return Err(Error::TooMany {
                        what: "resumable links",
                        limit: self.max_per_user,
                    });
                }
                desk.reserve(ENTRY_BYTES)?;
                *self.counts_by_user.entry(user.clone()).or_default() += 1;
                self.last_holder = self.last_holder.next();
                self.last_holder
            }
        };
        let link = Link { user, holder, kept_seconds };
        desk.put(Key::Link(id).encode(), service::encode(&link));
        self.links.insert(id, (link, None));
        Ok(holder)
    }

    pub fn accepted_by(&self, holder: HolderId) -> Vec<Tag> {
        self.accepted.get(&holder).into_iter().flatten().cloned().collect()
    }

    /// A message that is refused has reached no queue, so that sending it again doubles nothing.
    pub fn send(
        &mut self,
        caller: Caller,
        tag: Option<(HolderId, Tag)>,
        message: Message,
        needs_route: bool,
        desk: &mut dyn Desk,
    ) -> Result<Notice, Error> {
        desk.check_may_reserve(ENTRY_BYTES)?;
        desk.check_room(caller, &message, IfUnroutable::CreateQueue)?;
        let is_accepted = !needs_route || desk.count_bindings(&message) > 0;
        let entry = tag
            .clone()
            .filter(|_| is_accepted)
            .map(|(holder, tag)| (Key::Accepted(holder, tag).encode(), Vec::new()));
        if desk.publish(Some(caller), message, IfUnroutable::CreateQueue, entry, true)?.is_refused {
            return Err(Error::Refused);
        }
        if !is_accepted {
            return Ok(Notice::Unroutable);
        }
        tag.into_iter().for_each(|(holder, tag)| self.remember(holder, tag, desk));
        Ok(Notice::Done)
    }

    pub fn remember(&mut self, holder: HolderId, tag: Tag, desk: &mut dyn Desk) {
        if self.accepted.entry(holder).or_default().insert(tag) {
            desk.reserve_regardless(ENTRY_BYTES);
        }
    }

    pub fn forget(&mut self, holder: HolderId, tags: Vec<Tag>, desk: &mut dyn Desk) {
        let Some(accepted) = self.accepted.get_mut(&holder) else { return };
        for tag in tags.into_iter().filter(|tag| accepted.remove(tag)) {
            desk.delete(Key::Accepted(holder, tag).encode());
            desk.release(ENTRY_BYTES);
        }
    }

    pub fn suspend(&mut self, id: LinkId, now: Time) {
        let Some(link) = self.take(id) else { return };
        let end = now.plus_millis(1000 * u64::from(link.kept_seconds));
        self.links.insert(id, (link, Some(end)));
        self.expiries.insert((end, id));
    }

    pub fn end(&mut self, id: LinkId, desk: &mut dyn Desk) {
        let Some(link) = self.take(id) else { return };
        self.end_holder(link.holder, desk);
        self.counts_by_user.entry(link.user.clone()).and_modify(|count| *count -= 1);
        if self.counts_by_user.get(&link.user) == Some(&0) {
            self.counts_by_user.remove(&link.user);
        }
        desk.delete(Key::Link(id).encode());
        desk.release(ENTRY_BYTES);
    }

    pub fn next_expiry(&self) -> Option<Time> {
        self.expiries.first().map(|expiry| expiry.0)
    }

    pub fn expire(&mut self, desk: &mut dyn Desk) {
        for _ in 0..EXPIRED_AT_ONCE {
            match self.expiries.first() {
                Some(&(at, id)) if at <= desk.now() => self.end(id, desk),
                _ => break,
            }
        }
    }

    /// Its time begins anew, as nobody could resume it while the broker was down.
    pub fn restore(&mut self, id: LinkId, link: Link, desk: &mut dyn Desk) {
        desk.reserve_regardless(ENTRY_BYTES);
        self.last_holder = self.last_holder.max(link.holder);
        *self.counts_by_user.entry(link.user.clone()).or_default() += 1;
        self.links.insert(id, (link, None));
        self.suspend(id, desk.now());
    }

    /// A salvage may have lost a link, and left what was kept for it.
    pub fn end_orphans(&mut self, desk: &mut dyn Desk) {
        let known: BTreeSet<_> = self.links.values().map(|(link, _)| link.holder).collect();
        let mut holders = desk.holders();
        holders.extend(self.accepted.keys());
        for holder in holders.into_iter().filter(|holder| !known.contains(holder)) {
            self.end_holder(holder, desk);
        }
    }

    fn end_holder(&mut self, holder: HolderId, desk: &mut dyn Desk) {
        desk.end_holder(holder);
        self.forget(holder, self.accepted_by(holder), desk);
        self.accepted.remove(&holder);
    }

    fn take(&mut self, id: LinkId) -> Option<Link> {
        let (link, end) = self.links.remove(&id)?;
        end.map(|at| self.expiries.remove(&(at, id)));
        Some(link)
    }
}
