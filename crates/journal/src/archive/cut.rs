//! The files of a journal as a crash would have left them at one moment, had no write been under way.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Archive;
use crate::catalog::{Entry, Shared, Tail};
use crate::disk::OpenFile;
use crate::format::{BLOCK_BYTES, FileHeader, Index};
use crate::history::history_name;
use crate::scan::Scanner;
use crate::segment::{CHECKPOINT, SegmentName};
use crate::{Error, checkpoint};

pub struct Cut {
    shared: Arc<Shared>,
    /// A checkpoint is replaced and never changed, so having it open is enough to keep it.
    checkpoint: Option<OpenFile>,
    /// Ends with the active log.
    segments: VecDeque<Entry>,
    active_end: u64,
    tail: Tail,
    history: VecDeque<u64>,
    /// Of all the files, unless some history is given up before its turn.
    pub size_bytes: u64,
}

pub struct CutFile {
    pub name: String,
    pub size_bytes: u64,
    source: Source,
    shared: Arc<Shared>,
    tail: Tail,
}

enum Source {
    /// It counts as zeros from `end` on, whatever has been written there since.
    File {
        file: OpenFile,
        end: u64,
        _pin: Arc<()>,
    },
    Copy(Vec<u8>),
}

impl Archive {
    /// Has every batch that is durable now. `None` if a checkpoint came in between: try again.
    pub fn cut(&self, with_history: bool) -> Result<Option<Cut>, Error> {
        let shared = &self.0;
        let tail = shared.tail();
        // The checkpoint first, so that it cannot be ahead of the log's end.
        let checkpoint = shared.directory.open(CHECKPOINT)?;
        let catalog = shared.catalog();
        let (entries, active_end) = (catalog.entries.clone(), catalog.active_index.end);
        drop(catalog);

        let (first_log, older) = checkpoint::read_manifest(&checkpoint)?;
        let active = entries.last().and_then(|entry| entry.segment.name.log_number());
        let logs =
            (first_log..=active.expect("there is always an active log")).map(SegmentName::Log);
        let names = older.iter().map(|segment| segment.name).chain(logs);
        if !entries.iter().map(|entry| entry.segment.name).eq(names) {
            return Ok(None);
        }

        let mut history = if with_history { shared.shelf.files() } else { Default::default() };
        history.retain(|&number, _| {
            entries.iter().all(|entry| entry.segment.name != SegmentName::Log(number))
        });
        let sizes = entries.iter().map(|entry| entry.segment.size_bytes);
        Ok(Some(Cut {
            shared: shared.clone(),
            size_bytes: checkpoint.size_bytes()?
                + sizes.chain(history.values().copied()).sum::<u64>(),
            checkpoint: Some(checkpoint),
            segments: entries.into(),
            active_end: active_end.max(BLOCK_BYTES),
            tail,
            history: history.into_keys().collect(),
        }))
    }
}

impl Cut {
    /// Dropping the file lets go of its segment.
    pub fn next_file(&mut self) -> Result<Option<CutFile>, Error> {
        let (shared, tail) = (self.shared.clone(), self.tail);
        let found = shared.unless_cut(tail, || self.next_source())?;
        Ok(found.map(|(name, size_bytes, source)| CutFile {
            name,
            size_bytes,
            source,
            shared,
            tail,
        }))
    }

    fn next_source(&mut self) -> Result<Option<(String, u64, Source)>, Error> {
        if let Some(file) = self.checkpoint.take() {
            let size_bytes = file.size_bytes()?;
            let source = Source::File { file, end: size_bytes, _pin: Arc::default() };
            return Ok(Some((CHECKPOINT.to_owned(), size_bytes, source)));
        }
        if let Some(Entry { segment, pin }) = self.segments.pop_front() {
            let (file, size_bytes) = (segment.open(&self.shared.directory)?.0, segment.size_bytes);
            let end = if self.segments.is_empty() { self.active_end } else { size_bytes };
            let source = Source::File { file, end, _pin: pin };
            return Ok(Some((segment.name.to_string(), size_bytes, source)));
        }
        while let Some(number) = self.history.pop_front() {
            let name = history_name(number);
            let bytes = self.shared.directory.open(&name).and_then(|file| file.read_all());
            // History cannot be pinned. If it is still there afterwards, it was not reused meanwhile.
            if let Some(bytes) = bytes.ok().filter(|_| self.shared.shelf.has(number)) {
                return Ok(Some((name, bytes.len() as u64, Source::Copy(bytes))));
            }
        }
        Ok(None)
    }
}

impl CutFile {
    /// There are only zeros from here on.
    pub(crate) fn used_bytes(&self) -> u64 {
        match self.source {
            Source::File { end, .. } => end,
            Source::Copy(_) => self.size_bytes,
        }
    }

    /// Reads a segment through, so that damage which nobody has met yet is not passed on.
    pub(crate) fn verify(&self) -> Result<(), Error> {
        let Source::File { file, end, .. } = &self.source else { return Ok(()) };
        if self.name == CHECKPOINT {
            return checkpoint::decode(file).map(drop);
        }
        self.shared.unless_cut(self.tail, || {
            let header = FileHeader::read(file)?;
            let is_sealed = *end == self.size_bytes;
            let end = if is_sealed { Index::read_sealed(file, &header)?.end } else { *end };
            let mut scanner = Scanner::new(file, FileHeader { index_offset: end, ..header });
            scanner.read_writes(|_, _| Ok(()))?;
            scanner.expect_end(end)
        })
    }

    /// At most `length` bytes, and fewer only at the file's end.
    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Error> {
        let up_to = |end: u64| end.saturating_sub(offset).min(length as u64) as usize;
        let mut bytes = match &self.source {
            Source::File { file, end, .. } => {
                self.shared.unless_cut(self.tail, || file.read(offset, up_to(*end)))?
            }
            Source::Copy(all) => all[offset as usize..][..up_to(self.size_bytes)].to_vec(),
        };
        bytes.resize(up_to(self.size_bytes), 0);
        Ok(bytes)
    }
}
