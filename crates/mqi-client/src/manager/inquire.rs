//! MQINQ.

use waybill_amqp10::extensions::{DESCRIBE, Description, EXISTING};

use super::Manager;
use super::object::Kind;
use super::open::DEAD_LETTER_QUEUE;
use super::stamp::{DEFAULT_PRIORITY, MAX_PRIORITY};
use crate::abi::*;
use crate::message::Charset;
use crate::reason::Result;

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
        for &selector in selectors {
            match (selector, queue) {
                (MQCA_Q_NAME, Some(_)) | (MQCA_Q_MGR_NAME, None) => found.add_name(&name),
                (MQCA_DEAD_LETTER_Q_NAME, None) | (MQCA_BACKOUT_REQ_Q_NAME, Some(_)) => {
                    found.add_name(DEAD_LETTER_QUEUE)
                }
                _ => found.integers.push(match (selector, queue) {
                    (MQIA_CURRENT_Q_DEPTH, Some((_, queue))) => count(queue.ready),
                    (MQIA_OPEN_INPUT_COUNT, Some((_, queue))) => count(queue.consumers),
                    (MQIA_MAX_MSG_LENGTH, Some((_, queue))) => count(queue.max_message_bytes),
                    (MQIA_DEFINITION_TYPE, Some((definition, _))) => definition,
                    (MQIA_DEF_PERSISTENCE, Some(_)) => kind.default_persistence(),
                    (MQIA_DEF_PRIORITY, Some(_)) => DEFAULT_PRIORITY,
                    (MQIA_DEF_INPUT_OPEN_OPTION, Some(_)) => MQOO_INPUT_SHARED,
                    (MQIA_Q_TYPE, Some(_)) => MQQT_LOCAL,
                    (MQIA_SHAREABILITY, Some(_)) => MQQA_SHAREABLE,
                    (MQIA_INHIBIT_GET, Some(_)) => MQQA_GET_ALLOWED,
                    (MQIA_INHIBIT_PUT, Some(_)) => MQQA_PUT_ALLOWED,
                    // There is none for a program to apply: the broker applies the delivery limit.
                    (MQIA_BACKOUT_THRESHOLD, Some(_)) => 0,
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
