mod bounds;
mod conversion;
mod language;
mod refusals;

use super::*;
use crate::{Limits, Payload, Properties, Table, Time, Value};

const DEPTH: Limit = Limits::DEFAULT.max_nesting_depth;

fn view(headers: Table) -> View<'static> {
    View { properties: Properties::default(), headers, payload: Payload::Bytes(b"".into()) }
}

/// A first delivery of a message that has a header of every type, and no properties.
fn truth(selector: &Selector) -> Option<bool> {
    let view = view(Table::from([
        ("yes", Value::Bool(true)),
        ("no", Value::Bool(false)),
        ("nothing", Value::Null),
        ("age", Value::I32(17)),
        ("byte", Value::I8(-3)),
        ("unsigned", Value::U32(u32::MAX)),
        ("float", Value::F32(1.1)),
        ("double", Value::F64(2.5)),
        ("nan", Value::F64(f64::NAN)),
        ("price", Value::Decimal { scale: 2, digits: 1999 }),
        ("due", Value::Timestamp(1_700_000_000_000)),
        ("country", "UK".into()),
        ("orders", "2".into()),
        ("amount", "-150.5".into()),
        ("urgent", "True".into()),
        ("quote", "it's".into()),
        ("file", "_50%\né".into()),
        ("bytes", Value::Bytes(b"UK".to_vec())),
        ("list", Value::List(vec![])),
        ("table", Value::Table(Table::default())),
        ("x-tenant", "acme".into()),
        ("x-group-id", "g".into()),
        ("a\"b", Value::U8(1)),
        ("größe", Value::U8(1)),
        ("like", Value::U8(1)),
        ("age", Value::I32(99)),
    ]));
    let envelope = Envelope::default();
    let subject =
        Subject { id: None, envelope: &envelope, view: &view, redelivered: false, returns: 0 };
    let truth = evaluate::truth(selector, &subject);
    assert_eq!(selector.matches(&subject), truth == Some(true));
    truth
}

#[track_caller]
fn parse(text: &str) -> Selector {
    Selector::parse(text, DEPTH).unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[track_caller]
fn assert_all(expected: Option<bool>, texts: &[&str]) {
    for text in texts {
        assert_eq!(truth(&parse(text)), expected, "{text}");
    }
}
