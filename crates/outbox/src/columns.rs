//! What a column can be for, and the names by which it is known.

use std::collections::BTreeMap;

use crate::name::Identifier;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Id,
    Exchange,
    RoutingKey,
    Key,
    Headers,
    Body,
    MessageId,
    CorrelationId,
    ReplyTo,
    ContentType,
    Type,
    CreatedAt,
    SentAt,
}

/// The user's own choice of columns. `None` says that the table has none for that field.
#[derive(Clone, Default, PartialEq)]
pub struct Columns(pub(crate) BTreeMap<Field, Option<String>>);

impl Field {
    pub const ALL: [Self; 13] = [
        Self::Id,
        Self::Exchange,
        Self::RoutingKey,
        Self::Key,
        Self::Headers,
        Self::Body,
        Self::MessageId,
        Self::CorrelationId,
        Self::ReplyTo,
        Self::ContentType,
        Self::Type,
        Self::CreatedAt,
        Self::SentAt,
    ];

    pub fn name(self) -> &'static str {
        self.known_as()[0]
    }

    /// The best first. Debezium's are among them.
    pub fn known_as(self) -> &'static [&'static str] {
        match self {
            Self::Id => &["id"],
            Self::Exchange => &["exchange"],
            Self::RoutingKey => &["routing_key", "topic", "destination", "aggregate_type"],
            Self::Key => &["key", "message_key", "partition_key", "aggregate_id"],
            Self::Headers => &["headers"],
            Self::Body => &["body", "payload"],
            Self::MessageId => &["message_id"],
            Self::CorrelationId => &["correlation_id"],
            Self::ReplyTo => &["reply_to"],
            Self::ContentType => &["content_type"],
            Self::Type => &["type", "event_type"],
            Self::CreatedAt => &["created_at"],
            Self::SentAt => &[
                "sent_at",
                "published_at",
                "processed_at",
                "dispatched_at",
                "sent",
                "published",
                "processed",
                "dispatched",
            ],
        }
    }

    pub fn is_required(self) -> bool {
        matches!(self, Self::Id | Self::RoutingKey | Self::Body)
    }
}

impl Columns {
    /// From entries such as `body=payload`. The error says what is wrong with one.
    pub fn parse<'a>(entries: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let mut chosen = BTreeMap::new();
        for entry in entries {
            let (name, column) = entry.split_once('=').ok_or("an entry has no `=`")?;
            let field = Field::ALL.into_iter().find(|field| field.name() == name.trim());
            let fields = || Field::ALL.map(Field::name).join(", ");
            let field = field.ok_or_else(|| format!("the fields are {}", fields()))?;
            let column = Some(column.trim()).filter(|column| !column.is_empty());
            if column.map_or(field.is_required(), |column| !Identifier(column).is_valid()) {
                return Err(format!("{} needs a column's name, of 1 to 63 bytes", field.name()));
            }
            if chosen.insert(field, column.map(Into::into)).is_some() {
                return Err(format!("{} is there twice", field.name()));
            }
        }
        Ok(Self(chosen))
    }

    /// What to call it in a new table.
    pub(crate) fn name_for(&self, field: Field) -> Option<&str> {
        self.0.get(&field).map_or(Some(field.name()), Option::as_deref)
    }
}

/// Frameworks spell one name as `routing_key`, `routingKey` and `RoutingKey`.
pub fn are_alike(one: &str, other: &str) -> bool {
    let letters = |name: &str| name.replace('_', "").to_ascii_lowercase();
    letters(one) == letters(other)
}
