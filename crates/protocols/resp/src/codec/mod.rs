//! RESP, as a server needs it: flat commands in, and replies of either version out.

mod arguments;
mod inline;
mod reader;
mod writer;

pub use self::arguments::{Arguments, integer};
pub use self::reader::{Bounds, Reader, Request};
pub use self::writer::{Version, Writer};
