//! The way back from a lost majority: one member's data directory becomes a single node's.

use waybill_journal::{History, Options, check, replica};
use waybill_model::{Quoted, Role, StoredState};

use crate::directory::Store;
use crate::{DataDir, Error};

pub struct Detached {
    pub vhost: String,
    pub queues: u64,
    pub messages: u64,
}

/// Keeps every batch that this node has, also those that were never confirmed. What only the other
/// nodes had is lost. If it is interrupted, it can be run again.
pub fn stand_alone(data_dir: &DataDir) -> Result<Vec<Detached>, Error> {
    let sound_state = |title: String, path: &str| {
        let checked = check(data_dir.disk(path)?, |_, _| ())?;
        checked
            .damage
            .into_iter()
            .next()
            .map_or(Ok(checked.state), |damage| Err(Error::NoCopy(title, damage)))
    };
    let directory_path = data_dir.directory_path();
    // A node may belong to a cluster and not have been sent anything yet.
    let is_unborn = data_dir.is_directory_unborn()?;
    let born_path = directory_path.filter(|_| !is_unborn);
    let committed =
        born_path.map(|path| sound_state("the users and vhosts".into(), path)).transpose()?;
    // Nothing is changed until it is known that all can be.
    for (name, path) in data_dir.hosts_listed_in(committed.flatten().as_ref())? {
        sound_state(format!("vhost {}", Quoted(&name)), &path)?;
    }
    if let Some(path) = directory_path.filter(|_| is_unborn) {
        replica::detach(data_dir.disk(path)?, &data_dir.directory_options()?)?;
    }
    let directory = directory_path.map(|path| detach(data_dir, path)).transpose()?;
    // This node may have missed that one was finished. The next start would remove it.
    for folder in directory.iter().flat_map(Store::unfinished_in) {
        data_dir.set_host_aside(&folder)?;
    }
    let detach_host = |(vhost, path): (String, String)| {
        let state = detach(data_dir, &path)?;
        let queues = || state.queues.values().filter(|queue| queue.role == Role::Ordinary);
        Ok(Detached {
            vhost,
            queues: queues().count() as u64,
            messages: queues().map(|it| it.messages.len()).sum(),
        })
    };
    data_dir.hosts_listed_in(directory.as_ref())?.into_iter().map(detach_host).collect()
}

/// Returns what all its batches add up to.
pub fn detach(data_dir: &DataDir, path: &str) -> Result<StoredState, Error> {
    let disk = data_dir.disk(path)?;
    // How much history to keep is for the next start to say, which knows the settings.
    let (must_exist, history) = (true, History::within(u64::MAX));
    replica::detach(disk.clone(), &Options { must_exist, history, ..DataDir::journal_options() })?;
    Ok(check(disk, |_, _| ())?.state.unwrap_or_default())
}
