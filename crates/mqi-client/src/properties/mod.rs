//! Message handles, which hold a message's properties.

pub mod values;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use waybill_model::{Quoted, Table, Value};

use crate::abi::*;
use crate::message::DESCRIPTOR_PREFIX;
use crate::reason::{Result, Warning};

/// In IBM MQ these name the descriptor's fields and JMS's headers, and not properties.
const RESERVED: [&str; 5] = ["Root.", "jms.", "mcd.", "mqps.", DESCRIPTOR_PREFIX];

static HANDLES: Mutex<Handles> = Mutex::new(Handles { all: BTreeMap::new(), last: 0 });

struct Handles {
    all: BTreeMap<i64, Handle>,
    last: i64,
}

pub struct Handle {
    /// Or `MQHC_UNASSOCIATED_HCONN`, and then it serves any.
    connection: i32,
    properties: Table,
    /// With the pattern that has found it.
    cursor: Option<(usize, String)>,
}

fn handles() -> MutexGuard<'static, Handles> {
    HANDLES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn create(connection: i32) -> i64 {
    let mut handles = handles();
    handles.last += 1;
    let number = handles.last;
    handles.all.insert(number, Handle { connection, properties: Table::default(), cursor: None });
    number
}

pub fn with<T>(
    connection: i32,
    number: i64,
    work: impl FnOnce(&mut Handle) -> Result<T>,
) -> Result<T> {
    match handles().all.get_mut(&number) {
        Some(handle) if [connection, MQHC_UNASSOCIATED_HCONN].contains(&handle.connection) => {
            work(handle)
        }
        _ => Err(reason!(MQRC_HMSG_ERROR, "this connection has no message handle {number}")),
    }
}

pub fn delete(connection: i32, number: i64) -> Result<()> {
    with(connection, number, |_| Ok(()))?;
    handles().all.remove(&number);
    Ok(())
}

pub fn delete_all_of(connection: i32) {
    handles().all.retain(|_, handle| handle.connection != connection);
}

/// Checked before the get, which could not be undone afterwards.
pub fn handle_to_fill(connection: i32, gmo: &MQGMO) -> Result<Option<i64>> {
    let has = |option| gmo.Options & option != 0;
    let is_wanted = has(MQGMO_PROPERTIES_IN_HANDLE)
        || (gmo.MsgHandle != MQHM_NONE.into() && !has(MQGMO_NO_PROPERTIES));
    is_wanted.then(|| with(connection, gmo.MsgHandle, |_| Ok(gmo.MsgHandle))).transpose()
}

pub fn replace(number: i64, properties: Table) {
    handles().all.entry(number).and_modify(|it| (it.properties, it.cursor) = (properties, None));
}

/// Those of the original message, unless this is a reply to it, and over them the new ones.
pub fn to_put(connection: i32, pmo: &MQPMO) -> Result<Table> {
    let action = pmo.Action;
    ensure!(
        (MQACTP_NEW..=MQACTP_REPORT).contains(&action),
        MQRC_ACTION_ERROR,
        "there is no Action {action}"
    );
    let read = |number: i64| match number == MQHM_NONE.into() {
        true => Ok(Table::default()),
        false => with(connection, number, |handle| Ok(handle.properties.clone())),
    };
    let (mut properties, new) = (read(pmo.OriginalMsgHandle)?, read(pmo.NewMsgHandle)?);
    properties.0.retain(|(name, _)| action != MQACTP_REPLY && new.get(name).is_none());
    properties.0.extend(new.0);
    Ok(properties)
}

impl Handle {
    pub fn set(&mut self, name: &str, value: Value) -> Result<()> {
        let name = own_name(name);
        let is_header = name.strip_prefix("JMS").is_some_and(|rest| !rest.starts_with(['X', '_']));
        let is_reserved = is_header || RESERVED.iter().any(|prefix| name.starts_with(prefix));
        ensure!(
            !is_reserved && !name.is_empty() && !name.contains('%'),
            MQRC_PROPERTY_NAME_ERROR,
            "no property can be called {}",
            Quoted(name)
        );
        match self.properties.0.iter_mut().find(|property| property.0 == name) {
            Some(property) => property.1 = value,
            None => self.properties.0.push((name.into(), value)),
        }
        Ok(())
    }

    /// A `%` at the pattern's end stands for any text. `step` is one of `MQIMPO_INQ_*`.
    pub fn find(&mut self, pattern: &str, step: i32) -> Result<(String, Value)> {
        let pattern = own_name(pattern);
        let fits = |name: &str| {
            pattern.strip_suffix('%').map_or(name == pattern, |it| name.starts_with(it))
        };
        let first_from =
            |start| (start..self.properties.0.len()).find(|at| fits(&self.properties.0[*at].0));
        let place = match (step, &self.cursor) {
            (MQIMPO_INQ_PROP_UNDER_CURSOR, cursor) => cursor.as_ref().map(|it| it.0),
            (MQIMPO_INQ_NEXT, Some((at, known))) if known == pattern => first_from(at + 1),
            _ => first_from(0),
        };
        self.cursor = place.map(|at| (at, pattern.into())).or(self.cursor.take());
        let found = place.and_then(|at| self.properties.0.get(at).cloned());
        found.ok_or_else(|| {
            reason!(MQRC_PROPERTY_NOT_AVAILABLE, "no property fits {}", Quoted(pattern))
        })
    }

    pub fn remove(&mut self, name: &str) -> Warning {
        let (name, count) = (own_name(name), self.properties.0.len());
        self.properties.remove(name);
        self.cursor = None;
        (self.properties.0.len() == count)
            .then(|| reason!(MQRC_PROPERTY_NOT_AVAILABLE, "there is no property {}", Quoted(name)))
    }
}

/// IBM MQ keeps a program's own properties in this folder, which may be left out.
fn own_name(name: &str) -> &str {
    name.strip_prefix("usr.").unwrap_or(name)
}
