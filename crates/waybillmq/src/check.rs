//! `waybill check`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use waybill_journal::replica::BALLOT;
use waybill_journal::{Checked, Salvaged};
use waybill_model::{Quoted, StoredState};
use waybill_server::{DataDir, Error};

use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Options {
    /// The directory to check [default: waybill-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", env = "WAYBILL_CONFIG")]
    config: Option<PathBuf>,
    /// If there is damage, rebuild the journal from all that can be read, and report what is lost
    #[arg(long)]
    salvage: bool,
}

pub fn run(options: Options) -> Result<()> {
    let settings = Settings::load(options.config.as_deref(), &[("data_dir", options.data_dir)])?;
    let data_dir = DataDir::open(&settings.data_dir)?;
    if options.salvage {
        ensure_owner(&data_dir, "salvage")?;
    }
    let format_damaged = match data_dir.check_format() {
        Err(Error::DamagedFormat(_)) if options.salvage => true,
        checked => checked.map(|_| false)?,
    };

    let damaged = if is_member(&data_dir) { DAMAGED_MEMBER } else { DAMAGED };
    let journals = Journals { data_dir: &data_dir, may_salvage: options.salvage };
    let directory = match data_dir.directory_path() {
        Some(path) => {
            writeln!(stdout(), "Users and virtual hosts, in {path}:")?;
            Some(journals.check(path, Holds::Directory)?.context(damaged)?)
        }
        None => None,
    };
    let mut is_whole = true;
    for (name, path) in data_dir.hosts_listed_in(directory.as_ref())? {
        if directory.is_some() {
            writeln!(stdout(), "\nVirtual host {}, in {path}:", Quoted(&name))?;
        }
        is_whole &= journals.check(&path, Holds::Queues)?.is_some();
    }
    if format_damaged {
        // The journals' files have versions of their own, and those have just been read.
        data_dir.write_format()?;
        writeln!(stdout(), "Rewrote the damaged file `format`.")?;
    }
    ensure!(is_whole, damaged);
    Ok(())
}

const DAMAGED: &str = "the data is damaged. Restore a backup, or run `waybill check --salvage` to keep what can be read";

const DAMAGED_MEMBER: &str = "the data is damaged. This is a cluster's member, so start it: it is then sent a \
    new copy, and nothing is lost. A salvage makes the journal a single node's, so use `--salvage` \
    only if no other node has a sound copy";

const SALVAGED_MEMBER: &str = "This journal is now a single node's, and no longer a copy of the cluster's. \
    If the cluster lives, wipe this node and start it. If not, go on with `waybill cluster recover`.";

/// Whether any of its journals is a copy of a cluster's.
pub fn is_member(data_dir: &DataDir) -> bool {
    let hosts =
        std::fs::read_dir(data_dir.path().join(DataDir::host_path(""))).into_iter().flatten();
    let directory = data_dir.directory_path().map(|path| data_dir.path().join(path));
    hosts.flatten().map(|entry| entry.path()).chain(directory).any(|journal| is_shared(&journal))
}

fn is_shared(journal: &Path) -> bool {
    journal.join(BALLOT).exists()
}

struct Journals<'a> {
    data_dir: &'a DataDir,
    may_salvage: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Directory,
    Queues,
}

impl Journals<'_> {
    /// `None` if it is left damaged.
    fn check(&self, path: &str, holds: Holds) -> Result<Option<StoredState>> {
        let Checked { damage, state, torn_tail, segments } =
            check_with_progress(self.data_dir, path)?;
        for damage in &damage {
            writeln!(stdout(), "{damage}")?;
        }
        let Some(state) = state.filter(|_| damage.is_empty()) else {
            return self.may_salvage.then(|| salvage(self.data_dir, path, holds)).transpose();
        };
        if let Some(torn) = torn_tail {
            let (path, offset) = (torn.path, torn.offset);
            writeln!(
                stdout(),
                "{path} ends in an unconfirmed write at offset {offset}, which the next start sets aside."
            )?;
        }
        if holds == Holds::Queues {
            list_queues(&state)?;
        }
        writeln!(stdout(), "No damage. Segments checked: {segments}.")?;
        Ok(Some(state))
    }
}

/// New files are private to whoever makes them, so root's would lock the broker out.
pub fn ensure_owner(data_dir: &DataDir, work: &str) -> Result<()> {
    let owner = data_dir.owner()?;
    let is_owner = owner == rustix::process::geteuid().as_raw();
    ensure!(is_owner, "run the {work} as the user who owns the data (user id {owner})");
    Ok(())
}

fn check_with_progress(data_dir: &DataDir, path: &str) -> Result<Checked> {
    let style = ProgressStyle::with_template("Checking {wide_bar} {bytes} of {total_bytes}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let checked = waybill_journal::check(data_dir.disk(path)?, |read_bytes, total_bytes| {
        bar.set_length(total_bytes);
        bar.set_position(read_bytes);
    });
    bar.finish_and_clear();
    Ok(checked?)
}

fn salvage(data_dir: &DataDir, path: &str, holds: Holds) -> Result<StoredState> {
    let was_shared = is_shared(&data_dir.path().join(path));
    let spinner = ProgressBar::new_spinner().with_message("Salvaging");
    spinner.enable_steady_tick(std::time::Duration::from_millis(100));
    let salvaged = waybill_journal::salvage(data_dir.disk(path)?, &DataDir::journal_options());
    spinner.finish_and_clear();
    let Salvaged { state, lost, set_aside } = salvaged?;

    let mut out = stdout().lock();
    for (queue, messages) in &lost {
        writeln!(out, "Lost from queue {}: {messages}", Quoted(queue))?;
    }
    for path in &set_aside {
        writeln!(out, "Kept as it was: {path}")?;
    }
    if was_shared {
        writeln!(out, "{SALVAGED_MEMBER}")?;
    }
    if holds == Holds::Directory {
        writeln!(
            out,
            "Salvaged. Changes in the damaged places are lost, so deleted users, old passwords and \
             wider permissions may be back. Compare them with the audit log."
        )?;
        return Ok(state);
    }
    list_queues(&state)?;
    writeln!(
        out,
        "Salvaged. Messages in the damaged places are lost, whether or not they are counted above, \
         and acknowledged ones may come again. All are flagged redelivered."
    )?;
    Ok(state)
}

fn list_queues(state: &StoredState) -> Result<()> {
    let mut queues: Vec<_> = state.queues.values().collect();
    queues.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
    let mut out = stdout().lock();
    writeln!(out, "{:>12}  {:>10}  queue", "messages", "size")?;
    for queue in queues {
        let (messages, size) = (queue.messages.len(), ByteSize(queue.size_bytes).to_string());
        writeln!(out, "{messages:>12}  {size:>10}  {}", Quoted(&queue.spec.name))?;
    }
    Ok(())
}
