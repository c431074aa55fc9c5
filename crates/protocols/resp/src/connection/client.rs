//! `CLIENT` and `SELECT`: what a client says about itself, and which others it means.

use waybill_model::Effects;

use super::RespConnection;
use crate::calls::{Call, ClientType, Condition, Detail};
use crate::codec::{Arguments, integer};
use crate::commands::is_word;
use crate::error::{CommandError, quoted};

const DATABASES: u8 = 16;

/// The service keeps a copy of each label.
const MAX_LABEL_BYTES: usize = 1024;

impl RespConnection {
    pub(super) fn select(
        &mut self,
        index: &[u8],
        effects: &mut Effects,
    ) -> Result<(), CommandError> {
        let index = u8::try_from(integer(index).ok_or(CommandError::NotAnInteger)?).ok();
        let index = (index.filter(|index| *index < DATABASES))
            .ok_or_else(|| CommandError::other("DB index is out of range"))?;
        self.confirm(Detail::Database(index), effects);
        Ok(())
    }

    pub(super) fn set_name(
        &mut self,
        name: &[u8],
        effects: &mut Effects,
    ) -> Result<(), CommandError> {
        self.confirm(Detail::Name(checked_name(name)?), effects);
        Ok(())
    }

    pub(super) fn get_name(&self, effects: &mut Effects) {
        match self.profile.name.as_str() {
            "" => self.reply(effects).null(),
            name => self.reply(effects).bulk(name),
        };
    }

    pub(super) fn set_info(
        &mut self,
        attribute: &[u8],
        value: &[u8],
        effects: &mut Effects,
    ) -> Result<(), CommandError> {
        let detail = match &attribute.to_ascii_lowercase()[..] {
            b"lib-name" => Detail::Library(checked_label("lib-name", value)?),
            b"lib-ver" => Detail::LibraryVersion(checked_label("lib-ver", value)?),
            _ => {
                return Err(CommandError::Other(format!(
                    "Unrecognized option {}",
                    quoted(attribute)
                )));
            }
        };
        self.confirm(detail, effects);
        Ok(())
    }

    fn confirm(&mut self, detail: Detail, effects: &mut Effects) {
        self.describe(detail, effects);
        self.reply(effects).ok();
    }

    pub(super) fn describe(&mut self, detail: Detail, effects: &mut Effects) {
        self.tell(&Call::Describe(detail.clone()), effects);
        self.profile.set(detail);
    }
}

pub fn checked_name(name: &[u8]) -> Result<String, CommandError> {
    checked_label("Client names", name)
}

/// It must not be able to forge a field or a line of `CLIENT LIST`.
fn checked_label(what: &str, label: &[u8]) -> Result<String, CommandError> {
    let problem = if label.len() > MAX_LABEL_BYTES {
        format!("be longer than {MAX_LABEL_BYTES} bytes")
    } else if !label.iter().all(u8::is_ascii_graphic) {
        "contain spaces, newlines or special characters".into()
    } else {
        return Ok(text(label));
    };
    Err(CommandError::Other(format!("{what} cannot {problem}.")))
}

pub fn list(words: &Arguments) -> Result<Call, CommandError> {
    let condition = match words.len() {
        2 => None,
        4 if is_word(words.at(2), "type") => Some(client_type(words.at(3))?),
        4.. if is_word(words.at(2), "id") => {
            let ids = words.starting_at(3).map(integer).collect::<Option<Vec<_>>>();
            let ids = ids.ok_or_else(|| CommandError::other("Invalid client ID"))?;
            let mut ids: Vec<_> = ids.into_iter().filter_map(|id| id.try_into().ok()).collect();
            ids.sort_unstable();
            ids.dedup();
            Some(Condition::IdAmong(ids))
        }
        _ => return Err(CommandError::Syntax),
    };
    Ok(Call::ListClients(condition.into_iter().collect()))
}

pub fn kill(words: &Arguments) -> Result<Call, CommandError> {
    if words.len() == 3 {
        let selection = vec![Condition::Peer(text(words.at(2)))];
        return Ok(Call::KillClients { selection, is_old_form: true });
    }
    let (mut selection, mut spares_caller) = (Vec::new(), true);
    let mut filters = words.starting_at(2);
    while let Some(filter) = filters.next() {
        let value = filters.next().ok_or(CommandError::Syntax)?;
        let condition = match &filter.to_ascii_lowercase()[..] {
            b"id" => Condition::IdAmong(vec![positive("client-id", value)?]),
            b"maxage" => Condition::AgeAtLeast { seconds: positive("maxage", value)? },
            b"type" => client_type(value)?,
            b"user" => Condition::User(text(value)),
            b"addr" => Condition::Peer(text(value)),
            b"laddr" => Condition::Local(text(value)),
            b"skipme" if is_word(value, "yes") || is_word(value, "no") => {
                spares_caller = is_word(value, "yes");
                continue;
            }
            _ => return Err(CommandError::Syntax),
        };
        // As in Redis, the last filter of each kind counts.
        selection
            .retain(|other| std::mem::discriminant(other) != std::mem::discriminant(&condition));
        selection.push(condition);
    }
    selection.extend(spares_caller.then_some(Condition::NotCaller));
    Ok(Call::KillClients { selection, is_old_form: false })
}

fn client_type(word: &[u8]) -> Result<Condition, CommandError> {
    Ok(Condition::Type(match &word.to_ascii_lowercase()[..] {
        b"normal" => ClientType::Normal,
        b"pubsub" => ClientType::Subscriber,
        b"master" | b"replica" | b"slave" => ClientType::Replication,
        _ => return Err(CommandError::Other(format!("Unknown client type {}", quoted(word)))),
    }))
}

fn positive(what: &str, word: &[u8]) -> Result<u64, CommandError> {
    let number = integer(word).filter(|number| *number > 0).map(i64::unsigned_abs);
    number.ok_or_else(|| CommandError::Other(format!("{what} should be greater than 0")))
}

fn text(word: &[u8]) -> String {
    String::from_utf8_lossy(word).into_owned()
}
