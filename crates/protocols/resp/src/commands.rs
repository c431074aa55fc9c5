//! The one table of commands. Dispatch, `COMMAND` and every `HELP` read it.

use serde::{Deserialize, Serialize};

use crate::codec::Arguments;
use crate::error::{CommandError, quoted};

pub struct Spec {
    pub verb: Verb,
    /// A subcommand's is `parent|own`.
    pub name: &'static str,
    /// The number of words, its name included. A negative one is a minimum.
    pub arity: i8,
    pub usage: &'static str,
    pub summary: &'static str,
}

macro_rules! commands {
    ($($verb:ident $name:literal $arity:literal $usage:literal $summary:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Verb {
            $($verb,)*
        }

        pub const COMMANDS: &[Spec] = &[$(Spec {
            verb: Verb::$verb,
            name: $name,
            arity: $arity,
            usage: $usage,
            summary: $summary,
        },)*];
    };
}

// Names are looked for from the top, so the frequent ones come first.
// A verb travels by its number: add rows at the end only.
commands! {
    Publish "publish" 3 "channel message" "Sends a message to a channel.";
    Spublish "spublish" 3 "channel message" "Sends a message to a shard channel.";
    Ping "ping" -1 "[text]" "Asks for a sign of life.";
    Subscribe "subscribe" -2 "channel ..." "Listens to channels.";
    Psubscribe "psubscribe" -2 "pattern ..." "Listens to the channels that patterns match.";
    Ssubscribe "ssubscribe" -2 "channel ..." "Listens to shard channels.";
    Unsubscribe "unsubscribe" -1 "[channel ...]" "Leaves these channels, or all.";
    Punsubscribe "punsubscribe" -1 "[pattern ...]" "Leaves these patterns, or all.";
    Sunsubscribe "sunsubscribe" -1 "[channel ...]" "Leaves these shard channels, or all.";
    Multi "multi" 1 "" "Begins a group of publishes that succeed or fail together.";
    Exec "exec" 1 "" "Publishes the group.";
    Discard "discard" 1 "" "Drops the group.";
    Hello "hello" -1 "[2|3 [AUTH user password] [SETNAME name]]" "Chooses the protocol's version.";
    Auth "auth" -2 "[user] password" "Logs in.";
    Echo "echo" 2 "text" "Answers with the text.";
    Select "select" 2 "index" "Notes a database's number, which channels take no notice of.";
    Quit "quit" -1 "" "Closes the connection.";
    Reset "reset" 1 "" "Makes the connection as it was when it was new.";
    Info "info" -1 "[section ...]" "Describes the broker.";
    FlushDb "flushdb" -1 "[ASYNC|SYNC]" "Removes nothing, since there are no keys.";
    FlushAll "flushall" -1 "[ASYNC|SYNC]" "Removes nothing, since there are no keys.";

    Pubsub "pubsub" -2 "" "Tells what Redis clients listen to.";
    PubsubChannels "pubsub|channels" -2 "[pattern]" "Lists the channels that have subscribers.";
    PubsubNumSub "pubsub|numsub" -2 "[channel ...]" "Counts each channel's subscribers.";
    PubsubNumPat "pubsub|numpat" 2 "" "Counts the different patterns.";
    PubsubShardChannels "pubsub|shardchannels" -2 "[pattern]" "Lists the shard channels in use.";
    PubsubShardNumSub "pubsub|shardnumsub" -2 "[channel ...]" "Counts each shard channel's subscribers.";
    PubsubHelp "pubsub|help" 2 "" "Lists the subcommands.";

    Client "client" -2 "" "Names, lists and closes Redis connections.";
    ClientId "client|id" 2 "" "Gives this connection's number.";
    ClientInfo "client|info" 2 "" "Describes this connection.";
    ClientList "client|list" -2 "[TYPE type | ID id ...]" "Describes this user's connections.";
    ClientKill "client|kill" -3 "address | (ID|TYPE|USER|ADDR|LADDR|SKIPME|MAXAGE value) ..."
        "Closes those of this user's connections that match.";
    ClientSetName "client|setname" 3 "name" "Names this connection.";
    ClientGetName "client|getname" 2 "" "Gives this connection's name.";
    ClientSetInfo "client|setinfo" 4 "LIB-NAME|LIB-VER value" "Notes the client's library.";
    ClientHelp "client|help" 2 "" "Lists the subcommands.";

    Command "command" -1 "" "Describes every command.";
    CommandCount "command|count" 2 "" "Counts the commands.";
    CommandInfo "command|info" -2 "[name ...]" "Describes these commands, or all.";
    CommandDocs "command|docs" -2 "[name ...]" "Says what these commands do, or all.";
    CommandList "command|list" -2 "[FILTERBY MODULE|ACLCAT|PATTERN value]" "Lists the commands' names.";
    CommandGetKeys "command|getkeys" -3 "command ..." "Finds a command's keys: none has any.";
    CommandGetKeysAndFlags "command|getkeysandflags" -3 "command ..." "The same, with their flags.";
    CommandHelp "command|help" 2 "" "Lists the subcommands.";
}

impl Verb {
    #[inline]
    pub fn spec(self) -> &'static Spec {
        &COMMANDS[self as usize]
    }

    /// The command or the subcommand that a request means, if that has the right number of words.
    #[inline]
    pub fn resolve(self, arguments: &Arguments) -> Result<Self, CommandError> {
        let mut spec = self.spec();
        if matches!(self, Self::Pubsub | Self::Client | Self::Command)
            && let Some(word) = arguments.get(1)
        {
            let found = spec.subcommands().find(|sub| is_word(word, sub.own_name()));
            spec = found.ok_or_else(|| CommandError::UnknownSubcommand {
                name: quoted(word),
                parent: spec.name.to_uppercase(),
            })?;
        }
        let (given, wanted) = (arguments.len(), usize::from(spec.arity.unsigned_abs()));
        let fits = given == wanted || (spec.arity < 0 && given > wanted);
        if fits { Ok(spec.verb) } else { Err(CommandError::Arity(spec.name)) }
    }

    #[inline]
    pub fn publishes(self) -> bool {
        matches!(self, Self::Publish | Self::Spublish)
    }

    pub fn changes_subscriptions(self) -> bool {
        self.subscribes()
            || matches!(self, Self::Unsubscribe | Self::Punsubscribe | Self::Sunsubscribe)
    }

    pub fn subscribes(self) -> bool {
        matches!(self, Self::Subscribe | Self::Psubscribe | Self::Ssubscribe)
    }

    pub fn is_allowed_before_login(self) -> bool {
        matches!(self, Self::Auth | Self::Hello | Self::Quit | Self::Reset)
    }

    /// In RESP2, where no other reply could be told from a message.
    pub fn is_allowed_while_subscribed(self) -> bool {
        self.changes_subscriptions() || matches!(self, Self::Ping | Self::Quit | Self::Reset)
    }

    /// False for what clients send before `AUTH`, so that these do not tie them to a user.
    pub fn needs_virtual_host(self) -> bool {
        !(self.is_allowed_before_login()
            || self == Self::ClientSetInfo
            || self.spec().family() == Self::Command.spec().name)
    }
}

impl Spec {
    /// By its whole name.
    #[inline]
    pub fn find(name: &[u8]) -> Option<&'static Self> {
        COMMANDS.iter().find(|spec| is_word(name, spec.name))
    }

    pub fn is_subcommand(&self) -> bool {
        self.name.contains('|')
    }

    /// Its parent's name, or else its own.
    pub fn family(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(parent, _)| parent)
    }

    pub fn own_name(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(_, own)| own)
    }

    pub fn subcommands(&self) -> impl Iterator<Item = &'static Self> + Clone + use<> {
        let name = self.name;
        COMMANDS.iter().filter(move |spec| spec.is_subcommand() && spec.family() == name)
    }
}

/// Commands and their options may be in any case.
#[inline]
pub fn is_word(given: &[u8], word: &str) -> bool {
    given.eq_ignore_ascii_case(word.as_bytes())
}
