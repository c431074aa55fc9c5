//! Sending a message, asking for one, and settling it.

use std::time::Instant;

use waybill_amqp10::codec::frames::{Disposition, Flow, Role, Transfer};
use waybill_amqp10::codec::messaging::{Modified, State};

use super::{LinkId, Session, WINDOW};
use crate::abi::*;
use crate::reason::Result;

/// A frame's header and the largest transfer that is written here.
const TRANSFER_BYTES: usize = 128;

pub struct Delivery {
    pub link: LinkId,
    pub(super) id: u32,
    /// Its `JMS_WaybillId`, on a link with the extension `PICKING`.
    pub own_id: Option<u64>,
    pub payload: Vec<u8>,
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Taken,
    /// Back to its place, uncounted.
    Untouched,
    /// Back to its place, and counted.
    BackedOut,
}

impl Delivery {
    pub(super) fn begun_by(link: LinkId, transfer: &Transfer<'_>) -> Option<Self> {
        let own_id = transfer.delivery_tag?.split_first_chunk().filter(|it| !it.1.is_empty());
        let own_id = own_id.map(|(id, _serial)| u64::from_be_bytes(*id));
        Some(Self { link, id: transfer.delivery_id?, own_id, payload: Vec::new() })
    }
}

impl Session {
    /// Returns once the broker has it, on disk if it is durable.
    pub fn send(&mut self, link: LinkId, payload: &[u8]) -> Result<()> {
        self.transfer(link, payload, None).map(drop)
    }

    /// Returns what the outcome holds.
    pub(super) fn transfer(
        &mut self,
        id: LinkId,
        payload: &[u8],
        state: Option<State<'_>>,
    ) -> Result<Vec<u8>> {
        self.wait_on(id, |session| {
            Some(session.link(id)).filter(|it| it.credit > 0 && it.end.is_none()).map(drop)
        })?;
        let link = self.link(id);
        // The broker would end the link.
        let max_bytes = link.answer.as_ref().map_or(u64::MAX, |answer| answer.max_payload_bytes);
        ensure!(
            payload.len() as u64 <= max_bytes,
            MQRC_MSG_TOO_BIG_FOR_Q,
            "the message is above the broker's max_message_bytes"
        );
        link.credit -= 1;
        link.delivery_count = link.delivery_count.wrapping_add(1);
        let (handle, delivery_id) = (link.handle, self.next_delivery_id);
        self.next_delivery_id = delivery_id.wrapping_add(1);
        self.outcome = None;

        let tag = delivery_id.to_be_bytes();
        let mut transfer = Transfer {
            handle,
            delivery_id: Some(delivery_id),
            delivery_tag: Some(&tag),
            message_format: Some(0),
            state,
            ..Transfer::default()
        };
        let mut pieces = payload.chunks(self.wire.peer_frame_bytes - TRANSFER_BYTES);
        while let Some(piece) = pieces.next() {
            transfer.more = pieces.len() > 0;
            self.wire.send(&transfer, piece)?;
            self.next_outgoing_id = self.next_outgoing_id.wrapping_add(1);
        }
        self.wait_on(id, |session| session.outcome.take())?
    }

    /// Asks for one message. No credit is left afterwards, so nothing is ever held unasked.
    pub fn receive(&mut self, id: LinkId, deadline: Option<Instant>) -> Result<Option<Delivery>> {
        self.link(id).end.clone().map_or(Ok(()), Err)?;
        self.link(id).credit = 1;
        if deadline.is_none_or(|deadline| deadline > Instant::now()) {
            self.send_credit(id, false)?;
            let news = |session: &mut Self| {
                let link = session.link(id);
                link.inbox.take().map(Ok).or_else(|| link.end.clone().map(Err))
            };
            if let Some(result) = self.wait_until(deadline, news)? {
                return result.map(Some);
            }
        }
        self.send_credit(id, true)?;
        self.wait_on(id, |session| (!session.link(id).is_draining).then_some(()))?;
        self.link(id).credit = 0;
        Ok(self.link(id).inbox.take())
    }

    /// Returns once that is on disk.
    pub fn settle(&mut self, delivery: &Delivery, verdict: Verdict) -> Result<()> {
        self.settle_all(&[delivery.id], verdict)?;
        self.link(delivery.link).end.clone().map_or(Ok(()), Err)
    }

    /// Passes over those that the broker has taken back.
    pub(super) fn settle_all(&mut self, ids: &[u32], verdict: Verdict) -> Result<()> {
        let state = match verdict {
            Verdict::Taken => State::ACCEPTED,
            Verdict::Untouched => State::RELEASED,
            Verdict::BackedOut => {
                State::Modified(Modified { delivery_failed: true, ..Modified::default() })
            }
        };
        // In runs, so that the broker puts them all back before it delivers any again.
        for run in ids.chunk_by(|id, next| id.wrapping_add(1) == *next) {
            self.dispose(run[0], run.last().copied(), state.clone())?;
        }
        ids.iter().try_for_each(|id| self.wait(|it| (!it.unsettled.contains_key(id)).then_some(())))
    }

    pub(super) fn dispose(
        &mut self,
        first: u32,
        last: Option<u32>,
        state: State<'_>,
    ) -> Result<()> {
        let state = Some(state);
        self.wire
            .send(&Disposition { role: Role::Receiver, first, last, settled: false, state }, &[])
    }

    fn send_credit(&mut self, id: LinkId, drain: bool) -> Result<()> {
        let (next_incoming_id, next_outgoing_id) =
            (Some(self.next_incoming_id), self.next_outgoing_id);
        let link = self.link(id);
        link.is_draining = drain;
        let flow = Flow {
            next_incoming_id,
            incoming_window: WINDOW,
            next_outgoing_id,
            outgoing_window: WINDOW,
            handle: Some(link.handle),
            delivery_count: Some(link.delivery_count),
            link_credit: Some(link.credit),
            drain,
            ..Flow::default()
        };
        self.wire.send(&flow, &[])
    }
}
