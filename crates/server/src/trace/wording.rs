//! The sentences of a trace. Every name in them is quoted, so none can pass for the broker's words.

use std::time::UNIX_EPOCH;

use waybill_model::trail::{Party, Place, Rebuff, Way};
use waybill_model::{Quoted, Reason, Time, stream};

use super::query::Label;
use super::stay::{State, Stay};

pub const GAP: &str = "The history has a gap here, so steps may be missing.";

pub const UNTIMED: &str = " That was at this time or later.";

/// How many queues a summary names.
const MAX_NAMED: usize = 3;

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::InFlight => "in flight",
            Self::Waiting => "waiting",
            Self::Prepared => "prepared",
            Self::Uncommitted => "uncommitted",
            Self::Stored => "stored",
            Self::Unknown => "unknown",
            Self::Acknowledged => "acknowledged",
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Dropped => "dropped",
            Self::DeadLettered => "dead-lettered",
            Self::Moved | Self::PassedOn => "moved",
            Self::Replayed => "replayed",
            Self::Discarded => "discarded",
            Self::Compacted => "compacted",
            Self::Purged => "purged",
            Self::Deleted => "deleted",
            Self::Lost => "lost",
            Self::Unroutable => "unroutable",
            Self::Refused => "refused",
            Self::Duplicate => "duplicate",
            Self::RolledBack => "rolled back",
        }
    }
}

pub fn summary(ends: &[&Stay]) -> String {
    let mut sentences: Vec<_> = ends.iter().take(MAX_NAMED).map(|stay| standing(stay)).collect();
    sentences.dedup();
    if ends.len() > MAX_NAMED {
        sentences.push(format!("Further queues: {}.", ends.len() - MAX_NAMED));
    }
    sentences.join(" ")
}

fn standing(stay: &Stay) -> String {
    let queue = if stay.stream.is_some() { stream(stay.name()) } else { queue(stay.name()) };
    match stay.state {
        State::Stored => format!("Kept in {queue}, whether or not it has been read."),
        State::Uncommitted if stay.stream.is_some_and(|it| it.writer.is_some()) => {
            format!("In {queue}, in a transaction that is still open.")
        }
        State::Waiting if stay.name() == Place::RETAINED => "Retained for its topic.".into(),
        State::Waiting => format!("Waiting in {queue}{}.", until(stay.due)),
        State::InFlight => {
            let holder = stay.holder().map(|it| format!(" to {}", consumer(Some(it))));
            format!("In flight from {queue}{}, and not yet settled.", holder.unwrap_or_default())
        }
        State::Prepared => "Held by a prepared transaction that has not been decided.".into(),
        State::Uncommitted => format!("On its way to {queue}, in a commit that is being written."),
        State::Unknown => format!("No longer in {queue}. How it left is not in the history."),
        State::PassedOn => format!("Left {queue} for a place that this trace does not show."),
        State::Acknowledged => format!("Consumed from {queue}."),
        _ => stay.events.last().map(|event| event.text.clone()).unwrap_or_default(),
    }
}

pub fn published(label: &Label, sender: Option<&Party>, in_transaction: bool) -> String {
    let exchange = match &label.exchange[..] {
        "" => "the default exchange".to_owned(),
        name => format!("exchange {}", Quoted(name)),
    };
    let (sender, key) = (sender.map_or("the broker".into(), client), Quoted(&label.routing_key));
    let manner = if in_transaction { ", in a transaction" } else { "" };
    let Some(batch) = label.batch else {
        return format!("Published by {sender} to {exchange} with routing key {key}{manner}.");
    };
    let manner = if batch.bundle.writer.is_some() { ", in a transaction" } else { "" };
    let matches = batch.matches.filter(|matches| matches.count > 1);
    let others = matches.map(|it| format!(" Records of it that match: {}.", it.count));
    let (size, others) = (batch.bundle.span, others.unwrap_or_default());
    format!("Published by {sender} to topic {key}, in a batch of {size}{manner}.{others}")
}

pub fn entered(name: &str, way: Way, due: Option<Time>) -> String {
    let (queue, until) = (queue(name), until(due));
    match (name, way) {
        (Place::RETAINED, _) => "Kept as the retained message of its topic.".into(),
        (Place::PREPARED, _) => "Its transaction was prepared.".into(),
        (_, Way::Published) => format!("Routed to {queue}{until}."),
        (_, Way::PublishedInTransaction | Way::CommitOfPrepared) => {
            format!("Committed, and routed to {queue}{until}.")
        }
        (_, Way::MovedInTransaction) => format!("Entered {queue}."),
        (_, Way::DeadLettered) => format!("Entered {queue} as a dead letter{until}."),
        (_, Way::FellDue) => format!("Fell due in {queue}."),
        (_, Way::CopyOfRetained) => format!("Copied to {queue}, for a new subscription."),
        (_, Way::Forwarded) => format!("Forwarded from its stream to {queue}{until}."),
        (_, Way::LeftBehind) => format!("Passed to {queue}, as its session had ended."),
        (_, Way::HandedOver) => format!("Passed to {queue}, its consumer's session."),
    }
}

pub fn stored(name: &str, way: Way, place: Option<stream::Place>) -> String {
    let verb = match way {
        Way::PublishedInTransaction | Way::CommitOfPrepared => "Committed, and stored",
        Way::DeadLettered => "Stored as a dead letter",
        Way::FellDue => "Fell due, and was stored",
        Way::Forwarded => "Forwarded, and stored",
        _ => "Stored",
    };
    let place = place.map(|it| format!(", at offset {} of partition {}", it.offset, it.partition));
    format!("{verb} in {}{}.", stream(name), place.unwrap_or_default())
}

pub fn stored_unseen(name: &str, place: Option<stream::Place>) -> String {
    stored(name, Way::Published, place) + " Who sent it is not in the history."
}

pub fn aborted(name: &str) -> String {
    format!("Its transaction was aborted, so only read_uncommitted shows it in {}.", stream(name))
}

pub fn lapsed(name: &str) -> String {
    format!("Reached its own TTL, so readers of {} pass over it.", stream(name))
}

pub fn left_stream(name: &str, state: State) -> String {
    let stream = stream(name);
    match state {
        State::Expired => format!("Expired from {stream}, at its limit of age."),
        State::Dropped => format!("Dropped by {stream}, which was over its limit of size."),
        State::Compacted => format!("Compacted out of {stream}."),
        State::Purged => format!("Removed from {stream}, whose earlier records were deleted."),
        state => format!("Left {stream}: {}.", state.name()),
    }
}

pub fn entered_unseen(name: &str) -> String {
    format!(
        "Entered {}. Who sent it, and what followed at first, is not in the history.",
        queue(name)
    )
}

pub fn turned_away(name: &str, why: Rebuff) -> String {
    let queue = queue(name);
    match why {
        Rebuff::Unroutable => "No queue was bound to take it, so it was not stored.".into(),
        Rebuff::NoSuchExchange => "Its exchange did not exist, so it was not stored.".into(),
        Rebuff::QueueFull => format!("Refused by {queue}, which was full."),
        Rebuff::Repeat => format!("Not stored in {queue}, which had seen its duplicate id before."),
        Rebuff::RolledBack if name == Place::PREPARED => {
            "Its prepared transaction was rolled back.".into()
        }
        Rebuff::RolledBack => {
            format!("Its transaction did not commit, so it never entered {queue}.")
        }
    }
}

pub fn delivered(name: &str, to: Option<&Party>, for_good: bool) -> String {
    let ending = if for_good { ", which takes messages without acknowledging them" } else { "" };
    format!("Delivered from {} to {}{ending}.", queue(name), consumer(to))
}

pub fn sent(name: &str) -> String {
    format!("Left {} as it was sent, with no acknowledgement asked for.", queue(name))
}

pub fn requeued(name: &str, by: Option<&Party>, is_abandoned: bool) -> String {
    let (queue, consumer) = (queue(name), consumer(by));
    match is_abandoned {
        true => format!("Back in {queue}, because {consumer} went away without settling it."),
        false => format!("Returned to {queue} by {consumer}."),
    }
}

pub fn died(name: &str, reason: Reason, holder: Option<&Party>) -> String {
    let queue = queue(name);
    match reason {
        Reason::Rejected => format!("Rejected from {queue} by {}.", consumer(holder)),
        Reason::Expired => format!("Expired in {queue}."),
        Reason::Overflow => format!("Dropped by {queue}, which was over its length limit."),
        Reason::DeliveryLimit => format!("Given up by {queue}, at its delivery limit."),
    }
}

/// `by` is the consumer or the operator that had it.
pub fn left(name: &str, state: State, by: Option<&Party>) -> String {
    let (queue, operator) = (queue(name), by.map_or("an operator".into(), client));
    let reason =
        by.and_then(|by| by.note.as_deref()).map(|it| format!(", with the reason {}", Quoted(it)));
    let reason = reason.unwrap_or_default();
    match state {
        State::Acknowledged => format!("Acknowledged in {queue} by {}.", consumer(by)),
        State::Rejected => format!("Rejected from {queue} by {}, and thrown away.", consumer(by)),
        State::Moved if by.is_none() => format!("Moved out of {queue}."),
        State::Moved => format!("Moved out of {queue} by {operator}{reason}."),
        State::Replayed => format!("Replayed from {queue} by {operator}{reason}."),
        State::Discarded => format!("Discarded from {queue} by {operator}{reason}."),
        State::DeadLettered => format!("Dead-lettered from {queue}."),
        State::Purged if name == Place::RETAINED => "No longer retained for its topic.".into(),
        State::Purged => purged(name, None),
        state => format!("Left {queue}: {}.", state.name()),
    }
}

pub fn purged(name: &str, by: Option<&Party>) -> String {
    let by = by.map(|by| format!(" by {}", client(by)));
    format!("Purged from {}{}.", queue(name), by.unwrap_or_default())
}

pub fn deleted(name: &str, is_certain: bool) -> String {
    let doubt = if is_certain { "" } else { ", if it was still there" };
    format!("Deleted along with {}{doubt}.", queue(name))
}

pub fn restarted(name: &str, after_crash: bool, was: State, is: State) -> String {
    let (queue, how) = (queue(name), if after_crash { " after a crash" } else { "" });
    let result = match (was, is) {
        (_, State::Lost) => format!(" It was not stored for {queue}, and is lost."),
        (_, State::RolledBack) => {
            format!(" Its commit had not ended, so it never entered {queue}.")
        }
        (State::InFlight, _) => format!(" It had not been settled, and is back in {queue}."),
        (State::Waiting, _) => format!(" It stayed in {queue}."),
        (State::Stored, _) => format!(" It stayed in {}.", stream(name)),
        _ => String::new(),
    };
    format!("The broker restarted{how}.{result}")
}

pub fn omitted(steps: u64) -> String {
    format!("Steps that are left out here: {steps}.")
}

fn queue(name: &str) -> String {
    format!("queue {}", Quoted(name))
}

fn stream(name: &str) -> String {
    format!("stream {}", Quoted(name))
}

fn until(due: Option<Time>) -> String {
    due.map(|due| {
        format!(
            ", delayed until {}",
            humantime::format_rfc3339_millis(UNIX_EPOCH + due.since_1970())
        )
    })
    .unwrap_or_default()
}

fn client(Party { protocol, user, address, name, .. }: &Party) -> String {
    match name {
        Some(name) => {
            format!("{protocol} client {} (user {}, {address})", Quoted(name), Quoted(user))
        }
        None => format!("{protocol} client {} ({address})", Quoted(user)),
    }
}

fn consumer(party: Option<&Party>) -> String {
    let Some(party) = party else { return "a consumer".into() };
    match party.note.as_deref().filter(|tag| !tag.is_empty()) {
        Some(tag) => format!("consumer {} of {}", Quoted(tag), client(party)),
        None => client(party),
    }
}
