//! Small files that hold one value, and are replaced whole.

use serde::Serialize;
use serde::de::DeserializeOwned;
use waybill_model::LogIndex;

use crate::Error;
use crate::disk::Directory;
use crate::format::{FileHeader, Frame, HEADER_BYTES, Kind, Salt, append_serialized};
use crate::segment::replace_file;

pub fn write(
    directory: &Directory,
    salt: Salt,
    name: &str,
    value: &impl Serialize,
) -> Result<(), Error> {
    let mut bytes = vec![0; HEADER_BYTES];
    append_serialized(&mut bytes, salt, Kind::Note, value);
    let size_bytes = bytes.len() as u64;
    let header = FileHeader { salt, size_bytes, index_offset: 0, follows: LogIndex(0) };
    bytes[..HEADER_BYTES].copy_from_slice(&header.encode());
    replace_file(directory, salt, name, &bytes)
}

pub fn exists(directory: &Directory, name: &str) -> Result<bool, Error> {
    Ok(directory.list()?.iter().any(|listed| listed == name))
}

pub fn read<T: DeserializeOwned>(directory: &Directory, name: &str) -> Result<Option<T>, Error> {
    if !exists(directory, name)? {
        return Ok(None);
    }
    let (file, offset) = (directory.open(name)?, HEADER_BYTES as u64);
    let (header, bytes) = (FileHeader::read(&file)?, file.read_all()?);
    let frame = Frame::decode(&bytes[HEADER_BYTES..], header.salt);
    let frame = frame.ok_or_else(|| file.damaged(offset, "a record cannot be read"))?;
    frame.deserialize().ok_or_else(|| file.unknown_record(offset)).map(Some)
}

pub fn remove(directory: &Directory, name: &str) -> Result<(), Error> {
    directory.remove(name)?;
    directory.sync()
}
