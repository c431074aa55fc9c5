//! MQPUT, MQPUT1 and MQGET.

use super::ending::call;
use super::memory::{Array, Pointer};
use super::objects::{naming_of, report};
use crate::abi::*;
use crate::manager::Put;
use crate::reason::{Result, Warning};
use crate::{connections, properties};

#[unsafe(no_mangle)]
extern "C" fn MQPUT(
    hconn: i32,
    hobj: i32,
    md: Pointer<MQMD>,
    pmo: Pointer<MQPMO>,
    length: i32,
    body: Pointer<u8>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQPUT", completion, reason, || {
        connections::with(hconn, |manager| {
            put_with(hconn, md, pmo, buffer(body, length)?, |put| manager.put(hobj, put))
        })
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQPUT1(
    hconn: i32,
    od: Pointer<MQOD>,
    md: Pointer<MQMD>,
    pmo: Pointer<MQPMO>,
    length: i32,
    body: Pointer<u8>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQPUT1", completion, reason, || {
        connections::with(hconn, |manager| {
            let mut od = od.read(MQRC_OD_ERROR)?;
            put_with(hconn, md, pmo, buffer(body, length)?, |put| {
                let (warning, resolved) = manager.put_once(&naming_of(&od)?, put)?;
                report(&mut od, &resolved);
                Ok(warning)
            })
        })
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQGET(
    hconn: i32,
    hobj: i32,
    md: Pointer<MQMD>,
    gmo: Pointer<MQGMO>,
    room: i32,
    body: Pointer<u8>,
    length: Pointer<i32>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQGET", completion, reason, || {
        connections::with(hconn, |manager| {
            let (mut md, mut gmo) = (md.read(MQRC_MD_ERROR)?, gmo.read(MQRC_GMO_ERROR)?);
            let (body, length) =
                (buffer(body, room)?, length.one("DataLength", MQRC_DATA_LENGTH_ERROR)?);
            let handle = properties::handle_to_fill(hconn, &gmo.fields)?;

            let got = manager.get(hobj, &mut md.fields, &mut gmo.fields, body.len())?;
            body.fill_from(&got.body);
            length.set(got.body.len().try_into().unwrap_or(i32::MAX));
            md.write_back();
            gmo.write_back();
            if let Some(handle) = handle {
                properties::replace(handle, got.properties);
            }
            Ok(got.warning)
        })
    });
}

pub fn buffer(start: Pointer<u8>, length: i32) -> Result<Array<u8>> {
    start.array(length, "the buffer", (MQRC_BUFFER_ERROR, MQRC_BUFFER_LENGTH_ERROR))
}

fn put_with(
    hconn: i32,
    md: Pointer<MQMD>,
    pmo: Pointer<MQPMO>,
    body: Array<u8>,
    put: impl FnOnce(Put<'_>) -> Result<Warning>,
) -> Result<Warning> {
    let (mut md, mut pmo) = (md.read(MQRC_MD_ERROR)?, pmo.read(MQRC_PMO_ERROR)?);
    let properties = properties::to_put(hconn, &pmo.fields)?;
    let warning =
        put(Put { md: &mut md.fields, pmo: &mut pmo.fields, body: &body.to_vec(), properties })?;
    md.write_back();
    pmo.write_back();
    Ok(warning)
}
