//! Scripted stories, each about one behaviour of the engine or the journal.

mod delivery;
mod disk_space;
mod durability;
mod format;
mod lifetime;
mod recovery;
mod scenario;
