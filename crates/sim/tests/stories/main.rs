//! Scripted stories, each about one behaviour of the engine, the journal or a cluster.

mod cluster;
mod credit;
mod dead_letters;
mod delivery;
mod disk_space;
mod durability;
mod every_record;
mod format;
mod history;
mod later_records;
mod lifetime;
mod moves;
mod policies;
mod recovery;
mod runs;
mod scenario;
mod shared_transactions;
mod shorthand;
mod stream_records;
mod streams;
mod transactions;
mod two_phase_commit;
