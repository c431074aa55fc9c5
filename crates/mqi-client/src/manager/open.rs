//! MQOPEN.

use waybill_amqp10::Address;
use waybill_amqp10::extensions::{ATTENTIVE, EXCLUSIVE, EXISTING, PICKING};
use waybill_model::selector::Selector;
use waybill_model::{Limits, Quoted};

use super::Manager;
use super::object::{INPUT, Kind, Object};
use super::subscribe::topic_address;
use crate::abi::*;
use crate::amqp::Terminus;
use crate::message::{address_of_name, ids};
use crate::reason::Result;

pub const DEAD_LETTER_QUEUE: &str = "DLQ";
const IBM_DEAD_LETTER_QUEUE: &str = "SYSTEM.DEAD.LETTER.QUEUE";

pub const CONTEXT: i32 = MQOO_PASS_IDENTITY_CONTEXT
    | MQOO_PASS_ALL_CONTEXT
    | MQOO_SET_IDENTITY_CONTEXT
    | MQOO_SET_ALL_CONTEXT;
const ACCESS: i32 = INPUT | MQOO_BROWSE | MQOO_OUTPUT | MQOO_INQUIRE;
/// These hold as things are: a queue is in one place, and nothing is read ahead or multicast.
const MOOT: i32 = MQOO_FAIL_IF_QUIESCING
    | MQOO_BIND_ON_OPEN
    | MQOO_BIND_NOT_FIXED
    | MQOO_BIND_ON_GROUP
    | MQOO_RESOLVE_LOCAL_Q
    | MQOO_READ_AHEAD
    | MQOO_NO_READ_AHEAD
    | MQOO_NO_MULTICAST;
/// Of those in an id, for the `*` of a dynamic queue's name.
const UNIQUE_BYTES: usize = 8;

/// What an MQOD says.
pub struct Naming {
    pub kind: i32,
    pub name: String,
    pub queue_manager: String,
    pub dynamic_name: String,
    pub topic: String,
    pub selector: String,
}

pub struct Resolved {
    pub queue: [u8; 48],
    pub queue_manager: [u8; 48],
    pub long_name: String,
    /// It is a dynamic queue.
    pub is_new: bool,
}

impl Manager {
    pub fn open(&mut self, naming: &Naming, options: i32) -> Result<(i32, Resolved)> {
        check_options(naming.kind, options)?;
        check_selector(&naming.selector)?;
        let is_ours = ["", &self.identity.queue_manager].contains(&naming.queue_manager.as_str());
        ensure!(
            is_ours,
            MQRC_UNKNOWN_REMOTE_Q_MGR,
            "there is no way to the queue manager {}",
            Quoted(&naming.queue_manager)
        );

        let mut object =
            Object { options, selector: naming.selector.trim().into(), ..self.resolve(naming)? };
        if let Err(reason) = self.attach(&mut object) {
            object.close_links(&mut self.session)?;
            return Err(reason);
        }
        let resolved = self.resolved(&object);
        Ok((self.objects.add(object), resolved))
    }

    fn resolved(&self, object: &Object) -> Resolved {
        Resolved {
            queue: object.queue_name(),
            queue_manager: padded(&self.identity.queue_manager),
            long_name: object.name.clone(),
            is_new: matches!(object.kind, Kind::Queue(it) if it != MQQDT_PREDEFINED),
        }
    }

    pub(super) fn is_model(&self, name: &str) -> bool {
        self.temporary_models.iter().chain(&self.permanent_models).any(|model| model == name)
    }

    fn resolve(&mut self, naming: &Naming) -> Result<Object> {
        let name = naming.name.as_str();
        let queue =
            |definition, name: &str| Object::queue(definition, name, &Address::Queue(name.into()));
        Ok(match naming.kind {
            MQOT_Q_MGR => {
                let own = &self.identity.queue_manager;
                ensure!(
                    name.is_empty() || name == own,
                    MQRC_UNKNOWN_OBJECT_NAME,
                    "this queue manager is {}",
                    Quoted(own)
                );
                Object { name: own.clone(), ..Object::default() }
            }
            MQOT_TOPIC => {
                let address = topic_address(name, &naming.topic, false)?;
                Object {
                    kind: Kind::Topic,
                    name: naming.topic.clone(),
                    address,
                    ..Object::default()
                }
            }
            _ if name.is_empty() => {
                return Err(reason!(MQRC_UNKNOWN_OBJECT_NAME, "ObjectName is blank"));
            }
            _ if name == IBM_DEAD_LETTER_QUEUE => queue(MQQDT_PREDEFINED, DEAD_LETTER_QUEUE),
            _ if self.permanent_models.iter().any(|model| model == name) => {
                queue(MQQDT_PERMANENT_DYNAMIC, &self.unused_name(&naming.dynamic_name)?)
            }
            _ if self.is_model(name) => {
                ensure!(
                    naming.dynamic_name.ends_with('*'),
                    MQRC_DYNAMIC_Q_NAME_ERROR,
                    "the broker names a temporary queue, so DynamicQName must end with *"
                );
                queue(MQQDT_TEMPORARY_DYNAMIC, "")
            }
            _ => Object::queue(MQQDT_PREDEFINED, name, &address_of_name(name)?),
        })
    }

    fn unused_name(&mut self, pattern: &str) -> Result<String> {
        let name = match pattern.strip_suffix('*') {
            Some(prefix) => {
                let unique = ring::digest::digest(&ring::digest::SHA256, &self.identity.new_id());
                [prefix, &ids::hex(&unique.as_ref()[..UNIQUE_BYTES]).to_ascii_uppercase()].concat()
            }
            None => pattern.into(),
        };
        let is_valid = (1..=MQ_Q_NAME_LENGTH as usize).contains(&name.len()) && !name.contains('*');
        ensure!(
            is_valid,
            MQRC_DYNAMIC_Q_NAME_ERROR,
            "DynamicQName is a name, or up to 32 characters and a *"
        );
        match self.describe(&Address::Queue(name.clone()).spelled()) {
            Err(reason) if reason.code == MQRC_UNKNOWN_OBJECT_NAME => Ok(name),
            Err(reason) => Err(reason),
            Ok(_) => Err(reason!(MQRC_OBJECT_ALREADY_EXISTS, "there is a queue {}", Quoted(&name))),
        }
    }

    /// So that what is missing, forbidden or in use shows now, and not at the first get or put.
    fn attach(&mut self, object: &mut Object) -> Result<()> {
        let Kind::Queue(definition) = object.kind else {
            ensure!(
                !object.is_open_for(INPUT | MQOO_BROWSE),
                MQRC_OPTION_NOT_VALID_FOR_TYPE,
                "it is not a queue"
            );
            if object.is_open_for(MQOO_OUTPUT) {
                object.sender = Some(self.session.attach_sender(&object.address, &[ATTENTIVE])?.0);
            }
            return Ok(());
        };
        // The broker makes its dead-letter queue only when it first needs it.
        if definition == MQQDT_PERMANENT_DYNAMIC || object.name == DEAD_LETTER_QUEUE {
            let (link, _) = self.session.attach_sender(&object.address, &[])?;
            self.session.close_link(link)?;
        }

        let is_temporary = definition == MQQDT_TEMPORARY_DYNAMIC;
        if is_temporary || object.is_open_for(INPUT) {
            let mut extensions = vec![EXISTING, PICKING];
            extensions.extend(object.is_open_for(MQOO_INPUT_EXCLUSIVE).then_some(EXCLUSIVE));
            let (link, answer) = self.session.attach_receiver(Terminus {
                address: (!is_temporary).then_some(&object.address),
                selector: &object.selector,
                extensions: &extensions,
                ..Terminus::default()
            })?;
            object.receiver = Some(link);
            if is_temporary {
                (object.name, object.address) = (answer.address.clone(), answer.address);
            }
        } else if object.is_open_for(MQOO_BROWSE) {
            let link = object.attach_where("", true, &mut self.session)?;
            self.session.close_link(link)?;
        }
        if object.is_open_for(MQOO_OUTPUT) {
            object.sender =
                Some(self.session.attach_sender(&object.address, &[EXISTING, ATTENTIVE])?.0);
        } else if !object.is_open_for(INPUT | MQOO_BROWSE) {
            self.describe(&object.address)?;
        }
        Ok(())
    }
}

fn check_options(kind: i32, bits: i32) -> Result<()> {
    let options = Options::new("MQOO_", bits, ACCESS | CONTEXT | MQOO_SAVE_ALL_CONTEXT | MOOT)?;
    options.one_of(INPUT)?;
    ensure!(options.has(ACCESS), MQRC_OPTIONS_ERROR, "no option says what it is opened for");
    ensure!(
        !options.has(CONTEXT) || options.has(MQOO_OUTPUT),
        MQRC_OPTIONS_ERROR,
        "{} needs MQOO_OUTPUT",
        options.names(CONTEXT)
    );
    ensure!(
        !options.has(MQOO_SAVE_ALL_CONTEXT) || options.has(INPUT),
        MQRC_OPTIONS_ERROR,
        "MQOO_SAVE_ALL_CONTEXT needs an MQOO_INPUT_*"
    );
    let unfit = match kind {
        MQOT_Q => 0,
        MQOT_TOPIC => ACCESS & !MQOO_OUTPUT,
        MQOT_Q_MGR => ACCESS & !MQOO_INQUIRE,
        _ => return Err(reason!(MQRC_OBJECT_TYPE_ERROR, "not supported: the ObjectType {kind}")),
    };
    ensure!(
        !options.has(unfit),
        MQRC_OPTION_NOT_VALID_FOR_TYPE,
        "not for this type: {}",
        options.names(unfit)
    );
    Ok(())
}

/// Once it is known to be whole, it can be joined to other conditions.
pub fn check_selector(text: &str) -> Result<()> {
    let parsed = Selector::parse(text, Limits::DEFAULT.max_nesting_depth);
    parsed.map(drop).map_err(|error| reason!(MQRC_SELECTOR_SYNTAX_ERROR, "{error}"))
}
