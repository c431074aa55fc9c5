//! What a put checks in a descriptor, and what it fills in.

use super::Identity;
use super::object::Kind;
use crate::abi::*;
use crate::message::ids::{self, Id};
use crate::message::{Charset, date_and_time};
use crate::reason::{Result, Warning};

pub const DEFAULT_PRIORITY: i32 = 0;
pub const MAX_PRIORITY: i32 = 9;
const MAX_NUMBER: i32 = 999_999_999;

const IN_GROUP: i32 = MQMF_MSG_IN_GROUP | MQMF_LAST_MSG_IN_GROUP;
/// These are for the program that gets the message to act on. The rest ask a queue manager for reports.
const CARRIED_REPORTS: i32 = ASKED_REPORTS
    | MQRO_PASS_MSG_ID
    | MQRO_PASS_CORREL_ID
    | MQRO_DISCARD_MSG
    | MQRO_PASS_DISCARD_AND_EXPIRY;
const ASKED_REPORTS: i32 = MQRO_PAN | MQRO_NAN | MQRO_EXCEPTION_WITH_FULL_DATA;

/// With the number of its latest message.
#[derive(Clone, Copy)]
pub struct Group(Id, i32);

pub fn check(md: &MQMD) -> Result<Warning> {
    let reports =
        Options::or_fail_with(MQRC_REPORT_OPTIONS_ERROR, "MQRO_", md.Report, CARRIED_REPORTS)?;
    Options::or_fail_with(
        MQRC_MSG_FLAGS_ERROR,
        "MQMF_",
        md.MsgFlags,
        IN_GROUP | MQMF_SEGMENTATION_ALLOWED,
    )?;
    let MQMD {
        MsgType: kind,
        Expiry: expiry,
        Feedback: feedback,
        Priority: priority,
        Persistence: persistence,
        ..
    } = *md;
    ensure!((1..=MAX_NUMBER).contains(&kind), MQRC_MSG_TYPE_ERROR, "MsgType is {kind}");
    ensure!(
        expiry == MQEI_UNLIMITED || (1..=MAX_NUMBER).contains(&expiry),
        MQRC_EXPIRY_ERROR,
        "Expiry is {expiry}"
    );
    ensure!((0..=MAX_NUMBER).contains(&feedback), MQRC_FEEDBACK_ERROR, "Feedback is {feedback}");
    ensure!(priority >= MQPRI_PRIORITY_AS_Q_DEF, MQRC_PRIORITY_ERROR, "Priority is {priority}");
    ensure!(
        (MQPER_NOT_PERSISTENT..=MQPER_PERSISTENCE_AS_Q_DEF).contains(&persistence),
        MQRC_PERSISTENCE_ERROR,
        "Persistence is {persistence}"
    );
    let wants_answer = kind == MQMT_REQUEST || reports.has(ASKED_REPORTS);
    ensure!(
        !wants_answer || !trimmed(&md.ReplyToQ).is_empty(),
        MQRC_MISSING_REPLY_TO_Q,
        "it asks for a reply or a report, and ReplyToQ is blank"
    );
    Ok((priority > MAX_PRIORITY)
        .then(|| reason!(MQRC_PRIORITY_EXCEEDS_MAXIMUM, "Priority is {priority}")))
}

/// For `MQPMO_LOGICAL_ORDER`. Returns the group that is open afterwards.
pub fn number_in_order(
    md: &mut MQMD,
    open: Option<Group>,
    identity: &mut Identity,
) -> Result<Option<Group>> {
    ensure!(md.Version >= 2, MQRC_WRONG_MD_VERSION, "MQPMO_LOGICAL_ORDER needs MQMD_VERSION_2");
    let is_in_group = md.MsgFlags & IN_GROUP != 0;
    ensure!(
        is_in_group || open.is_none(),
        MQRC_INCOMPLETE_GROUP,
        "a group has had no last message"
    );
    (md.GroupId, md.MsgSeqNumber) =
        open.map_or((ids::NONE, 1), |Group(id, latest)| (id, latest + 1));
    number_as_given(md, identity)?;
    let goes_on = is_in_group && md.MsgFlags & MQMF_LAST_MSG_IN_GROUP == 0;
    Ok(goes_on.then_some(Group(md.GroupId, md.MsgSeqNumber)))
}

pub fn number_as_given(md: &mut MQMD, identity: &mut Identity) -> Result<()> {
    md.Offset = 0;
    if md.MsgFlags & IN_GROUP == 0 {
        (md.GroupId, md.MsgSeqNumber) = (ids::NONE, 1);
    } else if md.GroupId == ids::NONE {
        md.GroupId = identity.new_id();
    }
    let number = md.MsgSeqNumber;
    ensure!(
        (1..=MAX_NUMBER).contains(&number),
        MQRC_MSG_SEQ_NUMBER_ERROR,
        "MsgSeqNumber is {number}"
    );
    Ok(())
}

/// As it is sent. The caller's keeps its defaults, for its next put.
pub fn without_defaults(mut md: MQMD, kind: Kind, identity: &Identity) -> MQMD {
    if md.Persistence == MQPER_PERSISTENCE_AS_Q_DEF {
        md.Persistence = kind.default_persistence();
    }
    if md.MsgFlags & MQMF_LAST_MSG_IN_GROUP != 0 {
        md.MsgFlags |= MQMF_MSG_IN_GROUP;
    }
    // Each program may know this broker by another name, so a getter fills in its own.
    if trimmed(&md.ReplyToQMgr) == identity.queue_manager.as_bytes() {
        md.ReplyToQMgr = padded("");
    }
    MQMD {
        Priority: if md.Priority == MQPRI_PRIORITY_AS_Q_DEF {
            DEFAULT_PRIORITY
        } else {
            md.Priority
        },
        CodedCharSetId: Charset::resolve(md.CodedCharSetId),
        Format: padded(trimmed(&md.Format)),
        ..md
    }
}

pub fn no_context() -> MQMD {
    MQMD {
        UserIdentifier: padded(""),
        ApplIdentityData: padded(""),
        PutApplType: MQAT_NO_CONTEXT,
        PutApplName: padded(""),
        PutDate: padded(""),
        PutTime: padded(""),
        ApplOriginData: padded(""),
        ..MQMD::ZERO
    }
}

pub fn set_context(md: &mut MQMD, identity: &MQMD, origin: &MQMD) {
    *md = MQMD {
        UserIdentifier: identity.UserIdentifier,
        AccountingToken: identity.AccountingToken,
        ApplIdentityData: identity.ApplIdentityData,
        PutApplType: origin.PutApplType,
        PutApplName: origin.PutApplName,
        PutDate: origin.PutDate,
        PutTime: origin.PutTime,
        ApplOriginData: origin.ApplOriginData,
        ..*md
    };
}

impl Identity {
    pub fn context(&self, now_millis: u64) -> MQMD {
        let (date, time) = date_and_time(now_millis);
        MQMD {
            UserIdentifier: padded(&self.user),
            PutApplType: MQAT_UNIX,
            PutApplName: padded(&self.program),
            PutDate: date,
            PutTime: time,
            ..no_context()
        }
    }
}

impl Kind {
    pub fn default_persistence(self) -> i32 {
        if self == Self::Queue(MQQDT_TEMPORARY_DYNAMIC) {
            MQPER_NOT_PERSISTENT
        } else {
            MQPER_PERSISTENT
        }
    }
}
