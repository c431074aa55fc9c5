//! The engine's beginning and end, as this node gains and loses the lead.

use waybill_cluster::{Ending, Replicated, Turn};
use waybill_host::Host;
use waybill_model::{ColdResult, LogIndex, StoredState};

use super::front::Route;
use super::{HostEvent, Runner};
use crate::cluster::group::Event;
use crate::cluster::group::storage::Reading;
use crate::virtual_host::{Pacer, post};
use crate::{clock, off_runtime};

impl Runner {
    pub(super) fn handle_turn(&mut self, turn: Turn) {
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

    pub(super) fn handle_started(&mut self, term: u64, host: Host) {
        match self.replicated.as_mut().map(|replicated| replicated.handle_host(term, host)) {
            Some(Ok(())) => self.pacer = Some((term, Pacer::new(&self.member.site.grounds))),
            late => discard(late),
        }
    }

    pub(super) fn handle_cold_result(&mut self, term: u64, result: ColdResult) {
        let is_current = self.pacer.as_ref().is_some_and(|(current, _)| *current == term);
        let host = self.replicated.as_mut().and_then(Replicated::host).filter(|_| is_current);
        if let Some(Err(lost)) = host.map(|host| host.handle_cold_result(result, clock::now())) {
            let outcome = self.member.fail(lost.into());
            self.follow(outcome);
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

    pub(super) fn end_life(&mut self, why: &str) {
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
