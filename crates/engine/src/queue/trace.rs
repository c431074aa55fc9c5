//! A queue's steps in the trail.

use waybill_model::MessageId;
use waybill_model::trail::{Deed, Place, Rebuff, Stride};

use super::{Purpose, Queue};
use crate::Context;

impl Queue {
    /// Whether a step about such a message is to be recorded. If so, the trail now names the queue.
    #[inline(always)]
    pub fn begin_step(&mut self, journaled: bool, cx: &mut Context) -> bool {
        let is_traced = (journaled || self.rules.traces_transient) && cx.log.tracer.begin(cx.now);
        if is_traced {
            cx.log.tracer.name_place(&mut self.mention, || {
                let is_retained = self.purpose == Purpose::Retained;
                let name = if is_retained { Place::RETAINED } else { &self.spec.name };
                Place { name: name.to_owned(), id: self.durable_id }
            });
        }
        is_traced
    }

    /// For a deed that names no client.
    #[inline(always)]
    pub fn trace(&mut self, id: MessageId, journaled: bool, deed: Deed, cx: &mut Context) {
        if self.begin_step(journaled, cx) {
            cx.log.tracer.add(&mut self.mention, id, deed, cx.now);
        }
    }

    /// The queues of all prepared transactions have one name, so this has to name each message.
    pub fn trace_rollback_of_prepared(&mut self, cx: &mut Context) {
        for id in self.backlog.ready.lanes().to_set().iter() {
            let journaled = self.backlog.store.is_journaled(id);
            self.trace(id, journaled, Deed::Withdrawn(Rebuff::RolledBack), cx);
        }
    }

    pub fn trace_deletion(&mut self, cx: &mut Context) {
        let has_messages = self.backlog.len() + self.accounts.in_flight > 0;
        if has_messages && self.begin_step(self.durable_id.is_some(), cx) {
            cx.log.tracer.add_many(Some(&mut self.mention), Stride::ALL, Deed::Deleted, cx.now);
        }
    }
}
