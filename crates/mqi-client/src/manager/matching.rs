//! Which message a get asks for, as a selector.

use crate::abi::*;
use crate::message::ids::{self, Id};
use crate::reason::Result;

pub const OWN_ID: &str = "JMS_WaybillId";

const BY_DEFAULT: i32 = MQMO_MATCH_MSG_ID | MQMO_MATCH_CORREL_ID;

/// An id of zeros matches any, and so is `None`.
#[derive(Default)]
pub struct Criteria {
    message: Option<Id>,
    correlation: Option<Id>,
    group: Option<Id>,
    own_id: Option<u64>,
}

impl Criteria {
    pub fn of(md: &MQMD, gmo: &MQGMO) -> Result<Self> {
        let bits = if gmo.Version < 2 { BY_DEFAULT } else { gmo.MatchOptions };
        let supported = BY_DEFAULT | MQMO_MATCH_GROUP_ID | MQMO_MATCH_MSG_TOKEN;
        let options = Options::or_fail_with(MQRC_MATCH_OPTIONS_ERROR, "MQMO_", bits, supported)?;
        ensure!(
            md.Version >= 2 || !options.has(MQMO_MATCH_GROUP_ID),
            MQRC_WRONG_MD_VERSION,
            "MQMO_MATCH_GROUP_ID needs MQMD_VERSION_2"
        );
        ensure!(
            gmo.Version >= 3 || !options.has(MQMO_MATCH_MSG_TOKEN),
            MQRC_WRONG_GMO_VERSION,
            "MQMO_MATCH_MSG_TOKEN needs MQGMO_VERSION_3"
        );
        let wanted = |option, id: Id| (options.has(option) && id != ids::NONE).then_some(id);
        let token = Some(u128::from_be_bytes(gmo.MsgToken)).filter(|it| *it != 0);
        Ok(Self {
            message: wanted(MQMO_MATCH_MSG_ID, md.MsgId),
            correlation: wanted(MQMO_MATCH_CORREL_ID, md.CorrelId),
            group: wanted(MQMO_MATCH_GROUP_ID, md.GroupId),
            // No message has the id 0.
            own_id: token
                .filter(|_| options.has(MQMO_MATCH_MSG_TOKEN))
                .map(|it| it.try_into().unwrap_or(0)),
        })
    }

    pub fn only(own_id: u64) -> Self {
        Self { own_id: Some(own_id), ..Self::default() }
    }

    /// Empty if any message will do.
    pub fn condition(&self) -> String {
        let has_own_id = |id: u64| format!("{OWN_ID} = {}", id.min(i64::MAX as u64));
        let message = self.message.map(|id| match ids::own_id_in(&id) {
            Some(own_id) => {
                format!("({} OR {})", has_own_id(own_id), is_among("JMSMessageID", &id))
            }
            None => is_among("JMSMessageID", &id),
        });
        let conditions = [
            message,
            self.correlation.map(|id| is_among("JMSCorrelationID", &id)),
            self.group.map(|id| is_among("JMSXGroupID", &id)),
            self.own_id.map(has_own_id),
        ];
        conditions.into_iter().flatten().collect::<Vec<_>>().join(" AND ")
    }

    pub fn are_met_by(&self, md: &MQMD, own_id: u64) -> bool {
        let pairs =
            [(self.message, md.MsgId), (self.correlation, md.CorrelId), (self.group, md.GroupId)];
        pairs.iter().all(|(wanted, id)| wanted.is_none_or(|it| it == *id))
            && self.own_id.is_none_or(|it| it == own_id)
    }
}

pub fn token_of(own_id: Option<u64>) -> [u8; 16] {
    u128::from(own_id.unwrap_or(0)).to_be_bytes()
}

fn is_among(field: &str, id: &Id) -> String {
    let literal = |text: String| format!("'{}'", text.replace('\'', "''"));
    format!(
        "{field} IN ({})",
        ids::spellings(id).into_iter().map(literal).collect::<Vec<_>>().join(", ")
    )
}
