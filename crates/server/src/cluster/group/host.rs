//! The task of a replicated virtual host. It runs the engine while this node leads, and otherwise
//! passes its clients' commands on.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;
use waybill_cluster::{Ending, HostWork, Replicated, Turn, Uptime};
use waybill_host::{Host, Mail};
use waybill_journal::Archive;
use waybill_model::cluster::Node;
use waybill_model::{ColdResult, ConnectionId, LogIndex, StoredState};

use super::front::{Front, Outlet, Route};
use super::inquiries::{Inquiries, Inquiry};
use super::member::{Member, Outcome};
use super::storage::Reading;
use super::{Event, Group};
use crate::budget::Unabsorbed;
use crate::cluster::mesh::Deed;
use crate::cluster::{LEADER_PATIENCE, NO_LEADER, Site};
use crate::virtual_host::{INPUTS_PER_TURN, Inbox, Pacer, ToHost, post};
use crate::{DataDir, Error, clock, off_runtime};

/// A follower that has missed some heartbeats, or has just been given a copy, knows no leader for a
/// moment. Its clients are no worse off for that.
const DOUBT_PATIENCE: Duration = Duration::from_millis(500);

pub struct HostGroup {
    pub group: Arc<Group>,
    pub inbox: Inbox,
    pub unabsorbed: Arc<Unabsorbed>,
    folder: String,
    node: Node,
}

pub enum HostEvent {
    /// From a client of another node.
    Relayed(ConnectionId, Deed, Outlet),
    Inquiry(Inquiry),
    /// From the leader, for a client of this node.
    Mail(ConnectionId, Mail),
    Cut(ConnectionId, Arc<str>),
    LineClosed,
    /// The leader has flushed up to here, which this node's disk has yet to reach.
    Flushed(LogIndex, oneshot::Sender<LogIndex>),
    /// These two name their term.
    Started(u64, Box<Host>),
    Cold(u64, ColdResult),
    /// If that node can take over at once.
    OfferTo(Node),
}

struct Runner {
    member: Member,
    replicated: Option<Replicated>,
    /// With the term of the host that it is for.
    pacer: Option<(u64, Pacer)>,
    front: Front,
    inquiries: Inquiries,
    /// When it last knew its route to be right.
    sure_at: Instant,
    is_stopping: bool,
    /// Whether its files are abandoned.
    ending: Option<bool>,
}

impl HostGroup {
    /// Without a name, it waits to be founded and then listed.
    pub async fn start(
        site: &Arc<Site>,
        folder: &str,
        name: Option<&str>,
    ) -> Result<Arc<Self>, Error> {
        let grounds = site.grounds.clone();
        let handles = grounds.take_handles(name.unwrap_or(folder), folder)?;
        let (data_dir, path) = (grounds.data_dir, folder.to_owned());
        let [disk, spill] = off_runtime(move || data_dir.host_disks(&path)).await?;
        let (group, events) = Group::new(DataDir::host_path(folder).into(), disk);
        group.listed_as.send_replace(name.map(Into::into));

        let (inbox, messages) = mpsc::unbounded_channel();
        let unabsorbed = Arc::new(Unabsorbed::new(grounds.budget.clone()));
        let runner = Runner {
            member: Member::start(
                site.clone(),
                group.clone(),
                spill,
                grounds.replica_options(folder)?,
            ),
            replicated: None,
            pacer: None,
            front: Front::new(group.name.clone(), unabsorbed.clone()),
            inquiries: Inquiries::new(group.clone()),
            sure_at: Instant::now(),
            is_stopping: false,
            ending: None,
        };
        tokio::spawn(runner.run(messages, events, handles));
        Ok(Arc::new(Self {
            group,
            inbox,
            unabsorbed,
            folder: folder.to_owned(),
            node: site.node().clone(),
        }))
    }

    pub fn folder(&self) -> &str {
        &self.folder
    }

    pub fn note_listed_as(&self, name: &str) {
        self.group.listed_as.send_replace(Some(name.into()));
    }

    pub fn is_led_here(&self) -> bool {
        self.group.leader().as_ref() == Some(&self.node)
    }

    pub fn archive(&self) -> Option<Archive> {
        self.group.archive()
    }

    /// Returns when none of its threads touches a file.
    pub async fn abandon(&self) {
        post(&self.group.events, Event::Abandon);
        self.inbox.closed().await;
    }
}

impl Runner {
    async fn run(
        mut self,
        mut inbox: UnboundedReceiver<ToHost>,
        mut events: UnboundedReceiver<Event>,
        _file_handles: OwnedSemaphorePermit,
    ) {
        let (mut messages, mut news) = (Vec::new(), Vec::new());
        let is_abandoned = loop {
            self.carry_out_work();
            if let Some(is_abandoned) = self.ending {
                break is_abandoned;
            }
            let host = self.replicated.as_mut().and_then(Replicated::host);
            let attending = async {
                match host.zip(self.pacer.as_mut()) {
                    Some((host, (_, pacer))) => pacer.attend(host).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                1.. = events.recv_many(&mut news, INPUTS_PER_TURN) => {}
                1.. = inbox.recv_many(&mut messages, INPUTS_PER_TURN) => {}
                () = attending => continue,
                now = self.member.tick_due() => {
                    // What has arrived during a pause is heard before anybody is taken for dead.
                    while let Ok(event) = events.try_recv() {
                        self.handle_event(event);
                    }
                    self.tick(now);
                    continue;
                }
            }
            news.drain(..).for_each(|event| self.handle_event(event));
            messages.drain(..).for_each(|message| self.handle_message(message));
            self.pacer.iter_mut().for_each(|(_, pacer)| pacer.note_input());
        };
        let why = if is_abandoned { "the vhost has been deleted" } else { "this node is stopping" };
        self.end_life(why);
        self.front.lose_route(why);
        self.front.give_up_waiting(Duration::ZERO, why);
        self.member.end(is_abandoned).await;
        // Only now, as others take the closing of its inbox for its end.
        drop(inbox);
    }

    fn handle_message(&mut self, message: ToHost) {
        let (id, deed, outlet) = match message {
            ToHost::Connect { id, client, rights, mailbox } => {
                (id, Deed::Connect(client, rights), Some(Outlet::Mailbox(mailbox)))
            }
            ToHost::Rights(id, rights) => (id, Deed::Rights(rights), None),
            ToHost::Input(id, input) => (id, Deed::Input(input), None),
            ToHost::Gone(id) => (id, Deed::Gone, None),
            ToHost::Ask(question, asker) => {
                return self.inquire(Inquiry::Ask(question, asker), true);
            }
            ToHost::Flush(done) => return self.inquire(Inquiry::Flush(done), true),
            ToHost::BeginStop => return self.begin_stop(),
            ToHost::FinishStop => return self.ending = Some(false),
        };
        let host = self.replicated.as_mut().and_then(Replicated::serving_host);
        self.front.handle(id, deed, outlet, host);
    }

    fn handle_event(&mut self, event: Event) {
        if let (Event::Room(room), Some(replicated)) = (&event, &mut self.replicated) {
            return replicated.handle_disk_room(*room);
        }
        let outcome = self.member.handle(event, self.replicated.as_mut().map(|it| &mut it.replica));
        self.follow(outcome);
    }

    fn follow(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Handled => {}
            Outcome::Born(mut replica) => {
                if self.is_stopping {
                    replica.begin_stop();
                }
                self.replicated = Some(Replicated::new(*replica));
            }
            Outcome::Died => self.end_life("the vhost's leader has given up its copy"),
            Outcome::Abandoned => self.ending = Some(true),
            Outcome::ForHost(event) => self.handle_host_event(event),
        }
    }

    fn handle_host_event(&mut self, event: HostEvent) {
        let (now, replicated) = (self.member.site.uptime(), self.replicated.as_mut());
        match event {
            HostEvent::Relayed(id, deed, outlet) => {
                self.front.handle(
                    id,
                    deed,
                    Some(outlet),
                    replicated.and_then(Replicated::serving_host),
                );
            }
            HostEvent::Inquiry(inquiry) => self.inquire(inquiry, false),
            HostEvent::Mail(id, mail) => self.front.deliver(id, mail),
            HostEvent::Cut(id, why) => self.front.cut(id, &why),
            HostEvent::LineClosed => {
                self.front.drop_orphans(replicated.and_then(Replicated::serving_host));
                self.steer();
            }
            HostEvent::Flushed(index, done) => self.inquiries.flushes.wait_for(index, done),
            HostEvent::Started(term, host) => {
                match replicated.map(|it| it.handle_host(term, *host)) {
                    Some(Ok(())) => {
                        let grounds = &self.member.site.grounds;
                        self.pacer = Some((term, Pacer::new(grounds, grounds.busy_poll)));
                    }
                    late => discard(late),
                }
            }
            HostEvent::Cold(term, result) => {
                let is_current = self.pacer.as_ref().is_some_and(|(current, _)| *current == term);
                let host = replicated.and_then(Replicated::host).filter(|_| is_current);
                if let Some(Err(lost)) =
                    host.map(|host| host.handle_cold_result(result, clock::now()))
                {
                    let outcome = self.member.fail(lost.into());
                    self.follow(outcome);
                }
            }
            HostEvent::OfferTo(node) => {
                if let Some(replicated) =
                    replicated.filter(|it| it.replica.successors().contains(&node))
                {
                    replicated.hand_over(Some(node), now);
                }
            }
        }
    }

    fn inquire(&mut self, inquiry: Inquiry, may_relay: bool) {
        let host = self.replicated.as_mut().and_then(Replicated::host);
        self.inquiries.handle(inquiry, may_relay, self.front.route(), host);
    }

    fn begin_stop(&mut self) {
        self.is_stopping = true;
        if let Some(replicated) = &mut self.replicated {
            replicated.replica.begin_stop();
            let successor = replicated.replica.successors().into_iter().next();
            replicated.hand_over(successor, self.member.site.uptime());
        }
    }

    fn tick(&mut self, now: Uptime) {
        if let Some(replicated) = &mut self.replicated {
            self.member.site.show_roster(&mut replicated.replica);
            replicated.handle_tick(now);
            if let Some(successor) = self.member.wanted_successor(&replicated.replica) {
                replicated.hand_over(Some(successor), now);
            }
        }
        self.steer();
        let is_hopeless = self.member.group.view.borrow().is_hopeless();
        self.front
            .give_up_waiting(if is_hopeless { Duration::ZERO } else { LEADER_PATIENCE }, NO_LEADER);
        self.inquiries.give_up_waiting();
        self.member.note_clients(self.front.has_clients());
        let status = self.replicated.as_ref().map(|replicated| replicated.replica.status());
        self.member.publish(status, !matches!(self.front.route(), Route::Nowhere));
    }

    /// Follows a leader on another node. The route to the engine here goes by its turns.
    fn steer(&mut self) {
        let site = &self.member.site;
        let leader = self.replicated.as_ref().and_then(|it| it.replica.leader());
        match (self.front.route(), leader) {
            (Route::Here, _) => return,
            (Route::Via(_, relay), _) if relay.is_closed() => {
                self.front.lose_route("the vhost's leader is out of reach")
            }
            (Route::Via(node, _), Some(leader)) if node == leader => {
                return self.sure_at = Instant::now();
            }
            (Route::Via(..), Some(_)) => self.front.lose_route("the vhost's leader has changed"),
            (Route::Via(..), None) if self.replicated.is_none() => {
                return self.sure_at = Instant::now();
            }
            (Route::Via(..), None) if self.sure_at.elapsed() < DOUBT_PATIENCE => return,
            (Route::Via(..), None) => self.front.lose_route("the vhost's leader is out of reach"),
            (Route::Nowhere, _) => {}
        }
        if let Some(leader) = leader.filter(|leader| *leader != site.node())
            && let Ok(relay) = site.mesh.relay(leader)
        {
            self.sure_at = Instant::now();
            self.find_route(Route::Via(leader.clone(), relay));
        }
    }

    fn find_route(&mut self, route: Route) {
        self.front.find_route(route, self.replicated.as_mut().and_then(Replicated::serving_host));
        self.inquiries
            .resume(self.front.route(), self.replicated.as_mut().and_then(Replicated::host));
    }

    fn carry_out_work(&mut self) {
        while let Some(replicated) = &mut self.replicated {
            if let Some((host, (_, pacer))) = replicated.host().zip(self.pacer.as_mut()) {
                pacer.share_memory(host);
            }
            let HostWork { replica, mail, cold_requests, turns } =
                replicated.poll(self.member.site.uptime());
            self.inquiries.flushes.finish(replicated.replica.applied());
            let leader = replicated.replica.leader();
            let is_misrouted = match self.front.route() {
                Route::Here => false,
                Route::Via(node, _) => leader.is_some_and(|leader| leader != node),
                Route::Nowhere => leader.is_some(),
            };
            // The disk and the followers first: they are the slowest.
            let outcome = self.member.carry_out(replica);
            if !cold_requests.is_empty() {
                self.member.read(Reading::Cold(cold_requests));
            }
            mail.into_iter().for_each(|(id, mail)| self.front.deliver(id, mail));
            let has_turned = !turns.is_empty();
            turns.into_iter().for_each(|turn| self.handle_turn(turn));
            self.follow(outcome);
            if is_misrouted {
                self.steer();
            }
            // Those who waited for the engine have just given it work.
            if !has_turned {
                break;
            }
        }
    }

    fn handle_turn(&mut self, turn: Turn) {
        match turn {
            Turn::Elected { .. } if self.member.group.is_damaged() => {}
            Turn::Elected { term, state, last } => {
                self.member.read(Reading::NewHost(term));
                self.start_host(term, state, last);
            }
            Turn::Serving { .. } => {
                self.front.lose_route("the vhost's leader has changed");
                self.find_route(Route::Here);
            }
            Turn::Ended { host, why } => self.end_host(
                Some(host),
                match why {
                    Ending::Deposed => "the vhost's leader has lost its majority",
                    Ending::HandedOver => "the vhost is moving to another node",
                },
            ),
        }
    }

    /// On another thread, as a large state takes longer than followers wait for a heartbeat.
    fn start_host(&self, term: u64, state: Box<StoredState>, last: LogIndex) {
        let (grounds, events) =
            (self.member.site.grounds.clone(), self.member.group.events.clone());
        let mut listed_as = self.member.group.listed_as.subscribe();
        tokio::spawn(async move {
            let Some(name) =
                listed_as.wait_for(Option::is_some).await.ok().and_then(|it| it.clone())
            else {
                return;
            };
            let start = move || Host::start(grounds.host_config(&name), *state, last, clock::now());
            post(
                &events,
                Event::Host(HostEvent::Started(term, Box::new(off_runtime(start).await))),
            );
        });
    }

    fn end_life(&mut self, why: &str) {
        let host = self.replicated.take().and_then(Replicated::into_host);
        self.end_host(host, why);
    }

    fn end_host(&mut self, host: Option<Box<Host>>, why: &str) {
        self.pacer = None;
        if matches!(self.front.route(), Route::Here) {
            self.front.lose_route(why);
            self.inquiries.forget_flushes();
        }
        discard(host);
    }
}

fn discard(large: impl Send + 'static) {
    tokio::task::spawn_blocking(move || drop(large));
}
