//! One directory's names: as the cache has them, and as the device has them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use super::contents::Contents;

#[derive(Clone, Default)]
pub struct Inode(Arc<Mutex<Contents>>);

impl Inode {
    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().expect("a panic ends the run")
    }
}

/// A creation, a removal, or both at once, which is a rename.
pub struct Edit {
    pub unlink: Option<String>,
    pub link: Option<(String, Inode)>,
}

impl Edit {
    fn apply(&self, names: &mut BTreeMap<String, Inode>) {
        if let Some(name) = &self.unlink {
            names.remove(name);
        }
        names.extend(self.link.clone());
    }
}

#[derive(Default)]
pub struct Names {
    pub cached: BTreeMap<String, Inode>,
    stored: BTreeMap<String, Inode>,
    unsynced: Vec<Edit>,
}

impl Names {
    pub fn edit(&mut self, edit: Edit) {
        edit.apply(&mut self.cached);
        self.unsynced.push(edit);
    }

    /// Sets or removes one file durably, and leaves what is unsynced about the others.
    pub fn overrule(&mut self, name: &str, bytes: Option<Vec<u8>>) {
        let inode = bytes.map(|bytes| Inode(Arc::new(Mutex::new(Contents::durable(bytes)))));
        let edit = Edit { unlink: Some(name.into()), link: inode.map(|i| (name.into(), i)) };
        edit.apply(&mut self.stored);
        self.unsynced.retain(|edit| edit.link.as_ref().is_none_or(|link| link.0 != name));
        edit.apply(&mut self.cached);
    }

    pub fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|edit| edit.apply(&mut self.stored));
    }

    pub fn cut_power(&mut self, random: &mut Rng) {
        self.unsynced.retain(|_| random.bool());
        self.sync();
        self.cached.clone_from(&self.stored);
        self.cached.values().for_each(|inode| inode.lock().cut_power(random));
    }
}
