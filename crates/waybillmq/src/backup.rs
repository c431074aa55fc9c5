//! `waybill backup` and `waybill restore`.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IsTerminal, Read, Write, stdin, stdout};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use serde_json::json;
use waybill_server::{BackupContents, BackupError, RestoreStage, Restored};

use crate::cli::client::{Client, route};
use crate::cli::failure::Exit;
use crate::cli::output::text::printable;
use crate::cli::output::{Output, note};
use crate::cli::progress;
use crate::cli::target::Target;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Backup {
    /// Where to write the archive, or - for standard output. An old one is replaced only at the end
    file: PathBuf,
    /// Include the history of finished messages, which `waybill trace` reads
    #[arg(long)]
    history: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct Restore {
    /// An archive that `waybill backup` has made, or - for standard input
    file: PathBuf,
    /// The directory to make, which must be empty or missing [default: waybill-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", env = "WAYBILL_CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        let (client, is_piped) = (self.target.client()?, self.file == Path::new("-"));
        if is_piped && stdout().is_terminal() {
            return Err(Exit::Usage
                .because("an archive is not for a terminal: name a file, or redirect it"));
        }
        let contents =
            if is_piped { self.download(&client, stdout().lock())? } else { self.save(&client)? };

        let BackupContents { manifest, files, size_bytes } = contents;
        let file = self.file.to_string_lossy();
        let result = json!({
            "file": file, "at": manifest.at, "history": manifest.history, "files": files, "bytes": size_bytes,
        });
        let place = if is_piped { "standard output".into() } else { printable(&file) };
        let sentence =
            format!("Backed up {} to {place}, as of {}.", ByteSize(size_bytes), manifest.at);
        if is_piped {
            note(if self.output.json { result.to_string() } else { sentence });
            return Ok(());
        }
        self.output.done(&result, sentence)
    }

    /// The file gets its name only once it is verified and on the disk.
    fn save(&self, client: &Client) -> Result<BackupContents> {
        let failed = |cause| anyhow!("cannot write {}: {cause}", self.file.display());
        if fs::metadata(&self.file).is_ok_and(|existing| !existing.is_file()) {
            return Err(Exit::Usage.because(format!(
                "{} is not a plain file; for a pipe, use -",
                self.file.display()
            )));
        }
        let partial = self.file.with_added_extension(format!("{}.partial", std::process::id()));
        let file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&partial)
            .map_err(failed)?;
        let saved = self.download(client, &file).and_then(|contents| {
            let folder = std::path::absolute(&self.file).map_err(failed)?.with_file_name("");
            file.sync_all().and_then(|()| fs::rename(&partial, &self.file)).map_err(failed)?;
            File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
            Ok(contents)
        });
        saved.inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    fn download(&self, client: &Client, copy: impl Write) -> Result<BackupContents> {
        let answer = client.download(&route(["backup"]).with("history", self.history))?;
        let bar = progress::of_bytes("Backing up", Some(0));
        let mut tee =
            Tee { source: bar.wrap_read(answer.into_body().into_reader()), copy, failure: None };
        let verified =
            waybill_server::verify_backup(&mut tee, |it| bar.set_length(it.expected_bytes));
        // To the end of the answer, by when the audit log has the outcome.
        let verified = verified.and_then(|contents| {
            io::copy(&mut tee.by_ref().take(1), &mut io::sink())
                .map(|_| contents)
                .map_err(BackupError::Read)
        });
        if let Some(cause) = tee.failure.or_else(|| tee.copy.flush().err()) {
            return Err(anyhow!("cannot write {}: {cause}", self.file.display()));
        }
        verified.map_err(|error| match error {
            BackupError::Read(_) | BackupError::Truncated => client.cut_off(error),
            error => error.into(),
        })
    }
}

/// Writes what is read.
struct Tee<R, W> {
    source: R,
    copy: W,
    failure: Option<io::Error>,
}

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.copy.write_all(&buffer[..length]).map(|()| length).map_err(|cause| {
            self.failure = Some(cause);
            io::ErrorKind::Other.into()
        })
    }
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let settings = Settings::load(self.config.as_deref(), &[("data_dir", self.data_dir)])?;
        let source: Box<dyn Read> = match self.file.to_str() {
            Some("-") => Box::new(stdin().lock()),
            _ => Box::new(
                File::open(&self.file)
                    .map_err(|cause| anyhow!("cannot read {}: {cause}", self.file.display()))?,
            ),
        };
        let bar = progress::of_bytes("Restoring", Some(0));
        let restored = waybill_server::restore(source, &settings.data_dir, |stage, done, total| {
            bar.set_message(if stage == RestoreStage::Checking { "Checking" } else { "Restoring" });
            bar.set_length(total);
            bar.set_position(done);
        });
        drop(bar);

        let Restored { contents, hosts, queues, messages } = restored?;
        let (data_dir, manifest) = (settings.data_dir.to_string_lossy(), contents.manifest);
        let result = json!({
            "data_dir": data_dir, "at": manifest.at, "history": manifest.history,
            "vhosts": hosts, "queues": queues, "messages": messages,
        });
        let (data_dir, at) = (printable(&data_dir), printable(&manifest.at));
        let counts = format!("Virtual hosts: {hosts}. Queues: {queues}. Messages: {messages}.");
        self.output.done(&result, format!("Restored {data_dir} as of {at}. {counts}"))
    }
}
