//! What one client can do in one go, and what it may hear in answer.

use waybill_model::{
    BranchStep, ChannelId, Command, ConsumerId, DeliveryTag, Error, IfUnroutable, Outcome,
    Prefetch, Request, Tags, TransactionId,
};

use super::model::{Binding, exchange_spec};
use super::note::{Note, Shown};
use crate::body::Serial;
use crate::rules::Rules;
use crate::subscription::Subscription;

/// Each connection has this one channel.
pub const CHANNEL: ChannelId = ChannelId(1);
const TRANSACTION: TransactionId = TransactionId(1);

pub type Name = &'static str;

#[derive(Clone, Debug)]
pub enum Operation {
    Open {
        prefetch: u32,
    },
    Close,
    /// Nothing but time passes.
    Wait,
    Declare {
        queue: Name,
        rules: Rules,
        paused: Option<bool>,
    },
    Delete(Name),
    Purge(Name),
    DeclareExchange(Name),
    DeleteExchange(Name),
    Bind(Binding),
    Unbind(Binding),
    /// Mandatory, and with a confirm.
    Publish(Note),
    Consume {
        queue: Name,
        consumer: ConsumerId,
        subscription: Subscription,
    },
    Cancel(ConsumerId),
    Get {
        queue: Name,
        auto_ack: bool,
    },
    Settle {
        tags: Vec<DeliveryTag>,
        outcome: Outcome,
        in_transaction: bool,
    },
    /// In the transaction.
    Stage(Vec<Note>),
    Commit,
    Rollback,
    Prepare(u8),
    CommitPrepared(u8),
    RollbackPrepared(u8),
    ListPrepared,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Done,
    Confirmed,
    Refused,
    Returned(Serial),
    /// The messages that are ready, or that were removed.
    Count(u64),
    Got(Box<Shown>),
    Browsed(Box<Shown>),
    Empty,
    Cancelled(ConsumerId),
    Branches(Vec<u8>),
    Failed(Problem),
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Problem {
    NotFound,
    QueueFull,
    DiskFull,
    Branch,
}

impl Problem {
    pub fn of(error: &Error) -> Option<Self> {
        match error {
            Error::NotFound(_) => Some(Self::NotFound),
            Error::QueueFull(_) => Some(Self::QueueFull),
            Error::DiskFull => Some(Self::DiskFull),
            Error::Branch { .. } => Some(Self::Branch),
            _ => None,
        }
    }
}

impl Answer {
    /// Whether the operation is on disk once this has been heard.
    pub fn is_binding(&self) -> bool {
        matches!(self, Self::Done | Self::Confirmed | Self::Count(_) | Self::Closed)
    }
}

impl Operation {
    pub fn to_commands(&self) -> Vec<Command> {
        let request = match *self {
            Self::Wait => return Vec::new(),
            Self::Close => return vec![Command::Close],
            Self::Open { prefetch } => {
                let requests =
                    [Request::OpenChannel, Request::SetPrefetch(Prefetch::EachConsumer(prefetch))];
                return requests.map(|request| Command::request(CHANNEL, request)).into();
            }
            Self::Publish(ref note) => return vec![publish(note, None)],
            Self::Stage(ref notes) => {
                return notes.iter().map(|note| publish(note, Some(TRANSACTION))).collect();
            }
            Self::Settle { ref tags, outcome, in_transaction } => {
                let (channel, transaction) = (CHANNEL, in_transaction.then_some(TRANSACTION));
                let settle =
                    |&tag| Command::Settle { channel, tags: Tags::One(tag), outcome, transaction };
                return tags.iter().map(settle).collect();
            }
            Self::Declare { queue, ref rules, paused } => {
                Request::DeclareQueue(rules.to_spec(queue, paused))
            }
            Self::Delete(name) => {
                Request::DeleteQueue { name: name.into(), if_unused: false, if_empty: false }
            }
            Self::Purge(name) => Request::PurgeQueue { name: name.into() },
            Self::DeclareExchange(name) => Request::DeclareExchange(exchange_spec(name)),
            Self::DeleteExchange(name) => {
                Request::DeleteExchange { name: name.into(), if_unused: false }
            }
            Self::Bind(binding) => Request::Bind(binding.to_spec()),
            Self::Unbind(binding) => Request::Unbind(binding.to_spec()),
            Self::Consume { queue, consumer, subscription } => {
                Request::Consume(subscription.to_consume(consumer, queue))
            }
            Self::Cancel(consumer) => Request::Cancel(consumer),
            Self::Get { queue, auto_ack } => Request::Get { queue: queue.into(), auto_ack },
            Self::Commit => Request::Commit(TRANSACTION),
            Self::Rollback => Request::Rollback(TRANSACTION),
            Self::Prepare(branch) => {
                Request::Prepare { transaction: TRANSACTION, branch: vec![branch] }
            }
            Self::CommitPrepared(branch) => Request::CommitPrepared { branch: vec![branch] },
            Self::RollbackPrepared(branch) => {
                Request::Branch { name: vec![branch], step: BranchStep::Rollback }
            }
            Self::ListPrepared => Request::ListPrepared,
        };
        vec![Command::request(CHANNEL, request)]
    }
}

fn publish(note: &Note, transaction: Option<TransactionId>) -> Command {
    let (message, confirm) = (note.to_message(), transaction.is_none());
    Command::Publish {
        channel: CHANNEL,
        message,
        if_unroutable: IfUnroutable::Return,
        confirm: confirm.into(),
        transaction,
    }
}
