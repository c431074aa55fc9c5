//! The vocabulary that Waybill's crates share. Internal: it changes without notice.
//!
//! A protocol turns bytes into [`Command`]s and [`Event`]s into bytes. The engine turns commands
//! into events and [`Record`]s. The journal stores records, which add up to a [`StoredState`].

mod answers;
pub mod arguments;
mod arrivals;
mod client;
pub mod cluster;
mod cold;
mod command;
mod connection;
mod error;
mod event;
mod fingerprint;
mod framed;
mod history;
mod id;
mod id_set;
pub mod jms;
mod ledger;
mod limits;
mod login;
mod message;
mod names;
mod output;
mod pattern;
mod policy;
mod recent_ids;
mod record;
mod rights;
pub mod selector;
pub mod service;
mod spelling;
mod stored;
pub mod stream;
pub mod survey;
mod text;
mod time;
mod timetable;
pub mod topic;
mod topology;
pub mod trail;
mod value;
mod view;
mod wire;
mod wishes;

pub use answers::{Awaitable, DueAnswers};
pub use arrivals::Arrivals;
pub use client::Client;
pub use cold::{ColdRequest, ColdResult, DiskRoom};
pub use command::{
    BranchStep, Command, Confirm, Consume, IfUnroutable, Move, Moved, Outcome, Prefetch, Request,
    Tags,
};
pub use connection::{
    Action, Connection, Effects, Handshake, Interruption, Introduction, Setup, Site, Sites,
};
pub use error::{BranchProblem, Error, Resource};
pub use event::{Delivery, Event, Operation, Reply};
pub use fingerprint::{DuplicateId, GroupId, fingerprint};
pub use framed::Framed;
pub use history::{Death, History, Reason};
pub use id::{
    BindingId, ChannelId, ConnectionId, ConsumerId, DeliveryTag, HolderId, LogIndex, MessageId,
    QueueId, SpillId, StagingId, TransactionId, WriterId,
};
pub use id_set::IdSet;
pub use ledger::{Ledger, QueueOutline, QueueStatus, Removal};
pub use limits::{KEPT_SCRATCH_BYTES, Limit, Limits, MAX_HEADERS_BYTES};
pub use login::{Credentials, Dialback, Login, Refusal, Scram};
pub use message::{CopyKey, Envelope, FormatId, Label, Message, MessageBuilder, Parts};
pub use names::{MAX_KEY_BYTES, MAX_NAME_BYTES, RESERVED_PREFIX, is_reserved};
pub use output::Output;
pub use pattern::{Pattern, PatternError};
pub use policy::{AppliesTo, Policy};
pub use recent_ids::{RecentIds, Window};
pub use record::{Batch, Body, Branch, Change, Doom, Locked, Mark, QueueIds, Record, Role, Timer};
pub use rights::{Access, Permissions, Rights, TopicPermissions, TopicScope};
pub use spelling::{bytes_of_text, text_of_bytes};
pub use stored::{Inconsistency, StoredBinding, StoredQueue, StoredState};
pub use text::{Excerpt, Quoted, printable, spreadsheet_cell, steers};
pub use time::Time;
pub use timetable::{Run, Timetable};
pub use topology::{BindingSpec, Destination, ExchangeKind, ExchangeSpec, QueueSpec};
pub use value::{Table, Value};
pub use view::{Absence, Address, ConversionError, Format, Formats, Payload, Properties, View};
pub use wishes::HeaderValue;
