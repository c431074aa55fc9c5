//! A row, and the message that it becomes.

use serde_json::{Map, Value as Json};
use waybill_amqp091::Draft;
use waybill_amqp091::codec::{BasicProperties, RawTable, encode_table};
use waybill_model::{
    Envelope, Limits, MAX_HEADERS_BYTES, MAX_NAME_BYTES, Message, Table, Value, fingerprint,
};
use waybill_server::json::{names_fit, table_of};

use crate::columns::Field;
use crate::error::Result;
use crate::layout::{Kind, Layout};

const GROUP_HEADERS: [&str; 2] = ["x-group-id", "JMSXGroupID"];

/// In the order in which they are selected, after the other values.
const SHORT_FIELDS: [Field; 7] = [
    Field::Exchange,
    Field::RoutingKey,
    Field::MessageId,
    Field::CorrelationId,
    Field::ReplyTo,
    Field::ContentType,
    Field::Type,
];

pub struct Row<'a> {
    pub id: i64,
    pub key: Option<&'a str>,
    /// Tells it from any other row that has had its id: its table, the transaction that wrote it,
    /// and when. A sequence can be set back without a trace, so the table alone would not do.
    /// `None` if another transaction has the row locked.
    origin: Option<&'a str>,
    headers: Option<&'a str>,
    pub body: &'a [u8],
    short: [Option<&'a str>; SHORT_FIELDS.len()],
}

/// What the messages of one table have in common.
pub struct Composer {
    /// Tells this PostgreSQL from one that was made anew. Its standbys have the same.
    pub system: i64,
    pub exchange: String,
    pub content_type: Option<&'static str>,
    pub limits: Limits,
}

/// Why a row cannot be a message.
type Cause = String;

impl<'a> Row<'a> {
    /// The values that [`Self::of`] reads after the id and the key, of the table that the statement calls `o`.
    pub fn selection(layout: &Layout, limits: &Limits) -> String {
        let column = layout.column(Field::Body).expect("it is required");
        let body = match layout.columns[&Field::Body].kind {
            Kind::Bytes => column,
            _ => format!("convert_to({column}::text, 'UTF8')"),
        };
        let created = layout.column(Field::CreatedAt);
        let created = created.map_or("NULL".into(), |it| format!("extract(epoch FROM {it})"));
        format!(
            "concat_ws(' ', o.tableoid, o.xmin, {created}), {headers}, \
             substring({body} FOR {body_bytes}), {short}",
            headers = layout.text(Field::Headers, MAX_HEADERS_BYTES),
            body_bytes = limits.max_message_bytes.value + 1,
            short = SHORT_FIELDS.map(|field| layout.text(field, MAX_NAME_BYTES)).join(", "),
        )
    }

    pub fn of(row: &'a tokio_postgres::Row) -> Result<Self> {
        let mut short = [None; SHORT_FIELDS.len()];
        for (value, position) in short.iter_mut().zip(5..) {
            *value = row.try_get(position)?;
        }
        Ok(Self {
            id: row.try_get(0)?,
            key: row.try_get(1)?,
            origin: row.try_get(2)?,
            headers: row.try_get(3)?,
            body: row.try_get::<_, Option<_>>(4)?.unwrap_or_default(),
            short,
        })
    }

    pub fn is_locked(&self) -> bool {
        self.origin.is_none()
    }

    fn get(&self, field: Field) -> Option<&'a str> {
        self.short[SHORT_FIELDS.iter().position(|it| *it == field)?]
    }
}

impl Composer {
    pub fn content_type_of(layout: &Layout) -> Option<&'static str> {
        match layout.columns[&Field::Body].kind {
            Kind::Json => Some("application/json"),
            Kind::Xml => Some("application/xml"),
            Kind::Text => Some("text/plain"),
            _ => None,
        }
    }

    pub fn compose(&self, row: &Row<'_>) -> std::result::Result<Message, Cause> {
        let mut short = SHORT_FIELDS.into_iter().zip(row.short).chain([(Field::Key, row.key)]);
        if let Some((field, _)) = short.find(|it| it.1.is_some_and(|it| it.len() > MAX_NAME_BYTES))
        {
            return Err(format!("its {} has over {MAX_NAME_BYTES} bytes", field.name()));
        }
        if !self.limits.max_message_bytes.allows(row.body.len() as u64) {
            return Err(format!("its body is too large: {}", self.limits.max_message_bytes));
        }
        let duplicate_id = self.duplicate_id(row);
        let headers = encode_table(&headers_of(row, &duplicate_id)?);
        if headers.len() > MAX_HEADERS_BYTES {
            return Err(too_many_headers());
        }
        let text = |field| row.get(field).map(str::as_bytes);
        let properties = BasicProperties {
            delivery_mode: Some(BasicProperties::PERSISTENT),
            headers: Some(RawTable(&headers)),
            message_id: text(Field::MessageId).or(Some(duplicate_id.as_bytes())),
            correlation_id: text(Field::CorrelationId),
            reply_to: text(Field::ReplyTo),
            content_type: text(Field::ContentType).or(self.content_type.map(str::as_bytes)),
            kind: text(Field::Type),
            ..BasicProperties::default()
        };
        let draft = Draft {
            exchange: row.get(Field::Exchange).unwrap_or(&self.exchange),
            routing_key: row.get(Field::RoutingKey).ok_or("its routing_key is null")?,
            properties,
            body: row.body,
        };
        draft.compose(None, &self.limits, waybill_server::now()).map_err(Into::into)
    }

    /// Queues have stored these, so the recipe never changes. The body is in it because a database
    /// that is restored to an earlier moment uses its ids and its transaction numbers again.
    fn duplicate_id(&self, row: &Row<'_>) -> String {
        let (system, origin, body) =
            (self.system, row.origin.unwrap_or_default(), fingerprint(row.body));
        let key = row.key.unwrap_or_default();
        let identity = fingerprint(format!("{system} {origin} {body} {key}").as_bytes());
        format!("{}@{identity:016x}", row.id)
    }
}

fn headers_of(row: &Row<'_>, duplicate_id: &str) -> std::result::Result<Table, Cause> {
    let mut headers = row.headers.map(parse_headers).transpose()?.unwrap_or_default();
    let given = |names: &[&str]| {
        let is_set =
            |(name, value): &(&str, &Value)| names.contains(name) && **value != Value::Null;
        Vec::from_iter(headers.iter().filter(is_set).map(|(_, value)| value.clone()))
    };
    let (groups, own_ids) = (given(&GROUP_HEADERS), given(&Envelope::DUPLICATE_ID_HEADERS));
    let mut set = |name: &str, text: &str| {
        headers.0.retain(|entry| entry.0 != name);
        headers.0.push((name.into(), text.into()));
    };
    if let Some(key) = row.key {
        let is_key = |group: &Value| {
            group.as_integer().map_or(*group == key.into(), |number| number.to_string() == key)
        };
        if !groups.iter().all(is_key) {
            return Err("its headers name a group other than its key".into());
        }
        set(GROUP_HEADERS[0], key);
    }
    if own_ids.is_empty() {
        set(Envelope::DUPLICATE_ID_HEADERS[0], duplicate_id);
    }
    Ok(headers)
}

fn parse_headers(text: &str) -> std::result::Result<Table, Cause> {
    if text.len() > MAX_HEADERS_BYTES {
        return Err(too_many_headers());
    }
    let object = match text.trim() {
        "" => None,
        // The parser's own words could quote a value.
        text => serde_json::from_str::<Option<Map<String, Json>>>(text)
            .map_err(|_| "its headers are not a JSON object")?,
    };
    let object = Some(object.unwrap_or_default()).filter(names_fit);
    let long_name = || format!("a name in its headers has over {MAX_NAME_BYTES} bytes");
    object.map(|object| table_of(&object)).ok_or_else(long_name)
}

fn too_many_headers() -> Cause {
    format!("its headers have over {MAX_HEADERS_BYTES} bytes")
}
