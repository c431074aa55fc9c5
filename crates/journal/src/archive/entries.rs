//! Reading batches back, for a replica that is behind.

use waybill_model::LogIndex;

use super::Archive;
use crate::Error;
use crate::format::{EntryCollector, FileHeader, Index, LogEntry};
use crate::scan::Scanner;
use crate::segment::SegmentName;

impl Archive {
    /// Durable batches from `first` on, until there are `max_bytes` of them or their log ends.
    /// There are none if `first` is no longer kept.
    pub fn entries(&self, first: LogIndex, max_bytes: usize) -> Result<Vec<LogEntry>, Error> {
        let (shared, mut entries, mut size_bytes) = (&self.0, Vec::new(), 0);
        let _tail = shared.keep_tail();
        let catalog = shared.catalog();
        let Some(landmark) = catalog.landmarks.before(first) else { return Ok(entries) };
        let position = catalog.position(SegmentName::Log(landmark.log));
        let position = position.expect("a log loses its landmarks before it is dropped");
        let pinned = catalog.entries[position].clone();
        let active_end = (position + 1 == catalog.entries.len()).then(|| catalog.active_index.end);
        drop(catalog);

        let (file, header) = pinned.segment.open(&shared.directory)?;
        let end =
            active_end.map_or_else(|| Index::read_sealed(&file, &header).map(|it| it.end), Ok)?;
        let mut scanner = Scanner::new(&file, FileHeader { index_offset: end, ..header });
        scanner.offset = landmark.offset;
        let mut collector = EntryCollector::default();
        while size_bytes < max_bytes && scanner.offset < end {
            let is_intact = scanner.read_write(|_, frame| {
                if let Some(entry) = collector.add(&frame).filter(|entry| entry.index >= first) {
                    size_bytes += entry.size_bytes();
                    entries.push(entry);
                }
                Ok(())
            })?;
            if !is_intact {
                scanner.expect_end(end)?;
            }
        }
        Ok(entries)
    }
}
