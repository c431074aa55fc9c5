//! MQINQ.

use waybill_amqp10::Address;
use waybill_amqp10::extensions::{DESCRIBE, Description, EXISTING};

use super::Manager;
use super::object::Kind;
use super::open::DEAD_LETTER_QUEUE;
use super::stamp::{DEFAULT_PRIORITY, MAX_PRIORITY};
use crate::abi::*;
use crate::message::{Charset, name_of_address};
use crate::reason::Result;

/// The highest that IBM MQ has.
const UNLIMITED_DEPTH: i32 = 999_999_999;

#[derive(Default)]
pub struct Attributes {
    pub integers: Vec<i32>,
    pub text: Vec<u8>,
}

impl Manager {
    pub fn inquire(&mut self, handle: i32, selectors: &[i32]) -> Result<Attributes> {
        let object = self.objects.get(handle)?;
        ensure!(
            object.is_open_for(MQOO_INQUIRE),
            MQRC_NOT_OPEN_FOR_INQUIRE,
            "it is not open with MQOO_INQUIRE"
        );
        let (kind, name, address) = (object.kind, object.name.clone(), object.address.clone());
        let queue = match kind {
            Kind::Queue(definition) => {
                let description = self.describe(&address);
                Some((
                    definition,
                    description
                        .map_err(|it| it.recoded(MQRC_UNKNOWN_OBJECT_NAME, MQRC_Q_DELETED))?,
                ))
            }
            _ => None,
        };

        let mut found = Attributes::default();
        let count = |count: u64| count.try_into().unwrap_or(i32::MAX);
        let queue =
            queue.as_ref().map(|(definition, it)| (*definition, &it.queue, it.max_message_bytes));
        for &selector in selectors {
            match (selector, queue) {
                (MQCA_Q_NAME, Some(_)) | (MQCA_Q_MGR_NAME, None) => found.add_name(&name),
                (MQCA_DEAD_LETTER_Q_NAME, None) => found.add_name(DEAD_LETTER_QUEUE),
                (MQCA_BACKOUT_REQ_Q_NAME, Some((_, queue, _))) => {
                    let name = queue.dead_letter_queue.as_deref().unwrap_or(DEAD_LETTER_QUEUE);
                    found.text.extend(name_of_address(&Address::Queue(name.into())));
                }
                _ => found.integers.push(match (selector, queue) {
                    (MQIA_CURRENT_Q_DEPTH, Some((_, queue, _))) => count(queue.ready),
                    (MQIA_MAX_Q_DEPTH, Some((_, queue, _))) => {
                        queue.max_length.map_or(UNLIMITED_DEPTH, count).min(UNLIMITED_DEPTH)
                    }
                    (MQIA_OPEN_INPUT_COUNT, Some((_, queue, _))) => count(queue.consumers),
                    (MQIA_MAX_MSG_LENGTH, Some((.., max_bytes))) => count(max_bytes),
                    (MQIA_DEFINITION_TYPE, Some((definition, ..))) => definition,
                    (MQIA_DEF_PERSISTENCE, Some(_)) => kind.default_persistence(),
                    (MQIA_DEF_PRIORITY, Some(_)) => DEFAULT_PRIORITY,
                    (MQIA_DEF_INPUT_OPEN_OPTION, Some(_)) => MQOO_INPUT_SHARED,
                    (MQIA_Q_TYPE, Some(_)) => MQQT_LOCAL,
                    (MQIA_SHAREABILITY, Some(_)) => MQQA_SHAREABLE,
                    (MQIA_INHIBIT_GET, Some(_)) => MQQA_GET_ALLOWED,
                    (MQIA_INHIBIT_PUT, Some(_)) => MQQA_PUT_ALLOWED,
                    // The last delivery has this count, so a program can act before the broker does.
                    (MQIA_BACKOUT_THRESHOLD, Some((_, queue, _))) => {
                        count(queue.delivery_limit.unwrap_or(0).into())
                    }
                    (MQIA_CODED_CHAR_SET_ID, None) => Charset::Utf8.id(),
                    (MQIA_MAX_PRIORITY, None) => MAX_PRIORITY,
                    (MQIA_SYNCPOINT, None) => MQSP_AVAILABLE,
                    _ => {
                        return Err(reason!(
                            MQRC_SELECTOR_ERROR,
                            "not supported for this object: the selector {selector}"
                        ));
                    }
                }),
            }
        }
        Ok(found)
    }

    pub(super) fn describe(&mut self, address: &str) -> Result<Description> {
        let (link, answer) = self.session.attach_sender(address, &[EXISTING, DESCRIBE])?;
        self.session.close_link(link)?;
        answer
            .description
            .ok_or_else(|| reason!(MQRC_UNEXPECTED_ERROR, "the broker has not described the queue"))
    }
}

impl Attributes {
    fn add_name(&mut self, name: &str) {
        self.text.extend(padded::<48>(name));
    }
}
