//! What a replica needs from outside, whatever its journal is for: a disk, peers, and a new life
//! after its files have been founded, replaced or given up.

use std::pin::Pin;
use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use waybill_cluster::{Config, CopyOrder, Founding, Rebirth, Replica, Status, TICK, Uptime, Work};
use waybill_journal::replica::{Contents, Opened};
use waybill_journal::{Disk, Options};
use waybill_model::cluster::Node;

use super::passage::{Files, Surgery, pass};
use super::storage::{Reading, Storage};
use super::{Event, Group, HostEvent, View};
use crate::cluster::copies::{self, CopyError};
use crate::cluster::{Site, lock};
use crate::data_dir::DIRECTORY;
use crate::virtual_host::{Crew, post, report_torn_tail};
use crate::{Error, clock};

pub struct Member {
    pub site: Arc<Site>,
    pub group: Arc<Group>,
    files: Files,
    life: Option<Life>,
    /// From the end of one life until the next has been opened.
    passage: Option<JoinHandle<()>>,
    tick: Pin<Box<Sleep>>,
    logged_leader: Option<Node>,
}

struct Life {
    storage: Storage,
    crew: Arc<Crew>,
    over: CancellationToken,
    is_unshared: bool,
}

/// What an event means for the replica's owner.
pub enum Outcome {
    Handled,
    Born(Box<Replica>),
    /// Drop the replica.
    Died,
    Abandoned,
    ForHost(HostEvent),
}

impl Member {
    /// The first replica comes as an event, like every later one.
    pub fn start(
        site: Arc<Site>,
        group: Arc<Group>,
        spill: Arc<dyn Disk>,
        options: Options,
    ) -> Self {
        site.groups.insert(group.clone());
        let tick = Box::pin(sleep_until(Instant::now()));
        let files = Files { disk: group.disk.clone(), spill, options };
        let mut member =
            Self { site, group, files, life: None, passage: None, tick, logged_leader: None };
        member.pass_on(Surgery::None);
        member
    }

    /// Safe to cancel. It sets the next by the time that it returns, as the replica does.
    pub async fn tick_due(&mut self) -> Uptime {
        self.tick.as_mut().await;
        let now = self.site.uptime();
        self.tick.as_mut().reset(Instant::now() + TICK);
        now
    }

    pub fn handle(&mut self, event: Event, replica: Option<&mut Replica>) -> Outcome {
        match (event, replica) {
            (Event::Host(event), _) => return Outcome::ForHost(event),
            (Event::Abandon, _) => return Outcome::Abandoned,
            (Event::Opened(opened), _) => match self.begin_life(*opened) {
                Ok(replica) => return Outcome::Born(Box::new(replica)),
                Err(error) => post(&self.site.grounds.failures, error),
            },
            // All that is left of the last life comes before the next begins.
            (_, None) => {}
            (Event::Message(node, envelope), Some(replica)) => {
                replica.handle_message(&node, envelope, self.site.uptime());
            }
            (Event::Busy(node), Some(replica)) => replica.handle_leader_busy(&node),
            (Event::CopyWithoutRoom(order), Some(replica)) => {
                replica.handle_copy_without_room(&order)
            }
            (Event::Written(written), Some(replica)) => replica.handle_written(written),
            (Event::Room(room), Some(replica)) => replica.handle_disk_room(room),
            (Event::Read(first, entries), Some(replica)) => replica.handle_read(first, entries),
            (Event::CopyEnded(order, is_whole), Some(replica)) => {
                replica.handle_copy_ended(&order, is_whole)
            }
            (Event::CopyOffered(order, answer), Some(replica)) => {
                _ = answer.send(replica.wants_copy(&order))
            }
            (Event::CopyArrived(order, answer), Some(replica)) if replica.wants_copy(&order) => {
                return self.pass_on(Surgery::Install(order, answer));
            }
            (Event::Failed(error, over), _) if !over.is_cancelled() => return self.fail(*error),
            (Event::Found, Some(replica)) => replica.set_founding(Founding::WithMajority),
            (Event::Disown, _) if self.group.is_damaged() => {
                self.report_damage("it is damaged");
                return self.pass_on(Surgery::Rebirth(Rebirth::Disown));
            }
            (Event::CopyArrived(..) | Event::Failed(..) | Event::Disown, _) => {}
        }
        Outcome::Handled
    }

    /// Damage ends the replica's threads, so it starts again, and is given up once it can be spared.
    /// Anything else ends the process.
    pub fn fail(&mut self, error: Error) -> Outcome {
        let title = self.group.title();
        let cause = match &error {
            Error::Journal(waybill_journal::Error::Damaged(damage))
                if self.files.is_spill(&damage.path) =>
            {
                tracing::error!("starting {title} again, without its transient messages: {damage}");
                return self.pass_on(Surgery::None);
            }
            Error::Journal(waybill_journal::Error::Damaged(damage)) => damage.to_string(),
            Error::LostMessage(lost) => lost.to_string(),
            _ => {
                post(&self.site.grounds.failures, error);
                return Outcome::Handled;
            }
        };
        tracing::error!(
            "this node's copy of {title} is damaged, and is replaced once the others can spare it: {cause}"
        );
        lock(&self.group.condition).damaged_since.get_or_insert_with(Instant::now);
        self.pass_on(Surgery::None)
    }

    pub fn carry_out(&mut self, work: Work) -> Outcome {
        let Some(life) = &self.life else { return Outcome::Handled };
        life.storage.order(work.orders);
        for (node, envelope) in work.messages {
            self.site.mesh.send(&node, &self.group.name, envelope);
        }
        work.reads.into_iter().for_each(|first| life.storage.read(Reading::Entries(first)));
        work.copies.into_iter().for_each(|order| self.send_copy(order, life.over.clone()));
        let Some(rebirth) = work.rebirth else { return Outcome::Handled };
        let is_unshared = life.is_unshared;
        match rebirth {
            Rebirth::Found { .. } => {
                tracing::info!("sharing {} with the other nodes", self.group.title())
            }
            Rebirth::Disown => {
                self.report_damage("it lacks batches that this node has acknowledged, or is too far behind and in the way of a copy")
            }
        }
        self.pass_on(if is_unshared { Surgery::Share(rebirth) } else { Surgery::Rebirth(rebirth) })
    }

    /// The node to hand over to, if this one leads and should not.
    pub fn wanted_successor(&self, replica: &Replica) -> Option<Node> {
        let is_unfit =
            replica.is_unfit_to_lead() || replica.reign().is_some() && self.group.is_damaged();
        is_unfit.then(|| replica.successors().into_iter().next())?
    }

    pub fn read(&self, reading: Reading) {
        if let Some(life) = &self.life {
            life.storage.read(reading);
        }
    }

    pub fn note_clients(&self, has_clients: bool) {
        self.life.iter().for_each(|life| life.crew.note_clients(has_clients));
    }

    pub fn publish(&mut self, status: Option<Status>, has_route: bool) {
        let leader = status.as_ref().and_then(|status| status.leader.as_ref());
        if status.is_some() && leader != self.logged_leader.as_ref() && self.group.is_listed() {
            self.logged_leader = leader.cloned();
            let title = self.group.title();
            match leader {
                Some(node) if node == self.site.node() => tracing::info!("this node leads {title}"),
                Some(node) => tracing::info!("node {node} leads {title}"),
                None => tracing::info!("{title} has no leader"),
            }
        }
        let since = || self.group.view.borrow().cut_off_since.unwrap_or_else(Instant::now);
        let cut_off_since = (!has_route).then(since);
        self.group.view.send_replace(View { at: Instant::now(), status, cut_off_since });
    }

    /// Returns when no thread touches the files. Unless they are abandoned, all is written first.
    pub async fn end(mut self, is_abandoned: bool) {
        self.site.groups.remove(&self.group.name);
        lock(&self.group.archive).take();
        if let Some(Life { storage, crew, over, .. }) = self.life.take() {
            over.cancel();
            if is_abandoned {
                crew.abandon();
            }
            drop(storage);
            crew.ended().await;
        }
        if let Some(passage) = self.passage.take() {
            let _ = passage.await;
        }
    }

    fn begin_life(&mut self, opened: Opened) -> Result<Replica, Error> {
        let Opened { ballot, writer, contents, workers, damage, torn_tail } = opened;
        torn_tail.into_iter().for_each(report_torn_tail);
        damage.into_iter().for_each(|damage| self.report_damage(&damage.to_string()));
        *lock(&self.group.archive) = workers.as_ref().map(|workers| workers.archive.clone());

        let (events, over) = (self.group.events.clone(), CancellationToken::new());
        let token = over.clone();
        let crew =
            Crew::new(move |error| post(&events, Event::Failed(Box::new(error), token.clone())));
        let mut condition = lock(&self.group.condition);
        condition.has_caught_up = false;
        condition.damaged_since.take_if(|_| workers.is_none());
        // It would only meet the damage again.
        let has_keeper = condition.damaged_since.is_none();
        drop(condition);
        let storage = Storage::start(writer, workers, has_keeper, &self.group.events, &crew)?;
        let is_unshared = matches!(contents, Contents::Unshared);
        (self.life, self.passage) = (Some(Life { storage, crew, over, is_unshared }), None);

        let config = Config {
            node: self.site.node().clone(),
            roster: self.site.roster(),
            founding: if self.group.is_listed() {
                Founding::IfAllAreFresh
            } else {
                Founding::Never
            },
            announces_commits: &*self.group.name == DIRECTORY,
            seed: clock::random(),
        };
        Ok(Replica::start(config, ballot, contents, self.site.uptime()))
    }

    fn pass_on(&mut self, surgery: Surgery) -> Outcome {
        lock(&self.group.archive).take();
        let crew = self.life.take().map(|Life { crew, over, .. }| {
            over.cancel();
            crew.abandon();
            crew
        });
        let passing = pass(self.site.clone(), self.group.clone(), self.files.clone(), surgery);
        self.passage = Some(tokio::spawn(async move {
            if let Some(crew) = crew {
                crew.ended().await;
            }
            passing.await;
        }));
        Outcome::Died
    }

    fn send_copy(&self, order: CopyOrder, over: CancellationToken) {
        let Some(archive) = self.group.archive().filter(|_| !self.group.is_damaged()) else {
            return post(&self.group.events, Event::CopyEnded(order, false));
        };
        let turns = self.site.mesh.copy_turns(&order.node);
        let (dialler, group) = (self.site.mesh.dialler.clone(), self.group.clone());
        tokio::spawn(over.clone().run_until_cancelled_owned(async move {
            let _turn = turns.acquire().await;
            let outcome = copies::send(&dialler, &group, archive, &order).await;
            let is_whole = outcome.is_ok();
            match outcome {
                Err(CopyError::Journal(error @ waybill_journal::Error::Damaged(_))) => {
                    post(&group.events, Event::Failed(Box::new(error.into()), over));
                }
                Ok(()) | Err(CopyError::Unwanted) => {}
                Err(error) => {
                    tracing::warn!("cannot send {} to node {}: {error}", group.title(), order.node)
                }
            }
            post(&group.events, Event::CopyEnded(order, is_whole));
        }));
    }

    fn report_damage(&self, cause: &str) {
        tracing::error!(
            "giving up this node's copy of {}: {cause}. Its files stay until the leader has sent \
             new ones",
            self.group.title()
        );
    }
}
