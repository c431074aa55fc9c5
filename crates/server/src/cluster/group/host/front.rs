//! A virtual host's clients on this node, and their way to its engine: here, or on another node.
//!
//! A client belongs to one engine. When that is lost, so is the connection, because nobody knows
//! what became of its last commands. New clients wait a little for the next engine.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;
use waybill_host::{Host, Input, Mail};
use waybill_model::cluster::Node;
use waybill_model::{ConnectionId, Interruption};

use crate::budget::Unabsorbed;
use crate::clock;
use crate::cluster::mesh::{Deed, Down, Downlink, GroupName, Relay, Up};
use crate::mailbox::{Mailbox, Notice};
use crate::virtual_host::{last_input, post};

pub struct Front {
    group: GroupName,
    route: Route,
    clients: FxHashMap<ConnectionId, Client>,
    /// While the route leads nowhere.
    waiting: VecDeque<(ConnectionId, Deed)>,
    unabsorbed: Arc<Unabsorbed>,
}

pub enum Route {
    Nowhere,
    Here,
    Via(Node, Arc<Relay>),
}

/// Where a client's mail goes.
pub enum Outlet {
    Mailbox(Arc<Mailbox>),
    /// To the node that it is connected to.
    Relay(Downlink),
}

struct Client {
    outlet: Outlet,
    since: Instant,
    unabsorbed_bytes: usize,
    /// It is kept until its input is absorbed, so that leaving does not free a share of the budget.
    is_gone: bool,
}

impl Front {
    pub fn new(group: GroupName, unabsorbed: Arc<Unabsorbed>) -> Self {
        let (clients, waiting) = Default::default();
        Self { group, route: Route::Nowhere, clients, waiting, unabsorbed }
    }

    pub fn route(&self) -> &Route {
        &self.route
    }

    pub fn has_clients(&self) -> bool {
        !self.clients.is_empty()
    }

    /// `outlet` matters for a client's first deed only. `host` is the engine here, if it takes input.
    pub fn handle(
        &mut self,
        id: ConnectionId,
        deed: Deed,
        outlet: Option<Outlet>,
        host: Option<&mut Host>,
    ) {
        let size_bytes = if let Deed::Input(input) = &deed { input.size_bytes } else { 0 };
        let is_relayed = matches!(outlet, Some(Outlet::Relay(_)));
        if let (Deed::Connect(..), Some(outlet)) = (&deed, outlet) {
            let client =
                Client { outlet, since: Instant::now(), unabsorbed_bytes: 0, is_gone: false };
            self.clients.insert(id, client);
        }
        let Some(client) = self.clients.get_mut(&id) else {
            // It has been cut off, and has yet to hear of that.
            return self.unabsorbed.remove(if is_relayed { 0 } else { size_bytes });
        };
        client.unabsorbed_bytes += size_bytes;
        self.pass_on(id, deed, host);
    }

    pub fn deliver(&mut self, id: ConnectionId, mail: Mail) {
        let Some(client) = self.clients.get_mut(&id) else { return };
        client.unabsorbed_bytes -= mail.absorbed_bytes;
        match &client.outlet {
            Outlet::Mailbox(mailbox) => {
                self.unabsorbed.remove(mail.absorbed_bytes);
                mailbox.post(mail);
            }
            Outlet::Relay(down) => post(down, Down::Mail(self.group.clone(), id, mail)),
        }
        if client.is_gone && client.unabsorbed_bytes == 0 {
            self.clients.remove(&id);
        }
    }

    /// For a client whose engine is gone.
    pub fn cut(&mut self, id: ConnectionId, why: &Arc<str>) {
        let Some(client) = self.clients.remove(&id) else { return };
        match client.outlet {
            Outlet::Mailbox(mailbox) => {
                self.unabsorbed.remove(client.unabsorbed_bytes);
                let why = Interruption::Failover { why: why.clone(), elsewhere: None };
                mailbox.notify(Notice::Interrupt(why));
            }
            Outlet::Relay(down) => post(&down, Down::Cut(self.group.clone(), id, why.clone())),
        }
    }

    /// Cuts off the clients of the engine that the route has led to.
    pub fn lose_route(&mut self, why: &str) {
        let (why, route) = (why.into(), std::mem::replace(&mut self.route, Route::Nowhere));
        if matches!(route, Route::Nowhere) {
            return;
        }
        for id in self.clients.keys().copied().collect::<Vec<_>>() {
            // That engine may be alive after all.
            if let Route::Via(_, relay) = &route {
                relay.send(Up::Client(self.group.clone(), id, Deed::Gone));
            }
            self.cut(id, &why);
        }
    }

    /// Only in place of [`Route::Nowhere`].
    pub fn find_route(&mut self, route: Route, mut host: Option<&mut Host>) {
        self.route = route;
        for (id, deed) in std::mem::take(&mut self.waiting) {
            self.pass_on(id, deed, host.as_deref_mut());
        }
    }

    pub fn give_up_waiting(&mut self, patience: Duration, why: &str) {
        if !matches!(self.route, Route::Nowhere) || self.clients.is_empty() {
            return;
        }
        let late = self.clients.iter().filter(|(_, client)| client.since.elapsed() >= patience);
        let why = why.into();
        late.map(|(&id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.cut(id, &why));
        self.waiting.retain(|(id, _)| self.clients.contains_key(id));
    }

    /// Ends the connections that came over a line which is lost.
    pub fn drop_orphans(&mut self, mut host: Option<&mut Host>) {
        let is_orphan =
            |client: &Client| matches!(&client.outlet, Outlet::Relay(down) if down.is_closed());
        let orphans =
            self.clients.iter().filter(|(_, client)| !client.is_gone && is_orphan(client));
        for id in orphans.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.pass_on(id, Deed::Gone, host.as_deref_mut());
        }
    }

    fn pass_on(&mut self, id: ConnectionId, deed: Deed, host: Option<&mut Host>) {
        let Some(client) = self.clients.get_mut(&id) else { return };
        let is_last = matches!(deed, Deed::Gone);
        match (&self.route, host) {
            (Route::Nowhere, _) => return self.waiting.push_back((id, deed)),
            (Route::Via(..), _) if matches!(client.outlet, Outlet::Relay(_)) => {
                return self.cut(id, &"the vhost's leader has changed".into());
            }
            (Route::Via(_, relay), _) => relay.send(Up::Client(self.group.clone(), id, deed)),
            (Route::Here, Some(host)) => match deed {
                Deed::Connect(client, rights) => host.handle_connect(id, client, rights),
                Deed::Rights(rights) => host.handle_rights(id, rights),
                // By this node's clock, as the engine's time must not hop between several.
                Deed::Input(input) => {
                    host.handle_input(id, Input { arrived: clock::now(), ..input })
                }
                Deed::Gone => host.handle_input(id, last_input()),
            },
            // It is being handed over, and every client is about to be cut off.
            (Route::Here, None) => {}
        }
        client.is_gone |= is_last;
        if client.is_gone && client.unabsorbed_bytes == 0 {
            self.clients.remove(&id);
        }
    }
}
