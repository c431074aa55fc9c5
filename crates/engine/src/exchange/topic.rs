//! A topic exchange's bindings: a filter in one of the protocols' syntaxes, and maybe a selector.

use rustc_hash::FxHashMap;
use waybill_model::arguments::SELECTOR;
use waybill_model::selector::{Selector, Subject};
use waybill_model::topic::{Filter, TopicTree, levels};
use waybill_model::{Error, Limit, Limits, Table, Value};

use super::{Link, Routed};

#[derive(Default)]
pub struct Topics {
    tree: TopicTree<Link>,
    /// By the binding's number. Most bindings have none.
    conditions: FxHashMap<u64, Condition>,
}

/// What the tree cannot decide.
struct Condition {
    proviso: Option<Filter>,
    selector: Option<Box<Selector>>,
}

pub fn check(key: &[u8], arguments: &Table, limits: &Limits) -> Result<(), Error> {
    Filter::of_binding(key, arguments)?;
    read_selector(arguments, limits.max_nesting_depth).map(drop)
}

pub fn selector_of(arguments: &Table) -> Option<Selector> {
    read_selector(arguments, Limit::ANY_DEPTH).ok()?
}

fn read_selector(arguments: &Table, max_depth: Limit) -> Result<Option<Selector>, Error> {
    let Some(value) = arguments.get(SELECTOR).filter(|value| **value != Value::Null) else {
        return Ok(None);
    };
    let text = value.as_bytes().and_then(|bytes| str::from_utf8(bytes).ok());
    let text = text.ok_or_else(|| Error::invalid_argument(SELECTOR, "expected a string"))?;
    let selector = Selector::parse(text, max_depth);
    selector.map(Some).map_err(|error| Error::invalid_argument(SELECTOR, error))
}

impl Topics {
    pub fn bind(&mut self, link: Link, key: &[u8], arguments: &Table) {
        let Ok(filter) = Filter::of_binding(key, arguments) else { return };
        self.tree.insert(filter.tokens(), link);
        let proviso = Some(filter).filter(Filter::has_proviso);
        let selector = selector_of(arguments).map(Box::new);
        if proviso.is_some() || selector.is_some() {
            self.conditions.insert(link.1, Condition { proviso, selector });
        }
    }

    pub fn unbind(&mut self, link: Link, key: &[u8], arguments: &Table) {
        let Ok(filter) = Filter::of_binding(key, arguments) else { return };
        self.tree.remove(filter.tokens(), &link);
        self.conditions.remove(&link.1);
    }

    pub fn route(&self, message: &Routed<'_>, mut found: impl FnMut(&Link)) {
        for key in message.keys() {
            self.tree.find(levels(key), |link| {
                if self.conditions.get(&link.1).is_none_or(|it| it.is_met(key, message)) {
                    found(link);
                }
            });
        }
    }
}

impl Condition {
    fn is_met(&self, key: &[u8], message: &Routed<'_>) -> bool {
        let is_selected = |selector: &Selector| {
            let envelope = &message.message.envelope();
            message.view().is_some_and(|view| {
                selector.matches(&Subject {
                    id: None,
                    envelope,
                    view,
                    redelivered: false,
                    returns: 0,
                })
            })
        };
        self.proviso.as_ref().is_none_or(|filter| filter.admits(key))
            && self.selector.as_deref().is_none_or(is_selected)
    }
}
