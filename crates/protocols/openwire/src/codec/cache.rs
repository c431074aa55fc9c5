//! The marshalling cache. Each direction has its own, and the sender chooses the entries.

use std::any::Any;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::field::write_nested;
use super::{Cached, DecodeError, Field, MAX_CACHE_BYTES, Nested, Reader, Structure, Writer};

/// A sender needs no table of its own to find an entry: that is given by its hash.
const SENT_ENTRIES: u16 = 127;
/// Java's number for an entry that its cache had no room for.
const NOT_KEPT: i16 = -1;

pub type Entry = Arc<dyn Named>;

#[derive(Default)]
pub struct Cache {
    entries: Vec<Option<Entry>>,
    /// Only of what has been read. What is written has few entries.
    size_bytes: usize,
}

/// Something that a cache can hold.
pub trait Named: Any + Send + Sync {
    /// Of all the names that it keeps in memory.
    fn name_bytes(&self) -> usize;
}

pub trait Cacheable: for<'a> Structure<'a> + Named + Eq + Hash {
    fn to_entry(this: &Arc<Self>) -> Entry {
        this.clone()
    }

    fn of_entry(entry: &Entry) -> Option<Arc<Self>> {
        (entry.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }
}

impl dyn Named {
    #[inline]
    pub fn downcast_ref<T: Named>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

impl Cache {
    fn keep(&mut self, index: usize, entry: Option<Entry>) -> Result<(), DecodeError> {
        let size_of = |entry: &Option<Entry>| entry.as_ref().map_or(0, |it| it.name_bytes());
        self.size_bytes += size_of(&entry);
        self.size_bytes -= size_of(&std::mem::replace(self.slot(index), entry));
        if self.size_bytes > MAX_CACHE_BYTES { Err(DecodeError::CacheTooLarge) } else { Ok(()) }
    }

    #[inline]
    fn slot(&mut self, index: usize) -> &mut Option<Entry> {
        if self.entries.len() <= index {
            self.entries.resize(index + 1, None);
        }
        &mut self.entries[index]
    }
}

impl<T: Cacheable> Field<'_> for Cached<T> {
    #[inline]
    fn read(from: &mut Reader<'_, '_>) -> Result<Self, DecodeError> {
        if from.dialect.cache_size == 0 {
            return Ok(Nested::read(from)?.map(Arc::new));
        }
        let (is_new, number) = (from.flag()?, i16::read(from)?);
        let missing = || DecodeError::NotCached(number);
        let index = u16::try_from(number).ok().filter(|index| *index < from.dialect.cache_size);
        let index = index.map(usize::from).ok_or_else(missing);
        if !is_new {
            let entry = from.cache.slot(index?).as_ref();
            return entry.map(|entry| T::of_entry(entry).ok_or_else(missing)).transpose();
        }
        let value = Nested::read(from)?.map(Arc::new);
        if number != NOT_KEPT {
            from.cache.keep(index?, value.as_ref().map(T::to_entry))?;
        }
        Ok(value)
    }

    #[inline]
    fn write(&self, to: &mut Writer<'_>) {
        if to.dialect.cache_size == 0 {
            return write_nested(self.as_deref(), to);
        }
        let entries = u64::from(to.dialect.cache_size.min(SENT_ENTRIES));
        let index = self.as_ref().map_or(0, |value| FxBuildHasher.hash_one(value) % entries);
        let slot = to.cache.slot(index as usize);
        let is_new = match (self, &*slot) {
            (None, None) => false,
            (Some(value), Some(entry)) => entry.downcast_ref() != Some(&**value),
            _ => true,
        };
        if is_new {
            *slot = self.as_ref().map(T::to_entry);
        }
        to.flag(is_new);
        (index as i16).write(to);
        if is_new {
            write_nested(self.as_deref(), to);
        }
    }
}
