//! MQOPEN, MQSUB, MQCLOSE and MQINQ.

use super::ending::call;
use super::memory::{Copied, Pointer};
use crate::abi::*;
use crate::connections;
use crate::manager::{Naming, Resolved, Subscribing};
use crate::reason::Result;

const MAX_SELECTORS: i32 = 256;

#[unsafe(no_mangle)]
extern "C" fn MQOPEN(
    hconn: i32,
    od: Pointer<MQOD>,
    options: i32,
    hobj: Pointer<i32>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQOPEN", completion, reason, || {
        connections::with(hconn, |manager| {
            let hobj = hobj.one("Hobj", MQRC_HOBJ_ERROR)?;
            hobj.set(MQHO_UNUSABLE_HOBJ);
            let mut od = od.read(MQRC_OD_ERROR)?;
            let (handle, resolved) = manager.open(&naming_of(&od)?, options)?;
            hobj.set(handle);
            report(&mut od, &resolved);
            Ok(None)
        })
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQSUB(
    hconn: i32,
    sd: Pointer<MQSD>,
    hobj: Pointer<i32>,
    hsub: Pointer<i32>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQSUB", completion, reason, || {
        connections::with(hconn, |manager| {
            let (hobj, hsub) =
                (hobj.one("Hobj", MQRC_HOBJ_ERROR)?, hsub.one("Hsub", MQRC_HOBJ_ERROR)?);
            hsub.set(MQHO_UNUSABLE_HOBJ);
            let mut copy = sd.read(MQRC_SD_ERROR)?;
            let sd = &copy.fields;
            let subscribed = manager.subscribe(&Subscribing {
                sd,
                name: copy.text(&sd.SubName, "SubName", MQRC_SUB_NAME_ERROR)?,
                topic: copy.text(&sd.ObjectString, "ObjectString", MQRC_OBJECT_STRING_ERROR)?,
                selector: copy.text(
                    &sd.SelectionString,
                    "SelectionString",
                    MQRC_SELECTION_STRING_ERROR,
                )?,
            })?;
            hobj.set(subscribed.queue);
            hsub.set(subscribed.subscription);
            copy.fields.ResObjectString = copy.with_text(sd.ResObjectString, &subscribed.topic);
            copy.write_back();
            Ok(None)
        })
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQCLOSE(
    hconn: i32,
    hobj: Pointer<i32>,
    options: i32,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQCLOSE", completion, reason, || {
        connections::with(hconn, |manager| {
            let hobj = hobj.one("Hobj", MQRC_HOBJ_ERROR)?;
            let warning = manager.close(hobj.get(), options)?;
            hobj.set(MQHO_UNUSABLE_HOBJ);
            Ok(warning)
        })
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQINQ(
    hconn: i32,
    hobj: i32,
    selector_count: i32,
    selectors: Pointer<i32>,
    integer_count: i32,
    integers: Pointer<i32>,
    text_length: i32,
    text: Pointer<u8>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQINQ", completion, reason, || {
        connections::with(hconn, |manager| {
            ensure!(
                selector_count <= MAX_SELECTORS,
                MQRC_SELECTOR_LIMIT_EXCEEDED,
                "there are more than {MAX_SELECTORS} selectors"
            );
            let selectors = selectors.array(
                selector_count,
                "Selectors",
                (MQRC_SELECTOR_ERROR, MQRC_SELECTOR_COUNT_ERROR),
            )?;
            let integers = integers.array(
                integer_count,
                "IntAttrs",
                (MQRC_INT_ATTRS_ARRAY_ERROR, MQRC_INT_ATTR_COUNT_ERROR),
            )?;
            let text = text.array(
                text_length,
                "CharAttrs",
                (MQRC_CHAR_ATTRS_ERROR, MQRC_CHAR_ATTR_LENGTH_ERROR),
            )?;

            let found = manager.inquire(hobj, &selectors.to_vec())?;
            integers.fill_from(&found.integers);
            text.fill_from(&found.text);
            let lacks = |code, needed: usize, room| {
                (needed > room).then(|| reason!(code, "it takes room for {needed}"))
            };
            Ok(lacks(MQRC_INT_ATTR_COUNT_TOO_SMALL, found.integers.len(), integers.len())
                .or(lacks(MQRC_CHAR_ATTRS_TOO_SHORT, found.text.len(), text.len())))
        })
    });
}

pub fn naming_of(copy: &Copied<MQOD>) -> Result<Naming> {
    let od = &copy.fields;
    ensure!(od.RecsPresent == 0, MQRC_RECS_PRESENT_ERROR, "distribution lists are not supported");
    Ok(Naming {
        kind: od.ObjectType,
        name: text_of(&od.ObjectName, "ObjectName", MQRC_OBJECT_NAME_ERROR)?.into(),
        queue_manager: text_of(&od.ObjectQMgrName, "ObjectQMgrName", MQRC_OD_ERROR)?.into(),
        dynamic_name: text_of(&od.DynamicQName, "DynamicQName", MQRC_DYNAMIC_Q_NAME_ERROR)?.into(),
        topic: copy.text(&od.ObjectString, "ObjectString", MQRC_OBJECT_STRING_ERROR)?,
        selector: copy.text(&od.SelectionString, "SelectionString", MQRC_SELECTION_STRING_ERROR)?,
    })
}

pub fn report(copy: &mut Copied<MQOD>, resolved: &Resolved) {
    copy.fields.ResObjectString = copy.with_text(copy.fields.ResObjectString, &resolved.long_name);
    let od = &mut copy.fields;
    (od.ResolvedQName, od.ResolvedQMgrName) = (resolved.queue, resolved.queue_manager);
    od.ResolvedType = od.ObjectType;
    if resolved.is_new {
        (od.ObjectName, od.ObjectQMgrName) = (resolved.queue, resolved.queue_manager);
    }
    copy.write_back();
}
