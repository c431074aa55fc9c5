//! The engine answers in order within a channel, so a line for each tells what an answer is for.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use waybill_model::{Action, Awaitable, ChannelId, Command, DueAnswers, Effects, Request};

use super::OpenWireConnection;
use super::xa::Step;
use crate::codec::commands::{ConnectionError, ExceptionResponse, Header, Response};
use crate::codec::identifiers::{ProducerId, TransactionId};
use crate::fault::Fault;

pub const MAIN: ChannelId = ChannelId(0);
const MAX_SPARE_CHANNELS: usize = 16;

/// What is to be done with an answer.
#[derive(Clone, PartialEq)]
pub enum Awaited {
    /// A failure shows in some other way, such as in a commit.
    Nothing,
    /// Its failure is that of the next answer that is no part.
    Part,
    Response(Header),
    /// For an asynchronous send by a producer that has a window.
    Window {
        producer: Arc<ProducerId>,
        size_bytes: i32,
        is_transacted: bool,
    },
    Attachment,
    Subscription(Header),
    Decision(Header, Arc<TransactionId>, Step),
    Recovery(Header),
}

#[derive(Default)]
pub struct Channels {
    main: Line,
    /// Only those that wait for something.
    others: FxHashMap<ChannelId, Line>,
    /// Open, and free for a commit.
    spare: Vec<ChannelId>,
    last: ChannelId,
    pub is_main_open: bool,
}

#[derive(Default)]
struct Line {
    awaited: DueAnswers<Awaited>,
    failed_part: Option<Box<Fault>>,
}

impl Awaitable for Awaited {}

impl Awaited {
    /// Commands that want no response are all alike.
    #[inline]
    pub fn response_to(header: Header) -> Self {
        Self::Response(if header.wants_response { header } else { Header::default() })
    }
}

impl Channels {
    #[inline]
    pub fn submit(
        &mut self,
        channel: ChannelId,
        command: Command,
        awaited: Awaited,
        effects: &mut Effects,
    ) {
        effects.commands.push(command);
        let line =
            if channel == MAIN { &mut self.main } else { self.others.entry(channel).or_default() };
        line.awaited.push(awaited);
    }

    pub fn ask(
        &mut self,
        channel: ChannelId,
        request: Request,
        awaited: Awaited,
        effects: &mut Effects,
    ) {
        self.submit(channel, Command::request(channel, request), awaited, effects);
    }

    pub fn open(&mut self, effects: &mut Effects) -> ChannelId {
        self.last = self.last.next();
        self.ask(self.last, Request::OpenChannel, Awaited::Nothing, effects);
        self.last
    }

    /// For a request that may be overtaken by the answers to later ones.
    pub fn borrow(&mut self, effects: &mut Effects) -> ChannelId {
        self.spare.pop().unwrap_or_else(|| {
            let channel = self.open(effects);
            self.ask(channel, Request::SurviveErrors, Awaited::Nothing, effects);
            channel
        })
    }

    pub fn give_back(&mut self, channel: ChannelId, effects: &mut Effects) {
        if self.spare.len() < MAX_SPARE_CHANNELS {
            self.spare.push(channel);
        } else {
            self.ask(channel, Request::CloseChannel, Awaited::Nothing, effects);
        }
    }

    /// What the next answers on a channel are for, and how many of `at_most` that holds for.
    #[inline]
    pub fn take(&mut self, channel: ChannelId, at_most: u64) -> Option<(Awaited, u64)> {
        let awaited = &mut self.line(channel)?.awaited;
        let taken = awaited.take(at_most)?;
        if awaited.is_empty() {
            self.others.remove(&channel);
        }
        Some(taken)
    }

    /// Parts are sent on the main channel only.
    pub fn failed_part(&mut self) -> &mut Option<Box<Fault>> {
        &mut self.main.failed_part
    }

    pub fn is_main_idle(&self) -> bool {
        self.main.awaited.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.is_main_idle() && self.others.is_empty()
    }

    #[inline]
    fn line(&mut self, channel: ChannelId) -> Option<&mut Line> {
        if channel == MAIN { Some(&mut self.main) } else { self.others.get_mut(&channel) }
    }
}

impl OpenWireConnection {
    #[inline]
    pub(super) fn respond(
        &mut self,
        header: Header,
        result: Result<(), Fault>,
        effects: &mut Effects,
    ) {
        match result {
            Ok(()) if header.wants_response => {
                self.write(&Response { request: header.id, ..Response::default() }, effects);
            }
            Ok(()) => {}
            Err(fault) if header.wants_response => self.respond_with(header, &fault, effects),
            Err(fault) => self.report(&fault, effects),
        }
    }

    /// If a response is wanted.
    #[cold]
    pub(super) fn respond_with(&mut self, header: Header, fault: &Fault, effects: &mut Effects) {
        if header.wants_response {
            let exception = Some(fault.to_throwable(self.identity.is_jakarta));
            self.write(
                &ExceptionResponse { request: header.id, exception, ..Default::default() },
                effects,
            );
        }
    }

    /// To the client's exception listener, and to the log in case it has none.
    #[cold]
    pub(super) fn report(&mut self, fault: &Fault, effects: &mut Effects) {
        effects.actions.push(Action::Refused { cause: fault.to_string() });
        self.write_error(fault, effects);
    }

    pub(super) fn write_error(&mut self, fault: &Fault, effects: &mut Effects) {
        self.write(
            &ConnectionError {
                exception: Some(fault.to_throwable(self.identity.is_jakarta)),
                ..Default::default()
            },
            effects,
        );
    }
}
