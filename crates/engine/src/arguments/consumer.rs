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
                .map_err(|error| Error::invalid_argument("x-selector", error))
        };
        let rules = Self {
            priority: arguments.integer("x-priority", i64::MIN..=i64::MAX)?.unwrap_or(0),
            selector: arguments.text("x-selector")?.map(parse).transpose()?,
            browses: arguments.flag("x-browse")?,
            claims_queue: arguments.flag("x-claim")?,
            keeps_groups: arguments.flag("x-keep-groups")?,
            is_companion: arguments.flag("x-companion")?,
            timeout_millis: arguments.count("x-consumer-timeout", 1..=MAX_MILLIS)?,
            prefetch: arguments.count("x-prefetch", 0..=u32::MAX.into())?.map(|count| count as u32),
            reading: ReadingRules::read(&mut arguments)?,
        };
        if rules.browses && (!consume.auto_ack || consume.exclusive || rules.claims_queue) {
            let reason = "a browser takes nothing, so it must be no-ack and not exclusive";
            return Err(Error::invalid_argument("x-browse", reason));
        }
        arguments.refuse_the_rest("consumer argument").map(|()| rules)
    }
}
