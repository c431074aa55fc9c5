//! The archive: a tar of a manifest, a data directory's files, and last the checksums of them all.

use std::fmt::Write as _;
use std::io::{self, Read};

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use tar::{EntryType, Header};
use waybill_model::Quoted;

use super::BackupError;

pub const VERSION: u32 = 1;
const MANIFEST: &str = "waybill-backup.json";
const CHECKSUMS: &str = "SHA256SUMS";

const MAX_MANIFEST_BYTES: u64 = 64 << 10;
const BLOCK_BYTES: u64 = 512;
const TRAILER_BYTES: u64 = 2 * BLOCK_BYTES;
pub const CHUNK_BYTES: usize = 256 << 10;

type Result<T> = std::result::Result<T, BackupError>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BackupManifest {
    pub format: u32,
    /// The version of the broker that made it.
    pub waybill: String,
    /// All that had been confirmed by then is in it.
    pub at: String,
    pub history: bool,
    /// Roughly, of the files together.
    pub expected_bytes: u64,
}

pub struct BackupContents {
    pub manifest: BackupManifest,
    pub files: u64,
    pub size_bytes: u64,
}

pub struct Packer<S> {
    send: S,
    seconds: u64,
    checksums: String,
}

impl<S: FnMut(Vec<u8>) -> Result<()>> Packer<S> {
    pub fn begin(send: S, manifest: &BackupManifest, seconds: u64) -> Result<Self> {
        let mut packer = Self { send, seconds, checksums: String::new() };
        let json = serde_json::to_vec_pretty(manifest).expect("it has only strings and numbers");
        packer.add_bytes(MANIFEST, &json).map(|()| packer)
    }

    pub fn add_bytes(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        let rest = |offset| &bytes[offset as usize..];
        self.add(path, bytes.len() as u64, |at| {
            Ok(rest(at)[..rest(at).len().min(CHUNK_BYTES)].into())
        })
    }

    /// `read` returns the next bytes from an offset on.
    pub fn add(
        &mut self,
        path: &str,
        size_bytes: u64,
        mut read: impl FnMut(u64) -> Result<Vec<u8>>,
    ) -> Result<()> {
        let mut header = Header::new_ustar();
        header.set_path(path).map_err(super::failed("archive", path))?;
        header.set_entry_type(EntryType::Regular);
        header.set_size(size_bytes);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.seconds);
        header.set_cksum();
        (self.send)(header.as_bytes().into())?;

        let (mut digest, mut offset) = (Context::new(&SHA256), 0);
        while offset < size_bytes {
            let chunk = read(offset)?;
            digest.update(&chunk);
            offset += chunk.len() as u64;
            (self.send)(chunk)?;
        }
        add_checksum(&mut self.checksums, digest, path);
        (self.send)(vec![0; padding_bytes(size_bytes) as usize])
    }

    pub fn finish(mut self) -> Result<()> {
        let checksums = std::mem::take(&mut self.checksums);
        self.add_bytes(CHECKSUMS, checksums.as_bytes())?;
        (self.send)(vec![0; TRAILER_BYTES as usize])
    }
}

/// What becomes of an archive's files. None of them can be trusted before all have been read.
pub trait Unpacker {
    fn begin(&mut self, manifest: &BackupManifest);
    /// `path` stays within a data directory.
    fn create(&mut self, path: &str) -> Result<()>;
    fn write(&mut self, bytes: &[u8]) -> Result<()>;
}

/// Reads all of a backup, and keeps none of it. `begin` is told what is to come.
pub fn verify_backup(
    source: impl Read,
    begin: impl FnMut(&BackupManifest),
) -> Result<BackupContents> {
    struct Discard<F>(F);
    impl<F: FnMut(&BackupManifest)> Unpacker for Discard<F> {
        fn begin(&mut self, manifest: &BackupManifest) {
            self.0(manifest);
        }

        fn create(&mut self, _: &str) -> Result<()> {
            Ok(())
        }

        fn write(&mut self, _: &[u8]) -> Result<()> {
            Ok(())
        }
    }
    unpack(source, &mut Discard(begin))
}

pub fn unpack(source: impl Read, unpacker: &mut impl Unpacker) -> Result<BackupContents> {
    let mut reader = Reader { source, buffer: vec![0; CHUNK_BYTES], checksums: String::new() };
    let manifest = reader.manifest()?;
    unpacker.begin(&manifest);
    let mut contents = BackupContents { manifest, files: 0, size_bytes: 0 };
    loop {
        let (path, size_bytes) = reader.header()?;
        if path == CHECKSUMS {
            return reader.finish(size_bytes).map(|()| contents);
        }
        if !belongs_in_data_dir(&path) {
            return Err(damaged(format_args!(
                "{} has no place in a data directory",
                Quoted(&path)
            )));
        }
        unpacker.create(&path)?;
        reader.contents(&path, size_bytes, |bytes| unpacker.write(bytes))?;
        (contents.files, contents.size_bytes) =
            (contents.files + 1, contents.size_bytes + size_bytes);
    }
}

/// Reads the blocks itself: the library's reader would follow links and take in names of any length.
struct Reader<R> {
    source: R,
    buffer: Vec<u8>,
    checksums: String,
}

impl<R: Read> Reader<R> {
    fn manifest(&mut self) -> Result<BackupManifest> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let size_bytes = match self.header() {
            Ok((path, size_bytes @ ..=MAX_MANIFEST_BYTES)) if path == MANIFEST => size_bytes,
            Err(error @ BackupError::Read(_)) => return Err(error),
            _ => return Err(BackupError::NotABackup),
        };
        let json = self.whole(MANIFEST, size_bytes)?;
        let unreadable = |error| damaged(format_args!("{MANIFEST}: {error}"));
        match serde_json::from_slice(&json).map_err(unreadable)? {
            Versioned { format: VERSION } => serde_json::from_slice(&json).map_err(unreadable),
            Versioned { format } => Err(BackupError::NewerFormat(format)),
        }
    }

    fn header(&mut self) -> Result<(String, u64)> {
        let block = self.take(BLOCK_BYTES)?;
        if block.iter().all(|&byte| byte == 0) {
            return Err(BackupError::Truncated);
        }
        let header = Header::from_byte_slice(block);
        let mut expected = header.clone();
        expected.set_cksum();
        let is_intact = header.cksum().ok() == expected.cksum().ok();
        let size_bytes = header.entry_size().ok().filter(|_| is_intact);
        let size_bytes = size_bytes.ok_or_else(|| damaged("a file's header cannot be read"))?;
        let path = String::from_utf8_lossy(&header.path_bytes()).into_owned();
        if header.entry_type() != EntryType::Regular {
            return Err(damaged(format_args!("{} is not a plain file", Quoted(&path))));
        }
        Ok((path, size_bytes))
    }

    fn contents(
        &mut self,
        path: &str,
        size_bytes: u64,
        mut each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut digest = Context::new(&SHA256);
        for offset in (0..size_bytes).step_by(CHUNK_BYTES) {
            let chunk = self.take((size_bytes - offset).min(CHUNK_BYTES as u64))?;
            digest.update(chunk);
            each(chunk)?;
        }
        add_checksum(&mut self.checksums, digest, path);
        self.take(padding_bytes(size_bytes)).map(drop)
    }

    fn whole(&mut self, path: &str, size_bytes: u64) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        let keep = |bytes: &[u8]| {
            all.extend_from_slice(bytes);
            Ok(())
        };
        self.contents(path, size_bytes, keep).map(|()| all)
    }

    fn finish(mut self, size_bytes: u64) -> Result<()> {
        let found = std::mem::take(&mut self.checksums);
        if size_bytes != found.len() as u64 {
            return Err(damaged(format_args!("its files are not those that {CHECKSUMS} lists")));
        }
        let listed = self.whole(CHECKSUMS, size_bytes)?;
        let mut lines = found.lines().zip(listed.split(|&byte| byte == b'\n'));
        if let Some((line, _)) = lines.find(|(found, listed)| found.as_bytes() != *listed) {
            let path = line.split_once("  ").unwrap_or_default().1;
            return Err(damaged(format_args!("{path} fails its checksum")));
        }
        self.take(TRAILER_BYTES).map(drop)
    }

    fn take(&mut self, size_bytes: u64) -> Result<&[u8]> {
        let bytes = &mut self.buffer[..size_bytes as usize];
        match self.source.read_exact(bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(BackupError::Truncated)
            }
            read => read.map(|()| &*bytes).map_err(BackupError::Read),
        }
    }
}

/// A line as `sha256sum` writes it.
fn add_checksum(checksums: &mut String, digest: Context, path: &str) {
    let hex: String = digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    writeln!(checksums, "{hex}  {path}").expect("a string grows");
}

fn padding_bytes(size_bytes: u64) -> u64 {
    size_bytes.wrapping_neg() % BLOCK_BYTES
}

pub fn belongs_in_data_dir(path: &str) -> bool {
    let is_plain = |part: &&str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
    };
    let parts: Vec<_> = path.split('/').collect();
    parts.iter().all(is_plain)
        && matches!(parts[..], ["format"] | ["directory" | "audit", _] | ["hosts", _, _])
}

fn damaged(cause: impl ToString) -> BackupError {
    BackupError::Damaged(cause.to_string())
}
