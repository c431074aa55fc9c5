use waybill_model::arguments::{
    BROWSE, CLAIM, COMPANION, CONSUMER_TIMEOUT, KEEP_GROUPS, PREFETCH, PRIORITY, SELECTOR,
};
use waybill_model::selector::Selector;
use waybill_model::{Consume, Error, Limits};

use super::stream::ReadingRules;
use super::{Arguments, MAX_MILLIS};

pub struct ConsumerRules {
    pub priority: i64,
    pub selector: Option<Selector>,
    pub browses: bool,
    pub claims_queue: bool,
    pub keeps_groups: bool,
    pub is_companion: bool,
    pub timeout_millis: Option<u64>,
    pub prefetch: Option<u32>,
    pub reading: ReadingRules,
}

impl ConsumerRules {
    pub fn read(consume: &Consume, limits: &Limits) -> Result<Self, Error> {
        let mut arguments = Arguments::new(&consume.arguments);
        let parse = |text| {
            Selector::parse(text, limits.max_nesting_depth)
                .map_err(|error| Error::invalid_argument(SELECTOR, error))
        };
        let rules = Self {
            priority: arguments.integer(PRIORITY, i64::MIN..=i64::MAX)?.unwrap_or(0),
            selector: arguments.text(SELECTOR)?.map(parse).transpose()?,
            browses: arguments.flag(BROWSE)?,
            claims_queue: arguments.flag(CLAIM)?,
            keeps_groups: arguments.flag(KEEP_GROUPS)?,
            is_companion: arguments.flag(COMPANION)?,
            timeout_millis: arguments.count(CONSUMER_TIMEOUT, 1..=MAX_MILLIS)?,
            prefetch: arguments.count(PREFETCH, 0..=u32::MAX.into())?.map(|count| count as u32),
            reading: ReadingRules::read(&mut arguments)?,
        };
        if rules.browses && (!consume.auto_ack || consume.exclusive || rules.claims_queue) {
            let reason = "a browser takes nothing, so it must be no-ack and not exclusive";
            return Err(Error::invalid_argument(BROWSE, reason));
        }
        arguments.refuse_the_rest("consumer argument").map(|()| rules)
    }
}
