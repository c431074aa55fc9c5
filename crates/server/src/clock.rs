//! The two things that the deterministic parts are given and never fetch: time and chance.

use std::time::SystemTime;

use waybill_model::Time;

pub fn now() -> Time {
    Time(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64))
}

pub fn random() -> u64 {
    getrandom::u64().expect("the operating system has random numbers")
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has random numbers");
    bytes
}
