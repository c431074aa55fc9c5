//! Which column of a table is for what, and whether the relay could keep its promises with it.

use std::collections::BTreeMap;

use crate::columns::{Field, are_alike};
use crate::layout::{Column, Counter, Kind};
use crate::name::Identifier;
use crate::{Columns, TableName};

/// In the name of a flag or a time, these suggest that it marks a row as sent.
const MARKER_WORDS: [&str; 7] =
    ["sent", "publish", "process", "deliver", "dispatch", "relay", "complete"];

pub struct Shape<'a> {
    pub table: &'a TableName,
    pub all: Vec<Column>,
    pub is_partitioned: bool,
    /// A table whose foreign key can keep a row from being deleted.
    pub referrer: Option<&'a str>,
}

/// The error is what follows the table's name in a refusal.
type Result<T> = std::result::Result<T, String>;

impl Shape<'_> {
    pub fn assign(&self, chosen: &Columns) -> Result<BTreeMap<Field, Column>> {
        let mut columns = BTreeMap::new();
        for field in Field::ALL {
            let name = field.name();
            let Some(column) = self.column_for(field, chosen)? else {
                if field.is_required() {
                    return Err(format!(
                        "has no column {name}; name one with outbox_columns `{name}=`"
                    ));
                }
                continue;
            };
            if let Some(expected) = lacks(column, field) {
                let own = Identifier(&column.name);
                return Err(format!(
                    "has the column {own}, which as its {name} must be {expected}; change it, or \
                     choose otherwise with outbox_columns `{name}=`"
                ));
            }
            columns.insert(field, column.clone());
        }
        self.check_order(&columns[&Field::Id])?;
        if !columns.contains_key(&Field::SentAt) {
            self.check_deleting(&columns, chosen)?;
        }
        Ok(columns)
    }

    fn column_for(&self, field: Field, chosen: &Columns) -> Result<Option<&Column>> {
        let is_chosen = |column: &&Column| chosen.0.values().flatten().any(|it| *it == column.name);
        let mut usual = field.known_as().iter().filter_map(|name| self.like(name));
        Ok(match chosen.0.get(&field) {
            Some(None) => None,
            Some(Some(own)) => {
                Some(self.all.iter().find(|it| it.name == *own).ok_or_else(|| {
                    format!("has no column {}, which outbox_columns names", Identifier(own))
                })?)
            }
            None if field == Field::Id => Some(self.order()?),
            // An id that is no number, such as a UUID, is what the application knows its message by.
            None if field == Field::MessageId => {
                usual.next().or(self.like("id").filter(|id| id.kind != Kind::Integer))
            }
            None => usual.find(|column| !is_chosen(column)),
        })
    }

    fn like(&self, name: &str) -> Option<&Column> {
        self.all.iter().find(|column| are_alike(&column.name, name))
    }

    /// `id` if that is a number, or else the one column that counts by itself.
    fn order(&self) -> Result<&Column> {
        if let Some(id) = self.like("id").filter(|id| id.kind == Kind::Integer) {
            return Ok(id);
        }
        let counts = |column: &&Column| column.kind == Kind::Integer && column.counter.is_some();
        match Vec::from_iter(self.all.iter().filter(counts))[..] {
            [only] => Ok(only),
            [] => Err(format!(
                "has nothing to order its rows by; mend it with: ALTER TABLE {} \
                 ADD COLUMN waybill_id bigint GENERATED ALWAYS AS IDENTITY UNIQUE",
                self.table
            )),
            _ => Err("has several columns that count; choose one with outbox_columns `id=`".into()),
        }
    }

    fn check_order(&self, id: &Column) -> Result<()> {
        let (table, name) = (self.table, Identifier(&id.name));
        // A partitioned table cannot have a unique index on it alone, so a counter has to do.
        let is_counted = self.is_partitioned && id.counter.is_some();
        let (fault, remedy) = match &id.counter {
            _ if id.is_nullable => {
                ("may be null", format!("ALTER TABLE {table} ALTER COLUMN {name} SET NOT NULL"))
            }
            _ if is_counted && id.is_unique.is_none() => {
                ("has no index", format!("CREATE INDEX ON {table} ({name})"))
            }
            _ if !is_counted && id.is_unique != Some(true) => {
                ("has no unique index", format!("ALTER TABLE {table} ADD UNIQUE ({name})"))
            }
            Some(Counter { name, is_steady: false }) => (
                "does not always rise",
                format!("ALTER SEQUENCE {name} CACHE 1 INCREMENT 1 NO CYCLE"),
            ),
            _ => return Ok(()),
        };
        Err(format!("is ordered by {name}, which {fault}; mend it with: {remedy}"))
    }

    fn check_deleting(&self, assigned: &BTreeMap<Field, Column>, chosen: &Columns) -> Result<()> {
        if let Some(referrer) = self.referrer {
            return Err(format!(
                "has rows that a foreign key of {referrer} may keep from being deleted; mend it \
                 with: ALTER TABLE {} ADD COLUMN sent_at timestamptz",
                self.table
            ));
        }
        let mut others =
            self.all.iter().filter(|column| !assigned.values().any(|it| it == *column));
        match others.find(|column| may_tell_of_sending(column)) {
            Some(column) if !chosen.0.contains_key(&Field::SentAt) => Err(format!(
                "has the column {}, so some of its rows may have been sent already; name a column \
                 that marks those with outbox_columns `sent_at=COLUMN`, or say `sent_at=` to send \
                 and delete them all",
                Identifier(&column.name)
            )),
            _ => Ok(()),
        }
    }
}

fn may_tell_of_sending(column: &Column) -> bool {
    let name = column.name.to_ascii_lowercase();
    let is_marker = MARKER_WORDS.iter().any(|word| name.contains(word));
    name.ends_with("status")
        || name.ends_with("state")
        || is_marker && matches!(column.kind, Kind::Flag | Kind::Time)
}

/// What the column would have to be for that field, unless it is.
fn lacks(column: &Column, field: Field) -> Option<&'static str> {
    use Kind::{Bytes, Flag, Integer, Json, Text, Time, Xml};
    let (fits, expected) = match field {
        Field::Id => (column.kind == Integer, "an integer"),
        Field::Headers => (matches!(column.kind, Json | Text), "json, jsonb or text"),
        Field::Body => {
            (matches!(column.kind, Bytes | Text | Json | Xml), "bytea, text, json, jsonb or xml")
        }
        Field::CreatedAt => (column.kind == Time, "a timestamp"),
        Field::SentAt => (
            column.kind == Flag || column.kind == Time && column.is_nullable,
            "a boolean, or a timestamp that may be null",
        ),
        _ => return None,
    };
    (!fits).then_some(expected)
}
