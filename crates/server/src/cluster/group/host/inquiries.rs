//! What is asked of a replicated host without a connection. Whoever gets no answer is dropped.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;
use waybill_host::Host;
use waybill_model::LogIndex;

use super::front::Route;
use super::{Event, Group, HostEvent};
use crate::cluster::LEADER_PATIENCE;
use crate::cluster::calls::{Call, Reply};
use crate::virtual_host::{Answer, Flushes, Question, answer, post};

pub enum Inquiry {
    Ask(Question, oneshot::Sender<Answer>),
    Flush(oneshot::Sender<LogIndex>),
}

pub struct Inquiries {
    group: Arc<Group>,
    pub flushes: Flushes,
    /// While the route leads nowhere: since when, and whether each may go on to another node.
    waiting: VecDeque<(Instant, bool, Inquiry)>,
}

impl Inquiries {
    pub fn new(group: Arc<Group>) -> Self {
        Self { group, flushes: Flushes::default(), waiting: VecDeque::new() }
    }

    pub fn handle(
        &mut self,
        inquiry: Inquiry,
        may_relay: bool,
        route: &Route,
        host: Option<&mut Host>,
    ) {
        let (name, events) = (self.group.name.clone(), self.group.events.clone());
        match (route, host, inquiry) {
            (Route::Here, Some(host), Inquiry::Ask(question, asker)) => {
                _ = asker.send(answer(host.engine(), question))
            }
            (Route::Here, Some(host), Inquiry::Flush(done)) => self.flushes.begin(host, done),
            (Route::Via(_, relay), _, Inquiry::Ask(question, asker)) if may_relay => {
                let reply = relay.call(Call::Ask(name, question));
                tokio::spawn(async {
                    if let Some(Reply::Answer(answer)) = reply.await {
                        let _ = asker.send(answer);
                    }
                });
            }
            (Route::Via(_, relay), _, Inquiry::Flush(done)) if may_relay => {
                let reply = relay.call(Call::Flush(name));
                tokio::spawn(async move {
                    if let Some(Reply::Index(index)) = reply.await {
                        post(&events, Event::Host(HostEvent::Flushed(index, done)));
                    }
                });
            }
            (Route::Nowhere, _, inquiry) if !self.group.view.borrow().is_hopeless() => {
                self.waiting.push_back((Instant::now(), may_relay, inquiry));
            }
            _ => {}
        }
    }

    pub fn resume(&mut self, route: &Route, mut host: Option<&mut Host>) {
        for (_, may_relay, inquiry) in std::mem::take(&mut self.waiting) {
            self.handle(inquiry, may_relay, route, host.as_deref_mut());
        }
    }

    pub fn give_up_waiting(&mut self) {
        while self.waiting.pop_front_if(|(since, ..)| since.elapsed() >= LEADER_PATIENCE).is_some()
        {
        }
    }

    /// Their indexes may come to mean other batches.
    pub fn forget_flushes(&mut self) {
        self.flushes = Flushes::default();
    }
}
