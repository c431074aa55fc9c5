//! Moving, replaying and discarding. Each request is one transaction, so a crash or a full queue
//! leaves all its messages where they were.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;
use waybill_model::{
    Delivery, Envelope, Error, Limits, Message, MessageBuilder, MessageId, Move, Moved, Quoted,
    Reply, Request, TransactionId,
};
use waybill_server::OperatorError;

use super::choice::{Cause, Choice, Scan};
use crate::auth::{Act, Caller};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path};

const TRANSACTION: TransactionId = TransactionId(0);
const DEFAULT_LIMIT: u64 = 10_000;
const MAX_LIMIT: u64 = 100_000;
const MAX_REASON_BYTES: usize = 1000;

/// How many of the messages that had to be left are named, and how many ids the audit log gets.
const MAX_NAMED: usize = 100;

/// The engine takes the messages in slices, so that no client waits long for it.
const SLICE_MESSAGES: usize = 512;
const SLICE_BYTES: usize = 1 << 20;

/// Of `ids`, `selector`, `origin` and `cause`, all that are given must hold.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveOrder {
    /// The broker's ids, as browsing shows them.
    ids: Option<Vec<String>>,
    selector: Option<String>,
    /// The queue in which a message last died.
    origin: Option<String>,
    cause: Option<Cause>,
    /// Needed if nothing else chooses the messages.
    #[serde(default)]
    all: bool,
    /// 10,000 unless told, and at most 100,000.
    limit: Option<u64>,
    /// Leaves out the messages with a higher id. To go on after `more`, pass the one that was answered.
    up_to: Option<String>,
    /// For a move only: the queue that takes them.
    to: Option<String>,
    /// For the audit log and the trace. A discard needs one.
    reason: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct MoveResult {
    count: u64,
    /// More matched than the limit, or than a transaction may hold.
    more: bool,
    /// The highest id that could have been chosen. What enters or dies again from now on is above it.
    up_to: String,
    /// With `all`: how many stayed because they are delayed.
    delayed: u64,
    /// How many matched, and had no queue to be replayed to.
    left_count: u64,
    /// The first 100 of those.
    left: Vec<LeftMessage>,
    #[serde(skip)]
    first_ids: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct LeftMessage {
    id: String,
    reason: String,
}

enum Fate {
    MoveTo(String),
    Replay,
    Discard,
}

/// Moves waiting messages to another queue
#[utoipa::path(post, path = "/api/queues/{vhost}/{name}/move", tag = "queues", operation_id = "move_messages",
    params(("vhost" = String, Path), ("name" = String, Path)), request_body = MoveOrder, responses((status = 200, body = MoveResult)))]
pub async fn move_to(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Json(mut order): Json<MoveOrder>,
) -> Result<Json<MoveResult>> {
    let to =
        order.to.take().ok_or_else(|| ApiError::bad_field("to", "name the queue to move to"))?;
    if to == name {
        return Err(ApiError::bad_field("to", "the messages are in that queue already"));
    }
    carry_out(&caller, (&vhost, &name), order, Fate::MoveTo(to)).await
}

/// Sends dead letters back to the queues in which they last died
#[utoipa::path(post, path = "/api/dead-letters/{vhost}/{name}/replay", tag = "dead letters", operation_id = "replay_dead_letters",
    params(("vhost" = String, Path), ("name" = String, Path)), request_body = MoveOrder, responses((status = 200, body = MoveResult)))]
pub async fn replay(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Json(order): Json<MoveOrder>,
) -> Result<Json<MoveResult>> {
    carry_out(&caller, (&vhost, &name), order, Fate::Replay).await
}

/// Throws messages away, with a reason
#[utoipa::path(post, path = "/api/dead-letters/{vhost}/{name}/discard", tag = "dead letters", operation_id = "discard_dead_letters",
    params(("vhost" = String, Path), ("name" = String, Path)), request_body = MoveOrder, responses((status = 200, body = MoveResult)))]
pub async fn discard(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Json(order): Json<MoveOrder>,
) -> Result<Json<MoveResult>> {
    if order.reason.as_ref().is_none_or(|reason| reason.trim().is_empty()) {
        return Err(ApiError::bad_field("reason", "say why the messages are discarded"));
    }
    carry_out(&caller, (&vhost, &name), order, Fate::Discard).await
}

async fn carry_out(
    caller: &Caller,
    (vhost, queue): (&str, &str),
    order: MoveOrder,
    fate: Fate,
) -> Result<Json<MoveResult>> {
    let up_to = order.up_to.as_deref().map(|id| id.parse().map(MessageId)).transpose();
    let up_to =
        up_to.map_err(|_| ApiError::bad_field("up_to", "expected the broker's id of a message"))?;
    let (choice, limit, reason) = order.check()?;
    let (action, to) = match &fate {
        Fate::MoveTo(to) => ("messages.move", Some(to.clone())),
        Fate::Replay => ("messages.replay", None),
        Fate::Discard => ("messages.discard", None),
    };
    let mut details = json!(choice);
    details.as_object_mut().into_iter().for_each(|details| {
        // The outcome has those that were really taken.
        details.remove("ids");
        let given = [("to", to.clone()), ("reason", reason.clone())].into_iter();
        details.extend(given.filter_map(|(name, value)| Some((name.into(), Value::from(value?)))));
    });
    let work = async {
        let latest = MessageId(caller.host(vhost)?.totals().await?.next_message.0 - 1);
        let wants_all = choice.is_everything();
        let mut scan = choice.scan(caller, vhost, queue).await?;
        scan.up_to = up_to.unwrap_or(latest);
        let mut job = Job { caller, vhost, queue, fate, reason, scan, targets: HashMap::new() };
        let mut result = job.run(limit).await?;
        if wants_all && !result.more {
            result.delayed = job.delayed().await;
        }
        Ok(result)
    };
    let act = Act { action, vhost: Some(vhost), target: queue, details };
    let describe = |result: &MoveResult| json!({ "count": result.count, "ids": result.first_ids });
    caller.audited_with(act, work, describe).await.map(Json)
}

impl MoveOrder {
    fn check(self) -> Result<(Choice, u64, Option<String>)> {
        let Self { ids, selector, origin, cause, all, limit, to, reason, .. } = self;
        let (choice, limit) =
            (Choice { ids, selector, origin, cause }, limit.unwrap_or(DEFAULT_LIMIT));
        let problem = if all != choice.is_everything() {
            ("all", "give either this, or some of ids, selector, origin and cause".into())
        } else if !(1..=MAX_LIMIT).contains(&limit) {
            ("limit", format!("expected 1 to {MAX_LIMIT}"))
        } else if to.is_some() {
            ("to", "only a move takes it".into())
        } else if reason.as_ref().is_some_and(|reason| reason.len() > MAX_REASON_BYTES) {
            ("reason", format!("expected at most {MAX_REASON_BYTES} bytes"))
        } else {
            return Ok((choice, limit, reason));
        };
        Err(ApiError::bad_field(problem.0, problem.1))
    }
}

struct Job<'a> {
    caller: &'a Caller,
    vhost: &'a str,
    queue: &'a str,
    fate: Fate,
    reason: Option<String>,
    scan: Scan,
    /// Each queue that has been asked about, and why it cannot take messages, if so.
    targets: HashMap<String, Option<Error>>,
}

impl Job<'_> {
    async fn run(&mut self, limit: u64) -> Result<MoveResult> {
        if let Fate::MoveTo(to) = &self.fate
            && let Some(obstacle) = self.obstacle_at(&to.clone()).await?
        {
            return Err(ApiError::bad_field("to", obstacle));
        }
        let Limits { max_transaction_bytes, max_transaction_entries, .. } =
            *self.caller.broker.limits();
        // A move is two entries: one message leaves and one enters.
        let limit = limit.min(max_transaction_entries.value / 2).max(1);
        let (mut result, mut slice) = (MoveResult::default(), Vec::new());
        result.up_to = self.scan.up_to.to_string();
        let (mut chosen, mut chosen_bytes, mut slice_bytes) = (0, 0, 0);
        while let Some(Delivery { id, message, .. }) = self.scan.next().await? {
            let to = match self.destination_of(&message).await? {
                Ok(to) => to,
                Err(reason) => {
                    result.left_count += 1;
                    let left = LeftMessage { id: id.to_string(), reason };
                    result.left.extend((result.left.len() < MAX_NAMED).then_some(left));
                    continue;
                }
            };
            chosen_bytes += to.as_ref().map_or(0, |_| message.size_bytes() as u64);
            if chosen == limit || (chosen > 0 && !max_transaction_bytes.allows(chosen_bytes)) {
                result.more = true;
                break;
            }
            (chosen, slice_bytes) = (chosen + 1, slice_bytes + message.size_bytes());
            result.first_ids.extend((result.first_ids.len() < MAX_NAMED).then(|| id.to_string()));
            slice.push(Moved { id, message, to });
            if slice.len() == SLICE_MESSAGES || slice_bytes >= SLICE_BYTES {
                result.count += self.hand_in(std::mem::take(&mut slice)).await?;
                slice_bytes = 0;
            }
        }
        result.count += self.hand_in(slice).await?;
        self.scan.operator.request(Request::Commit(TRANSACTION)).await?;
        Ok(result)
    }

    /// Once all others have gone. That has been committed, so nothing may fail any more.
    async fn delayed(&mut self) -> u64 {
        match self.scan.operator.request(Request::QueueStatus { name: self.queue.into() }).await {
            Ok(Reply::Status(status)) => status.waiting - status.ready,
            _ => 0,
        }
    }

    /// Returns how many no consumer had taken meanwhile.
    async fn hand_in(&mut self, messages: Vec<Moved>) -> Result<u64> {
        let (is_replay, reason) = (matches!(self.fate, Fate::Replay), self.reason.clone());
        let wanted = Move {
            transaction: TRANSACTION,
            queue: self.queue.into(),
            messages,
            is_replay,
            reason,
        };
        match self.scan.operator.request(Request::Move(wanted)).await? {
            Reply::Removed { messages } => Ok(messages),
            _ => Ok(0),
        }
    }

    /// The inner error says why the message has to stay.
    async fn destination_of(
        &mut self,
        message: &Message,
    ) -> Result<Result<Option<(String, Message)>, String>> {
        let death = match &self.fate {
            Fate::Discard => return Ok(Ok(None)),
            Fate::MoveTo(to) => {
                let copy = readdressed(message, message.exchange(), message.routing_key());
                return Ok(Ok(Some((to.clone(), copy))));
            }
            Fate::Replay => message.history().and_then(|history| history.deaths.into_iter().next()),
        };
        let Some(death) = death else { return Ok(Err("it is not a dead letter".into())) };
        if death.queue == self.queue {
            return Ok(Err(format!("it is in its origin, {}, already", Quoted(self.queue))));
        }
        if let Some(obstacle) = self.obstacle_at(&death.queue).await? {
            return Ok(Err(obstacle.to_string()));
        }
        // Its consumer may go by the address, so it gets back the one that it had there.
        let key = death.routing_keys.first().map_or(death.queue.as_bytes(), Vec::as_slice);
        let copy = readdressed(message, &death.exchange, key);
        Ok(Ok(Some((death.queue, copy))))
    }

    /// Asked on a connection of its own, where an error does not end the transaction.
    async fn obstacle_at(&mut self, queue: &str) -> Result<Option<Error>> {
        if let Some(known) = self.targets.get(queue) {
            return Ok(known.clone());
        }
        let request = Request::InspectQueue { name: queue.into() };
        let obstacle = match self.caller.operator(self.vhost)?.request(request).await {
            Err(OperatorError::Refused(error @ (Error::NotFound(_) | Error::Locked(_)))) => {
                Some(error)
            }
            answer => answer.map(|_| None)?,
        };
        Ok(self.targets.entry(queue.into()).or_insert(obstacle).clone())
    }
}

/// It has no duplicate id, or a queue that has had it before would drop it as a repeat.
fn readdressed(message: &Message, exchange: &[u8], routing_key: &[u8]) -> Message {
    let mut builder = MessageBuilder::default();
    builder.begin(message.format(), exchange, routing_key);
    if let Some(mut history) = message.history() {
        history.attend();
        builder.history(&history);
    }
    let envelope = Envelope { duplicate_id: None, ..message.envelope() };
    builder.head(envelope, message.head()).body(message.body()).finish()
}
