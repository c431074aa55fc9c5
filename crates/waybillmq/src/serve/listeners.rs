//! Opens the ports that the settings ask for, and lists them for the start-up summary.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use waybill_server::{Admission, Listener, PROTOCOLS, Port, Ports, Sockets, Tls, XMPP_SERVER_PORT};

use crate::settings::{Endpoint, Settings};

pub struct Listeners<'a> {
    settings: &'a Settings,
    admission: Arc<Admission>,
    tls: Option<Arc<Tls>>,
    opened: Vec<(Endpoint, SocketAddr)>,
}

impl<'a> Listeners<'a> {
    pub fn new(settings: &'a Settings, tls: Option<Arc<Tls>>, open_files: Option<u64>) -> Self {
        let admission = Arc::new(Admission {
            sockets: Sockets::within(open_files),
            proxies: settings.proxy_protocol.clone(),
            login_timeout: settings.login_timeout.0,
        });
        Self { settings, admission, tls, opened: Vec::new() }
    }

    /// A port that nobody asked for may well be another server's, such as Redis's own.
    pub fn open(&mut self, ports: &'static Ports) -> Result<Vec<Listener>> {
        let mut listeners = Vec::new();
        for endpoint in self.settings.endpoints(ports) {
            match self.bind(endpoint) {
                Ok(listener) => listeners.push(listener),
                Err(error) if endpoint.is_required => return Err(error),
                Err(error) => tracing::warn!("going on without a port for {}: {error}", ports.name),
            }
        }
        Ok(listeners)
    }

    pub fn sockets(&self) -> Sockets {
        self.admission.sockets.clone()
    }

    pub fn addresses(&self) -> impl Iterator<Item = (&'static Port, SocketAddr)> {
        self.opened.iter().map(|(endpoint, address)| (endpoint.port, *address))
    }

    pub fn all_urls(&self) -> Vec<String> {
        self.addresses().map(|(port, address)| format!("{}://{address}", port.scheme)).collect()
    }

    pub fn bind(&mut self, endpoint: Endpoint) -> Result<Listener> {
        let address = self.settings.address(endpoint)?;
        let tls = self.tls.clone().filter(|_| endpoint.is_tls);
        let listener = Listener::bind(address, endpoint.port.setting, self.admission.clone(), tls)?;
        self.opened.push((endpoint, listener.address()));
        Ok(listener)
    }

    fn of(&self, ports: &Ports) -> impl Iterator<Item = &(Endpoint, SocketAddr)> {
        let settings = [ports.plain.setting, ports.tls.setting];
        self.opened.iter().filter(move |(endpoint, _)| settings.contains(&endpoint.port.setting))
    }

    fn urls(&self, ports: &Ports, path: &str) -> impl Iterator<Item = String> {
        self.of(ports).map(move |(at, address)| format!("{}://{address}{path}", at.port.scheme))
    }

    fn websocket_urls(&self, path: &str) -> impl Iterator<Item = String> {
        self.of(&waybill_admin::PORTS).map(move |(endpoint, address)| {
            format!("{}://{address}{path}", if endpoint.is_tls { "wss" } else { "ws" })
        })
    }
}

impl fmt::Display for Listeners<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |name: &str, urls: Vec<String>| {
            let urls = if urls.is_empty() { "not listening".into() } else { urls.join("  ") };
            writeln!(f, "  {name:<11} {urls}")
        };
        for protocol in PROTOCOLS {
            let web = protocol.websocket.iter().flat_map(|route| self.websocket_urls(route.path));
            line(protocol.ports.name, self.urls(&protocol.ports, "").chain(web).collect())?;
        }
        for (port, address) in
            self.addresses().filter(|it| it.0.setting == XMPP_SERVER_PORT.setting)
        {
            line("XMPP peers", vec![format!("{}://{address}", port.scheme)])?;
        }
        line("Console", self.urls(&waybill_admin::PORTS, "/").collect())?;
        line("Health", self.urls(&waybill_admin::PORTS, "/health/ready").collect())
    }
}
