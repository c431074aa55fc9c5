//! Which of a queue's waiting messages are meant, and going through them.

use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};
use utoipa::ToSchema;
use waybill_model::arguments::SELECTOR;
use waybill_model::stream::Place;
use waybill_model::{Consume, Delivery, Error, IdSet, Message, MessageId, Reason, Table};
use waybill_server::{Operator, OperatorError};

use crate::auth::Caller;
use crate::error::{ApiError, Result};

/// Each holds messages in memory, and takes its share of the engine's time.
static SCANS: Semaphore = Semaphore::const_new(8);

/// All of these that are given must hold.
#[derive(Clone, Default, Serialize)]
pub struct Choice {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

/// Why a message died.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Rejected,
    Expired,
    Maxlen,
    DeliveryLimit,
}

/// A browser, with the caller's permissions.
pub struct Scan {
    pub operator: Operator,
    origin: Option<String>,
    cause: Option<Cause>,
    /// Later messages are passed over.
    pub up_to: MessageId,
    _turn: SemaphorePermit<'static>,
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Rejected => Self::Rejected,
            Reason::Expired => Self::Expired,
            Reason::Overflow => Self::Maxlen,
            Reason::DeliveryLimit => Self::DeliveryLimit,
        }
    }
}

impl Choice {
    pub fn is_everything(&self) -> bool {
        let has_selector = self.selector.as_ref().is_some_and(|text| !text.trim().is_empty());
        self.ids.is_none() && !has_selector && self.origin.is_none() && self.cause.is_none()
    }

    /// Goes through the messages that are waiting now, so it ends however many more arrive.
    pub async fn scan(self, caller: &Caller, vhost: &str, queue: &str) -> Result<Scan> {
        self.scan_with(Table::default(), caller, vhost, queue).await
    }

    /// `arguments` say where in a stream to begin.
    pub async fn scan_with(
        self,
        mut arguments: Table,
        caller: &Caller,
        vhost: &str,
        queue: &str,
    ) -> Result<Scan> {
        let only = self.ids.as_deref().map(read_ids).transpose()?;
        let selector = self.selector.map(|text| (SELECTOR.to_owned(), text.as_str().into()));
        arguments.0.extend(selector);
        let _turn = SCANS.acquire().await.map_err(ApiError::unavailable)?;
        let mut operator = caller.operator(vhost)?;
        let consume = Consume { queue: queue.into(), only, arguments, ..Consume::default() };
        operator.browse(consume).await.map_err(|error| match error {
            OperatorError::Refused(Error::InvalidArgument { name, reason }) => {
                let field = match &*name {
                    Place::OFFSET_HEADER => "from",
                    Place::PARTITION_HEADER => "partition",
                    _ => "selector",
                };
                ApiError::bad_field(field, reason)
            }
            other => other.into(),
        })?;
        Ok(Scan {
            operator,
            origin: self.origin,
            cause: self.cause,
            up_to: MessageId(u64::MAX),
            _turn,
        })
    }
}

impl Scan {
    pub async fn next(&mut self) -> Result<Option<Delivery>> {
        while let Some(delivery) = self.operator.next_shown().await? {
            if delivery.id <= self.up_to && self.is_meant(&delivery.message) {
                return Ok(Some(delivery));
            }
        }
        Ok(None)
    }

    fn is_meant(&self, message: &Message) -> bool {
        (self.origin.is_none() && self.cause.is_none())
            || latest_death(message).is_some_and(|(origin, cause)| {
                self.origin.as_ref().is_none_or(|wanted| *wanted == origin)
                    && self.cause.is_none_or(|wanted| wanted == cause)
            })
    }
}

/// By the broker's own record, which no publisher can forge with headers.
pub fn latest_death(message: &Message) -> Option<(String, Cause)> {
    let death = message.history()?.deaths.into_iter().next()?;
    Some((death.queue, death.reason.into()))
}

fn read_ids(ids: &[String]) -> Result<IdSet> {
    let read = |id: &String| id.strip_prefix('#').unwrap_or(id).parse().map(MessageId);
    let mut ids = ids.iter().map(read).collect::<Result<Vec<_>, _>>().map_err(|_| {
        ApiError::bad_field(
            "ids",
            "expected the broker's ids, as browsing shows them; for an application's id, use a \
             selector such as JMSMessageID = '...'",
        )
    })?;
    ids.sort_unstable();
    ids.dedup();
    Ok(ids.into_iter().collect())
}
