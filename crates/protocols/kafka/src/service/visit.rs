//! What every handler works with: its caller's rights, the service's memory and its table.

use std::collections::BTreeSet;

use waybill_model::service::{self, Caller, Desk, StreamView};
use waybill_model::{Access, Error, Quoted};

use super::Spot;
use super::stored::Key;
use crate::calls::Asked;
use crate::code::{Code, Failure, Outcome};
use crate::names;

/// Who is asking, and the engine that does it for them.
pub struct Visit<'a> {
    pub caller: Caller,
    pub asked: &'a Asked<'a>,
    pub desk: &'a mut dyn Desk,
    /// The response is sent later, or not at all.
    pub ending: Ending,
}

pub enum Ending {
    Respond,
    Wait,
    HangUp(&'static str),
}

impl Visit<'_> {
    pub fn topic(&self, name: &str) -> Outcome<StreamView<'_>> {
        names::check_topic(name)?;
        Ok(self.desk.stream(self.caller, name)?)
    }

    /// A topic to which the caller has that access.
    pub fn topic_for(&self, access: Access, name: &str) -> Outcome<StreamView<'_>> {
        match self.desk.may_use(self.caller, access, name) {
            true => self.topic(name),
            false => Err(self.refusal(Code::TOPIC_AUTHORIZATION_FAILED, access, "topic", name)),
        }
    }

    pub fn spot_for(&self, access: Access, topic: &str, partition: i32) -> Outcome<Spot> {
        spot_in(self.topic_for(access, topic)?, partition)
    }

    /// Permissions match the names of groups as they do those of queues.
    pub fn check_group(&self, access: Access, name: &str) -> Outcome {
        match self.desk.allows(self.caller, access, name) {
            true => Ok(()),
            false => Err(self.refusal(Code::GROUP_AUTHORIZATION_FAILED, access, "group", name)),
        }
    }

    pub fn check_transactional_id(&self, id: &str) -> Outcome {
        match self.desk.allows(self.caller, Access::Write, id) {
            true => Ok(()),
            false => Err(self.refusal(
                Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                Access::Write,
                "transactional id",
                id,
            )),
        }
    }

    fn refusal(&self, code: Code, access: Access, kind: &'static str, name: &str) -> Failure {
        let (resource, user) = (
            self.desk.resource(kind, &name[..name.floor_char_boundary(255)]),
            self.desk.user_of(self.caller),
        );
        code.because(format_args!(
            "{access} access to {resource} refused for user {}",
            Quoted(user)
        ))
    }
}

pub fn spot_in(topic: StreamView<'_>, partition: i32) -> Outcome<Spot> {
    let partition =
        u32::try_from(partition).ok().filter(|&it| (it as usize) < topic.partitions.len());
    Ok((topic.id, partition.ok_or(Code::UNKNOWN_TOPIC_OR_PARTITION)?))
}

/// Puts things about partitions, which are in order, under the names of their topics.
pub fn by_topic<T>(
    desk: &dyn Desk,
    items: impl IntoIterator<Item = (Spot, T)>,
) -> Vec<(&str, Vec<(u32, T)>)> {
    let mut topics: Vec<(&str, Vec<_>)> = Vec::new();
    for ((id, partition), item) in items {
        let Some(stream) = desk.stream_with_id(id) else { continue };
        match topics.last_mut().filter(|last| last.0 == stream.spec.name) {
            Some(last) => last.1.push((partition, item)),
            None => topics.push((&stream.spec.name, vec![(partition, item)])),
        }
    }
    topics
}

/// Without repeats, each of which could cost a long answer.
pub fn distinct<T, K: Ord>(mut items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.retain(|item| seen.insert(key(item)));
    items
}

/// An error unless the service may take so much more memory.
pub fn check_room(desk: &dyn Desk, size_bytes: usize, code: Code) -> Outcome {
    match (size_bytes > 0).then(|| desk.check_may_reserve(size_bytes)) {
        // It passes, so it gets a code that clients retry.
        Some(Err(error @ Error::DiskFull)) => Err(Code::COORDINATOR_NOT_AVAILABLE.because(error)),
        Some(Err(error)) => Err(code.because(error)),
        Some(Ok(())) | None => Ok(()),
    }
}

pub fn reserve(desk: &mut dyn Desk, size_bytes: usize, code: Code) -> Outcome {
    check_room(desk, size_bytes, code).map(|()| desk.reserve_regardless(size_bytes))
}

/// Corrects what has been reserved for one thing.
pub fn reweigh(desk: &mut dyn Desk, reserved_bytes: &mut usize, size_bytes: usize) {
    desk.release(std::mem::replace(reserved_bytes, size_bytes));
    desk.reserve_regardless(size_bytes);
}

pub fn put(desk: &mut dyn Desk, key: &Key<'_>, value: &impl serde::Serialize) {
    desk.put(service::encode(key), service::encode(value));
}

pub fn delete(desk: &mut dyn Desk, key: &Key<'_>) {
    desk.delete(service::encode(key));
}
