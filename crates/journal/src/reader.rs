//! Reading messages back by id.

use std::collections::VecDeque;
use std::sync::Arc;

use waybill_model::{Message, MessageId};

use crate::Error;
use crate::catalog::{Entry, Shared, Tail};
use crate::disk::OpenFile;
use crate::format::{Assembler, BodyFrame, FileHeader, Frames, Index, Kind, Salt, Span};

const CACHED_INDEXES: usize = 32;

pub struct Reader {
    shared: Arc<Shared>,
    /// Of the sealed segments that were read last.
    indexes: VecDeque<(Salt, Arc<Index>)>,
    /// A cut can unseal one of them.
    tail: Tail,
}

#[derive(Default)]
pub struct Found {
    pub messages: Vec<(MessageId, Message)>,
    pub missing: Vec<MessageId>,
    size_bytes: usize,
}

/// A segment that is pinned, so that the keeper cannot take it away.
struct Source {
    entry: Entry,
    /// The active log's index is in memory only.
    active_index: Option<Arc<Index>>,
}

/// Shows each body in a span to `visit`. Every frame's checksum is verified on the way.
pub fn read_span(
    file: &OpenFile,
    salt: Salt,
    span: &Span,
    buffer: &mut Vec<u8>,
    mut visit: impl FnMut(BodyFrame<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    file.read_into(buffer, span.offset.into(), span.length as usize)?;
    let unreadable = |offset| file.damaged(offset, "a record fails its checksum");
    for frame in Frames::new(buffer, span.offset.into(), salt) {
        let (offset, frame) = frame.map_err(unreadable)?;
        if frame.kind == Kind::Body {
            visit(BodyFrame::decode(&frame).ok_or_else(|| unreadable(offset))?)?;
        }
    }
    Ok(())
}

impl Reader {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, indexes: VecDeque::new(), tail: Tail::default() }
    }

    /// Reads `ids`, which are in order, from the front until there are `max_bytes` of them.
    pub fn load(&mut self, mut ids: &[MessageId], max_bytes: usize) -> Result<Found, Error> {
        let shared = self.shared.clone();
        let tail = shared.keep_tail();
        if std::mem::replace(&mut self.tail, *tail) != *tail {
            self.indexes.clear();
        }
        let (mut found, mut buffer) = (Found::default(), Vec::new());
        while let Some(&first) = ids.first()
            && (found.size_bytes < max_bytes || found.messages.is_empty())
        {
            let sources = self.sources_of(first);
            // The last id in these segments may continue in the next, so it is left for then.
            let edge = sources.last().and_then(|source| source.entry.segment.ids).map(|ids| ids.1);
            let (wanted, rest) = ids.split_at(ids.partition_point(|&id| Some(id) < edge).max(1));

            let (before, mut assembler) = (found.messages.len(), Assembler::default());
            for source in &sources {
                let segment = &source.entry.segment;
                let (file, header) = segment.open(&self.shared.directory)?;
                let index = self.index_of(source, &file, &header)?;
                for span in spans_with(&index.spans, wanted) {
                    if found.size_bytes >= max_bytes && found.messages.len() > before {
                        break;
                    }
                    let mut wanted = &wanted[wanted.partition_point(|&id| id < span.first)..];
                    read_span(&file, segment.salt, span, &mut buffer, |body| {
                        while wanted.first().is_some_and(|&id| id < body.id) {
                            wanted = &wanted[1..];
                        }
                        if wanted.first() == Some(&body.id)
                            && let Some(message) = assembler.add(&body)
                        {
                            found.size_bytes += message.size_bytes();
                            found.messages.push((body.id, message));
                        }
                        Ok(())
                    })?;
                }
            }
            // A missing id further on is reported when it is the first.
            if found.messages.get(before).is_none_or(|(id, _)| *id != first) {
                found.missing.push(first);
            }
            ids = rest;
        }
        Ok(found)
    }

    /// The segments with a part of this message: one, unless it is large.
    fn sources_of(&self, id: MessageId) -> Vec<Source> {
        let catalog = self.shared.catalog();
        let has_it =
            |(_, e): &(_, &Entry)| e.segment.ids.is_some_and(|ids| (ids.0..=ids.1).contains(&id));
        let pin = |(position, entry): (usize, &Entry)| {
            let is_active = position + 1 == catalog.entries.len();
            Source {
                entry: entry.clone(),
                active_index: is_active.then(|| Arc::new(catalog.active_index.clone())),
            }
        };
        catalog.entries.iter().enumerate().filter(has_it).map(pin).collect()
    }

    fn index_of(
        &mut self,
        source: &Source,
        file: &OpenFile,
        header: &FileHeader,
    ) -> Result<Arc<Index>, Error> {
        let salt = source.entry.segment.salt;
        let cached = || self.indexes.iter().find(|cached| cached.0 == salt).map(|cached| &cached.1);
        if let Some(index) = source.active_index.as_ref().or_else(cached) {
            return Ok(index.clone());
        }
        let index = Arc::new(Index::read_sealed(file, header)?);
        self.indexes.truncate(CACHED_INDEXES - 1);
        self.indexes.push_front((salt, index.clone()));
        Ok(index)
    }
}

/// The spans that may have one of `ids`, which are in order and at least one.
fn spans_with<'a>(spans: &'a [Span], ids: &'a [MessageId]) -> impl Iterator<Item = &'a Span> {
    let start = spans.partition_point(|span| span.last < ids[0]);
    spans[start..]
        .iter()
        .map_while(|span| {
            let next = ids.get(ids.partition_point(|&id| id < span.first))?;
            Some((*next <= span.last).then_some(span))
        })
        .flatten()
}
