//! IBM's ways to name a server: an MQCD with an MQSCO, and the variable `MQSERVER`.

use waybill_model::Quoted;

use super::{Host, Login, Wishes};
use crate::abi::*;
use crate::reason::Result;

impl Wishes {
    /// Its sizes, retries and intervals tune IBM's protocol, and have nothing to tune here.
    pub fn take_channel(&mut self, cd: &MQCD) -> Result<()> {
        let text = |field, name| text_of(field, name, MQRC_CD_ERROR).map(String::from);
        let exits = [&cd.SecurityExit, &cd.SendExit, &cd.ReceiveExit];
        let has_exits = exits.iter().any(|exit| !trimmed(*exit).is_empty())
            || cd.SendExitsDefined != 0
            || cd.ReceiveExitsDefined != 0;
        refuse(
            MQRC_CD_ERROR,
            [
                (cd.TransportType != MQXPT_TCP, "a TransportType other than MQXPT_TCP"),
                (has_exits, "channel exits"),
                (!trimmed(&cd.LocalAddress).is_empty(), "LocalAddress"),
                (!trimmed(&cd.CertificateLabel).is_empty(), "CertificateLabel"),
                (matches!(cd.DefReconnect, MQRCN_YES | MQRCN_Q_MGR), "DefReconnect"),
                (cd.QuantumSafeRequired != 0, "QuantumSafeRequired"),
            ],
        )?;
        refuse(MQRC_SSL_PEER_NAME_ERROR, [(cd.SSLPeerNameLength != 0, "SSLPeerNamePtr")])?;

        let names = if cd.Version == 1 { &cd.ShortConnectionName[..] } else { &cd.ConnectionName };
        self.hosts = hosts_of(&text(names, "ConnectionName")?, MQRC_CD_ERROR)?;
        self.cipher = text(&cd.SSLCipherSpec, "SSLCipherSpec")?;
        let (user, password) =
            (text(&cd.UserIdentifier, "UserIdentifier")?, text(&cd.Password, "Password")?);
        self.login = (!password.is_empty()).then_some(Login { user, password });
        Ok(())
    }

    pub fn take_tls_options(&mut self, sco: &MQSCO) -> Result<()> {
        refuse(
            MQRC_SCO_ERROR,
            [
                (!trimmed(&sco.CryptoHardware).is_empty(), "CryptoHardware"),
                (sco.AuthInfoRecCount != 0, "AuthInfoRecCount"),
                (sco.KeyResetCount != 0, "KeyResetCount"),
                (sco.FipsRequired != 0, "FipsRequired"),
                (sco.EncryptionPolicySuiteB[0] > MQ_SUITE_B_NONE, "EncryptionPolicySuiteB"),
                (sco.CertificateValPolicy > 1, "a CertificateValPolicy that checks nothing"),
                (!trimmed(&sco.CertificateLabel).is_empty(), "CertificateLabel"),
                (sco.KeyRepoPasswordLength != 0, "KeyRepoPasswordPtr"),
                (sco.HTTPSKeyStoreLength != 0, "HTTPSKeyStorePtr"),
            ],
        )?;
        self.key_repository = text_of(&sco.KeyRepository, "KeyRepository", MQRC_SCO_ERROR)?.into();
        Ok(())
    }
}

fn refuse<const N: usize>(code: i32, wishes: [(bool, &str); N]) -> Result<()> {
    wishes
        .iter()
        .find(|wish| wish.0)
        .map_or(Ok(()), |wish| Err(reason!(code, "not supported: {}", wish.1)))
}

pub fn hosts_of_server(server: &str) -> Result<Vec<Host>> {
    match server.splitn(3, '/').collect::<Vec<_>>()[..] {
        [_channel, transport, names] if transport.eq_ignore_ascii_case("TCP") => {
            hosts_of(names, MQRC_ENVIRONMENT_ERROR)
        }
        _ => Err(reason!(MQRC_ENVIRONMENT_ERROR, "MQSERVER is not like CHANNEL/TCP/host(port)")),
    }
}

/// From `host(port),host`.
fn hosts_of(names: &str, code: i32) -> Result<Vec<Host>> {
    let host = |text: &str| {
        let (name, port) = match text.split_once('(') {
            Some((name, rest)) => (name, Some(rest.strip_suffix(')')?.trim().parse().ok()?)),
            None => (text, None),
        };
        (!name.is_empty()).then(|| Host { name: name.trim().into(), port })
    };
    let hosts: Option<_> = names.split(',').map(str::trim).map(host).collect();
    hosts.ok_or_else(|| {
        reason!(code, "the connection name {} is not like host(port)", Quoted(names))
    })
}
