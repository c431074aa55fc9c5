//! Names in the database, which enter a statement only in quotes.

use std::fmt::{self, Display};

use waybill_model::fingerprint;

/// PostgreSQL would silently cut a longer one short.
const MAX_IDENTIFIER_BYTES: usize = 63;

pub struct Identifier<'a>(pub &'a str);

#[derive(Clone, Debug, PartialEq)]
pub struct TableName {
    /// Without one, the user's search path decides.
    pub(crate) schema: Option<String>,
    pub(crate) name: String,
}

impl Identifier<'_> {
    pub fn is_valid(&self) -> bool {
        (1..=MAX_IDENTIFIER_BYTES).contains(&self.0.len()) && !self.0.contains(char::is_control)
    }
}

impl Display for Identifier<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.replace('"', "\"\""))
    }
}

impl TableName {
    /// `table` or `schema.table`, in the case in which they are stored. Either may be in double quotes.
    pub fn parse(text: &str) -> Option<Self> {
        let (first, rest) = leading_name(text)?;
        let Some(rest) = rest.strip_prefix('.') else {
            return rest.is_empty().then_some(Self { schema: None, name: first });
        };
        let (name, rest) = leading_name(rest)?;
        rest.is_empty().then_some(Self { schema: Some(first), name })
    }

    /// For something of the relay's that lives beside the table. Users' databases have these names.
    pub(crate) fn companion(&self, purpose: &str) -> Self {
        let ours = if self.name.starts_with("waybill") { "" } else { "_waybill" };
        let mut name = format!("{}{ours}_{purpose}", self.name);
        if name.len() > MAX_IDENTIFIER_BYTES {
            let ending = format!("_{:08x}_{purpose}", fingerprint(self.name.as_bytes()) as u32);
            name.truncate(name.floor_char_boundary(MAX_IDENTIFIER_BYTES - ending.len()));
            name += &ending;
        }
        Self { schema: self.schema.clone(), name }
    }

    /// For people, and not for a statement.
    pub fn plain(&self) -> String {
        let schema = self.schema.as_ref().map(|schema| format!("{schema}."));
        schema.unwrap_or_default() + &self.name
    }
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{}.", Identifier(schema))?;
        }
        Identifier(&self.name).fmt(f)
    }
}

/// The name, and what follows it.
fn leading_name(text: &str) -> Option<(String, &str)> {
    let (name, rest) = match text.strip_prefix('"') {
        Some(quoted) => unquote(quoted)?,
        None => {
            let (name, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
            (name.to_owned(), rest)
        }
    };
    Identifier(&name).is_valid().then_some((name, rest))
}

fn unquote(mut rest: &str) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (piece, after) = rest.split_once('"')?;
        name.push_str(piece);
        let Some(after) = after.strip_prefix('"') else { return Some((name, after)) };
        name.push('"');
        rest = after;
    }
}
