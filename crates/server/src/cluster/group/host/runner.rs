//! The task's loop: what comes from clients, peers, the disk and the clock.

use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedReceiver;
use waybill_cluster::{HostWork, Replicated, Uptime};

use super::front::{Outlet, Route};
use super::{HostEvent, Inquiry, Runner};
use crate::cluster::group::Event;
use crate::cluster::group::member::Outcome;
use crate::cluster::group::storage::Reading;
use crate::cluster::mesh::Deed;
use crate::cluster::{LEADER_PATIENCE, NO_LEADER};
use crate::virtual_host::{INPUTS_PER_TURN, ToHost};

impl Runner {
    pub(super) async fn run(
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

    pub(super) fn follow(&mut self, outcome: Outcome) {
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
            HostEvent::Started(term, host) => self.handle_started(term, *host),
            HostEvent::Cold(term, result) => self.handle_cold_result(term, result),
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
}
