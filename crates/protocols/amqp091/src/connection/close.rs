//! How connections and channels end.
//!
//! Every close goes through the engine first, even one for a fault found here. So the confirms
//! and replies that the client has earned reach it before the close does, and a close-ok means
//! that its acknowledgements are on disk. Only the loss of the engine ends a connection without it.

use waybill_model::{Action, Command, Effects};

use super::channel::Ending;
use super::handshake::Step;
use super::{AmqpConnection, Phase, Progress};
use crate::codec::{Frame, FrameKind, Method, write_method};
use crate::exception::Exception;

#[derive(Default)]
pub struct Closing {
    ending: Ending,
    /// Nothing more can be read, so the client's answer is not waited for.
    pub framing_lost: bool,
}

impl AmqpConnection {
    pub(super) fn fail(&mut self, exception: Exception, effects: &mut Effects) {
        self.begin_close(
            Closing { ending: Ending::fault(exception), framing_lost: false },
            effects,
        );
    }

    #[cold]
    pub(super) fn lose_framing(&mut self, exception: Exception, effects: &mut Effects) {
        match &mut self.phase {
            Phase::Closing(closing) if closing.ending.awaits_close_ok => self.hang_up(effects),
            Phase::Closing(closing) => closing.framing_lost = true,
            _ => {
                let ending = Ending::fault(exception);
                self.begin_close(Closing { ending, framing_lost: true }, effects);
            }
        }
    }

    /// Nothing more is read, so a close of the client's, even one that crosses this, gets no close-ok.
    #[cold]
    pub(super) fn lose_engine(&mut self, exception: &Exception, effects: &mut Effects) {
        self.channels.clear();
        (self.unfinished_bytes, self.stalled) = (0, false);
        match std::mem::replace(&mut self.phase, Phase::Closed) {
            Phase::Closed => return,
            Phase::Handshake(Step::ProtocolHeader) => return self.hang_up(effects),
            Phase::Closing(closing) if closing.ending.awaits_close_ok => {}
            _ => write_method(effects.output.buffer(), 0, &exception.connection_close()),
        }
        effects.actions.push(Action::Release);
    }

    pub(super) fn close_for_client(&mut self, effects: &mut Effects) {
        self.begin_close(Closing { ending: Ending::asked_for(), framing_lost: false }, effects);
    }

    fn begin_close(&mut self, closing: Closing, effects: &mut Effects) {
        if matches!(self.phase, Phase::Closing(_) | Phase::Closed) {
            return;
        }
        if let Some(fault) = &closing.ending.fault {
            effects.actions.push(Action::Failed { cause: fault.text.to_string() });
        }
        self.stalled = false;
        match std::mem::replace(&mut self.phase, Phase::Closing(closing)) {
            Phase::Open => effects.commands.push(Command::Close),
            Phase::Handshake(Step::ProtocolHeader) => self.hang_up(effects),
            _ => self.finish_close(effects),
        }
    }

    /// The engine is done with this connection.
    pub(super) fn finish_close(&mut self, effects: &mut Effects) {
        self.channels.clear();
        self.unfinished_bytes = 0;
        let Phase::Closing(closing) = &mut self.phase else { return };
        if let Some(fault) = closing.ending.fault.take() {
            write_method(effects.output.buffer(), 0, &fault.connection_close());
        }
        if closing.ending.owes_close_ok {
            self.answer_close(effects);
        } else if closing.framing_lost {
            self.hang_up(effects);
        } else {
            closing.ending.awaits_close_ok = true;
        }
    }

    fn answer_close(&mut self, effects: &mut Effects) {
        write_method(effects.output.buffer(), 0, &Method::ConnectionCloseOk);
        self.phase = Phase::Closed;
        effects.actions.push(Action::Release);
    }

    pub(super) fn hang_up(&mut self, effects: &mut Effects) {
        self.phase = Phase::Closed;
        effects.actions.push(Action::Close);
    }

    /// Everything but the close handshake is discarded.
    pub(super) fn handle_frame_while_closing(&mut self, frame: Frame<'_>, effects: &mut Effects) {
        let Phase::Closing(Closing { ending, .. }) = &mut self.phase else { return };
        match (method_of(frame).filter(|_| frame.channel == 0), ending.awaits_close_ok) {
            (Some(Method::ConnectionClose { .. }), false) => ending.owes_close_ok = true,
            (Some(Method::ConnectionClose { .. }), true) => self.answer_close(effects),
            (Some(Method::ConnectionCloseOk), true) => self.hang_up(effects),
            _ => {}
        }
    }

    /// The engine is done with this channel.
    pub(super) fn finish_channel_close(&mut self, number: u16, effects: &mut Effects) {
        let Some(channel) = self.channels.get_mut(&number) else { return };
        self.unfinished_bytes -= channel.publish.abandon();
        let ending = channel.ending.get_or_insert_default();
        if let Some(fault) = ending.fault.take() {
            write_method(effects.output.buffer(), number, &fault.channel_close());
            effects.actions.push(Action::ChannelFailed { cause: fault.text.into() });
        }
        if ending.owes_close_ok {
            write_method(effects.output.buffer(), number, &Method::ChannelCloseOk);
            self.remove_channel(number);
        } else {
            ending.awaits_close_ok = true;
        }
    }

    pub(super) fn handle_frame_on_closing_channel(
        &mut self,
        frame: Frame<'_>,
        effects: &mut Effects,
    ) -> Progress {
        let channel = self.channels.get_mut(&frame.channel);
        let Some(ending) = channel.and_then(|channel| channel.ending.as_mut()) else {
            return Progress::Taken;
        };
        match (method_of(frame), ending.awaits_close_ok) {
            // The client is using the number again without waiting for close-ok.
            (Some(Method::ChannelOpen { .. }), false) if ending.owes_close_ok => {
                return Progress::Stalled;
            }
            (Some(Method::ChannelClose { .. }), false) => ending.owes_close_ok = true,
            (Some(Method::ChannelClose { .. }), true) => {
                write_method(effects.output.buffer(), frame.channel, &Method::ChannelCloseOk);
                self.remove_channel(frame.channel);
            }
            (Some(Method::ChannelCloseOk), true) => self.remove_channel(frame.channel),
            _ => {}
        }
        Progress::Taken
    }
}

fn method_of(frame: Frame<'_>) -> Option<Method<'_>> {
    (frame.kind == FrameKind::Method).then(|| Method::decode(frame.payload).ok())?
}
