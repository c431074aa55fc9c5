//! `COMMAND` and each `HELP`: the table of commands, told to a client.

use waybill_model::topic::{glob_matches, respelled};

use crate::codec::{Arguments, Writer};
use crate::commands::{COMMANDS, Spec, Verb, is_word};
use crate::error::CommandError;

pub fn count(reply: &mut Writer<'_>) {
    reply.integer(top_level().count() as u64);
}

pub fn info(words: &Arguments, reply: &mut Writer<'_>) {
    let wanted = wanted(words);
    reply.array(wanted.len());
    for spec in wanted {
        match spec {
            Some(spec) => write_info(spec, reply),
            None => _ = reply.null(),
        }
    }
}

fn write_info(spec: &Spec, reply: &mut Writer<'_>) {
    reply.array(10).bulk(spec.name).signed(spec.arity.into());
    let flags =
        [("pubsub", group(spec) == "pubsub"), ("no_auth", spec.verb.is_allowed_before_login())];
    let flags = flags.iter().filter(|(_, applies)| *applies);
    reply.set(flags.clone().count());
    flags.for_each(|(flag, _)| _ = reply.simple(flag));
    // The first key, the last and the step; the categories; the tips; the keys' specifications.
    reply.integer(0).integer(0).integer(0);
    reply.set(1).simple(&format!("@{}", category(spec))).set(0).set(0);
    reply.set(spec.subcommands().count());
    spec.subcommands().for_each(|subcommand| write_info(subcommand, reply));
}

pub fn docs(words: &Arguments, reply: &mut Writer<'_>) {
    write_docs(wanted(words).into_iter().flatten().collect(), reply);
}

fn write_docs(specs: Vec<&Spec>, reply: &mut Writer<'_>) {
    reply.map(specs.len());
    for spec in specs {
        let subcommands: Vec<_> = spec.subcommands().collect();
        reply.bulk(spec.name).map(if subcommands.is_empty() { 2 } else { 3 });
        reply.bulk("summary").bulk(spec.summary).bulk("group").bulk(group(spec));
        if !subcommands.is_empty() {
            write_docs(subcommands, reply.bulk("subcommands"));
        }
    }
}

pub fn list(words: &Arguments, reply: &mut Writer<'_>) -> Result<(), CommandError> {
    let mut specs: Vec<_> = COMMANDS.iter().collect();
    match (words.len(), &words.at(3).to_ascii_lowercase()[..], words.at(4)) {
        (2, ..) => {}
        _ if !is_word(words.at(2), "filterby") => return Err(CommandError::Syntax),
        (5, b"module", _) => specs.clear(),
        (5, b"aclcat", wanted) => specs.retain(|spec| is_word(wanted, category(spec))),
        (5, b"pattern", pattern) => {
            let pattern = respelled(&pattern.to_ascii_lowercase());
            specs.retain(|spec| glob_matches(&pattern, spec.name.as_bytes()));
        }
        _ => return Err(CommandError::Syntax),
    }
    reply.array(specs.len());
    specs.iter().for_each(|spec| _ = reply.bulk(spec.name));
    Ok(())
}

pub fn keys(words: &Arguments) -> CommandError {
    CommandError::other(match Spec::find(words.at(2)) {
        Some(_) => "The command has no key arguments",
        None => "Invalid command specified",
    })
}

pub fn help(verb: Verb, reply: &mut Writer<'_>) {
    let family = verb.spec().family();
    let parent = top_level().filter(|spec| spec.name == family);
    let subcommands: Vec<_> = parent.flat_map(Spec::subcommands).collect();
    reply.array(1 + 2 * subcommands.len());
    reply.simple(&format!("{} has these subcommands:", family.to_uppercase()));
    for spec in subcommands {
        reply.simple(format!("{} {}", spec.own_name().to_uppercase(), spec.usage).trim_end());
        reply.simple(&format!("    {}", spec.summary));
    }
}

fn top_level() -> impl Iterator<Item = &'static Spec> {
    COMMANDS.iter().filter(|spec| !spec.is_subcommand())
}

/// The commands that are named, or else all.
fn wanted(words: &Arguments) -> Vec<Option<&'static Spec>> {
    match words.len() {
        ..=2 => top_level().map(Some).collect(),
        _ => words.starting_at(2).map(Spec::find).collect(),
    }
}

fn group(spec: &Spec) -> &'static str {
    match spec.verb {
        verb if verb.publishes() || verb.changes_subscriptions() => "pubsub",
        Verb::Multi | Verb::Exec | Verb::Discard => "transactions",
        Verb::Info | Verb::FlushDb | Verb::FlushAll => "server",
        _ if spec.family() == "pubsub" => "pubsub",
        _ => "connection",
    }
}

fn category(spec: &Spec) -> &'static str {
    match group(spec) {
        "transactions" => "transaction",
        "server" => "dangerous",
        same => same,
    }
}
