//! What each of the broker's frames changes.

use waybill_amqp10::codec::frames::*;
use waybill_amqp10::codec::messaging::{Rejected, State};
use waybill_amqp10::codec::{Field, Item};

use super::Session;
use super::links::{Answer, Link};
use super::refusal::{reason_of, words_of};
use super::transfers::Delivery;
use crate::abi::*;
use crate::reason::Result;

impl Session {
    pub(super) fn take_frame(&mut self, mut body: &[u8]) -> Result<()> {
        let understood = match Item::take(&mut body).and_then(Performative::read) {
            Ok(Performative::Transfer(transfer)) => self.take_transfer(&transfer, body),
            Ok(Performative::Disposition(disposition)) => self.take_disposition(disposition),
            Ok(Performative::Flow(flow)) => self.take_flow(&flow),
            Ok(Performative::Attach(attach)) => self.take_attach(&attach),
            Ok(Performative::Detach(detach)) => return self.take_detach(&detach),
            Ok(Performative::Close(Close { error: None })) if self.is_closing => {
                self.is_closing = false;
                Some(())
            }
            Ok(Performative::End(End { error }) | Performative::Close(Close { error })) => {
                let cause = error.as_ref().map_or("no reason", words_of);
                return Err(self.wire.break_off(format!("the broker has closed it: {cause}")));
            }
            Ok(Performative::Open(_) | Performative::Begin(_)) | Err(_) => None,
        };
        understood
            .ok_or_else(|| self.wire.break_off("the broker has sent a frame that makes no sense"))
    }

    fn link_of(&mut self, handle: u32) -> Option<&mut Link> {
        self.links.get_mut(self.attached.get(&handle)?)
    }

    fn take_attach(&mut self, attach: &Attach<'_>) -> Option<()> {
        self.attached.insert(attach.handle, self.last_link);
        self.links.get_mut(&self.last_link)?.answer = Answer::of(attach);
        Some(())
    }

    /// The broker takes back whatever the link has not settled.
    fn take_detach(&mut self, detach: &Detach<'_>) -> Result<()> {
        let id = self.attached.remove(&detach.handle);
        self.unsettled.retain(|_, link| Some(*link) != id);
        let Some(link) = id.and_then(|id| self.links.get_mut(&id)) else { return Ok(()) };
        let unasked = || reason!(MQRC_OBJECT_CHANGED, "the broker has ended the link");
        link.end = Some(detach.error.as_ref().map_or_else(unasked, reason_of));
        link.inbox = None;
        if link.is_detaching {
            return Ok(());
        }
        self.wire.send(&Detach { handle: link.handle, closed: detach.closed, error: None }, &[])
    }

    /// Section 2.6.7.
    fn take_flow(&mut self, flow: &Flow<'_>) -> Option<()> {
        let Some(handle) = flow.handle else { return Some(()) };
        let (link, count) = (self.link_of(handle)?, flow.delivery_count.unwrap_or(0));
        match link.role {
            Role::Sender => {
                let limit = count.wrapping_add(flow.link_credit.unwrap_or(0));
                link.credit = (limit.wrapping_sub(link.delivery_count) as i32).max(0) as u32;
            }
            Role::Receiver => (link.delivery_count, link.is_draining) = (count, false),
        }
        Some(())
    }

    fn take_transfer(&mut self, transfer: &Transfer<'_>, payload: &[u8]) -> Option<()> {
        self.next_incoming_id = self.next_incoming_id.wrapping_add(1);
        let link_id = *self.attached.get(&transfer.handle)?;
        let link = self.links.get_mut(&link_id)?;
        let mut delivery = match link.unfinished.take() {
            Some(delivery) => delivery,
            None => {
                link.credit = link.credit.checked_sub(1)?;
                link.delivery_count = link.delivery_count.wrapping_add(1);
                Delivery::begun_by(link_id, transfer)?
            }
        };
        delivery.payload.extend_from_slice(payload);
        if transfer.more {
            link.unfinished = Some(delivery);
            return Some(());
        }
        if !transfer.settled {
            self.unsettled.insert(delivery.id, link_id);
        }
        link.inbox = Some(delivery);
        Some(())
    }

    fn take_disposition(&mut self, disposition: Disposition<'_>) -> Option<()> {
        let (first, last) = (disposition.first, disposition.last.unwrap_or(disposition.first));
        match disposition.role {
            Role::Sender if first == last => drop(self.unsettled.remove(&first)),
            Role::Sender => {
                self.unsettled.retain(|id, _| id.wrapping_sub(first) > last.wrapping_sub(first))
            }
            // One whose link has ended may still be answered, after we have stopped waiting.
            Role::Receiver if last.wrapping_add(1) != self.next_delivery_id => {}
            Role::Receiver => {
                let state = match disposition.state? {
                    State::Transactional(state) => State::read(state.outcome).ok()?,
                    state => state,
                };
                self.outcome = Some(match state {
                    State::Accepted(_) => Ok(Vec::new()),
                    State::Declared(declared) => Ok(declared.txn_id.into()),
                    State::Rejected(Rejected { error: Some(error) }) => Err(reason_of(&error)),
                    _ => Err(reason!(MQRC_UNKNOWN_OBJECT_NAME, "no queue has taken the message")),
                });
            }
        }
        Some(())
    }
}
