//! MQCRTMH, MQDLTMH, MQSETMP, MQINQMP and MQDLTMP.

use super::ending::call;
use super::memory::Pointer;
use super::messages::buffer;
use crate::abi::*;
use crate::message::Charset;
use crate::properties::{self, values};
use crate::reason::Result;

const INQUIRY: i32 = MQIMPO_INQ_NEXT | MQIMPO_INQ_PROP_UNDER_CURSOR;

/// The attributes of every property.
const DESCRIPTOR: (i32, i32, i32) = (MQPD_SUPPORT_OPTIONAL, MQPD_NO_CONTEXT, MQCOPY_DEFAULT);

#[unsafe(no_mangle)]
extern "C" fn MQCRTMH(
    hconn: i32,
    cmho: Pointer<MQCMHO>,
    hmsg: Pointer<i64>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQCRTMH", completion, reason, || {
        let (cmho, hmsg) = (cmho.read(MQRC_CMHO_ERROR)?, hmsg.one("Hmsg", MQRC_HMSG_ERROR)?);
        let validation = MQCMHO_VALIDATE | MQCMHO_NO_VALIDATION;
        Options::new("MQCMHO_", cmho.fields.Options, validation)?.one_of(validation)?;
        if hconn != MQHC_UNASSOCIATED_HCONN {
            crate::connections::check(hconn)?;
        }
        hmsg.set(properties::create(hconn));
        Ok(None)
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQDLTMH(
    hconn: i32,
    hmsg: Pointer<i64>,
    dmho: Pointer<MQDMHO>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQDLTMH", completion, reason, || {
        let hmsg = hmsg.one("Hmsg", MQRC_HMSG_ERROR)?;
        Options::new("MQDMHO_", dmho.read(MQRC_DMHO_ERROR)?.fields.Options, 0)?;
        properties::delete(hconn, hmsg.get())?;
        hmsg.set(MQHM_UNUSABLE_HMSG.into());
        Ok(None)
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQSETMP(
    hconn: i32,
    hmsg: i64,
    smpo: Pointer<MQSMPO>,
    name: Pointer<MQCHARV>,
    pd: Pointer<MQPD>,
    kind: i32,
    length: i32,
    value: Pointer<u8>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQSETMP", completion, reason, || {
        let (smpo, pd) = (smpo.read(MQRC_SMPO_ERROR)?.fields, pd.read(MQRC_PD_ERROR)?.fields);
        Options::new("MQSMPO_", smpo.Options, 0)?;
        ensure!(
            (pd.Support, pd.Context, pd.CopyOptions) == DESCRIPTOR,
            MQRC_PD_ERROR,
            "only MQPD_DEFAULT is supported"
        );
        let charset = charset_of(smpo.ValueCCSID, smpo.ValueEncoding, MQRC_SMPO_ERROR)?;
        let bytes = match (kind, length) {
            (MQTYPE_STRING, MQVL_NULL_TERMINATED) => value.terminated(usize::MAX),
            _ => buffer(value, length)?.to_vec(),
        };
        let (name, value) = (read_name(name)?, values::read(kind, &bytes, charset)?);
        properties::with(hconn, hmsg, |handle| handle.set(&name, value)).map(|()| None)
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQINQMP(
    hconn: i32,
    hmsg: i64,
    impo: Pointer<MQIMPO>,
    name: Pointer<MQCHARV>,
    pd: Pointer<MQPD>,
    kind: Pointer<i32>,
    room: i32,
    value: Pointer<u8>,
    length: Pointer<i32>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQINQMP", completion, reason, || {
        let (mut impo, mut pd) = (impo.read(MQRC_IMPO_ERROR)?, pd.read(MQRC_PD_ERROR)?);
        let (kind, name) = (kind.one("Type", MQRC_PROPERTY_TYPE_ERROR)?, read_name(name)?);
        let (value, length) =
            (buffer(value, room)?, length.one("DataLength", MQRC_DATA_LENGTH_ERROR)?);
        let asked = impo.fields;
        let conversions = MQIMPO_CONVERT_TYPE | MQIMPO_CONVERT_VALUE;
        let options =
            Options::new("MQIMPO_", asked.Options, INQUIRY | conversions | MQIMPO_QUERY_LENGTH)?;
        let charset = match options.has(MQIMPO_CONVERT_VALUE) {
            true => charset_of(asked.RequestedCCSID, asked.RequestedEncoding, MQRC_IMPO_ERROR)?,
            false => Charset::Utf8,
        };
        let step = options.one_of(INQUIRY)?;
        let (found, property) = properties::with(hconn, hmsg, |handle| handle.find(&name, step))?;
        let wanted = if options.has(MQIMPO_CONVERT_TYPE) { kind.get() } else { MQTYPE_AS_SET };
        let (found_kind, bytes) = values::write(&property, wanted, charset)?;

        kind.set(found_kind);
        length.set(bytes.len() as i32);
        impo.fields.ReturnedName = impo.with_text(asked.ReturnedName, &found);
        (impo.fields.ReturnedEncoding, impo.fields.ReturnedCCSID) = (MQENC_NATIVE, charset.id());
        impo.write_back();
        (pd.fields.Support, pd.fields.Context, pd.fields.CopyOptions) = DESCRIPTOR;
        pd.write_back();
        let name_room = usize::try_from(asked.ReturnedName.VSBufSize).unwrap_or(0);
        ensure!(
            name_room == 0 || found.len() <= name_room,
            MQRC_PROPERTY_NAME_TOO_BIG,
            "the name has {} bytes",
            found.len()
        );
        if !options.has(MQIMPO_QUERY_LENGTH) {
            value.fill_from(&bytes);
            ensure!(
                bytes.len() <= value.len(),
                MQRC_PROPERTY_VALUE_TOO_BIG,
                "the value has {} bytes",
                bytes.len()
            );
        }
        Ok(None)
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQDLTMP(
    hconn: i32,
    hmsg: i64,
    dmpo: Pointer<MQDMPO>,
    name: Pointer<MQCHARV>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQDLTMP", completion, reason, || {
        Options::new("MQDMPO_", dmpo.read(MQRC_DMPO_ERROR)?.fields.Options, 0)?;
        let name = read_name(name)?;
        properties::with(hconn, hmsg, |handle| Ok(handle.remove(&name)))
    });
}

fn read_name(name: Pointer<MQCHARV>) -> Result<String> {
    let name = name.read_unnamed(MQRC_PROPERTY_NAME_ERROR)?;
    name.text(&name.fields, "the property's name", MQRC_PROPERTY_NAME_ERROR)
}

fn charset_of(ccsid: i32, encoding: i32, code: i32) -> Result<Charset> {
    ensure!(encoding == MQENC_NATIVE, code, "only MQENC_NATIVE is supported");
    Charset::of(ccsid).ok_or_else(|| reason!(code, "not supported: the character set {ccsid}"))
}
