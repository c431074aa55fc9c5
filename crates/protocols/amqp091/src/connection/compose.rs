//! A message from a publisher that has no connection, such as the HTTP API.

use waybill_model::{Limits, Message, Time};

use super::publish::Publish;
use crate::codec::BasicProperties;

/// What `basic.publish` and its content would say. Names and short strings have at most 255 bytes.
pub struct Draft<'a> {
    pub exchange: &'a str,
    pub routing_key: &'a str,
    pub properties: BasicProperties<'a>,
    pub body: &'a [u8],
}

impl Draft<'_> {
    /// Goes the way of a client's frames, so that the same headers are heeded and the same refused.
    /// Without a `user`, its `user_id` may be any.
    pub fn compose(
        &self,
        user: Option<&str>,
        limits: &Limits,
        now: Time,
    ) -> Result<Message, Box<str>> {
        const CLASS_AND_WEIGHT: [u8; 4] = [0, 60, 0, 0];
        let body_bytes = (self.body.len() as u64).to_be_bytes();
        let header = [&CLASS_AND_WEIGHT[..], &body_bytes, &self.properties.encode()].concat();

        let mut publish = Publish::default();
        publish.begin(self.exchange.as_bytes(), self.routing_key.as_bytes(), true);
        let message = match publish.header(&header, user, limits, now) {
            Ok(None) => publish.body(self.body),
            finished => finished,
        };
        Ok(message.map_err(|refusal| refusal.text)?.expect("the whole body was given"))
    }
}
