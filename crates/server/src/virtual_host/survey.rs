//! Asking a virtual host about its state. Each answer is of one moment, and is copied on the engine's
//! thread, so sorting and formatting belong to the caller.

use std::sync::Arc;

use tokio::sync::oneshot;
use waybill_host::Engine;
use waybill_model::survey::{
    ChannelSurvey, ConsumerSurvey, ExchangeSurvey, QueueSurvey, Totals, Usage,
};
use waybill_model::{BindingSpec, Policy};

use super::{ToHost, VirtualHost, post};
use crate::clock;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the virtual host has been deleted, or the broker is stopping")]
pub struct HostGone;

/// Where a method takes a queue's name, `None` stands for all queues.
impl VirtualHost {
    pub async fn totals(&self) -> Result<Totals, HostGone> {
        self.inspect(Engine::survey_totals).await
    }

    pub async fn queues(&self, name: Option<String>) -> Result<Vec<QueueSurvey>, HostGone> {
        self.inspect(move |engine| engine.survey_queues(name.as_deref(), clock::now())).await
    }

    pub async fn usage(&self, queue: Option<String>) -> Result<Vec<Usage>, HostGone> {
        self.inspect(move |engine| engine.survey_usage(queue.as_deref(), clock::now())).await
    }

    pub async fn exchanges(&self) -> Result<Vec<ExchangeSurvey>, HostGone> {
        self.inspect(Engine::survey_exchanges).await
    }

    pub async fn exchange(&self, name: String) -> Result<Option<ExchangeSurvey>, HostGone> {
        self.inspect(move |engine| engine.survey_exchange(&name)).await
    }

    pub async fn bindings(&self, queue: Option<String>) -> Result<Vec<BindingSpec>, HostGone> {
        self.inspect(move |engine| engine.survey_bindings(queue.as_deref())).await
    }

    pub async fn channels(&self) -> Result<Vec<ChannelSurvey>, HostGone> {
        self.inspect(Engine::survey_channels).await
    }

    pub async fn consumers(&self, queue: Option<String>) -> Result<Vec<ConsumerSurvey>, HostGone> {
        self.inspect(move |engine| engine.survey_consumers(queue.as_deref())).await
    }

    pub async fn policies(&self) -> Result<Vec<Arc<Policy>>, HostGone> {
        self.inspect(Engine::policies).await
    }

    pub(crate) async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Engine) -> T + Send + 'static,
    ) -> Result<T, HostGone> {
        let (answer, answered) = oneshot::channel();
        let look = move |engine: &Engine| drop(answer.send(look(engine)));
        post(&self.inbox, ToHost::Inspect(Box::new(look)));
        answered.await.map_err(|_| HostGone)
    }
}
