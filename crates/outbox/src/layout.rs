//! The table as the catalog describes it, and its columns as statements spell them.

use std::collections::BTreeMap;

use waybill_model::MAX_NAME_BYTES;

use crate::columns::Field;
use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::name::Identifier;
use crate::shape::Shape;
use crate::{Columns, TableName};

const TABLE: &str = "
    SELECT c.oid, n.nspname::text, c.relkind::text, c.relpersistence = 'p',
        (SELECT min(k.conrelid::regclass::text) FROM pg_constraint k
         WHERE k.confrelid = c.oid AND k.confdeltype IN ('a', 'r'))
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
            s.seqcache = 1 AND s.seqincrement > 0 AND NOT s.seqcycle AS is_steady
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
    pub is_nullable: bool,
    /// `None` unless an index begins with it.
    pub is_unique: Option<bool>,
    pub counter: Option<Counter>,
}

#[derive(Clone, PartialEq)]
pub struct Counter {
    /// As the database has quoted it.
    pub name: String,
    /// It hands out rising numbers, whichever session asks.
    pub is_steady: bool,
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

impl Layout {
    pub async fn read(database: &Connection, table: &TableName, chosen: &Columns) -> Result<Self> {
        let found = database.query(TABLE, &[&table.to_string()]).await?;
        let found = found.first().ok_or_else(|| Error::NoTable(table.clone()))?;
        let (oid, schema) = (found.try_get(0)?, found.try_get(1)?);
        let table = TableName { schema, name: table.name.clone() };
        let all = database.query(COLUMNS, &[&oid]).await?;
        let all = all.iter().map(Column::of).collect::<Result<Vec<_>>>()?;

        let columns = match (found.try_get(2)?, found.try_get(3)?) {
            (kind @ ("r" | "p"), true) => {
                let (is_partitioned, referrer) = (kind == "p", found.try_get(4)?);
                Shape { table: &table, all, is_partitioned, referrer }.assign(chosen)
            }
            ("r" | "p", false) => Err(format!(
                "would be emptied by a crash of the database; mend it with: \
                 ALTER TABLE {table} SET LOGGED"
            )),
            _ => Err("is a view or some other thing that is no table".into()),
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

    /// Null if it has none.
    pub fn key(&self) -> String {
        format!("nullif({} COLLATE \"C\", '')", self.text(Field::Key, MAX_NAME_BYTES))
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
}
