//! From one life of a replica to the next: its files are changed, and opened again.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;
use waybill_cluster::{CopyOrder, Rebirth};
use waybill_journal::replica::{self, Opened};
use waybill_journal::{Disk, Error, Options, check};

use super::{Event, Group};
use crate::cluster::Site;
use crate::virtual_host::post;
use crate::{clock, off_runtime};

const FULL_DISK_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Files {
    pub disk: Arc<dyn Disk>,
    pub spill: Arc<dyn Disk>,
    pub options: Options,
}

/// What is done to the files in between.
pub enum Surgery {
    None,
    Rebirth(Rebirth),
    /// A single node's journal is read through first, while it can still be salvaged as one.
    Share(Rebirth),
    Install(CopyOrder, oneshot::Sender<bool>),
}

/// No thread may be at the files. The group hears the outcome, unless it has been ended meanwhile.
pub async fn pass(site: Arc<Site>, group: Arc<Group>, files: Files, mut surgery: Surgery) {
    while site.groups.get(&group.name).is_some() {
        let files = files.clone();
        let opened;
        (opened, surgery) = off_runtime(move || (surgery.reopen(files), surgery)).await;
        match opened {
            Ok(opened) => return post(&group.events, Event::Opened(Box::new(opened))),
            Err(error) if error.is_disk_full() => sleep(FULL_DISK_PAUSE).await,
            Err(error) => return post(&site.grounds.failures, error.into()),
        }
    }
}

impl Files {
    pub fn is_spill(&self, path: &str) -> bool {
        !Arc::ptr_eq(&self.disk, &self.spill) && path.starts_with(&self.spill.path_of(""))
    }
}

impl Surgery {
    fn reopen(&mut self, Files { disk, spill, options }: Files) -> Result<Opened, Error> {
        let seeded = || Options { seed: clock::random(), ..options.clone() };
        self.perform(disk.clone(), &seeded())?;
        replica::open(disk, spill, &seeded())
    }

    /// Only giving up is tried again after a full disk. The others are asked for again if they matter.
    fn perform(&mut self, disk: Arc<dyn Disk>, options: &Options) -> Result<(), Error> {
        match std::mem::replace(self, Self::None) {
            Self::None => Ok(()),
            Self::Share(rebirth) => match check(disk.clone(), |_, _| ())?.damage.into_iter().next()
            {
                Some(damage) => Err(Error::Damaged(damage)),
                None => Self::Rebirth(rebirth).perform(disk, options),
            },
            Self::Rebirth(Rebirth::Found { id, membership }) => {
                replica::found(disk, options, id, membership)
            }
            again @ Self::Rebirth(Rebirth::Disown) => {
                replica::disown(disk, options.seed).inspect_err(|_| *self = again)
            }
            Self::Install(order, answer) => {
                let _ =
                    answer.send(replica::install(disk, order.lineage, order.term, options.seed)?);
                Ok(())
            }
        }
    }
}
