//! Taking a backup. The journals go on being written and compacted meanwhile.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use waybill_journal::{Archive, Cut, Disk, OsDisk};

use super::archive::{self, BackupManifest, CHUNK_BYTES, Packer, belongs_in_data_dir};
use super::{BackupError, failed};
use crate::data_dir::DIRECTORY;
use crate::{DataDir, Running, clock, off_runtime};

/// A download that takes longer over one chunk is ended, as it keeps disk space from being freed.
const PATIENCE: Duration = Duration::from_secs(60);

const ATTEMPTS: usize = 3;

static TURN: Semaphore = Semaphore::const_new(1);

/// What a backup is to have, at one moment.
struct Sources {
    /// The small files that would not keep until their turn.
    copies: Vec<(String, Vec<u8>)>,
    /// Each with its path in the data directory.
    journals: Vec<(String, Cut)>,
}

impl Running {
    /// Sends an archive with all that has been confirmed so far. Returns its size.
    pub async fn back_up(
        &self,
        with_history: bool,
        out: mpsc::Sender<Bytes>,
    ) -> Result<u64, BackupError> {
        let turn = TURN.try_acquire().map_err(|_| BackupError::Busy)?;
        let (data_dir, at, runtime) = (self.data_dir(), clock::now(), Handle::current());
        let mut attempts = 0..ATTEMPTS;
        let sources = loop {
            attempts.next().ok_or(BackupError::Behind)?;
            if let Some(sources) = self.gather_sources(with_history).await? {
                break sources;
            }
        };
        off_runtime(move || {
            let _turn = turn;
            let manifest = BackupManifest {
                format: archive::VERSION,
                waybill: env!("CARGO_PKG_VERSION").to_owned(),
                at: humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(at.0))
                    .to_string(),
                history: with_history,
                expected_bytes: sources.size_bytes(),
            };
            let mut sent_bytes = 0;
            let send = |chunk: Vec<u8>| {
                sent_bytes += chunk.len() as u64;
                let sending = out.send_timeout(chunk.into(), PATIENCE);
                runtime.block_on(sending).map_err(|_| BackupError::Abandoned)
            };
            sources.pack(data_dir, Packer::begin(send, &manifest, at.0 / 1000)?)?;
            Ok(sent_bytes)
        })
        .await
    }

    /// `None` if this node is behind its cluster, or another has changed the list of hosts meanwhile.
    async fn gather_sources(&self, with_history: bool) -> Result<Option<Sources>, BackupError> {
        let (data_dir, mut is_whole) = (self.data_dir(), true);
        for flushed in self.hosts().iter().map(|host| host.flush()).collect::<Vec<_>>() {
            // A host that has just been deleted is not among those below.
            is_whole &= flushed.await.unwrap_or(false);
        }
        let mut journals = Vec::new();
        if let Some(cluster) = &self.0.cluster {
            let is_current = is_whole && cluster.catch_up(&self.0).await;
            let Some(archive) = cluster.directory_archive().filter(|_| is_current) else {
                return Ok(None);
            };
            journals.push((DIRECTORY.to_owned(), archive));
        }
        let (_frozen, directory) = (self.freeze_directory().await, self.directory());
        for (name, record) in directory.hosts() {
            let host = self.host(name).filter(|host| host.folder() == record.folder);
            let Some(archive) = host.and_then(|host| host.archive().ok()) else { return Ok(None) };
            journals.push((DataDir::host_path(&record.folder), archive));
        }
        let sources =
            off_runtime(move || Sources::gather(data_dir, journals, with_history)).await?;
        Ok(match &self.0.cluster {
            Some(cluster) if cluster.last_edition_on_disk().await != Some(directory.edition) => {
                None
            }
            _ => Some(sources),
        })
    }
}

impl Sources {
    fn gather(
        data_dir: &DataDir,
        journals: Vec<(String, Archive)>,
        with_history: bool,
    ) -> Result<Self, BackupError> {
        let (root, mut paths) = (data_dir.path(), vec!["format".to_owned()]);
        // A single node's directory has no threads, and is frozen instead.
        let is_frozen = |folder: &&str| journals.iter().all(|(path, _)| path != folder);
        if let Some(folder) = data_dir.directory_path().filter(is_frozen) {
            let is_needed = |path: &String| {
                ["/checkpoint", ".log", ".pack"].iter().any(|end| path.ends_with(end))
            };
            paths.extend(files_in(root, folder)?.into_iter().filter(is_needed));
        }
        let copy = |path: String| {
            let bytes = fs::read(root.join(&path)).map_err(failed("read", root.join(&path)))?;
            Ok((path, bytes))
        };
        let cut = |(path, archive): (String, Archive)| Ok((path, cut(&archive, with_history)?));
        Ok(Self {
            copies: paths.into_iter().map(copy).collect::<Result<_, BackupError>>()?,
            journals: journals.into_iter().map(cut).collect::<Result<_, BackupError>>()?,
        })
    }

    fn size_bytes(&self) -> u64 {
        let copies = self.copies.iter().map(|(_, bytes)| bytes.len() as u64);
        copies.chain(self.journals.iter().map(|(_, cut)| cut.size_bytes)).sum()
    }

    fn pack(
        self,
        data_dir: &DataDir,
        mut packer: Packer<impl FnMut(Vec<u8>) -> Result<(), BackupError>>,
    ) -> Result<(), BackupError> {
        for (path, bytes) in self.copies {
            packer.add_bytes(&path, &bytes)?;
        }
        for (folder, mut cut) in self.journals {
            while let Some(file) = cut.next_file()? {
                let path = format!("{folder}/{}", file.name);
                packer.add(&path, file.size_bytes, |offset| Ok(file.read(offset, CHUNK_BYTES)?))?;
            }
        }
        let root = data_dir.path();
        for path in files_in(root, "audit")?.iter().filter(|path| path.ends_with(".jsonl")) {
            let lines = match fs::read(root.join(path)) {
                // It has made way for a newer one.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                lines => lines.map_err(failed("read", root.join(path)))?,
            };
            let whole = lines.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            packer.add_bytes(path, &lines[..whole])?;
        }
        packer.finish()
    }
}

/// A checkpoint is in the way only from its rename until its directory has been synced.
fn cut(archive: &Archive, with_history: bool) -> Result<Cut, BackupError> {
    const PAUSE: Duration = Duration::from_millis(5);
    for _ in 0..PATIENCE.as_millis() / PAUSE.as_millis() {
        match archive.cut(with_history)? {
            Some(cut) => return Ok(cut),
            None => std::thread::sleep(PAUSE),
        }
    }
    Err(failed("find a moment between the checkpoints of", "the journal")(
        io::ErrorKind::TimedOut.into(),
    ))
}

/// Their paths from `root`, in order.
fn files_in(root: &Path, folder: &str) -> Result<Vec<String>, BackupError> {
    let mut names = match OsDisk::at(root.join(folder)).list() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        names => names.map_err(failed("list", root.join(folder)))?,
    };
    names.sort_unstable();
    let paths = names.into_iter().map(|name| format!("{folder}/{name}"));
    Ok(paths.filter(|path| belongs_in_data_dir(path)).collect())
}
