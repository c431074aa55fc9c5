//! Creating the table, and what the relay likes to have beside one.

use crate::columns::Field;
use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::name::Identifier;
use crate::{Address, Columns, TableName, bell, parking};

const DEFINITIONS: [(Field, &str); 8] = [
    (Field::Id, "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
    (Field::Exchange, "text"),
    (Field::RoutingKey, "text NOT NULL"),
    (Field::Key, "text"),
    (Field::Headers, "jsonb"),
    (Field::Body, "bytea NOT NULL"),
    (Field::CreatedAt, "timestamptz NOT NULL DEFAULT clock_timestamp()"),
    (Field::SentAt, "timestamptz"),
];

/// Every batch walks past the rows that have gone and are not yet vacuumed.
const STORAGE: &str = "autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000";

/// What becomes of a new table's rows once they are sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Afterwards {
    Deleted,
    Marked,
}

pub struct Prepared {
    pub table: String,
    pub is_new: bool,
    /// Each field that has a column, with that.
    pub columns: Vec<(&'static str, String)>,
    pub afterwards: Afterwards,
}

/// What [`init`] runs for a new table. It leaves one that exists as it is.
pub fn script(table: &TableName, columns: &Columns, afterwards: Afterwards) -> String {
    let mut script = [definition(table, columns, afterwards), companions(table)].join("\n");
    if let Some(marker) = marker_of(columns, afterwards) {
        let id = columns.name_for(Field::Id).expect("it is required");
        script += &unsent_index(table, id, &format!("{} IS NULL", Identifier(marker)));
    }
    script
}

/// All or nothing, and harmless to repeat.
pub async fn init(
    address: &Address,
    table: &TableName,
    columns: &Columns,
    afterwards: Afterwards,
) -> Result<Prepared> {
    let database = Connection::open(address).await?;
    database.run("BEGIN").await?;
    let (layout, is_new) = match Layout::read(&database, table, columns).await {
        Err(Error::NoTable(_)) => {
            database.run(&definition(table, columns, afterwards)).await?;
            (Layout::read(&database, table, columns).await?, true)
        }
        found => (found?, false),
    };
    let Layout { table, columns, .. } = &layout;
    let mut script = companions(table);
    match layout.marker() {
        Some(marker) => {
            script += &unsent_index(table, &columns[&Field::Id].name, &marker.is_unset());
        }
        None if afterwards == Afterwards::Marked => {
            let fault = format!(
                "has no column to mark its rows in; mend it with: \
                 ALTER TABLE {table} ADD COLUMN sent_at timestamptz"
            );
            return Err(Error::Unfit { table: table.clone(), fault });
        }
        None => {}
    }
    database.run_however_long(&(script + "COMMIT")).await?;
    Ok(Prepared {
        table: table.plain(),
        is_new,
        columns: columns.iter().map(|(field, it)| (field.name(), it.name.clone())).collect(),
        afterwards: layout.marker().map_or(Afterwards::Deleted, |_| Afterwards::Marked),
    })
}

fn marker_of(columns: &Columns, afterwards: Afterwards) -> Option<&str> {
    let is_wanted = afterwards == Afterwards::Marked || columns.0.contains_key(&Field::SentAt);
    columns.name_for(Field::SentAt).filter(|_| is_wanted)
}

fn definition(table: &TableName, columns: &Columns, afterwards: Afterwards) -> String {
    let line = |field| {
        let usual = DEFINITIONS.iter().find(|it| it.0 == field).map(|it| it.1);
        let kind = usual.or(columns.0.contains_key(&field).then_some("text"))?;
        let name = match field {
            Field::SentAt => marker_of(columns, afterwards)?,
            _ => columns.name_for(field)?,
        };
        Some(format!("    {} {kind}", Identifier(name)))
    };
    let lines = Vec::from_iter(Field::ALL.into_iter().filter_map(line)).join(",\n");
    format!("CREATE TABLE IF NOT EXISTS {table} (\n{lines}\n) WITH ({STORAGE});\n")
}

fn companions(table: &TableName) -> String {
    [parking::definition(&parking::beside(table)), bell::definition(table)].join("\n")
}

fn unsent_index(table: &TableName, id: &str, is_unsent: &str) -> String {
    let name = table.companion("unsent").name;
    let (name, id) = (Identifier(&name), Identifier(id));
    format!("\nCREATE INDEX IF NOT EXISTS {name} ON {table} ({id}) WHERE {is_unsent};\n")
}
