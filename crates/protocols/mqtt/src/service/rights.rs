//! What the engine's own checks cannot see: a session and a will outlast the connection that was
//! allowed to make them.

use waybill_model::service::{Caller, Desk};
use waybill_model::{Error, Message, QueueSpec, Request, is_reserved};

use super::{MqttService, SessionId};
use crate::address::Source;
use crate::codec::{Fault, Reason};

impl MqttService {
    /// Asked before anything is touched, so that a refused client disturbs nobody.
    pub(super) fn check_may_attach(
        &self,
        caller: Caller,
        client: &str,
        will: Option<&Message>,
        desk: &mut dyn Desk,
    ) -> Result<(), Fault> {
        let session = self.by_client.get(client).map(|id| &self.sessions[id]);
        if session.is_some_and(|session| !desk.may_act_for(caller, &session.user)) {
            return Err(Reason::NotAuthorized.because("the client id is in use by another user"));
        }
        Ok(will.map_or(Ok(()), |will| check_will(caller, will, desk))?)
    }

    /// What waits in the session's queue for these alone is then not wanted, and is not sent.
    pub(super) fn drop_forbidden_subscriptions(
        &mut self,
        caller: Caller,
        id: SessionId,
        desk: &mut dyn Desk,
    ) {
        if has_all_rights(caller, desk) {
            return;
        }
        let is_forbidden = |filter: &&str| match Source::of(filter) {
            Ok(Source::Topics(filter) | Source::Group { filter, .. }) => {
                desk.check_may_subscribe(caller, &filter).is_err()
            }
            // A queue's consumer is made anew for each connection, and is checked then.
            Ok(Source::Queue(_)) | Err(_) => false,
        };
        let filters = self.sessions[&id].subscriptions.keys().map(|filter| &**filter);
        for filter in filters.filter(is_forbidden).map(str::to_owned).collect::<Vec<_>>() {
            // It fails only if the queue has been deleted, and the binding with it.
            let _ = self.unsubscribe(caller, id, &[filter], desk);
        }
    }

    pub(super) fn drop_forbidden_will(
        &mut self,
        caller: Caller,
        id: SessionId,
        desk: &mut dyn Desk,
    ) {
        if self
            .wills
            .get(&id)
            .is_some_and(|will| desk.check_may_publish(caller, &will.message).is_err())
        {
            self.drop_will(id, desk);
        }
    }
}

/// The broker publishes a will, and would make its queue without asking. So that is made now.
fn check_will(caller: Caller, will: &Message, desk: &mut dyn Desk) -> Result<(), Error> {
    desk.check_may_publish(caller, will)?;
    let name = String::from_utf8_lossy(will.routing_key());
    if !will.exchange().is_empty() || is_reserved(&name) || has_all_rights(caller, desk) {
        return Ok(());
    }
    let spec = QueueSpec { name: name.into(), durable: true, ..QueueSpec::default() };
    match desk.request(caller, Request::EnsureQueue(spec)) {
        Ok(_) | Err(Error::Locked(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

/// No user has the empty name.
fn has_all_rights(caller: Caller, desk: &dyn Desk) -> bool {
    desk.may_act_for(caller, "")
}
