//! The settings of the outbox relay.

use anyhow::{Result, ensure};
use waybill_model::MAX_NAME_BYTES;
use waybill_outbox::{Address, Columns, Config, Relay, TableName};

use super::Settings;
use super::values::{Value, list};

impl Value for Option<Address> {
    fn parse(text: &str) -> Result<Self, String> {
        let url = Some(text.trim()).filter(|url| !url.is_empty());
        url.map(Address::parse).transpose().map_err(|fault| {
            format!("a URL such as postgres://user:password@host/database, but {fault}")
        })
    }
}

impl Value for TableName {
    fn parse(text: &str) -> Result<Self, String> {
        Self::parse(text.trim())
            .ok_or_else(|| "`table` or `schema.table`, each of 1 to 63 bytes".into())
    }
}

impl Value for Columns {
    fn parse(text: &str) -> Result<Self, String> {
        Self::parse(list(text))
            .map_err(|fault| format!("a list such as `body=payload, key=account`, but {fault}"))
    }
}

impl Settings {
    pub(super) fn check_outbox(&self) -> Result<()> {
        let default = Self::default();
        let needless = [
            ("outbox_table", self.outbox_table != default.outbox_table),
            ("outbox_columns", self.outbox_columns != default.outbox_columns),
            ("outbox_vhost", self.outbox_vhost != default.outbox_vhost),
            ("outbox_exchange", self.outbox_exchange != default.outbox_exchange),
            ("outbox_poll", self.outbox_poll.0 != default.outbox_poll.0),
        ];
        for (key, is_set) in needless {
            ensure!(!is_set || self.outbox_url.is_some(), "`{key}` needs `outbox_url`");
        }
        ensure!(
            self.outbox_exchange.len() <= MAX_NAME_BYTES,
            "`outbox_exchange` must have at most {MAX_NAME_BYTES} bytes"
        );
        Ok(())
    }

    pub fn outbox_relay(&self) -> Result<Option<Relay>> {
        let config = self.outbox_url.clone().map(|address| Config {
            address,
            table: self.outbox_table.clone(),
            columns: self.outbox_columns.clone(),
            vhost: self.outbox_vhost.clone(),
            exchange: self.outbox_exchange.clone(),
            poll: self.outbox_poll.0,
        });
        Ok(config.map(Relay::new).transpose()?)
    }
}
