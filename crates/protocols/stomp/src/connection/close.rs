//! How a connection ends.
//!
//! Every ending goes through the engine first, even one for a fault found here. So the receipts
//! that the client has earned come before its ERROR, and the receipt of a DISCONNECT means that all
//! that it did is on disk. Only the loss of the engine ends a connection without it.

use waybill_model::{Action, Command, Effects};

use super::receipts::{ReceiptId, with_receipt_id, write_receipt};
use super::send::Intake;
use super::{Phase, StompConnection};
use crate::codec::{FrameWriter, Verb};
use crate::fault::Fault;

pub struct Ending {
    /// `None` after a DISCONNECT.
    fault: Option<Fault>,
    receipt: Option<ReceiptId>,
    /// The fault is about the oldest frame without an answer, so no other can come before it.
    is_final: bool,
}

impl StompConnection {
    /// "DISCONNECT". Closing its channel aborts the connection's transactions.
    pub(super) fn disconnect(&mut self, effects: &mut Effects) {
        let receipt = self.receipts.take_at_hand();
        self.begin_close(Ending { fault: None, receipt, is_final: false }, effects);
    }

    /// For a fault in the frame at hand.
    #[cold]
    pub(super) fn refuse_frame(&mut self, fault: Fault, effects: &mut Effects) {
        let receipt = self.receipts.take_at_hand();
        self.begin_close(Ending { fault: Some(fault), receipt, is_final: false }, effects);
    }

    /// For a fault that the engine has found in an earlier frame.
    #[cold]
    pub(super) fn refuse_oldest(&mut self, fault: Fault, effects: &mut Effects) {
        let receipt = self.receipts.abandon();
        self.begin_close(Ending { fault: Some(fault), receipt, is_final: true }, effects);
    }

    /// For a fault that is about no frame.
    #[cold]
    pub(super) fn fail(&mut self, fault: Fault, effects: &mut Effects) {
        self.begin_close(Ending { fault: Some(fault), receipt: None, is_final: false }, effects);
    }

    /// Like `fail`, when the engine has closed the channel and ignores what was sent since.
    #[cold]
    pub(super) fn lose_channel(&mut self, fault: Fault, effects: &mut Effects) {
        self.begin_close(Ending { fault: Some(fault), receipt: None, is_final: true }, effects);
    }

    /// It replaces an ending that is waiting for the engine, and that ending's receipt.
    #[cold]
    pub(super) fn lose_engine(&mut self, fault: Fault, effects: &mut Effects) {
        if !matches!(self.phase, Phase::Closed) {
            (self.intake, self.receipts) = Default::default();
            self.phase =
                Phase::Closing(Ending { fault: Some(fault), receipt: None, is_final: true }.into());
            self.finish_close(effects);
        }
    }

    fn begin_close(&mut self, ending: Ending, effects: &mut Effects) {
        match &self.phase {
            Phase::Closing(earlier) if earlier.is_final || !ending.is_final => return,
            Phase::Closed => return,
            _ => {}
        }
        if let Some(fault) = &ending.fault {
            effects.actions.push(Action::Failed { cause: fault.to_string() });
        }
        (self.wait, self.intake) = (None, Intake::default());
        match std::mem::replace(&mut self.phase, Phase::Closing(ending.into())) {
            Phase::Open => effects.commands.push(Command::Close),
            Phase::Greeting | Phase::LoggingIn(_) => self.finish_close(effects),
            Phase::Closing(_) | Phase::Closed => {}
        }
    }

    /// The engine is done with this connection.
    pub(super) fn finish_close(&mut self, effects: &mut Effects) {
        self.wait = None;
        let Phase::Closing(ending) = std::mem::replace(&mut self.phase, Phase::Closed) else {
            return effects.actions.push(Action::Close);
        };
        let out = effects.output.buffer();
        effects.actions.push(match (ending.fault, ending.receipt) {
            (Some(fault), receipt) => {
                self.write_error(&fault, receipt.as_deref(), out);
                Action::Close
            }
            (None, Some(receipt)) => {
                write_receipt(&receipt, out);
                Action::Release
            }
            (None, None) => Action::Close,
        });
    }

    /// "ERROR"
    fn write_error(&self, fault: &Fault, receipt: Option<&[u8]>, out: &mut Vec<u8>) {
        let text = fault.to_string();
        let mut frame = FrameWriter::begin(out, Verb::Error, self.version).header("message", &text);
        if let Some(id) = receipt {
            frame = with_receipt_id(frame, id);
        }
        if matches!(fault, Fault::NoCommonVersion) {
            frame = frame.header("version", "1.0,1.1,1.2");
        }
        frame.header("content-type", "text/plain").end_with_body(text.as_bytes());
    }
}
