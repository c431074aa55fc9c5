//! The task of the replicated directory of users and virtual hosts. It has no engine: every node
//! reads the committed state, and the leader writes what any node has drafted on the latest.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{oneshot, watch};
use waybill_cluster::{Replica, Uptime};
use waybill_model::cluster::Membership;
use waybill_model::service::Entries;
use waybill_model::{Batch, Change, LogIndex};

use super::member::{Member, Outcome};
use super::{Event, Group};
use crate::cluster::{Reseat, Site};
use crate::data_dir::DIRECTORY;
use crate::directory::{Entry, TABLE};
use crate::virtual_host::{INPUTS_PER_TURN, post};
use crate::{Error, off_runtime};

pub struct DirectoryGroup {
    pub group: Arc<Group>,
    /// The latest that is committed and on this node's disk.
    pub editions: watch::Receiver<Option<Edition>>,
    requests: UnboundedSender<Request>,
}

#[derive(Clone)]
pub struct Edition {
    pub index: LogIndex,
    pub entries: Arc<Entries>,
}

/// Travels by variant number.
#[derive(Debug, Serialize, Deserialize)]
pub enum Amended {
    At(LogIndex),
    /// Nothing has been written, as the draft was not made on this batch.
    Behind(LogIndex),
    Refused(String),
}

/// A node that does not lead drops them.
enum Request {
    Amend(LogIndex, Vec<Entry>, oneshot::Sender<Amended>),
    Reseat(Reseat, oneshot::Sender<Amended>),
    Latest(oneshot::Sender<LogIndex>),
    /// Any node answers this one.
    Last(oneshot::Sender<LogIndex>),
    BeginStop,
    FinishStop,
}

struct Runner {
    member: Member,
    replica: Option<Replica>,
    editions: watch::Sender<Option<Edition>>,
    /// The last batch whose state has been asked for.
    requested: LogIndex,
    /// Those who wait for a batch of this term.
    waiting: (Option<u64>, Vec<(LogIndex, oneshot::Sender<Amended>)>),
    ending: bool,
}

impl DirectoryGroup {
    pub async fn start(site: &Arc<Site>) -> Result<Self, Error> {
        let data_dir = site.grounds.data_dir;
        let opening =
            move || Ok::<_, Error>((data_dir.directory_options()?, data_dir.disk(DIRECTORY)?));
        let (options, disk) = off_runtime(opening).await?;
        let (group, events) = Group::new(DIRECTORY.into(), disk.clone());
        let ((requests, received), (publisher, editions)) =
            (mpsc::unbounded_channel(), watch::channel(None));
        let runner = Runner {
            // It spills nothing.
            member: Member::start(site.clone(), group.clone(), disk, options),
            replica: None,
            editions: publisher,
            requested: LogIndex(0),
            waiting: Default::default(),
            ending: false,
        };
        tokio::spawn(runner.run(received, events));
        Ok(Self { group, editions, requests })
    }

    /// Writes entries that were drafted on the edition with this index. `None` if this node does not
    /// lead, or stopped leading before it knew the outcome.
    pub async fn amend(&self, drafted_on: LogIndex, entries: Vec<Entry>) -> Option<Amended> {
        self.ask(|answer| Request::Amend(drafted_on, entries, answer)).await
    }

    pub async fn reseat(&self, reseat: Reseat) -> Option<Amended> {
        self.ask(|answer| Request::Reseat(reseat, answer)).await
    }

    /// The last batch that has been committed anywhere.
    pub async fn latest(&self) -> Option<LogIndex> {
        self.ask(Request::Latest).await
    }

    /// The last batch that this node has, committed or not.
    pub async fn last(&self) -> Option<LogIndex> {
        self.ask(Request::Last).await
    }

    pub fn begin_stop(&self) {
        post(&self.requests, Request::BeginStop);
    }

    pub async fn finish_stop(&self) {
        post(&self.requests, Request::FinishStop);
        self.requests.closed().await;
    }

    async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        post(&self.requests, request(answer));
        answered.await.ok()
    }
}

impl Runner {
    async fn run(
        mut self,
        mut requests: UnboundedReceiver<Request>,
        mut events: UnboundedReceiver<Event>,
    ) {
        let mut news = Vec::new();
        while !self.ending {
            tokio::select! {
                1.. = events.recv_many(&mut news, INPUTS_PER_TURN) => {}
                Some(request) = requests.recv() => self.handle_request(request),
                now = self.member.tick_due() => self.tick(now),
            }
            for event in news.drain(..) {
                let outcome = self.member.handle(event, self.replica.as_mut());
                self.follow(outcome);
            }
            self.carry_out_work();
        }
        self.member.end(false).await;
        // Only now, as its closing is taken for the end.
        drop(requests);
    }

    fn follow(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Born(replica) => {
                (self.replica, self.requested) = (Some(*replica), LogIndex(0))
            }
            Outcome::Died => (self.replica, self.waiting) = Default::default(),
            Outcome::Handled | Outcome::Abandoned | Outcome::ForHost(_) => {}
        }
    }

    fn handle_request(&mut self, request: Request) {
        self.ending |= matches!(request, Request::FinishStop);
        let (now, Some(replica)) = (self.member.site.uptime(), &mut self.replica) else { return };
        let (last, reign) = (replica.last(), replica.reign());
        let (changes, answer) = match request {
            Request::BeginStop => {
                replica.begin_stop();
                return replica.hand_over(replica.successors().first());
            }
            Request::Last(answer) => return answer.send(last).unwrap_or(()),
            Request::Latest(answer) if reign.is_some() && replica.has_lease(now) => {
                return answer.send(replica.applied()).unwrap_or(());
            }
            Request::Amend(drafted_on, entries, answer) if reign.is_some() => {
                let changes = Change::entries(TABLE, entries.into_iter()).collect();
                (if drafted_on == last { Ok(changes) } else { Err(Amended::Behind(last)) }, answer)
            }
            Request::Reseat(reseat, answer) if reign.is_some() => {
                (reseated(replica, &reseat), answer)
            }
            _ => return,
        };
        match changes {
            Ok(changes) => replica.propose(&[Batch::of(last.next(), changes)]),
            Err(refusal) => return drop(answer.send(refusal)),
        }
        if self.waiting.0 != reign {
            self.waiting = (reign, Vec::new());
        }
        self.waiting.1.push((last.next(), answer));
    }

    fn tick(&mut self, now: Uptime) {
        if let Some(replica) = &mut self.replica {
            replica.handle_tick(now);
            if let Some(successor) = self.member.wanted_successor(replica) {
                replica.hand_over(Some(&successor));
            }
        }
        let status = self.replica.as_ref().map(Replica::status);
        let has_leader = status.as_ref().is_some_and(|status| status.leader.is_some());
        self.member.publish(status, has_leader);
    }

    fn carry_out_work(&mut self) {
        while let Some(replica) = &mut self.replica {
            if let Some(change) = replica.poll_regroup() {
                replica.propose(&[Batch::of(replica.last().next(), [change])]);
            }
            let mut work = replica.poll(self.member.site.uptime());
            let applied = replica.applied();
            if self.waiting.0 != replica.reign() {
                self.waiting.1.clear();
            }
            for (index, answer) in self.waiting.1.extract_if(.., |(index, _)| *index <= applied) {
                let _ = answer.send(Amended::At(index));
            }
            if let Some((index, mut state)) = work.state.take() {
                state
                    .membership
                    .iter()
                    .for_each(|it| self.member.site.learn_roster(it.lineage, &it.roster, true));
                let entries = Arc::new(state.tables.remove(&TABLE).unwrap_or_default());
                // A copy that has replaced this node's own may begin a little further back.
                if self.editions.borrow().as_ref().is_none_or(|known| known.index < index) {
                    self.editions.send_replace(Some(Edition { index, entries }));
                }
            }
            let is_behind = std::mem::replace(&mut self.requested, applied) < applied;
            if is_behind {
                replica.request_state();
            }
            let outcome = self.member.carry_out(work);
            self.follow(outcome);
            if !is_behind {
                break;
            }
        }
    }
}

fn reseated(leader: &Replica, reseat: &Reseat) -> Result<Vec<Change>, Amended> {
    // A change of membership that is under way must be committed first.
    if leader.applied() != leader.last() {
        return Err(Amended::Behind(leader.last()));
    }
    let current = leader.membership().expect("a leader has one");
    let roster = reseat.applied_to(&current.roster).map_err(Amended::Refused)?;
    Ok(vec![Change::Regrouped(Arc::new(Membership { roster, ..Membership::clone(current) }))])
}
