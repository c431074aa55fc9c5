//! The real host and journal on a simulated disk. Internal to Waybill.
//!
//! [`simulate`] lets a seed choose the settings, the clients' commands, the order of the server's
//! steps and the faults. It checks all that the clients see against a reference model.

mod disk;
mod format;
mod process;
mod reference;
mod run;
mod tally;

pub use self::disk::{Fault, Folder, Machine};
pub use self::format::{COLOR, FORMAT, FORMATS};
pub use self::process::{Exit, Process, Step};
pub use self::run::{Failure, PlantedBug, Summary, simulate, simulate_with};
pub use self::tally::{Reached, Tally};
