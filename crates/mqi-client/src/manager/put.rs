//! MQPUT and MQPUT1.

use waybill_model::Table;

use super::object::{Kind, Object};
use super::open::CONTEXT as OPEN_CONTEXT;
use super::stamp;
use super::{Manager, Naming, Resolved, now_millis};
use crate::abi::*;
use crate::message::{encode, ids};
use crate::reason::{Result, Warning};

const SYNCPOINT: i32 = MQPMO_SYNCPOINT | MQPMO_NO_SYNCPOINT;
const CONTEXT: i32 = MQPMO_NO_CONTEXT
    | MQPMO_DEFAULT_CONTEXT
    | MQPMO_PASS_IDENTITY_CONTEXT
    | MQPMO_PASS_ALL_CONTEXT
    | MQPMO_SET_IDENTITY_CONTEXT
    | MQPMO_SET_ALL_CONTEXT;
const IDS: i32 = MQPMO_NEW_MSG_ID | MQPMO_NEW_CORREL_ID | MQPMO_LOGICAL_ORDER;
/// These hold as things are. A put may always wait for its answer, and here it does.
const MOOT: i32 = MQPMO_FAIL_IF_QUIESCING
    | MQPMO_SYNC_RESPONSE
    | MQPMO_ASYNC_RESPONSE
    | MQPMO_RESOLVE_LOCAL_Q
    | MQPMO_SCOPE_QMGR;

pub struct Put<'a> {
    pub md: &'a mut MQMD,
    pub pmo: &'a mut MQPMO,
    pub body: &'a [u8],
    pub properties: Table,
}

impl Manager {
    pub fn put(
        &mut self,
        handle: i32,
        Put { md, pmo, body, properties }: Put<'_>,
    ) -> Result<Warning> {
        let options = Options::new("MQPMO_", pmo.Options, SYNCPOINT | CONTEXT | IDS | MOOT)?;
        let is_in_unit = options.one_of(SYNCPOINT)? == MQPMO_SYNCPOINT;
        ensure!(
            pmo.RecsPresent == 0,
            MQRC_RECS_PRESENT_ERROR,
            "distribution lists are not supported"
        );
        let &mut Object { kind, sender: link, .. } = self.objects.get(handle)?;
        let is_for_nobody = kind == Kind::Topic && pmo.Version >= 3 && pmo.PubLevel < 1;
        ensure!(!is_for_nobody, MQRC_PMO_ERROR, "not supported: a PubLevel below 1");
        let link = link
            .ok_or_else(|| reason!(MQRC_NOT_OPEN_FOR_OUTPUT, "it is not open with MQOO_OUTPUT"))?;
        let warning = stamp::check(md)?;

        // The caller sees these fields too, so that it can match a reply.
        let (mut stamped, now_millis) = (*md, now_millis());
        self.set_context(&mut stamped, handle, options.one_of(CONTEXT)?, pmo.Context, now_millis)?;
        if options.has(MQPMO_NEW_MSG_ID) || md.MsgId == ids::NONE {
            stamped.MsgId = self.identity.new_id();
        }
        if options.has(MQPMO_NEW_CORREL_ID) {
            stamped.CorrelId = self.identity.new_id();
        }
        let object = self.objects.get(handle)?;
        let group = match options.has(MQPMO_LOGICAL_ORDER) {
            true => stamp::number_in_order(&mut stamped, object.group, &mut self.identity)?,
            false => {
                stamp::number_as_given(&mut stamped, &mut self.identity).map(|()| object.group)?
            }
        };

        let sent = stamp::without_defaults(stamped, kind, &self.identity);
        let payload = encode(&sent, properties, body, now_millis)?;
        let result = if is_in_unit {
            object.join_unit();
            self.session.send_in_transaction(link, &payload)
        } else {
            self.session.send(link, &payload)
        };
        result.map_err(|reason| reason.recoded(MQRC_UNKNOWN_OBJECT_NAME, MQRC_Q_DELETED))?;

        (*md, object.group) = (stamped, group);
        pmo.ResolvedQName = object.queue_name();
        pmo.ResolvedQMgrName = padded(&self.identity.queue_manager);
        (pmo.KnownDestCount, pmo.UnknownDestCount, pmo.InvalidDestCount) = (1, 0, 0);
        Ok(warning)
    }

    pub fn put_once(&mut self, naming: &Naming, put: Put<'_>) -> Result<(Warning, Resolved)> {
        ensure!(
            put.pmo.Options & MQPMO_LOGICAL_ORDER == 0,
            MQRC_OPTIONS_ERROR,
            "MQPMO_LOGICAL_ORDER needs a handle"
        );
        ensure!(!self.is_model(&naming.name), MQRC_Q_TYPE_ERROR, "it is a model queue");
        let (handle, resolved) = self.open(naming, MQOO_OUTPUT | OPEN_CONTEXT)?;
        let result = self.put(handle, put);
        // The put stands, whatever becomes of the connection now.
        let _ = self.close(handle, MQCO_NONE);
        Ok((result?, resolved))
    }

    fn set_context(
        &mut self,
        md: &mut MQMD,
        handle: i32,
        how: i32,
        source: i32,
        now_millis: u64,
    ) -> Result<()> {
        // Each of the options for opening allows those before it too.
        let all_set = MQOO_SET_ALL_CONTEXT;
        let needed = match how {
            MQPMO_PASS_IDENTITY_CONTEXT => Some((OPEN_CONTEXT, MQRC_NOT_OPEN_FOR_PASS_IDENT)),
            MQPMO_PASS_ALL_CONTEXT => {
                Some((MQOO_PASS_ALL_CONTEXT | all_set, MQRC_NOT_OPEN_FOR_PASS_ALL))
            }
            MQPMO_SET_IDENTITY_CONTEXT => {
                Some((MQOO_SET_IDENTITY_CONTEXT | all_set, MQRC_NOT_OPEN_FOR_SET_IDENT))
            }
            MQPMO_SET_ALL_CONTEXT => Some((all_set, MQRC_NOT_OPEN_FOR_SET_ALL)),
            _ => None,
        };
        if let Some((options, code)) = needed {
            ensure!(
                self.objects.get(handle)?.is_open_for(options),
                code,
                "it is not open for that context"
            );
        }
        let own = self.identity.context(now_millis);
        let (identity, origin) = match how {
            MQPMO_NO_CONTEXT => (stamp::no_context(), stamp::no_context()),
            MQPMO_PASS_IDENTITY_CONTEXT => (self.saved_context(source)?, own),
            MQPMO_PASS_ALL_CONTEXT => self.saved_context(source).map(|saved| (saved, saved))?,
            MQPMO_SET_IDENTITY_CONTEXT => (*md, own),
            MQPMO_SET_ALL_CONTEXT => (*md, *md),
            _ => (own, own),
        };
        stamp::set_context(md, &identity, &origin);
        Ok(())
    }

    fn saved_context(&mut self, handle: i32) -> Result<MQMD> {
        let source =
            self.objects.get(handle).ok().filter(|it| it.is_open_for(MQOO_SAVE_ALL_CONTEXT));
        let source = source.ok_or_else(|| {
            reason!(MQRC_CONTEXT_HANDLE_ERROR, "Context is not open with MQOO_SAVE_ALL_CONTEXT")
        })?;
        source.context.ok_or_else(|| {
            reason!(MQRC_CONTEXT_NOT_AVAILABLE, "the latest get on Context has taken no message")
        })
    }
}
