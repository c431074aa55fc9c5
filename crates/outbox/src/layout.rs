//! Which column of the table is for what, and whether the table can be relayed at all.

use std::collections::BTreeMap;

use crate::columns::{Field, are_alike};
use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::name::Identifier;
use crate::{Columns, TableName};

const TABLE: &str = "
    SELECT c.oid, n.nspname::text, c.relkind IN ('r', 'p'), c.relpersistence = 'p'
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = to_regclass($1)";

/// A column's counter is the sequence of its identity, or the one that its default draws on.
const COLUMNS: &str = "
    SELECT a.attname::text, t.typname::text, NOT a.attnotnull,
        index.is_unique, counter.name, counter.is_steady
    FROM pg_attribute a
    JOIN pg_type declared ON declared.oid = a.atttypid
    JOIN pg_type t ON t.oid = coalesce(nullif(declared.typbasetype, 0), declared.oid)
    CROSS JOIN LATERAL (
        SELECT bool_or(i.indisunique AND i.indnkeyatts = 1) AS is_unique
        FROM pg_index i
        WHERE i.indrelid = a.attrelid AND i.indkey[0] = a.attnum
            AND i.indisvalid AND i.indpred IS NULL
    ) index
    LEFT JOIN LATERAL (
        SELECT s.seqrelid::regclass::text AS name,
            s.seqcache = 1 AND s.seqincrement > 0 AS is_steady
        FROM pg_sequence s
        WHERE s.seqrelid IN (
            SELECT d.objid FROM pg_depend d
            WHERE d.classid = 'pg_class'::regclass AND d.refclassid = 'pg_class'::regclass
                AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum AND d.deptype = 'i'
            UNION ALL
            SELECT d.refobjid FROM pg_attrdef f
            JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
            WHERE f.adrelid = a.attrelid AND f.adnum = a.attnum
                AND d.refclassid = 'pg_class'::regclass)
        LIMIT 1
    ) counter ON true
    WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum";

/// A table with one of these may keep the rows that it has sent, in a way that only its owner knows.
const STATUS_NAMES: [&str; 2] = ["status", "state"];

#[derive(PartialEq)]
pub struct Layout {
    pub oid: u32,
    /// With its schema.
    pub table: TableName,
    pub columns: BTreeMap<Field, Column>,
}

#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    is_nullable: bool,
    /// `None` unless an index begins with it.
    is_unique: Option<bool>,
    counter: Option<Counter>,
}

#[derive(Clone, PartialEq)]
struct Counter {
    /// As the database has quoted it.
    name: String,
    /// It hands out rising numbers, whichever session asks.
    is_steady: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Integer,
    Bytes,
    Text,
    Json,
    Xml,
    Time,
    Flag,
    Other,
}

/// What follows the table's name in a refusal.
type Fault = String;

impl Layout {
    pub async fn read(database: &Connection, table: &TableName, chosen: &Columns) -> Result<Self> {
        let found = database.query(TABLE, &[&table.to_string()]).await?;
        let found = found.first().ok_or_else(|| Error::NoTable(table.clone()))?;
        let (oid, schema) = (found.try_get(0)?, found.try_get(1)?);
        let table = TableName { schema, name: table.name.clone() };
        let all = database.query(COLUMNS, &[&oid]).await?;
        let all = all.iter().map(Column::of).collect::<Result<Vec<_>>>()?;

        let columns = match (found.try_get(2)?, found.try_get(3)?) {
            (false, _) => Err("is a view or some other thing that is no table".into()),
            (_, false) => Err(format!(
                "would be emptied by a crash of the database; mend it with: \
                 ALTER TABLE {table} SET LOGGED"
            )),
            _ => assign(&table, &all, chosen),
        };
        match columns {
            Ok(columns) => Ok(Self { oid, table, columns }),
            Err(fault) => Err(Error::Unfit { table, fault }),
        }
    }

    /// The column of the table that a statement calls `o`.
    pub fn column(&self, field: Field) -> Option<String> {
        self.columns.get(&field).map(|column| format!("o.{}", Identifier(&column.name)))
    }

    pub fn id(&self) -> String {
        self.column(Field::Id).expect("it is required")
    }

    /// Cut off just past `max_length`, so that a value which is too long shows without being fetched.
    pub fn text(&self, field: Field, max_length: usize) -> String {
        let cut = |column| format!("left({column}::text, {})", max_length + 1);
        self.column(field).map_or("NULL::text".into(), cut)
    }

    pub fn marker(&self) -> Option<&Column> {
        self.columns.get(&Field::SentAt)
    }

    /// The condition on `o` that it has yet to be sent.
    pub fn is_unsent(&self) -> String {
        self.marker().map_or("true".into(), |marker| format!("o.{}", marker.is_unset()))
    }
}

impl Column {
    fn of(row: &tokio_postgres::Row) -> Result<Self> {
        let kind = match row.try_get(1)? {
            "int2" | "int4" | "int8" => Kind::Integer,
            "bytea" => Kind::Bytes,
            "text" | "varchar" | "bpchar" | "citext" => Kind::Text,
            "json" | "jsonb" => Kind::Json,
            "xml" => Kind::Xml,
            "timestamp" | "timestamptz" => Kind::Time,
            "bool" => Kind::Flag,
            _ => Kind::Other,
        };
        let counter = Option::zip(row.try_get(4)?, row.try_get(5)?);
        Ok(Self {
            name: row.try_get(0)?,
            kind,
            is_nullable: row.try_get(2)?,
            is_unique: row.try_get(3)?,
            counter: counter.map(|(name, is_steady)| Counter { name, is_steady }),
        })
    }

    /// For a marker. It is spelled as people spell it in a partial index, which must match.
    pub fn is_unset(&self) -> String {
        let test = match self.kind {
            Kind::Flag if self.is_nullable => "IS NOT TRUE",
            Kind::Flag => "= false",
            _ => "IS NULL",
        };
        format!("{} {test}", Identifier(&self.name))
    }

    /// What it would have to be, unless it is.
    fn lacks_for(&self, field: Field) -> Option<&'static str> {
        use Kind::{Bytes, Flag, Integer, Json, Text, Time, Xml};
        let (fits, expected) = match field {
            Field::Id => (self.kind == Integer, "an integer"),
            Field::Headers => (matches!(self.kind, Json | Text), "json, jsonb or text"),
            Field::Body => {
                (matches!(self.kind, Bytes | Text | Json | Xml), "bytea, text, json, jsonb or xml")
            }
            Field::CreatedAt => (self.kind == Time, "a timestamp"),
            Field::SentAt => (
                self.kind == Flag || self.kind == Time && self.is_nullable,
                "a boolean, or a timestamp that may be null",
            ),
            _ => return None,
        };
        (!fits).then_some(expected)
    }
}

fn assign(
    table: &TableName,
    all: &[Column],
    chosen: &Columns,
) -> std::result::Result<BTreeMap<Field, Column>, Fault> {
    let like = |name: &str| all.iter().find(|column| are_alike(&column.name, name));
    let is_chosen = |column: &Column| chosen.0.values().flatten().any(|it| *it == column.name);
    let mut columns = BTreeMap::new();
    for field in Field::ALL {
        let (name, usual) = (field.name(), field.known_as().iter().filter_map(|name| like(name)));
        let column = match chosen.0.get(&field) {
            Some(None) => None,
            Some(Some(own)) => Some(all.iter().find(|it| it.name == *own).ok_or_else(|| {
                format!("has no column {}, which outbox_columns names", Identifier(own))
            })?),
            None if field == Field::Id => Some(order_of(table, all)?),
            // An id that is no number, such as a UUID, is what the application knows its message by.
            None if field == Field::MessageId => {
                usual.chain(like("id").filter(|id| id.kind != Kind::Integer)).next()
            }
            None => usual.into_iter().find(|column| !is_chosen(column)),
        };
        let Some(column) = column else {
            if field.is_required() {
                return Err(format!(
                    "has no column {name}; name one with outbox_columns `{name}=`"
                ));
            }
            continue;
        };
        if let Some(expected) = column.lacks_for(field) {
            let own = Identifier(&column.name);
            return Err(format!(
                "has the column {own}, which as its {name} must be {expected}; change it, or \
                 choose otherwise with outbox_columns `{name}=`"
            ));
        }
        columns.insert(field, column.clone());
    }

    check_order(table, &columns[&Field::Id])?;
    let is_undecided =
        !columns.contains_key(&Field::SentAt) && !chosen.0.contains_key(&Field::SentAt);
    match STATUS_NAMES.into_iter().find_map(like).filter(|it| is_undecided && !is_chosen(it)) {
        None => Ok(columns),
        Some(status) => Err(format!(
            "has the column {}, so some of its rows may have been sent already; add a column \
             sent_at that is null in the others, or set outbox_columns to `sent_at=` to send and \
             delete them all",
            Identifier(&status.name)
        )),
    }
}

/// `id` if that is a number, or else the one column that counts by itself.
fn order_of<'a>(table: &TableName, all: &'a [Column]) -> std::result::Result<&'a Column, Fault> {
    let integers = all.iter().filter(|column| column.kind == Kind::Integer);
    if let Some(id) = integers.clone().find(|column| are_alike(&column.name, "id")) {
        return Ok(id);
    }
    match Vec::from_iter(integers.filter(|column| column.counter.is_some()))[..] {
        [only] => Ok(only),
        [] => Err(format!(
            "has nothing to order its rows by; mend it with: ALTER TABLE {table} \
             ADD COLUMN waybill_id bigint GENERATED ALWAYS AS IDENTITY UNIQUE"
        )),
        _ => Err("has several columns that count; choose one with outbox_columns `id=`".into()),
    }
}

fn check_order(table: &TableName, id: &Column) -> std::result::Result<(), Fault> {
    let name = Identifier(&id.name);
    // A partitioned table cannot have a unique index on it alone, so a counter has to do.
    let is_distinct = id.is_unique.is_some_and(|is_unique| is_unique || id.counter.is_some());
    let (fault, remedy) = match &id.counter {
        _ if id.is_nullable => {
            ("may be null", format!("ALTER TABLE {table} ALTER COLUMN {name} SET NOT NULL"))
        }
        _ if !is_distinct => {
            ("has no unique index", format!("ALTER TABLE {table} ADD UNIQUE ({name})"))
        }
        Some(Counter { name, is_steady: false }) => (
            "does not rise from one session to the next",
            format!("ALTER SEQUENCE {name} CACHE 1 INCREMENT 1"),
        ),
        _ => return Ok(()),
    };
    Err(format!("is ordered by {name}, which {fault}; mend it with: {remedy}"))
}
