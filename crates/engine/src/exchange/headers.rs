//! What a binding to a headers exchange asks of a message.

use waybill_model::{Error, Table, Value};

const MODE: &str = "x-match";

pub struct Pattern {
    needs_all: bool,
    wanted: Table,
}

impl Pattern {
    pub fn read(arguments: &Table) -> Result<Self, Error> {
        let (needs_all, with_x) = match arguments.get(MODE).map(Value::as_bytes) {
            None | Some(Some(b"all")) => (true, false),
            Some(Some(b"any")) => (false, false),
            Some(Some(b"all-with-x")) => (true, true),
            Some(Some(b"any-with-x")) => (false, true),
            Some(_) => {
                return Err(Error::invalid_argument(
                    MODE,
                    "expected all, any, all-with-x or any-with-x",
                ));
            }
        };
        let mut wanted = arguments.clone();
        wanted.0.retain(|(name, _)| name != MODE && (with_x || !name.starts_with("x-")));
        Ok(Self { needs_all, wanted })
    }

    pub fn matches(&self, headers: &Table) -> bool {
        let is_met = |(name, wanted): (&str, &Value)| {
            headers
                .get(name)
                .is_some_and(|found| *wanted == Value::Null || wanted.means_the_same_as(found))
        };
        if self.needs_all { self.wanted.iter().all(is_met) } else { self.wanted.iter().any(is_met) }
    }
}
