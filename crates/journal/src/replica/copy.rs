//! Sending a whole journal to a replica that has none, or is too far behind.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::installation::holds_messages;
use super::staged::Staged;
use super::{Ballot, Holding};
use crate::disk::{Directory, OpenFile};
use crate::error::unless_damaged;
use crate::segment::{CHECKPOINT, SegmentName};
use crate::{Archive, Cut, CutFile, Disk, Error};

const PIECE_BYTES: u64 = 1 << 20;

/// Travels by variant number: add variants at the end only.
#[derive(Debug, Serialize, Deserialize)]
pub enum Piece {
    /// What is not sent of it is zeros.
    File {
        name: String,
        size_bytes: u64,
    },
    Bytes(Bytes),
    End,
}

/// The sending side. The journal goes on meanwhile, and keeps the files that are yet to be sent.
pub struct Original {
    cut: Cut,
    /// With how much of it has been sent.
    file: Option<(CutFile, u64)>,
}

/// The receiving side. Its files lie beside the journal until [`super::install`].
pub struct Incoming {
    directory: Directory,
    staged: Directory,
    /// With how much of it has arrived.
    file: Option<(OpenFile, u64)>,
}

impl Archive {
    /// Has every batch that is durable now. `None` if a checkpoint came in between: try again.
    pub fn original(&self) -> Result<Option<Original>, Error> {
        Ok(self.cut(false)?.map(|cut| Original { cut, file: None }))
    }
}

impl Original {
    pub fn size_bytes(&self) -> u64 {
        self.cut.size_bytes
    }

    pub fn next_piece(&mut self) -> Result<Piece, Error> {
        if let Some((file, sent)) =
            self.file.as_mut().filter(|(file, sent)| *sent < file.used_bytes())
        {
            let bytes = file.read(*sent, PIECE_BYTES.min(file.used_bytes() - *sent) as usize)?;
            *sent += bytes.len() as u64;
            return Ok(Piece::Bytes(bytes.into()));
        }
        self.file = self.cut.next_file()?.map(|file| (file, 0));
        let Some((file, _)) = &self.file else { return Ok(Piece::End) };
        file.verify()?;
        Ok(Piece::File { name: file.name.clone(), size_bytes: file.size_bytes })
    }
}

impl Incoming {
    /// There must be only one at a time.
    pub fn begin(disk: Arc<dyn Disk>) -> Result<Self, Error> {
        let incoming = Self {
            directory: Directory::new(disk.clone()),
            staged: Staged::beside(disk),
            file: None,
        };
        Staged::clear(&incoming.staged).map(|()| incoming)
    }

    /// Returns whether the copy is whole. No error here says anything about the journal beside it.
    pub fn add(&mut self, piece: &Piece) -> Result<bool, Error> {
        match self.write(piece) {
            Err(error) if error.is_disk_full() && self.clear_ruins()? => self.write(piece),
            written => written,
        }
    }

    /// Gives back the space of a copy that has broken off.
    pub fn discard(self) -> Result<(), Error> {
        Staged::clear(&self.staged)
    }

    /// Returns whether there were any.
    fn clear_ruins(&self) -> Result<bool, Error> {
        let ballot = unless_damaged(Ballot::read(&self.directory))?.flatten();
        let mut names = self.directory.list()?;
        names.retain(|name| {
            holds_messages(name) && ballot.is_some_and(|it| it.holding == Holding::Ruins)
        });
        names.iter().try_for_each(|name| self.directory.remove(name).map(drop))?;
        Ok(!names.is_empty())
    }

    fn write(&mut self, piece: &Piece) -> Result<bool, Error> {
        match piece {
            Piece::File { name, size_bytes } => {
                if name != CHECKPOINT && SegmentName::parse(name).is_none() {
                    return Err(self.staged.damaged(
                        "",
                        0,
                        "a copy has a file that is no journal's",
                    ));
                }
                let file = self.staged.create(name)?;
                file.allocate(*size_bytes)?;
                file.sync()?;
                self.file = Some((file, 0));
            }
            Piece::Bytes(bytes) => {
                let unnamed = || self.staged.damaged("", 0, "a copy has bytes of no file");
                let (file, offset) = self.file.as_mut().ok_or_else(unnamed)?;
                file.write_at(bytes, *offset)?;
                // In pieces, so that no confirm on this disk waits behind a whole file.
                file.sync()?;
                *offset += bytes.len() as u64;
            }
            Piece::End => self.staged.sync()?,
        }
        Ok(matches!(piece, Piece::End))
    }
}
