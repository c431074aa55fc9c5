//! The broker as RabbitMQ's clients expect it: a cluster of one node.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use waybill_server::{Handle, Port};

#[derive(Default)]
pub struct Node {
    listeners: OnceLock<Vec<(&'static Port, SocketAddr)>>,
}

impl Node {
    pub fn watch(_broker: Handle) -> Arc<Self> {
        Arc::default()
    }

    pub fn set_listeners(&self, listeners: impl Iterator<Item = (&'static Port, SocketAddr)>) {
        self.listeners.get_or_init(|| listeners.collect());
    }
}
