//! SUBSCRIBE and UNSUBSCRIBE (sections 3.8 to 3.11).

use waybill_model::{Effects, Error};

use super::MqttConnection;
use crate::address::{check_filter, is_shared};
use crate::calls::{Call, Subscription, Terms};
use crate::codec::{Fault, Kind, Options, PacketId, Reason, Version};

/// The only refusal that MQTT 3.1.1 has.
const FAILURE: u8 = 0x80;

/// A packet that is with the service, and what is known of its answer.
pub struct Change {
    id: PacketId,
    codes: Vec<u8>,
    first_fault: Option<Box<Fault>>,
}

impl MqttConnection {
    pub(super) fn subscribe(
        &mut self,
        id: PacketId,
        identifier: Option<u32>,
        filters: &[(&str, Options)],
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let wanted = filters.iter().map(|&(filter, options)| {
            let Options { qos, no_local, retain_as_published, retain_handling } = options;
            check_filter(filter)?;
            if no_local && is_shared(filter) {
                // [MQTT-3.8.3-4]
                return Err(Fault::protocol_error("a shared subscription cannot have No Local"));
            }
            Ok((
                filter.to_owned(),
                Terms { qos, no_local, retain_as_published, identifier },
                retain_handling,
            ))
        });
        Call::Subscribe(wanted.collect::<Result<_, _>>()?).send(None, effects);
        self.change = Some(Change { id, codes: Vec::new(), first_fault: None });
        Ok(())
    }

    pub(super) fn subscribed(&mut self, results: Vec<Result<Subscription, Fault>>) {
        let Some(change) = &mut self.change else { return };
        for result in results {
            match result {
                Ok(subscription) => {
                    change.codes.push(subscription.terms.qos as u8);
                    self.subscriptions.insert(subscription);
                }
                Err(fault) => {
                    change.codes.push(if self.client.is_v5() {
                        fault.reason as u8
                    } else {
                        FAILURE
                    });
                    change.first_fault.get_or_insert(fault.into());
                }
            }
        }
    }

    pub(super) fn finish_subscribe(
        &mut self,
        is_fed: bool,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        if is_fed {
            Call::Fed.send(None, effects);
        } else if let Some(change) = &mut self.change {
            // Closing would keep a client that always subscribes from taking what fills the disk.
            let fault = Fault::from(Error::DiskFull);
            change.codes.fill(if self.client.is_v5() { fault.reason as u8 } else { FAILURE });
            change.first_fault = Some(fault.into());
        }
        match self.change.take() {
            Some(Change { first_fault: Some(fault), .. })
                if self.client.version == Version::V3_1 =>
            {
                return Err(*fault);
            }
            Some(Change { id, codes, first_fault }) => {
                self.client.write_codes(
                    Kind::Suback,
                    id,
                    &codes,
                    first_fault.as_deref(),
                    effects.output.buffer(),
                );
            }
            None => {}
        }
        Ok(())
    }

    pub(super) fn unsubscribe(
        &mut self,
        id: PacketId,
        filters: &[&str],
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        filters.iter().try_for_each(|filter| check_filter(filter))?;
        Call::Unsubscribe(filters.iter().map(|&filter| filter.to_owned()).collect())
            .send(None, effects);
        self.change = Some(Change { id, codes: Vec::new(), first_fault: None });
        Ok(())
    }

    pub(super) fn finish_unsubscribe(&mut self, numbers: &[Option<u32>], effects: &mut Effects) {
        let Some(Change { id, mut codes, .. }) = self.change.take() else { return };
        for number in numbers {
            number.inspect(|&number| self.subscriptions.remove(number));
            let reason =
                if number.is_some() { Reason::Success } else { Reason::NoSubscriptionExisted };
            codes.extend(self.client.is_v5().then_some(reason as u8));
        }
        self.client.write_codes(Kind::Unsuback, id, &codes, None, effects.output.buffer());
    }
}
