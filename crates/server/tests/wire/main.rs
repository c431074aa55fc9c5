//! The bytes of all that travels between a connection and its host. Nodes of two releases meet in a
//! rolling upgrade, so a line of `pinned.txt` never changes. A new variant adds one.

mod commands;
mod events;
mod examples;
mod surveys;

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;

const PINNED: &str = include_str!("pinned.txt");

/// The examples are one of each variant, in order.
fn pin_variants<T: Debug + Serialize + DeserializeOwned>(examples: impl IntoIterator<Item = T>) {
    let examples = Vec::from_iter(examples);
    let numbers = examples.iter().map(|example| usize::from(encode(example)[0]));
    assert!(numbers.eq(0..examples.len()), "the variants of {} have moved", name_of::<T>());
    // A variant that exists would be read, or would lack its fields.
    let next = postcard::from_bytes::<T>(&[examples.len() as u8]).err();
    assert_eq!(next, Some(postcard::Error::SerdeDeCustom), "{} lacks an example", name_of::<T>());

    for example in examples {
        let shown = format!("{example:?}");
        let variant = shown.split([' ', '(']).next().unwrap();
        pin_as(&format!("{}::{variant}", name_of::<T>()), &example);
    }
}

fn pin<T: Debug + Serialize + DeserializeOwned>(example: T) {
    pin_as(name_of::<T>(), &example);
}

fn pin_as<T: Debug + Serialize + DeserializeOwned>(name: &str, example: &T) {
    let pinned = BTreeMap::from_iter(PINNED.lines().filter_map(|line| line.split_once(' ')));
    let bytes = encode(example);
    let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    assert_eq!(Some(&hex.as_str()), pinned.get(name), "the bytes of {name}");

    let read: T = postcard::from_bytes(&bytes).unwrap();
    assert_eq!(format!("{read:?}"), format!("{example:?}"));
    assert_eq!(encode(&read), bytes, "{name}");
    spoil::<T>(name, &bytes);
}

/// Bytes that are cut short are refused. Changed ones are refused, or are some other sound value.
fn spoil<T: Debug + Serialize + DeserializeOwned>(name: &str, sound: &[u8]) {
    for at in 0..sound.len() {
        assert!(postcard::from_bytes::<T>(&sound[..at]).is_err(), "{name}, cut at {at}");
        for flip in [0x01, 0x40, 0x80] {
            let mut spoiled = sound.to_vec();
            spoiled[at] ^= flip;
            if let Ok(other) = postcard::from_bytes::<T>(&spoiled) {
                assert!(postcard::from_bytes::<T>(&encode(&other)).is_ok(), "{other:?}");
            }
        }
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap()
}

fn name_of<T>() -> &'static str {
    std::any::type_name::<T>().rsplit("::").next().unwrap()
}
