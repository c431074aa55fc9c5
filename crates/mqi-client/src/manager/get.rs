//! MQGET.

use std::time::{Duration, Instant};

use waybill_model::Table;

use super::matching::{Criteria, token_of};
use super::object::{INPUT, Kind, Object};
use super::{Manager, now_millis};
use crate::abi::*;
use crate::amqp::{Delivery, LinkId, Session, Verdict};
use crate::message::{Message, convert, decode};
use crate::reason::{Result, Warning};

const SYNCPOINT: i32 = MQGMO_SYNCPOINT | MQGMO_SYNCPOINT_IF_PERSISTENT | MQGMO_NO_SYNCPOINT;
const BROWSING: i32 = MQGMO_BROWSE_FIRST | MQGMO_BROWSE_NEXT | MQGMO_BROWSE_MSG_UNDER_CURSOR;
const UNDER_CURSOR: i32 = MQGMO_MSG_UNDER_CURSOR | MQGMO_BROWSE_MSG_UNDER_CURSOR;
const PROPERTIES: i32 = MQGMO_NO_PROPERTIES | MQGMO_PROPERTIES_IN_HANDLE;
const OTHER: i32 = MQGMO_WAIT | MQGMO_ACCEPT_TRUNCATED_MSG | MQGMO_CONVERT;
/// These hold as things are: no message is in segments.
const MOOT: i32 = MQGMO_FAIL_IF_QUIESCING | MQGMO_COMPLETE_MSG | MQGMO_ALL_SEGMENTS_AVAILABLE;

pub struct Got {
    /// All of it, however much fits the buffer.
    pub body: Vec<u8>,
    pub properties: Table,
    pub warning: Warning,
}

pub struct Found {
    pub delivery: Delivery,
    pub message: Message,
}

impl Manager {
    pub fn get(
        &mut self,
        handle: i32,
        md: &mut MQMD,
        gmo: &mut MQGMO,
        room_bytes: usize,
    ) -> Result<Got> {
        let (session, object) = (&mut self.session, self.objects.get(handle)?);
        let options = check_options(gmo, object)?;
        object.context = None;
        let found = object.find(options, md, gmo, session);
        let Found { delivery, mut message } =
            found.map_err(|it| it.recoded(MQRC_UNKNOWN_OBJECT_NAME, MQRC_Q_DELETED))?;

        let unconverted = options.has(MQGMO_CONVERT).then(|| convert(&mut message, md)).flatten();
        let size_bytes = message.body.len();
        let truncation = (size_bytes > room_bytes).then(|| {
            let is_accepted = options.has(MQGMO_ACCEPT_TRUNCATED_MSG);
            let code =
                if is_accepted { MQRC_TRUNCATED_MSG_ACCEPTED } else { MQRC_TRUNCATED_MSG_FAILED };
            reason!(code, "the message has {size_bytes} bytes, and the buffer {room_bytes}")
        });
        let stays = truncation.as_ref().is_some_and(|it| it.code == MQRC_TRUNCATED_MSG_FAILED);
        let is_persistent = message.md.Persistence == MQPER_PERSISTENT;

        if options.has(MQGMO_BROWSE_MSG_UNDER_CURSOR) {
            // The cursor is where it should be.
        } else if options.has(BROWSING) && stays {
            object.cursor.stay_before(&message.md, delivery.own_id);
        } else if options.has(BROWSING) {
            object.cursor.move_to(delivery.own_id);
        } else if stays {
            session.settle(&delivery, Verdict::Untouched)?;
            object.too_long = delivery.own_id.map(|own_id| (message.md, own_id, delivery.link));
        } else {
            if options.has(MQGMO_SYNCPOINT)
                || (is_persistent && options.has(MQGMO_SYNCPOINT_IF_PERSISTENT))
            {
                session.take_in_transaction(&delivery)?;
                object.join_unit();
            } else {
                session.settle(&delivery, Verdict::Taken)?;
            }
            object.context = Some(message.md);
        }

        *md = MQMD { StrucId: md.StrucId, Version: md.Version, ..message.md };
        if !trimmed(&md.ReplyToQ).is_empty() && trimmed(&md.ReplyToQMgr).is_empty() {
            md.ReplyToQMgr = padded(&self.identity.queue_manager);
        }
        *gmo = MQGMO {
            ResolvedQName: object.queue_name(),
            GroupStatus: group_status(md.MsgFlags) as u8,
            SegmentStatus: MQSS_NOT_A_SEGMENT as u8,
            Segmentation: if md.MsgFlags & MQMF_SEGMENTATION_ALLOWED == 0 {
                MQSEG_INHIBITED
            } else {
                MQSEG_ALLOWED
            } as u8,
            MsgToken: token_of(delivery.own_id),
            ReturnedLength: size_bytes.min(room_bytes) as i32,
            ..*gmo
        };
        Ok(Got {
            body: message.body,
            properties: message.properties,
            warning: truncation.or(unconverted),
        })
    }
}

fn check_options(gmo: &MQGMO, object: &Object) -> Result<Options> {
    let options = Options::new(
        "MQGMO_",
        gmo.Options,
        SYNCPOINT | BROWSING | UNDER_CURSOR | PROPERTIES | OTHER | MOOT,
    )?;
    for rivals in [
        SYNCPOINT,
        PROPERTIES,
        BROWSING | UNDER_CURSOR,
        BROWSING | (SYNCPOINT & !MQGMO_NO_SYNCPOINT),
    ] {
        options.one_of(rivals)?;
    }
    ensure!(
        !matches!(object.kind, Kind::Subscription { .. }),
        MQRC_HOBJ_ERROR,
        "it is a subscription's handle, and not its queue's"
    );
    ensure!(
        !options.has(BROWSING | UNDER_CURSOR) || object.is_open_for(MQOO_BROWSE),
        MQRC_NOT_OPEN_FOR_BROWSE,
        "it is not open with MQOO_BROWSE"
    );
    ensure!(
        options.has(BROWSING) || object.is_open_for(INPUT),
        MQRC_NOT_OPEN_FOR_INPUT,
        "it is not open with an MQOO_INPUT_*"
    );
    Ok(options)
}

/// `None` for no limit.
fn deadline_of(options: Options, gmo: &MQGMO) -> Result<Option<Instant>> {
    match (options.has(MQGMO_WAIT), gmo.WaitInterval) {
        (false, _) => Ok(Some(Instant::now())),
        (true, MQWI_UNLIMITED) => Ok(None),
        (true, millis @ 0..) => Ok(Some(Instant::now() + Duration::from_millis(millis as u64))),
        (true, millis) => Err(reason!(MQRC_WAIT_INTERVAL_ERROR, "WaitInterval is {millis}")),
    }
}

fn group_status(flags: i32) -> i32 {
    match (flags & MQMF_LAST_MSG_IN_GROUP, flags & MQMF_MSG_IN_GROUP) {
        (0, 0) => MQGS_NOT_IN_GROUP,
        (0, _) => MQGS_MSG_IN_GROUP,
        _ => MQGS_LAST_MSG_IN_GROUP,
    }
}

impl Object {
    /// Unless it is browsed, it is ours until it is settled.
    fn find(
        &mut self,
        options: Options,
        md: &MQMD,
        gmo: &MQGMO,
        session: &mut Session,
    ) -> Result<Found> {
        if options.has(UNDER_CURSOR) {
            let found = match self.cursor.under {
                Some(own_id) if options.has(BROWSING) => self.browse_one(own_id, session)?,
                Some(own_id) => {
                    self.take_first(&Criteria::only(own_id), Some(Instant::now()), session)?
                }
                None => None,
            };
            return found.ok_or_else(|| {
                reason!(MQRC_NO_MSG_UNDER_CURSOR, "the cursor is on no message that can be got")
            });
        }
        let (criteria, deadline) = (Criteria::of(md, gmo)?, deadline_of(options, gmo)?);
        if options.has(MQGMO_BROWSE_FIRST) {
            self.cursor.rewind(session)?;
        }
        let found = match options.has(BROWSING) {
            true => self.browse_next(&criteria, deadline, session)?,
            false => self.take_first(&criteria, deadline, session)?,
        };
        found.ok_or_else(|| match criteria.condition() {
            any if any.is_empty() => reason!(MQRC_NO_MSG_AVAILABLE, "no message is waiting"),
            condition => reason!(MQRC_NO_MSG_AVAILABLE, "no message is waiting with {condition}"),
        })
    }

    fn take_first(
        &mut self,
        criteria: &Criteria,
        deadline: Option<Instant>,
        session: &mut Session,
    ) -> Result<Option<Found>> {
        let (condition, too_long) = (criteria.condition(), self.too_long.take());
        let is_managed = matches!(self.kind, Kind::ManagedQueue { .. });
        ensure!(
            !is_managed || self.receiver.is_some(),
            MQRC_Q_DELETED,
            "its subscription has ended"
        );

        // A program that comes back with more room has that message's ids in its descriptor. No
        // other link could have it from a subscription, or from a group that this one holds.
        if let Some((md, own_id, link)) = too_long.filter(|_| !condition.is_empty())
            && criteria.are_met_by(&md, own_id)
        {
            match Found::on(link, Some(Instant::now()), session)? {
                Some(found) if found.delivery.own_id == Some(own_id) => return Ok(Some(found)),
                Some(other) => session.settle(&other.delivery, Verdict::Untouched)?,
                None => {}
            }
            if is_managed {
                return Ok(None);
            }
        }
        ensure!(
            !is_managed || condition.is_empty(),
            MQRC_MATCH_OPTIONS_ERROR,
            "a subscription's queue cannot match on ids; clear MsgId and CorrelId"
        );
        Found::on(self.receiver_for(&condition, session)?, deadline, session)
    }
}

impl Found {
    pub fn on(
        link: LinkId,
        deadline: Option<Instant>,
        session: &mut Session,
    ) -> Result<Option<Self>> {
        Ok(session.receive(link, deadline)?.map(|mut delivery| {
            let message =
                decode(&std::mem::take(&mut delivery.payload), delivery.own_id, now_millis());
            Self { delivery, message }
        }))
    }
}
