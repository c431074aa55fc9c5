//! The audit log: who did what, as lines of JSON in `audit/`.
//!
//! An act has two lines with one number. The first is synced before the act begins, and the second
//! adds its outcome. Requests that are turned away at the door have one line, in files of their own,
//! so that no flood of them can push an act out. The acts of a user whose last one did not succeed
//! begin there too. What a program may do all day has a third kind of file.

mod series;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Semaphore};
use waybill_model::Quoted;

use self::series::Series;
use crate::{clock, off_runtime};

const VERSION: u32 = 1;

/// The lines that are kept in memory while the disk has no room for them.
const MAX_UNWRITTEN: usize = 1000;

/// Past this, everybody starts afresh.
const MAX_FAILING_USERS: usize = 10_000;

const TRAFFIC: [&str; 2] = ["message.publish", "queue.get"];
const VISITS: [&str; 2] = ["session.login", "session.logout"];

const MAX_TEXT_BYTES: usize = 1 << 10;
const MAX_DETAILS_BYTES: usize = 16 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AuditRecord {
    pub seq: u64,
    pub at: String,
    pub user: String,
    pub address: String,
    pub action: String,
    pub vhost: Option<String>,
    pub target: String,
    pub details: serde_json::Map<String, serde_json::Value>,
    pub outcome: AuditOutcome,
    pub reason: Option<String>,
    /// Whether its first line is among the refusals.
    #[serde(skip)]
    pub began_in_doubt: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AuditOutcome {
    Done,
    Refused,
    Failed,
    /// It is under way, or the broker stopped before it had ended.
    #[default]
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    #[serde(flatten)]
    record: AuditRecord,
}

pub struct Audit {
    state: Arc<Mutex<State>>,
    readers: Semaphore,
}

struct State {
    acts: Book,
    routine: Book,
    refusals: Book,
    /// The users whose last act was refused or failed.
    failing: HashSet<String>,
    last_seq: u64,
}

/// A series of acts, and the lines that wait for room in it.
struct Book {
    series: Series,
    unwritten: VecDeque<String>,
}

impl Audit {
    /// Blocks on the disk, and writes nothing.
    pub(crate) fn open(folder: &Path, max_bytes: u64) -> io::Result<Self> {
        let acts = Series::open(folder, "acts", max_bytes / 2)?;
        let routine = Series::open(folder, "routine", max_bytes / 4)?;
        let refusals = Series::open(folder, "refusals", max_bytes / 4)?;
        let mut last_seq = 0;
        for series in [&acts, &routine, &refusals] {
            // The newest file may have nothing but the end of an old act.
            for path in series.newest_first().iter().take(2) {
                last_seq = read(path)?.iter().map(|record| record.seq).fold(last_seq, u64::max);
            }
        }
        let [acts, routine, refusals] =
            [acts, routine, refusals].map(|series| Book { series, unwritten: VecDeque::new() });
        let state = State { acts, routine, refusals, failing: HashSet::new(), last_seq };
        Ok(Self { state: Arc::new(Mutex::new(state)), readers: Semaphore::new(1) })
    }

    /// Gives the record its number and time. An error means that the act must not begin. But one
    /// that `must_go_on`, such as one that frees space, is written once there is room.
    pub async fn begin(
        &self,
        mut record: AuditRecord,
        must_go_on: bool,
    ) -> io::Result<AuditRecord> {
        self.with_state(move |state| {
            state.stamp(&mut record);
            let line = line_of(&mut record);
            record.began_in_doubt = !record.is_routine() && state.failing.contains(&record.user);
            let book = state.book_of(&record);
            match book.catch_up().and_then(|()| book.series.append(&line, true)) {
                Err(_) if must_go_on => book.keep_for_later(line),
                written => written?,
            }
            Ok(record)
        })
        .await
    }

    /// For a record from [`Self::begin`], now with its outcome.
    pub async fn end(&self, mut record: AuditRecord) {
        self.with_state(move |state| {
            let line = line_of(&mut record);
            if record.began_in_doubt && record.outcome == AuditOutcome::Done {
                state.acts.keep_for_later(line.clone());
            }
            state.book_of(&record).keep_for_later(line);
            state.note_outcome(&record);
            log(&record);
            let books = [&mut state.acts, &mut state.routine, &mut state.refusals];
            if let Err(error) = books.into_iter().try_for_each(Book::catch_up) {
                tracing::warn!("cannot write to the audit log for now: {error}");
            }
        })
        .await;
    }

    /// For a request that never began.
    pub async fn turn_away(&self, mut record: AuditRecord) {
        self.with_state(move |state| {
            state.stamp(&mut record);
            record.outcome = AuditOutcome::Refused;
            // The broker's own log has it in any case.
            let _ = state.refusals.series.append(&line_of(&mut record), false);
            log(&record);
        })
        .await;
    }

    /// Newest first.
    pub async fn latest(
        &self,
        limit: usize,
        is_wanted: impl Fn(&AuditRecord) -> bool + Send + 'static,
    ) -> io::Result<Vec<AuditRecord>> {
        let _only = self.readers.acquire().await;
        let state = self.state.lock().await;
        let [acts, routine, refusals] =
            [&state.acts, &state.routine, &state.refusals].map(Book::contents);
        drop(state);
        off_runtime(move || {
            let mut found = Vec::new();
            for (unwritten, files) in [acts, routine] {
                found.extend(latest_acts(unwritten, &files, limit, &is_wanted)?);
            }
            let (unwritten, files) = refusals;
            // Some have two lines.
            let enough = found.len() + 2 * limit;
            found.extend(unwritten.into_iter().filter(&is_wanted));
            for path in &files {
                if found.len() < enough {
                    found.extend(read(path)?.into_iter().filter(&is_wanted));
                }
            }
            found.sort_unstable_by_key(|it| (Reverse(it.seq), it.outcome == AuditOutcome::Unknown));
            found.dedup_by_key(|record| record.seq);
            found.truncate(limit);
            Ok(found)
        })
        .await
    }

    async fn with_state<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> T {
        let mut state = self.state.clone().lock_owned().await;
        off_runtime(move || work(&mut state)).await
    }
}

impl State {
    fn stamp(&mut self, record: &mut AuditRecord) {
        self.last_seq += 1;
        let now = UNIX_EPOCH + Duration::from_millis(clock::now().0);
        (record.seq, record.at) =
            (self.last_seq, humantime::format_rfc3339_millis(now).to_string());
    }

    fn book_of(&mut self, record: &AuditRecord) -> &mut Book {
        match (record.is_routine(), record.began_in_doubt) {
            (true, _) => &mut self.routine,
            (false, true) => &mut self.refusals,
            (false, false) => &mut self.acts,
        }
    }

    fn note_outcome(&mut self, record: &AuditRecord) {
        if record.is_routine() {
            return;
        }
        if self.failing.len() == MAX_FAILING_USERS {
            self.failing.clear();
        }
        match record.outcome {
            AuditOutcome::Done => self.failing.remove(&record.user),
            _ => self.failing.insert(record.user.clone()),
        };
    }
}

impl Book {
    fn contents(&self) -> (Vec<AuditRecord>, Vec<PathBuf>) {
        (self.unwritten.iter().filter_map(|line| parse(line)).collect(), self.series.newest_first())
    }

    fn keep_for_later(&mut self, line: String) {
        if self.unwritten.len() == MAX_UNWRITTEN {
            self.unwritten.pop_front();
        }
        self.unwritten.push_back(line);
    }

    fn catch_up(&mut self) -> io::Result<()> {
        while let Some(line) = self.unwritten.front() {
            self.series.append(line, false)?;
            self.unwritten.pop_front();
        }
        Ok(())
    }
}

impl AuditRecord {
    fn is_traffic(&self) -> bool {
        TRAFFIC.contains(&self.action.as_str())
    }

    fn is_routine(&self) -> bool {
        self.is_traffic() || VISITS.contains(&self.action.as_str())
    }
}

/// At least `limit` of them, if there are so many, each with its outcome.
fn latest_acts(
    unwritten: Vec<AuditRecord>,
    files: &[PathBuf],
    limit: usize,
    is_wanted: &impl Fn(&AuditRecord) -> bool,
) -> io::Result<Vec<AuditRecord>> {
    let (mut found, mut ends) = (Vec::new(), HashMap::new());
    for records in [Ok(unwritten)].into_iter().chain(files.iter().map(|path| read(path))) {
        for record in records?.into_iter().rev().filter(is_wanted) {
            match record.outcome {
                AuditOutcome::Unknown => found.push(ends.remove(&record.seq).unwrap_or(record)),
                _ => drop(ends.insert(record.seq, record)),
            }
        }
        if found.len() >= limit {
            break;
        }
    }
    found.extend(ends.into_values());
    Ok(found)
}

/// Cuts the record down first, since its texts are a client's.
fn line_of(record: &mut AuditRecord) -> String {
    let AuditRecord { user, vhost, target, reason, details, .. } = record;
    for text in [user, target].into_iter().chain(vhost).chain(reason) {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    }
    let share_bytes = MAX_DETAILS_BYTES / details.len().max(1);
    for value in details.values_mut() {
        let text = value.to_string();
        if text.len() > share_bytes {
            *value = format!("{}...", &text[..text.floor_char_boundary(share_bytes)]).into();
        }
    }
    let line = Line { version: VERSION, record: record.clone() };
    serde_json::to_string(&line).expect("its keys are text") + "\n"
}

fn parse(line: &str) -> Option<AuditRecord> {
    serde_json::from_str::<Line>(line).ok().map(|line| line.record)
}

/// A line that a crash has cut short is passed over, and a file may just have been rotated away.
fn read(path: &Path) -> io::Result<Vec<AuditRecord>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        bytes => Ok(String::from_utf8_lossy(&bytes?).lines().filter_map(parse).collect()),
    }
}

fn log(record: &AuditRecord) {
    let AuditRecord { seq, user, address, action, vhost, target, outcome, reason, .. } = record;
    let text = format!(
        "audit {seq}: {action} {}{} by {} from {address}: {}{}",
        Quoted(target),
        vhost.as_ref().map(|vhost| format!(" in vhost {}", Quoted(vhost))).unwrap_or_default(),
        Quoted(user),
        format!("{outcome:?}").to_lowercase(),
        reason.as_ref().map(|reason| format!(", {}", Quoted(reason))).unwrap_or_default(),
    );
    if record.is_traffic() && *outcome == AuditOutcome::Done {
        tracing::debug!("{text}");
    } else {
        tracing::info!("{text}");
    }
}
