//! MQSUB, and the spelling of topics.

use waybill_amqp10::Address;
use waybill_amqp10::extensions::{EXCLUSIVE, PICKING};
use waybill_model::Quoted;
use waybill_model::topic::respelled_text;

use super::Manager;
use super::object::{Kind, Object};
use super::open::check_selector;
use crate::abi::*;
use crate::amqp::{LinkId, Terminus};
use crate::reason::Result;

const EXTENSIONS: &[&str] = &[EXCLUSIVE, PICKING];
const BASE_TOPIC: &str = "SYSTEM.BASE.TOPIC";
/// These hold as things are.
const MOOT: i32 = MQSO_FAIL_IF_QUIESCING
    | MQSO_NEW_PUBLICATIONS_ONLY
    | MQSO_WILDCARD_TOPIC
    | MQSO_FIXED_USERID
    | MQSO_SCOPE_QMGR
    | MQSO_NO_MULTICAST
    | MQSO_READ_AHEAD
    | MQSO_NO_READ_AHEAD;

pub struct Subscribing<'a> {
    pub sd: &'a MQSD,
    pub name: String,
    pub topic: String,
    pub selector: String,
}

pub struct Subscribed {
    pub queue: i32,
    pub subscription: i32,
    pub topic: String,
}

impl Manager {
    pub fn subscribe(&mut self, wanted: &Subscribing<'_>) -> Result<Subscribed> {
        let options = check(wanted)?;
        let is_durable = options.has(MQSO_DURABLE) || !options.has(MQSO_CREATE);
        ensure!(
            !is_durable || !wanted.name.is_empty(),
            MQRC_SUB_NAME_ERROR,
            "a durable subscription needs a SubName"
        );

        let name = is_durable.then_some(wanted.name.as_str());
        let (link, topic) = match name.map(|name| self.resume(name)).transpose()?.flatten() {
            Some(resumed) if options.has(MQSO_RESUME) => resumed,
            Some((link, _)) => {
                self.session.detach(link, false)?;
                return Err(reason!(
                    MQRC_SUB_ALREADY_EXISTS,
                    "there is a subscription {}",
                    Quoted(&wanted.name)
                ));
            }
            None if options.has(MQSO_CREATE) => (self.create(wanted, name)?, wanted.topic.clone()),
            None => {
                return Err(reason!(
                    MQRC_NO_SUBSCRIPTION,
                    "there is no subscription {}",
                    Quoted(&wanted.name)
                ));
            }
        };

        let subscription = self.objects.add(Object::default());
        let queue = self.objects.add(Object {
            kind: Kind::ManagedQueue { subscription },
            options: MQOO_INPUT_AS_Q_DEF | MQOO_SAVE_ALL_CONTEXT,
            receiver: Some(link),
            ..Object::default()
        });
        self.objects.get(subscription)?.kind = Kind::Subscription { queue, is_durable };
        Ok(Subscribed { queue, subscription, topic })
    }

    /// Returns its topic too.
    fn resume(&mut self, name: &str) -> Result<Option<(LinkId, String)>> {
        match self.session.attach_receiver(Terminus {
            subscription: Some(name),
            extensions: EXTENSIONS,
            ..Terminus::default()
        }) {
            Ok((link, answer)) => Ok(Some((link, topic_string(&answer.address)))),
            Err(reason) if reason.code == MQRC_UNKNOWN_OBJECT_NAME => Ok(None),
            Err(reason) => Err(reason.recoded(MQRC_OBJECT_IN_USE, MQRC_SUBSCRIPTION_IN_USE)),
        }
    }

    fn create(&mut self, wanted: &Subscribing<'_>, subscription: Option<&str>) -> Result<LinkId> {
        let object = text_of(&wanted.sd.ObjectName, "ObjectName", MQRC_SD_ERROR)?;
        let attached = self.session.attach_receiver(Terminus {
            address: Some(&topic_address(object, &wanted.topic, true)?),
            subscription,
            selector: wanted.selector.trim(),
            extensions: EXTENSIONS,
            ..Terminus::default()
        });
        attached
            .map(|(link, _)| link)
            .map_err(|it| it.recoded(MQRC_OBJECT_IN_USE, MQRC_SUBSCRIPTION_IN_USE))
    }
}

fn check(Subscribing { sd, selector, .. }: &Subscribing<'_>) -> Result<Options> {
    let options = Options::new(
        "MQSO_",
        sd.Options,
        MQSO_CREATE | MQSO_RESUME | MQSO_DURABLE | MQSO_MANAGED | MOOT,
    )?;
    ensure!(
        options.has(MQSO_CREATE | MQSO_RESUME),
        MQRC_OPTIONS_ERROR,
        "it needs MQSO_CREATE or MQSO_RESUME"
    );
    ensure!(
        options.has(MQSO_MANAGED) || !options.has(MQSO_CREATE),
        MQRC_OPTIONS_ERROR,
        "not supported: a subscription without MQSO_MANAGED"
    );
    ensure!(sd.SubExpiry == MQEI_UNLIMITED, MQRC_EXPIRY_ERROR, "not supported: SubExpiry");
    ensure!(sd.SubUserData.VSLength == 0, MQRC_SUB_USER_DATA_ERROR, "not supported: SubUserData");
    ensure!(
        sd.PubPriority == MQPRI_PRIORITY_AS_PUBLISHED,
        MQRC_PRIORITY_ERROR,
        "not supported: PubPriority"
    );
    ensure!(sd.SubLevel == 1, MQRC_SD_ERROR, "not supported: SubLevel");
    check_selector(selector).map(|()| options)
}

/// Topic strings are spelled as in MQTT.
pub fn topic_address(object: &str, topic: &str, is_filter: bool) -> Result<String> {
    ensure!(
        ["", BASE_TOPIC].contains(&object),
        MQRC_UNKNOWN_OBJECT_NAME,
        "there are no topic objects, such as {}",
        Quoted(object)
    );
    ensure!(!topic.is_empty(), MQRC_TOPIC_STRING_ERROR, "ObjectString is empty");
    let key = respelled_text(topic);
    let levels = key.split('.').map(|level| match level {
        "+" if is_filter => Ok("*"),
        "+" | "#" if !is_filter => Err(reason!(
            MQRC_TOPIC_STRING_ERROR,
            "only a subscription may have the wildcard {level}"
        )),
        "*" | ">" if is_filter => Err(reason!(
            MQRC_TOPIC_STRING_ERROR,
            "the level {level} would be a wildcard to the broker"
        )),
        _ => Ok(level),
    });
    let address = Address::topic(&levels.collect::<Result<Vec<_>>>()?.join(".")).spelled();
    Address::parse(&address, true).map_err(|fault| reason!(MQRC_TOPIC_STRING_ERROR, "{fault}"))?;
    Ok(address)
}

fn topic_string(address: &str) -> String {
    let Ok(address) = Address::parse(address, true) else { return address.into() };
    let levels = address.exchange_and_key().1.split('.').map(|it| if it == "*" { "+" } else { it });
    respelled_text(&levels.collect::<Vec<_>>().join("."))
}
