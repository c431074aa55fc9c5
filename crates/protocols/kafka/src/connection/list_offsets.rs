//! ListOffsets. The bounds of all partitions are one read. Each search by time is another, so that
//! no more than one batch is in memory.

use std::sync::Arc;

use waybill_model::stream::{Goal, Miss, Read, Slice, StreamName, Want};
use waybill_model::{Command, Effects, Format, Request};

use super::fetch::READ_COMMITTED;
use super::{CHANNEL, Header, KafkaConnection, Pending};
use crate::code::Code;
use crate::format::KafkaFormat;
use crate::names;
use crate::wire::{NO_LEADER_EPOCH, NOT_THROTTLED, Parsed, Reader};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const HIGHEST_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const NO_TIMESTAMP: i64 = -1;

pub struct Listing {
    /// Each with how many of the queries are its own.
    topics: Vec<(Box<str>, usize)>,
    queries: Vec<Query>,
    /// The queries before this have their answers, and so have all that are no searches once it is `Some`.
    searching: Option<usize>,
    only_committed: bool,
}

struct Query {
    topic: Arc<str>,
    partition: i32,
    timestamp: i64,
    /// A timestamp and an offset.
    found: Result<Option<(i64, u64)>, Code>,
}

impl KafkaConnection {
    pub(super) fn list_offsets(
        &mut self,
        header: Header,
        body: &mut Reader<'_>,
        effects: &mut Effects,
    ) -> Parsed {
        let (_replica, isolation): (i32, Option<i8>) = (body.get()?, body.since(2)?);
        let topics = body.topics(|body| {
            let (partition, _leader_epoch): (i32, Option<i32>) = (body.get()?, body.since(4)?);
            Ok((partition, body.get::<i64>()?))
        })?;
        let only_committed = isolation == Some(READ_COMMITTED);
        let mut listing =
            Listing { topics: Vec::new(), queries: Vec::new(), searching: None, only_committed };
        for (name, partitions) in topics {
            let topic = Arc::<str>::from(names::stream_of(name));
            listing.topics.push((name.into(), partitions.len()));
            let query = |(partition, timestamp)| Query {
                topic: topic.clone(),
                partition,
                timestamp,
                found: Ok(None),
            };
            listing.queries.extend(partitions.into_iter().map(query));
        }
        let wants = listing.queries.iter().map(|query| query.want(Goal::Bounds)).collect();
        self.ask_for_offsets(header, listing, wants, effects);
        Ok(())
    }

    pub(super) fn go_on_listing(
        &mut self,
        header: Header,
        mut listing: Listing,
        slices: Vec<Result<Slice, Miss>>,
        effects: &mut Effects,
    ) {
        for (query, slice) in
            listing.queries[listing.searching.unwrap_or(0)..].iter_mut().zip(slices)
        {
            query.found = slice
                .map_err(Code::from)
                .and_then(|slice| query.look_up(&slice, listing.only_committed));
        }
        let from = listing.searching.map_or(0, |position| position + 1);
        let mut rest = listing.queries.iter().enumerate().skip(from);
        let next = rest.find_map(|(position, query)| Some((position, query.want(query.search()?))));
        match next {
            Some((position, want)) => {
                listing.searching = Some(position);
                self.ask_for_offsets(header, listing, vec![want], effects);
            }
            None => listing.answer(header, effects),
        }
    }

    fn ask_for_offsets(
        &mut self,
        header: Header,
        listing: Listing,
        wants: Vec<Want>,
        effects: &mut Effects,
    ) {
        let read = Read { wants, only_committed: listing.only_committed, ..Read::default() };
        effects.commands.push(Command::request(CHANNEL, Request::Read(read)));
        self.pending.push_back((header, Pending::ListOffsets(listing)));
    }
}

impl Query {
    fn want(&self, goal: Goal) -> Want {
        Want {
            stream: StreamName::Name(self.topic.clone()),
            partition: self.partition as u32,
            goal,
        }
    }

    fn search(&self) -> Option<Goal> {
        match self.timestamp {
            _ if self.found.is_err() => None,
            HIGHEST_TIMESTAMP => Some(Goal::Time(None)),
            millis => (millis >= 0).then_some(Goal::Time(Some(millis))),
        }
    }

    fn look_up(&self, slice: &Slice, only_committed: bool) -> Result<Option<(i64, u64)>, Code> {
        let bounds = slice.bounds;
        Ok(match self.timestamp {
            LATEST => Some((NO_TIMESTAMP, if only_committed { bounds.stable } else { bounds.end })),
            EARLIEST | EARLIEST_LOCAL => Some((NO_TIMESTAMP, bounds.start)),
            LATEST_TIERED => None,
            HIGHEST_TIMESTAMP | 0.. => slice.entries.iter().find_map(|(offset, message)| {
                let Some(bundle) = message.bundle() else {
                    return Some((message.arrived().0 as i64, *offset));
                };
                let wanted = if self.timestamp == HIGHEST_TIMESTAMP {
                    bundle.newest
                } else {
                    self.timestamp
                };
                let mut records = KafkaFormat
                    .unbundle(message)
                    .map(|it| (it.timestamp, offset + u64::from(it.delta)));
                records.find(|&(timestamp, offset)| timestamp >= wanted && offset >= bounds.start)
            }),
            _ => return Err(Code::UNSUPPORTED_VERSION),
        })
    }
}

impl Listing {
    fn answer(self, header: Header, effects: &mut Effects) {
        let (mut response, mut rest) = (header.writer(), &self.queries[..]);
        response.since(2, NOT_THROTTLED).each(&self.topics, |response, (topic, count)| {
            response.put(&**topic).each(
                rest.split_off(..*count).unwrap_or_default(),
                |response, query| {
                    let (timestamp, offset) = query.found.ok().flatten().unzip();
                    response.put(query.partition).put(query.found.err().unwrap_or(Code::NONE));
                    response
                        .put(timestamp.unwrap_or(NO_TIMESTAMP))
                        .put(offset)
                        .since(4, NO_LEADER_EPOCH);
                },
            );
        });
        header.send(response, effects);
    }
}
