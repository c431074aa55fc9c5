//! Arbitrary text as a selector. Nothing may panic, and an error must be one line that fits a
//! reply text.
//!
//! What follows the first zero byte is the value of the header `s`, so that LIKE has work to do.

#![no_main]

use waybill_model::selector::{Selector, Subject};
use waybill_model::{Envelope, Limits, Payload, Properties, Table, Value, View};

libfuzzer_sys::fuzz_target!(|data: &str| {
    let (text, header) = data.split_once('\0').unwrap_or((data, ""));
    match Selector::parse(text, Limits::DEFAULT.max_nesting_depth) {
        Ok(selector) => evaluate(&selector, header),
        Err(error) => {
            let line = error.to_string();
            assert!(line.len() <= 220 && !line.contains(char::is_control), "{line}");
        }
    }
});

fn evaluate(selector: &Selector, header: &str) {
    let headers = Table::from([
        ("s", header.into()),
        ("b", Value::Bool(true)),
        ("i", Value::I64(i64::MIN)),
        ("f", Value::F32(f32::NAN)),
        ("d", Value::Decimal { scale: u8::MAX, digits: u32::MAX }),
        ("l", Value::List(Vec::new())),
    ]);
    let view = View {
        properties: Properties::default(),
        headers,
        payload: Payload::Bytes(Default::default()),
    };
    let envelope = Envelope::default();
    let subject =
        Subject { id: None, envelope: &envelope, view: &view, redelivered: false, returns: 0 };
    assert_eq!(selector.clone().matches(&subject), selector.matches(&subject));
    assert!(selector.size_hint_bytes() > 0);
}
