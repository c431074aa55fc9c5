//! Publishing the rows of one batch, so that none overtakes another of its key.

use std::collections::{HashMap, HashSet};

use waybill_model::{Error as Refusal, Message, Quoted};
use waybill_server::Operator;

use crate::error::Result;
use crate::parking::Parked;
use crate::row::{Composer, Row};

/// The rows that are in memory at once, but for the last one.
const MAX_UNSENT_BYTES: usize = 4 << 20;

pub struct Dispatch<'a> {
    operator: &'a mut Operator,
    unsent: Vec<Parcel>,
    unsent_bytes: usize,
    /// A row of each has been parked, and those that follow it stay in the table.
    held_keys: HashSet<String>,
    outcome: Outcome,
}

#[derive(Default)]
pub struct Outcome {
    pub confirmed: Vec<i64>,
    pub parked: Vec<Parked>,
    /// The broker takes no more for now, through no fault of any row.
    pub halt: Option<Refusal>,
}

struct Parcel {
    id: i64,
    key: Option<String>,
    message: Message,
}

impl<'a> Dispatch<'a> {
    pub fn new(operator: &'a mut Operator) -> Self {
        let (unsent, held_keys, outcome) = Default::default();
        Self { operator, unsent, unsent_bytes: 0, held_keys, outcome }
    }

    /// Rows come in the order of their ids.
    pub async fn add(&mut self, row: Row<'_>, composer: &Composer) -> Result<()> {
        if self.outcome.halt.is_some() || row.key.is_some_and(|it| self.held_keys.contains(it)) {
            return Ok(());
        }
        let (id, key) = (row.id, row.key.map(String::from));
        if row.is_locked() {
            let cause = "another transaction has it locked".into();
            self.park(key, Parked { id, cause, is_passing: true });
            return Ok(());
        }
        match composer.compose(&row) {
            Ok(message) => {
                self.unsent_bytes += message.size_bytes();
                self.unsent.push(Parcel { id, key, message });
            }
            Err(cause) => self.park(key, Parked { id, cause, is_passing: false }),
        }
        if self.unsent_bytes >= MAX_UNSENT_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Outcome> {
        self.flush().await?;
        Ok(self.outcome)
    }

    /// First as one run, which keeps the order of the whole table. If that is stopped, the rest goes
    /// as one run for each key, so that any number of further refusals costs one more round.
    async fn flush(&mut self) -> Result<()> {
        self.unsent_bytes = 0;
        let all = std::mem::take(&mut self.unsent);
        let rest = self.send(vec![all]).await?;
        if self.outcome.halt.is_none() {
            // The first of these begins with the row that has stopped it.
            self.send(by_key(rest).into_iter().skip(1).collect()).await?;
        }
        Ok(())
    }

    /// Returns the rows that have not been confirmed.
    async fn send(&mut self, mut runs: Vec<Vec<Parcel>>) -> Result<Vec<Parcel>> {
        runs.retain(|run| !run.is_empty());
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let messages = |run: &Vec<Parcel>| run.iter().map(|it| it.message.clone()).collect();
        let answers = self.operator.publish_runs(runs.iter().map(messages).collect()).await?;
        let mut rest = Vec::new();
        for (mut run, answer) in runs.into_iter().zip(answers) {
            self.outcome.confirmed.extend(run.drain(..answer.confirmed).map(|parcel| parcel.id));
            if let Some((refusal, parcel)) = answer.refusal.zip(run.first()) {
                self.note_refusal(parcel, refusal);
            }
            rest.extend(run);
        }
        Ok(rest)
    }

    fn note_refusal(&mut self, Parcel { id, key, message }: &Parcel, refusal: Refusal) {
        let text = String::from_utf8_lossy;
        let cause = match &refusal {
            Refusal::DiskFull | Refusal::TooMany { .. } => {
                self.outcome.halt = Some(refusal);
                return;
            }
            Refusal::NotFound(it) if it.kind == "queue" && !message.exchange().is_empty() => {
                let (exchange, key) = (text(message.exchange()), text(message.routing_key()));
                format!("exchange {} has no route for {}", Quoted(&exchange), Quoted(&key))
            }
            _ => refusal.to_string(),
        };
        self.park(key.clone(), Parked { id: *id, cause, is_passing: refusal == Refusal::Refused });
    }

    fn park(&mut self, key: Option<String>, parked: Parked) {
        self.held_keys.extend(key);
        self.outcome.parked.push(parked);
    }
}

/// A row without a key is a run by itself.
fn by_key(parcels: Vec<Parcel>) -> Vec<Vec<Parcel>> {
    let (mut runs, mut places) = (Vec::<Vec<Parcel>>::new(), HashMap::new());
    for parcel in parcels {
        let next = runs.len();
        let place = parcel.key.clone().map_or(next, |key| *places.entry(key).or_insert(next));
        if place == next {
            runs.push(Vec::new());
        }
        runs[place].push(parcel);
    }
    runs
}
