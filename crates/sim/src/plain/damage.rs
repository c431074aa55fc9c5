//! Damage to a sealed journal. It is noticed and salvaged, or else it must have cost nothing.

use std::collections::BTreeSet;

use waybill_journal::{Error, salvage};

use super::Reference;
use crate::body::{Serial, serials_in};
use crate::run::{Ending, FOREIGN_FILES, Run, read_all};
use crate::verdict::{Verdict, ensure};
use crate::{Fault, Folder, Reached};

/// A record's framing and envelope end no further than this from a stamp in its body.
const FRAMING_BYTES: usize = 96;

impl Run<Reference> {
    pub(super) fn damage(&mut self) -> Verdict {
        self.machine.restart_after(Fault::PowerCut);
        let (name, touched) = self.damage_a_file();
        let checked = self.check()?;
        let noticed = match self.open_through_faults().map(|mut journal| read_all(&mut journal)) {
            Err(Error::Damaged(_)) => Reached::NoticedByOpen,
            Ok(Err(Error::Damaged(_))) => Reached::NoticedByColdRead,
            Err(error) | Ok(Err(error)) => return Err(format!("damage to {name} gives: {error}")),
            Ok(Ok(_)) if checked.is_empty() => {
                self.tally.add(Reached::HarmlessDamage);
                return Ok(());
            }
            Ok(Ok(_)) => Reached::NoticedByCheckAlone,
        };
        ensure!(!checked.is_empty(), "check misses damage to {name} that is {noticed:?}");
        self.tally.add(noticed);
        self.ending = Ending::Salvage(touched);
        self.salvage().map_err(|cause| format!("after damage to {name}: {cause}"))
    }

    /// Returns the file's name and the messages that were hit.
    fn damage_a_file(&mut self) -> (String, BTreeSet<Serial>) {
        let mut files = self.machine.files(Folder::Journal);
        files.retain(|(name, size_bytes)| {
            (name == "checkpoint" || name.ends_with(".log") || name.ends_with(".pack"))
                && *size_bytes > 0
                && !FOREIGN_FILES.contains(&(Folder::Journal, name))
        });
        let (name, size_bytes) = files.swap_remove(self.random.usize(..files.len()));
        let mut bytes = self.machine.read_file(Folder::Journal, &name).expect("it was listed");
        let kind = [
            Reached::TruncatedFile,
            Reached::EmptiedFile,
            Reached::MissingFile,
            Reached::ZeroedBlocks,
            Reached::ZeroedBlocks,
        ]
        .get(self.random.usize(..10))
        .map_or(Reached::FlippedBit, |kind| *kind);
        // Zeros over the last writes and their seal leave no trace, until a checkpoint covers them.
        let is_covered = self.ending == Ending::CleanStop;
        let kind =
            if kind == Reached::ZeroedBlocks && !is_covered { Reached::FlippedBit } else { kind };
        let (start, end) = match kind {
            Reached::FlippedBit => {
                // Most of a log is padding, so aim at what is not.
                let tries = std::iter::repeat_with(|| self.random.usize(..size_bytes)).take(200);
                let offset = { tries }.find(|&offset| bytes[offset] != 0).unwrap_or(0);
                (offset, offset + 1)
            }
            Reached::ZeroedBlocks => {
                let start = self.random.usize(..size_bytes) / 4096 * 4096;
                (start, size_bytes.min(start + 4096 * self.random.usize(1..4)))
            }
            Reached::TruncatedFile => (self.random.usize(..size_bytes), size_bytes),
            _ => (0, size_bytes),
        };
        let near = start.saturating_sub(FRAMING_BYTES)..size_bytes.min(end + FRAMING_BYTES);
        let touched = serials_in(&bytes[near]);
        match kind {
            Reached::FlippedBit => bytes[start] ^= 1 << self.random.u8(..8),
            Reached::ZeroedBlocks => bytes[start..end].fill(0),
            _ => bytes.truncate(start),
        }
        match kind {
            Reached::MissingFile => self.machine.remove_file(Folder::Journal, &name),
            _ => self.machine.write_file(Folder::Journal, &name, bytes),
        }
        self.tally.add(kind);
        (format!("{name} ({kind:?} at {start})"), touched)
    }

    fn salvage(&mut self) -> Verdict {
        // Salvage asks for room for a copy, and brings back messages that were gone.
        self.setup.capacity_bytes = self.setup.capacity_bytes.max(1 << 30);
        self.machine.set_capacity(self.setup.capacity_bytes);
        self.machine.remove_filling();
        loop {
            if self.random.bool() {
                self.plan_fault(30);
            }
            let options = self.setup.options(&mut self.random);
            let Err(error) = salvage(self.machine.disk(Folder::Journal), &options) else { break };
            self.explain(&error.into())?;
            self.tally.add(Reached::CrashInSalvage);
        }
        self.machine.restart_after(Fault::PowerCut);
        self.tally.add(Reached::Salvage);
        self.expect_clean_check()?;
        self.open()?;
        self.ending = Ending::Crash;
        Ok(())
    }
}
