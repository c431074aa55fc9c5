//! From the broker's error to a reason code.

use waybill_amqp10::codec::frames::Condition;
use waybill_model::Error;

use crate::abi::*;
use crate::reason::Reason;

pub const NOT_FOUND: &str = "amqp:not-found";
pub const UNAUTHORIZED: &str = "amqp:unauthorized-access";
pub const RESOURCE_LIMIT: &str = "amqp:resource-limit-exceeded";

/// The commonest meaning of each. A caller that knows better recodes it.
pub fn reason_of(error: &Condition<'_>) -> Reason {
    let words = words_of(error);
    let code = match error.condition.0 {
        NOT_FOUND => MQRC_UNKNOWN_OBJECT_NAME,
        UNAUTHORIZED | "amqp:not-allowed" => MQRC_NOT_AUTHORIZED,
        // One condition stands for every limit, so only the words tell these apart.
        RESOURCE_LIMIT if words == Error::Refused.to_string() => MQRC_Q_FULL,
        RESOURCE_LIMIT if words == Error::DiskFull.to_string() => MQRC_Q_SPACE_NOT_AVAILABLE,
        RESOURCE_LIMIT if words.contains("max_transaction_") => MQRC_SYNCPOINT_LIMIT_REACHED,
        RESOURCE_LIMIT if words.contains("max_channels_") => MQRC_HANDLE_NOT_AVAILABLE,
        "amqp:precondition-failed" => MQRC_PERSISTENT_NOT_ALLOWED,
        "amqp:resource-locked" => MQRC_OBJECT_IN_USE,
        "amqp:resource-deleted" => MQRC_Q_DELETED,
        "amqp:link:message-size-exceeded" => MQRC_MSG_TOO_BIG_FOR_Q,
        "amqp:transaction:rollback" => MQRC_BACKED_OUT,
        _ => MQRC_RESOURCE_PROBLEM,
    };
    Reason { code, cause: words.into() }
}

pub fn words_of<'a>(error: &Condition<'a>) -> &'a str {
    error.description.unwrap_or(error.condition.0)
}
