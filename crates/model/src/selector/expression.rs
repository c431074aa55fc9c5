//! A parsed selector. Chains of one precedence are lists, so only nesting makes the tree deep.

use std::collections::BTreeMap;
use std::fmt;

use super::like::Pattern;
use super::number::{Number, Operator};

#[derive(Clone, Debug)]
pub(super) enum Expression {
    Bool(bool),
    Number(Number),
    Text(Box<str>),
    Field(Field),
    /// A first operand, and the steps that are applied to it from left to right.
    Arithmetic(Box<Self>, Box<[(Operator, Self)]>),
    Compare(Comparison, Box<[Self; 2]>),
    /// A value and its two bounds. As two comparisons it would need two copies of the value.
    Between {
        negated: bool,
        operands: Box<[Self; 3]>,
    },
    /// The strings are sorted.
    In(Field, Box<[Box<str>]>),
    Like(Field, Box<Pattern>),
    IsNull(Field),
    Not(Box<Self>),
    And(Box<[Self]>),
    Or(Box<[Self]>),
}

impl Expression {
    /// `None` if the type depends on the message.
    pub(super) fn known_type(&self) -> Option<Type> {
        match self {
            Self::Number(_) | Self::Arithmetic(..) => Some(Type::Number),
            Self::Text(_) => Some(Type::Text),
            Self::Field(field) => field.known_type(),
            _ => Some(Type::Bool),
        }
    }

    pub(super) fn correlation_ids(&self) -> Option<Vec<&str>> {
        match self {
            Self::Compare(Comparison::Equal, operands) => match &**operands {
                [Self::Field(Field::CorrelationId), Self::Text(id)]
                | [Self::Text(id), Self::Field(Field::CorrelationId)] => Some(vec![id]),
                _ => None,
            },
            Self::In(Field::CorrelationId, ids) => Some(ids.iter().map(|id| &**id).collect()),
            Self::And(operands) => operands.iter().find_map(Self::correlation_ids),
            Self::Or(operands) => {
                let each: Option<Vec<_>> = operands.iter().map(Self::correlation_ids).collect();
                Some(each?.concat())
            }
            _ => None,
        }
    }

    pub(super) fn size_hint_bytes(&self) -> usize {
        let total = |operands: &[Self]| operands.iter().map(Self::size_hint_bytes).sum();
        size_of::<Self>()
            + match self {
                Self::Bool(_) | Self::Number(_) | Self::Field(_) | Self::IsNull(_) => 0,
                Self::Text(text) => text.len(),
                Self::Arithmetic(first, steps) => {
                    let steps = steps.iter().map(|(_, operand)| operand.size_hint_bytes());
                    first.size_hint_bytes() + steps.sum::<usize>()
                }
                Self::Compare(_, operands) => total(&operands[..]),
                Self::Between { operands, .. } => total(&operands[..]),
                Self::In(_, texts) => texts.iter().map(|text| size_of_val(text) + text.len()).sum(),
                Self::Like(_, pattern) => pattern.size_hint_bytes(),
                Self::Not(operand) => operand.size_hint_bytes(),
                Self::And(operands) | Self::Or(operands) => total(operands),
            }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Type {
    Bool,
    Number,
    Text,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "a condition",
            Self::Number => "a number",
            Self::Text => "a string",
        })
    }
}

/// What a name in a selector stands for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Field {
    DeliveryMode,
    Priority,
    MessageId,
    Timestamp,
    CorrelationId,
    Kind,
    Expiration,
    Redelivered,
    DeliveryCount,
    UserId,
    AppId,
    OwnId,
    Header(Slot),
    /// The first of two headers that has a value.
    EitherHeader(Slot, Slot),
}

impl Field {
    pub(super) fn named(name: &str, headers: &mut HeaderSlots) -> Self {
        match name {
            "JMSDeliveryMode" => Self::DeliveryMode,
            "JMSPriority" => Self::Priority,
            "JMSMessageID" => Self::MessageId,
            "JMSTimestamp" => Self::Timestamp,
            "JMSCorrelationID" => Self::CorrelationId,
            "JMSType" => Self::Kind,
            "JMSExpiration" => Self::Expiration,
            "JMSRedelivered" => Self::Redelivered,
            "JMSXDeliveryCount" => Self::DeliveryCount,
            "JMSXUserID" => Self::UserId,
            "JMSXAppID" => Self::AppId,
            "JMS_WaybillId" => Self::OwnId,
            "JMSXGroupID" => Self::EitherHeader(headers.add(name), headers.add("x-group-id")),
            _ => Self::Header(headers.add(name)),
        }
    }

    fn known_type(self) -> Option<Type> {
        match self {
            Self::DeliveryMode
            | Self::MessageId
            | Self::CorrelationId
            | Self::Kind
            | Self::UserId
            | Self::AppId => Some(Type::Text),
            Self::Priority
            | Self::Timestamp
            | Self::Expiration
            | Self::DeliveryCount
            | Self::OwnId => Some(Type::Number),
            Self::Redelivered => Some(Type::Bool),
            Self::Header(_) | Self::EitherHeader(..) => None,
        }
    }
}

pub(super) type Slot = u32;

/// Numbers the headers that a selector names, so that one pass over a message finds them all.
/// A search for each mention would cost the mentions times the message's headers.
#[derive(Clone, Debug, Default)]
pub(super) struct HeaderSlots(BTreeMap<Box<str>, Slot>);

impl HeaderSlots {
    fn add(&mut self, name: &str) -> Slot {
        let next = self.0.len() as Slot;
        *self.0.entry(name.into()).or_insert(next)
    }

    pub(super) fn get(&self, name: &str) -> Option<Slot> {
        self.0.get(name).copied()
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn size_hint_bytes(&self) -> usize {
        let entries = self.0.keys().map(|name| size_of::<(Box<str>, Slot)>() + name.len());
        size_of::<Self>() + entries.sum::<usize>()
    }
}
