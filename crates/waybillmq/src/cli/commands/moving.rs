//! Choosing messages, and having them moved, replayed or discarded, a slice at a time.

use anyhow::Result;
use serde_json::{Value, json};

use super::values::{items, without_nulls};
use crate::cli::client::{Client, Route};
use crate::cli::failure::Exit;
use crate::cli::output::text::{counted, shown};
use crate::cli::output::{Output, note};
use crate::cli::progress;

/// Each is one transaction.
const SLICE: u64 = 10_000;

#[derive(clap::Args)]
pub struct Filter {
    /// Only the messages that this SQL selector matches, such as "amount > 100"
    #[arg(long, short)]
    pub selector: Option<String>,
    /// Only the dead letters from this queue
    #[arg(long, value_name = "QUEUE")]
    pub origin: Option<String>,
    /// Only the dead letters that died in this way
    #[arg(long, value_parser = ["rejected", "expired", "maxlen", "delivery_limit"])]
    pub cause: Option<String>,
}

#[derive(clap::Args)]
pub struct Choice {
    /// The broker's id of a message, as browse shows it. May be repeated
    #[arg(long = "id", value_name = "ID", value_delimiter = ',')]
    ids: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    /// Every waiting message that is not delayed
    #[arg(long, conflicts_with_all = ["ids", "selector", "origin", "cause"])]
    all: bool,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
}

pub struct Job {
    pub route: Route,
    /// Of the queue that the messages leave.
    pub queue: Route,
    /// What the request has besides the choice.
    pub fields: Value,
    /// Such as "Replaying" and "Replayed".
    pub verbs: [&'static str; 2],
}

impl Choice {
    /// For a question, such as "Discard all messages?".
    pub fn describe(&self) -> Result<String> {
        let Filter { selector, origin, cause } = &self.filter;
        match (self.all, self.limit, self.ids.len() as u64) {
            (false, _, 0) if [selector, origin, cause].iter().all(|it| it.is_none()) => {
                Err(Exit::Usage
                    .because("choose with --id, --selector, --origin or --cause, or --all"))
            }
            (_, Some(limit), _) => Ok(format!("up to {}", counted(limit, "message"))),
            (true, ..) => Ok("all messages".into()),
            (.., 0) => Ok("all matching messages".into()),
            (.., ids) => Ok(counted(ids, "message")),
        }
    }

    pub fn carry_out(&self, job: Job, client: &Client, output: Output) -> Result<()> {
        self.describe()?;
        let [doing, done] = job.verbs;
        let (mut count, limit) = (0, self.limit.unwrap_or(u64::MAX));
        let depth = if self.all { client.get(&job.queue)?["messages"].as_u64() } else { None };
        let bar = progress::of_messages(doing, depth.map(|depth| depth.min(limit)));
        let mut order = self.order(job.fields);
        let mut last = loop {
            order["limit"] = SLICE.min(limit - count).into();
            let slice = client
                .patient()
                .post(&job.route, &without_nulls(order.clone()))
                .inspect_err(|_| {
                    if count > 0 {
                        bar.suspend(|| {
                            note(format!("{done} {} first.", counted(count, "message")))
                        });
                    }
                })?;
            count += slice["count"].as_u64().unwrap_or(0);
            bar.set_position(count);
            if slice["more"] != true || count >= limit {
                break slice;
            }
            // A message that dies again comes back under a higher id, and is left alone.
            order["up_to"] = slice["up_to"].clone();
        };
        drop(bar);
        last["count"] = count.into();
        output.done(&last, format_args!("{done} {}.", counted(count, "message")))?;
        self.check(&last, count)
    }

    fn order(&self, mut fields: Value) -> Value {
        fields["ids"] = json!(Some(&self.ids).filter(|ids| !ids.is_empty()));
        fields["selector"] = json!(self.filter.selector);
        fields["origin"] = json!(self.filter.origin);
        fields["cause"] = json!(self.filter.cause);
        fields["all"] = json!(self.all.then_some(true));
        fields
    }

    /// Fails if a message that was meant has stayed, or was not there.
    fn check(&self, last: &Value, count: u64) -> Result<()> {
        for left in items(&last["left"]) {
            note(format_args!("Left {}: {}", shown(&left["id"]), shown(&left["reason"])));
        }
        let named = std::collections::BTreeSet::from_iter(&self.ids).len() as u64;
        match (last["left_count"].as_u64().unwrap_or(0), named.saturating_sub(count)) {
            (left @ 1.., _) => Err(Exit::Refused.because(format!(
                "{} had no queue to go back to; use `waybill queues move`, or discard",
                counted(left, "message")
            ))),
            (_, missing @ 1..) if last["more"] != true => {
                Err(Exit::NotFound
                    .because(format!("{missing} of the ids matched no waiting message")))
            }
            _ => match last["delayed"].as_u64() {
                Some(delayed @ 1..) => Err(Exit::Refused.because(format!(
                    "{} stayed, and can be taken once due",
                    counted(delayed, "delayed message")
                ))),
                _ => Ok(()),
            },
        }
    }
}
