//! Numbered files of lines, of which the oldest go to keep all within a size.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use waybill_journal::{Disk, File, OsDisk};

/// A file is read whole.
const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Series {
    folder: PathBuf,
    prefix: &'static str,
    max_bytes: u64,
    /// Each one's number and size, oldest first.
    files: VecDeque<(u64, u64)>,
    /// The newest, once this process has written to it.
    open: Option<Box<dyn File>>,
}

impl Series {
    pub fn open(folder: &Path, prefix: &'static str, max_bytes: u64) -> io::Result<Self> {
        let names = if folder.exists() { OsDisk::at(folder).list()? } else { Vec::new() };
        let mut files = Vec::new();
        for name in names {
            let digits = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(".jsonl"));
            if let Some(number) = digits.and_then(|digits| digits.strip_prefix('-')?.parse().ok()) {
                files.push((number, folder.join(name).metadata()?.len()));
            }
        }
        files.sort_unstable();
        Ok(Self { folder: folder.to_owned(), prefix, max_bytes, files: files.into(), open: None })
    }

    pub fn newest_first(&self) -> Vec<PathBuf> {
        self.files.iter().rev().map(|&(number, _)| self.folder.join(self.name(number))).collect()
    }

    pub fn append(&mut self, line: &str, must_sync: bool) -> io::Result<()> {
        let file_bytes = MAX_FILE_BYTES.min(self.max_bytes / 4);
        let is_full = |&(_, size): &(u64, u64)| size > 0 && size + line.len() as u64 > file_bytes;
        if self.files.back().is_none_or(is_full) {
            self.rotate(file_bytes)?;
        }
        let file = self.open.take().map_or_else(|| self.reopen(), Ok)?;
        let (_, size_bytes) = self.files.back_mut().expect("one has just been made");
        // After a failure the file stays closed, and is looked at afresh.
        file.write_at(line.as_bytes(), *size_bytes)?;
        if must_sync {
            file.sync()?;
        }
        *size_bytes += line.len() as u64;
        self.open = Some(file);
        Ok(())
    }

    /// Ends a line that a crash or a full disk has cut short.
    fn reopen(&mut self) -> io::Result<Box<dyn File>> {
        let (number, _) = self.files[self.files.len() - 1];
        let file = OsDisk::at(&self.folder).open(&self.name(number)).inspect_err(|error| {
            // Somebody has archived it. The next write makes another.
            self.files.pop_back_if(|_| error.kind() == io::ErrorKind::NotFound);
        })?;
        let (mut size_bytes, mut last) = (file.size_bytes()?, [b'\n']);
        if size_bytes > 0 {
            file.read_at(&mut last, size_bytes - 1)?;
        }
        if last != [b'\n'] {
            file.write_at(b"\n", size_bytes)?;
            size_bytes += 1;
        }
        self.files.back_mut().expect("it has just been opened").1 = size_bytes;
        Ok(file)
    }

    fn rotate(&mut self, file_bytes: u64) -> io::Result<()> {
        self.open.take().map_or(Ok(()), |file| file.sync())?;
        let disk = OsDisk::create_directory(&self.folder)?;
        let number = self.files.back().map_or(1, |&(number, _)| number + 1);
        while self.files.iter().map(|&(_, size)| size).sum::<u64>() + file_bytes > self.max_bytes
            && let Some((oldest, _)) = self.files.pop_front()
        {
            // If somebody else has removed it, so much the better.
            let _ = disk.remove(&self.name(oldest));
        }
        let file = disk.create(&self.name(number))?;
        disk.sync()?;
        self.files.push_back((number, 0));
        self.open = Some(file);
        Ok(())
    }

    fn name(&self, number: u64) -> String {
        format!("{}-{number:010}.jsonl", self.prefix)
    }
}
