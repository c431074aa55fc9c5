//! Publishing many messages at once, none of which may overtake one that has been refused.

use waybill_model::{ChannelId, Command, Confirm, Error, Event, IfUnroutable, Message, Request};

use super::{Answer, Operator};

/// The channel's opening, its `PublishToAllOrFail` and its closing.
const REPLIES_PER_RUN: u8 = 3;

/// How far a run has got.
#[derive(Default)]
pub struct Run {
    /// Its first so many are as safe as they ask to be.
    pub confirmed: usize,
    /// Why the next was not taken. The others have not been tried.
    pub refusal: Option<Error>,
    replies: u8,
}

impl Operator {
    /// Each run stops at its first message that has no route or that any queue refuses, and does not
    /// affect the others. They share their syncs.
    pub async fn publish_runs(&mut self, runs: Vec<Vec<Message>>) -> Answer<Vec<Run>> {
        let mut outcomes = Vec::from_iter(runs.iter().map(|_| Run::default()));
        let mut commands = Vec::new();
        if std::mem::take(&mut self.is_open) {
            commands.push(Command::request(self.channel, Request::CloseChannel));
        }
        let first = self.channel.0 + 1;
        for (channel, messages) in (first..).map(ChannelId).zip(runs) {
            let opening = [Request::OpenChannel, Request::PublishToAllOrFail];
            commands.extend(opening.map(|step| Command::request(channel, step)));
            commands.extend(messages.into_iter().map(|message| Command::Publish {
                channel,
                message,
                if_unroutable: IfUnroutable::Fail,
                confirm: Confirm::Yes,
                transaction: None,
            }));
            commands.push(Command::request(channel, Request::CloseChannel));
        }
        self.channel.0 += outcomes.len() as u64;
        self.send(commands);

        let mut unfinished = outcomes.len();
        while unfinished > 0 {
            let event = self.event().await?;
            let position = event.channel().and_then(|channel| channel.0.checked_sub(first));
            let Some(run) = position.map(|at| &mut outcomes[at as usize]) else { continue };
            match event {
                Event::Confirmed { count, .. } => run.confirmed += count as usize,
                Event::Reply { .. } => run.replies += 1,
                Event::ChannelFailed { error, .. } => run.refusal = Some(*error),
                _ => continue,
            }
            unfinished -= usize::from(run.refusal.is_some() || run.replies == REPLIES_PER_RUN);
        }
        Ok(outcomes)
    }
}
