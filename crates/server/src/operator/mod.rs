//! A connection without a socket, through which the HTTP API and the outbox relay act. It is a client
//! like any other, so its user's permissions hold, and it hears of nothing before that is on disk.

mod runs;

use std::collections::VecDeque;
use std::sync::Arc;

use waybill_host::Input;
use waybill_model::arguments::BROWSE;
use waybill_model::service::Call;
use waybill_model::{
    ChannelId, Client, Command, Confirm, ConnectionId, Consume, Delivery, Error, Event,
    IfUnroutable, Interruption, Message, Outcome, Reply, Request, Rights, Tags, Value,
};

use crate::mailbox::{Mailbox, Notice};
use crate::virtual_host::Link;
use crate::{HostGone, VirtualHost, clock};

/// Dropping it closes the connection: its transactions roll back, and its deliveries are requeued.
pub struct Operator {
    link: Link,
    pub(crate) mailbox: Arc<Mailbox>,
    /// An error closes a channel, and the next command gets a new one.
    channel: ChannelId,
    is_open: bool,
    events: VecDeque<Event>,
    /// What a browser has been shown. `None` marks the end.
    shown: VecDeque<Option<Delivery>>,
    credit_bytes: usize,
    /// It fails every call, once the events that came before it are used up.
    interruption: Option<Interruption>,
}

#[derive(Debug, thiserror::Error)]
pub enum OperatorError {
    #[error(transparent)]
    Refused(#[from] Error),
    #[error(transparent)]
    HostGone(#[from] HostGone),
    #[error("the request was cut off, and may or may not have taken effect: {0}")]
    Interrupted(Interruption),
}

type Answer<T> = Result<T, OperatorError>;

impl Operator {
    pub(crate) fn connect(
        host: &VirtualHost,
        id: ConnectionId,
        client: Arc<Client>,
        rights: Rights,
    ) -> Self {
        let mailbox = Arc::<Mailbox>::default();
        Self {
            link: host.connect(id, client, rights, mailbox.clone()),
            mailbox,
            channel: ChannelId(0),
            is_open: false,
            events: VecDeque::new(),
            shown: VecDeque::new(),
            credit_bytes: 0,
            interruption: None,
        }
    }

    pub async fn request(&mut self, request: Request) -> Answer<Reply> {
        let channel = self.channel().await?;
        self.send(vec![Command::request(channel, request)]);
        self.reply().await
    }

    /// Carries out many requests with few syncs. One that fails does not affect the others.
    pub async fn request_each(
        &mut self,
        requests: Vec<Request>,
    ) -> Answer<Vec<Result<Reply, Error>>> {
        // Each has a channel of its own, which an error may close.
        let first = self.channel.0 + 1;
        let mut answers: Vec<_> = requests.iter().map(|_| Vec::new()).collect();
        let mut commands = Vec::new();
        for (channel, request) in (first..).map(ChannelId).zip(requests) {
            let steps = [Request::OpenChannel, request, Request::CloseChannel];
            commands.extend(steps.map(|step| Command::request(channel, step)));
        }
        if std::mem::take(&mut self.is_open) {
            commands.push(Command::request(self.channel, Request::CloseChannel));
        }
        self.channel.0 += answers.len() as u64;
        self.send(commands);

        let mut unfinished = answers.len();
        while unfinished > 0 {
            let (channel, answer) = match self.event().await? {
                Event::Reply { channel, reply } => (channel, Ok(*reply)),
                Event::ChannelFailed { channel, error, .. } => (channel, Err(*error)),
                _ => continue,
            };
            let Some(position) = channel.0.checked_sub(first) else { continue };
            let answers = &mut answers[position as usize];
            unfinished -= usize::from(answer.is_err() || answers.len() == 2);
            answers.push(answer);
        }
        Ok(answers.into_iter().map(|mut steps| steps.swap_remove(1.min(steps.len() - 1))).collect())
    }

    /// Returns whether any queue took it, once it is as safe as it asks to be.
    pub async fn publish(&mut self, message: Message) -> Answer<bool> {
        let (channel, if_unroutable) = (self.channel().await?, IfUnroutable::Return);
        let (confirm, transaction) = (Confirm::Yes, None);
        self.send(vec![Command::Publish { channel, message, if_unroutable, confirm, transaction }]);
        let mut is_routed = true;
        let mut refusal = Error::Refused;
        loop {
            match self.channel_event().await? {
                Some(Event::Returned { .. }) => is_routed = false,
                Some(Event::Confirmed { .. }) => return Ok(is_routed),
                Some(Event::Blocked) => refusal = Error::DiskFull,
                Some(Event::Refused { .. }) => return Err(refusal.into()),
                _ => {}
            }
        }
    }

    /// Returns once that is durable.
    pub async fn settle(&mut self, tags: Tags, outcome: Outcome) -> Answer<()> {
        let channel = self.channel().await?;
        let settle = Command::Settle { channel, tags, outcome, transaction: None };
        self.send(vec![settle, Command::request(channel, Request::Sync)]);
        self.reply().await.map(drop)
    }

    /// For calls that send no notice. Returns once what they have done is durable.
    pub(crate) async fn call_each(&mut self, calls: impl Iterator<Item = Call>) -> Answer<()> {
        let channel = self.channel().await?;
        let calls = calls.map(|call| Command::Call { channel, call: Box::new(call) });
        self.send(calls.chain([Command::request(channel, Request::Sync)]).collect());
        self.reply().await.map(drop)
    }

    /// Begins to go through the messages that are waiting now. Follow it with [`Self::next_shown`].
    pub async fn browse(&mut self, mut consume: Consume) -> Answer<()> {
        consume.auto_ack = true;
        consume.arguments.0.push((BROWSE.into(), Value::Bool(true)));
        self.request(Request::Consume(consume)).await.map(drop)
    }

    /// `None` after the last. The queue is read no faster than this is called.
    pub async fn next_shown(&mut self) -> Answer<Option<Delivery>> {
        loop {
            if let Some(shown) = self.shown.pop_front() {
                self.credit_bytes += shown.as_ref().map_or(0, Delivery::credit_bytes);
                return Ok(shown);
            }
            self.channel_event().await?;
        }
    }

    async fn channel(&mut self) -> Answer<ChannelId> {
        if !self.is_open {
            (self.channel, self.is_open) = (self.channel.next(), true);
            self.send(vec![Command::request(self.channel, Request::OpenChannel)]);
            self.reply().await?;
        }
        Ok(self.channel)
    }

    fn send(&mut self, commands: Vec<Command>) {
        if self.interruption.is_some() {
            return;
        }
        let credit_bytes = std::mem::take(&mut self.credit_bytes);
        self.link.send(Input { commands, size_bytes: 0, credit_bytes, arrived: clock::now() });
    }

    async fn reply(&mut self) -> Answer<Reply> {
        loop {
            if let Some(Event::Reply { reply, .. }) = self.channel_event().await? {
                if let Reply::Got { delivery, .. } = &*reply {
                    self.credit_bytes += delivery.credit_bytes();
                }
                return Ok(*reply);
            }
        }
    }

    /// `None` if it was for the browser, or for an earlier channel.
    async fn channel_event(&mut self) -> Answer<Option<Event>> {
        match self.event().await? {
            event if event.channel().is_some_and(|channel| channel != self.channel) => {}
            Event::Deliver { delivery, .. } => self.shown.push_back(Some(delivery)),
            Event::Cancelled { .. } => self.shown.push_back(None),
            Event::ChannelFailed { error, .. } => {
                self.is_open = false;
                return Err((*error).into());
            }
            other => return Ok(Some(other)),
        }
        Ok(None)
    }

    async fn event(&mut self) -> Answer<Event> {
        while self.events.is_empty() {
            if let Some(why) = &self.interruption {
                return Err(OperatorError::Interrupted(why.clone()));
            }
            if self.credit_bytes > 0 {
                self.send(Vec::new());
            }
            tokio::select! {
                biased;
                (mail, notice) = self.mailbox.receive_any(false) => {
                    self.events = mail.events.into();
                    if let Some(Notice::Interrupt(why)) = notice.map(|notice| *notice) {
                        self.interruption = Some(why);
                    }
                }
                () = self.link.host_gone() => return Err(HostGone.into()),
            }
        }
        self.events.pop_front().filter(|event| *event != Event::Closed).ok_or(HostGone.into())
    }
}
