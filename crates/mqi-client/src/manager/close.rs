//! MQCLOSE.

use waybill_amqp10::extensions::{DELETE, DELETE_IF_EMPTY, EXISTING};

use super::Manager;
use super::object::{Kind, Object};
use crate::abi::*;
use crate::reason::{Result, Warning};

const DELETION: i32 = MQCO_DELETE | MQCO_DELETE_PURGE;
const SUBSCRIPTION: i32 = MQCO_KEEP_SUB | MQCO_REMOVE_SUB;

impl Manager {
    /// If it fails, the handle is still open.
    pub fn close(&mut self, handle: i32, options: i32) -> Result<Warning> {
        // Nothing is read ahead, so there is nothing for MQCO_QUIESCE to wait for.
        let options = Options::new("MQCO_", options, DELETION | SUBSCRIPTION | MQCO_QUIESCE)?;
        let fate = options.one_of(DELETION | SUBSCRIPTION)?;
        let object = self.objects.get(handle)?;
        let fitting = match object.kind {
            Kind::Queue(MQQDT_TEMPORARY_DYNAMIC | MQQDT_PERMANENT_DYNAMIC) => DELETION,
            Kind::Subscription { is_durable: true, .. } => SUBSCRIPTION,
            Kind::Subscription { .. } => MQCO_REMOVE_SUB,
            _ => 0,
        };
        ensure!(
            fate & !fitting == 0,
            MQRC_OPTION_NOT_VALID_FOR_TYPE,
            "not for this handle: {}",
            options.names(fate)
        );

        if fate != 0 && object.kind == Kind::Queue(MQQDT_PERMANENT_DYNAMIC) {
            ensure!(
                !object.is_in_unit(),
                MQRC_Q_NOT_EMPTY,
                "it has puts or gets that are not committed"
            );
            let address = object.address.clone();
            match self.delete_queue(&address, fate == MQCO_DELETE_PURGE) {
                Err(reason) if reason.code == MQRC_UNKNOWN_OBJECT_NAME => {}
                deleted => deleted?,
            }
        }

        let mut object = self.objects.take(handle)?;
        self.leave_subscription(&mut object, fate == MQCO_REMOVE_SUB)?;
        object.close_links(&mut self.session)?;
        Ok(object.group.map(|_| reason!(MQRC_INCOMPLETE_GROUP, "a group has had no last message")))
    }

    fn delete_queue(&mut self, address: &str, purges: bool) -> Result<()> {
        // To the broker a queue is empty even if a backout could still fill it again.
        let queue = self.describe(address)?.queue;
        ensure!(queue.in_flight == 0, MQRC_Q_NOT_EMPTY, "it has gets that are not committed");
        ensure!(purges || queue.ready == 0, MQRC_Q_NOT_EMPTY, "it has messages");
        let how = if purges { DELETE } else { DELETE_IF_EMPTY };
        let attached = self.session.attach_sender(address, &[EXISTING, how]);
        let (link, _) =
            attached.map_err(|it| it.recoded(MQRC_PERSISTENT_NOT_ALLOWED, MQRC_Q_NOT_EMPTY))?;
        self.session.close_link(link)
    }

    /// The link is the managed queue's, until that is closed.
    fn leave_subscription(&mut self, object: &mut Object, removes: bool) -> Result<()> {
        match object.kind {
            Kind::ManagedQueue { subscription } => match self.objects.get(subscription) {
                Ok(subscription) => subscription.receiver = object.receiver.take(),
                // Its subscription has been kept, or the link would have gone with that.
                Err(_) => object
                    .receiver
                    .take()
                    .map_or(Ok(()), |link| self.session.detach(link, false))?,
            },
            Kind::Subscription { queue, is_durable } if removes || !is_durable => {
                let link = self.objects.get(queue).ok().and_then(|queue| queue.receiver.take());
                object.receiver = object.receiver.or(link);
            }
            Kind::Subscription { .. } => {
                object.receiver.take().map_or(Ok(()), |link| self.session.detach(link, false))?;
            }
            _ => {}
        }
        Ok(())
    }
}
