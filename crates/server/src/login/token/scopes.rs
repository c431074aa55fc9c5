//! What a token's scopes allow, in the syntax of RabbitMQ's OAuth 2 plugin: `tag:NAME`, or
//! `ACCESS:VHOST/NAME[/ROUTING_KEY]` with `*` for any text and percent signs for special characters.

use percent_encoding::percent_decode_str;
use waybill_model::{Access, Pattern, Permissions, Rights, Time, TopicScope};

const ANYTHING: &str = "*";

pub struct Token {
    pub expires: Time,
    /// Without their prefix.
    scopes: Vec<Box<str>>,
}

struct Scope<'a> {
    access: Access,
    vhost: &'a str,
    name: &'a str,
    key: &'a str,
}

impl Token {
    pub(super) fn new<'a>(expires: Time, scopes: impl Iterator<Item = &'a str>) -> Self {
        Self { expires, scopes: scopes.map(Into::into).collect() }
    }

    pub fn tags(&self) -> Vec<String> {
        self.scopes.iter().filter_map(|scope| scope.strip_prefix("tag:")).map(Into::into).collect()
    }

    pub fn may_enter(&self, vhost: &str) -> bool {
        self.scopes_in(vhost).next().is_some()
    }

    /// `None` if no scope is for that host.
    pub fn rights(&self, vhost: &str) -> Option<Rights> {
        let scopes: Vec<_> = self.scopes_in(vhost).collect();
        scopes.first()?;
        let of = |access| scopes.iter().filter(move |scope| scope.access == access);
        let names = |access| any_of(of(access).map(|scope| scope.name));
        let mut topic_scopes = Vec::new();
        for access in [Access::Write, Access::Read] {
            if of(access).any(|scope| scope.key != ANYTHING) {
                for Scope { name, key, .. } in of(access) {
                    let (exchange, key) = (any_of([*name])?, any_of([*key])?);
                    topic_scopes.push(TopicScope { access, exchange, key });
                }
            }
        }
        Some(Rights::new(Permissions {
            configure: names(Access::Configure)?,
            write: names(Access::Write)?,
            read: names(Access::Read)?,
            topics: Default::default(),
            topic_scopes,
        }))
    }

    fn scopes_in(&self, vhost: &str) -> impl Iterator<Item = Scope<'_>> {
        let scopes = self.scopes.iter().filter_map(|scope| Scope::parse(scope));
        scopes.filter(move |scope| matches(scope.vhost, vhost))
    }
}

impl<'a> Scope<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (access, rest) = text.split_once(':')?;
        let access = match access {
            "configure" => Access::Configure,
            "write" => Access::Write,
            "read" => Access::Read,
            _ => return None,
        };
        let mut parts = rest.split('/');
        let (vhost, name, key) = (parts.next()?, parts.next()?, parts.next().unwrap_or(ANYTHING));
        parts.next().is_none().then_some(Self { access, vhost, name, key })
    }
}

/// The texts between the stars.
fn literals(glob: &str) -> Vec<String> {
    glob.split('*').map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()).collect()
}

/// Hosts are matched on every request, which is too often to compile a pattern.
fn matches(glob: &str, text: &str) -> bool {
    let literals = literals(glob);
    let [first, middle @ .., last] = &literals[..] else { return literals[0] == text };
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let find_each =
        |inner| middle.iter().try_fold(inner, |rest: &str, it| Some(rest.split_once(it)?.1));
    inner.and_then(find_each).is_some()
}

fn any_of<'a>(globs: impl IntoIterator<Item = &'a str>) -> Option<Pattern> {
    let globs: Vec<_> = globs.into_iter().collect();
    if globs.contains(&ANYTHING) {
        return Pattern::new(".*").ok();
    }
    let expression = |glob: &&str| {
        let literals: Vec<_> = literals(glob).iter().map(|it| Pattern::escape(it)).collect();
        format!("^{}$", literals.join("(?s:.*)"))
    };
    Pattern::new(&globs.iter().map(expression).collect::<Vec<_>>().join("|")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(scopes: &str) -> Token {
        Token::new(Time(0), scopes.split(' '))
    }

    #[test]
    fn a_scope_holds_for_its_hosts_and_names_only() {
        let token = token("read:%2F/orders.* write:eu-*-prod/* tag:monitoring other:*/*");
        let rights = token.rights("/").unwrap();
        assert!(rights.allow(Access::Read, "orders.new") && !rights.allow(Access::Read, "ordersX"));
        assert!(!rights.allow(Access::Write, "orders.new"));
        assert!(token.may_enter("eu-west-prod") && !token.may_enter("eu-prod"));
        assert_eq!(token.tags(), ["monitoring"]);
    }

    #[test]
    fn a_routing_key_belongs_to_the_exchanges_of_its_own_scope() {
        let rights = token("write:*/amq.*/eu.* write:*/logs").rights("/").unwrap();
        assert!(rights.allow_topic(Access::Write, "amq.topic", b"eu.price"));
        assert!(!rights.allow_topic(Access::Write, "amq.topic", b"us.price"));
        assert!(rights.allow_topic(Access::Write, "logs", b"us.price"));
    }
}
