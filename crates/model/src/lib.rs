//! The vocabulary that Waybill's crates share. Internal: it changes without notice.
//!
//! A protocol turns bytes into [`Command`]s and [`Event`]s into bytes. The engine turns commands
//! into events and [`Record`]s. The journal stores records, which add up to a [`StoredState`].

mod cold;
mod command;
mod connection;
mod error;
mod event;
mod id;
mod id_set;
mod limits;
mod message;
mod output;
mod record;
mod stored;
mod text;
mod time;
pub mod topic;
mod topology;
mod value;
mod view;

pub use cold::{ColdRequest, ColdResult};
pub use command::{Command, Consume, Outcome, Prefetch, Request, Tags};
pub use connection::{Action, Connection, Credentials, Effects, Interruption, Refusal};
pub use error::{Error, Resource};
pub use event::{Delivery, Event, Operation, Reply};
pub use id::{
    BindingId, ChannelId, ConnectionId, ConsumerId, DeliveryTag, LogIndex, MessageId, QueueId,
    SpillId,
};
pub use id_set::IdSet;
pub use limits::{Limit, Limits};
pub use message::{Envelope, FormatId, Message, MessageBuilder};
pub use output::Output;
pub use record::{Batch, Body, Change, Ledger, Record, Removal};
pub use stored::{Inconsistency, StoredBinding, StoredQueue, StoredState};
pub use text::Quoted;
pub use time::Time;
pub use topology::{BindingSpec, ExchangeKind, ExchangeSpec, QueueSpec};
pub use value::{Table, Value};
pub use view::{ConversionError, Format, Formats, Payload, Properties, View};
