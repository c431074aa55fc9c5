//! Messages on their way. Even on a calm day one can overtake another.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use waybill_cluster::Envelope;

use super::{MACHINES, micros, millis};
use crate::{Reached, Tally};

pub struct Network {
    /// By the sender, and then the receiver.
    pub cut_until: [[Duration; MACHINES]; MACHINES],
    /// Until then, messages are lost, repeated and long delayed.
    pub rough_until: Duration,
    random: Rng,
    max_latency_micros: u64,
    /// By when they arrive, and then by a number of their own.
    parcels: BTreeMap<(Duration, u64), Parcel>,
    count: u64,
}

#[derive(Clone)]
pub struct Parcel {
    pub from: usize,
    pub to: usize,
    pub envelope: Envelope,
}

impl Network {
    pub fn new(mut random: Rng) -> Self {
        Self {
            cut_until: Default::default(),
            rough_until: Duration::ZERO,
            max_latency_micros: [200, 1000, 8000][random.usize(..3)],
            random,
            parcels: BTreeMap::new(),
            count: 0,
        }
    }

    pub fn is_open(&self, from: usize, to: usize, now: Duration) -> bool {
        now >= self.cut_until[from][to]
    }

    pub fn latency(&mut self) -> Duration {
        micros(&mut self.random, 50..self.max_latency_micros)
    }

    pub fn send(&mut self, parcel: Parcel, now: Duration, tally: &mut Tally) {
        if !self.is_open(parcel.from, parcel.to, now) {
            return;
        }
        let mut arrival = now + self.latency();
        if now < self.rough_until {
            let scale = [20, 200, 4000][self.random.usize(..3)];
            let late = arrival + millis(&mut self.random, 0..scale);
            match self.random.u8(..8) {
                0 => return tally.add(Reached::MessageLost),
                1 => {
                    tally.add(Reached::MessageRepeated);
                    self.hold(parcel.clone(), late);
                }
                2 | 3 => {
                    tally.add(Reached::MessageDelayed);
                    arrival = late;
                }
                _ => {}
            }
        }
        self.hold(parcel, arrival);
    }

    pub fn hold(&mut self, parcel: Parcel, until: Duration) {
        self.count += 1;
        self.parcels.insert((until, self.count), parcel);
    }

    pub fn next_due(&self) -> Duration {
        self.parcels.first_key_value().map_or(Duration::MAX, |(key, _)| key.0)
    }

    pub fn take(&mut self) -> Parcel {
        self.parcels.pop_first().expect("one is due").1
    }

    /// How many messages there have been.
    pub fn count(&self) -> u64 {
        self.count
    }
}
