//! Posts the news to a URL, in order, from a thread of its own.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use std::{io, thread};

use axum::http::header::AUTHORIZATION;
use axum::http::{StatusCode, Uri};
use base64::prelude::*;
use percent_encoding::percent_decode_str;
use serde_json::json;
use waybill_model::Quoted;
use waybill_server::{Authorities, http_client};

use super::board::{Alert, Status};

const MAX_BACKLOG: usize = 30_000;
const MAX_ALERTS_PER_POST: usize = 100;
const MAX_LINES_OF_TEXT: usize = 10;

const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A post that the receiver itself turns down must not hold up the others for ever.
const MAX_REFUSALS: u32 = 8;

/// It cannot be printed, because the path of such a URL is usually a secret.
#[derive(Clone)]
pub struct WebhookUrl(Uri);

#[derive(Default)]
pub struct Webhook {
    backlog: Mutex<VecDeque<Alert>>,
    has_news: Condvar,
    /// Posts.
    pub failures: AtomicU64,
    /// Alerts.
    pub delivered: AtomicU64,
    pub dropped: AtomicU64,
}

impl WebhookUrl {
    pub fn new(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let is_http = matches!(uri.scheme_str(), Some("http" | "https"));
        (is_http && uri.host().is_some_and(|host| !host.is_empty())).then_some(Self(uri))
    }
}

impl Webhook {
    pub fn start(url: WebhookUrl) -> io::Result<Arc<Self>> {
        let webhook = Arc::<Self>::default();
        let sender = webhook.clone();
        thread::Builder::new().name("webhook".into()).spawn(move || sender.run(&url.0))?;
        Ok(webhook)
    }

    /// Never waits. If the backlog is full, its oldest news is dropped.
    pub fn enqueue(&self, news: Vec<Alert>) {
        let mut backlog = self.backlog.lock().expect("a panic ends the process");
        backlog.extend(news);
        let excess = backlog.len().saturating_sub(MAX_BACKLOG);
        backlog.drain(..excess);
        self.dropped.fetch_add(excess as u64, Relaxed);
        self.has_news.notify_one();
    }

    fn run(&self, url: &Uri) {
        let config = http_client(url, Authorities::System).timeout_global(Some(TIMEOUT));
        let agent = config.build().new_agent();
        loop {
            let alerts = self.next_batch();
            let body = json!({"text": text_of(&alerts), "alerts": alerts}).to_string();
            let is_delivered = self.insist(|| {
                let mut request = agent.post(url).content_type("application/json");
                if let Some(login) = authorization_in(url) {
                    request = request.header(AUTHORIZATION, login);
                }
                request.send(&body).map(|response| response.status())
            });
            let counter = if is_delivered { &self.delivered } else { &self.dropped };
            counter.fetch_add(alerts.len() as u64, Relaxed);
        }
    }

    fn next_batch(&self) -> Vec<Alert> {
        let backlog = self.backlog.lock().expect("a panic ends the process");
        let backlog = self.has_news.wait_while(backlog, |backlog| backlog.is_empty());
        let mut backlog = backlog.expect("a panic ends the process");
        let count = backlog.len().min(MAX_ALERTS_PER_POST);
        backlog.drain(..count).collect()
    }

    /// Returns whether the post was accepted in the end.
    fn insist(&self, post: impl Fn() -> Result<StatusCode, ureq::Error>) -> bool {
        let (mut pause, mut refusals) = (FIRST_PAUSE, 0);
        loop {
            let cause = match post() {
                Ok(status) if status.is_success() => return true,
                Ok(status) => {
                    let may_pass = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
                    refusals += u32::from(!may_pass);
                    format!("it answered {status}")
                }
                Err(error) => cause_without_url(&error),
            };
            self.failures.fetch_add(1, Relaxed);
            if refusals == MAX_REFUSALS {
                tracing::error!("giving up on a post to the alert webhook: {cause}");
                return false;
            }
            tracing::warn!("the alert webhook failed, and is tried again in {pause:?}: {cause}");
            thread::sleep(pause);
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }
}

/// The HTTP library would send the user and the password without decoding them.
fn authorization_in(url: &Uri) -> Option<String> {
    let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
    let mut bytes: Vec<u8> = percent_decode_str(login).collect();
    bytes.extend((!login.contains(':')).then_some(b':'));
    Some(format!("Basic {}", BASE64_STANDARD.encode(bytes)))
}

fn cause_without_url(error: &ureq::Error) -> String {
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Rustls, Timeout, Tls};
    match error {
        Io(_) | Timeout(_) | HostNotFound | ConnectionFailed | Tls(_) | Rustls(_) => {
            error.to_string()
        }
        _ => "it, or the proxy before it, gave no usable HTTP answer".into(),
    }
}

/// For chat tools, where angle brackets would make a queue's name a link or a mention.
fn text_of(alerts: &[Alert]) -> String {
    let line = |alert: &Alert| {
        let status = match (&alert.moved_to, alert.status) {
            (Some(node), _) => &format!("Moved to node {node}"),
            (None, Status::Resolved) => "Resolved",
            (None, _) => "Firing",
        };
        let owner = alert.owner.as_deref().map(|owner| format!(" (owner {})", Quoted(owner)));
        format!("{status}: {}{}", alert.summary, owner.unwrap_or_default())
    };
    let mut lines: Vec<_> = alerts.iter().take(MAX_LINES_OF_TEXT).map(line).collect();
    if alerts.len() > lines.len() {
        lines.push(format!("and {} more", alerts.len() - lines.len()));
    }
    lines.join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::super::rules::{Kind, Severity, Subject};
    use super::*;

    fn alert(number: usize) -> Alert {
        Alert {
            id: number.to_string(),
            subject: Subject::beyond_queues(Kind::Depth, None),
            status: Status::Firing,
            severity: Severity::Warning,
            owner: None,
            summary: String::new(),
            since: String::new(),
            resolved_at: None,
            moved_to: None,
        }
    }

    #[test]
    fn a_full_backlog_drops_its_oldest_news_and_counts_it() {
        let webhook = Webhook::default();
        webhook.enqueue((0..MAX_BACKLOG + 7).map(alert).collect());

        let batch = webhook.next_batch();
        assert_eq!((batch.len(), batch[0].id.as_str()), (MAX_ALERTS_PER_POST, "7"));
        assert_eq!(webhook.dropped.load(Relaxed), 7);
    }
}
