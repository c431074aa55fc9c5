//! The way from a virtual host to one connection.

use std::future::poll_fn;
use std::sync::{Mutex, MutexGuard};
use std::task::{Poll, Waker};

use waybill_host::Mail;
use waybill_model::Interruption;

/// Unlike a channel, it joins what arrives into one batch, and it wakes the connection only for
/// what that is waiting for. A publisher is not woken merely because its input was absorbed.
#[derive(Default)]
pub struct Mailbox(Mutex<State>);

/// From the broker itself, not from the engine.
pub enum Notice {
    Interrupt(Interruption),
    MayImpersonate,
}

#[derive(Default)]
struct State {
    mail: Mail,
    notice: Option<Box<Notice>>,
    waker: Option<Waker>,
    wants_absorbed: bool,
}

impl State {
    fn has_news(&self) -> bool {
        !self.mail.events.is_empty()
            || self.notice.is_some()
            || (self.wants_absorbed && self.mail.absorbed_bytes > 0)
    }
}

impl Mailbox {
    pub fn post(&self, mut mail: Mail) {
        let mut state = self.state();
        state.mail.absorbed_bytes += mail.absorbed_bytes;
        if state.mail.events.is_empty() {
            state.mail.events = mail.events;
        } else {
            state.mail.events.append(&mut mail.events);
        }
        let waker = if state.has_news() { state.waker.take() } else { None };
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// An interruption that is waiting makes any later notice needless, except a failover: every
    /// other goodbye waits for the engine.
    pub fn notify(&self, notice: Notice) {
        let mut state = self.state();
        let is_failover = matches!(notice, Notice::Interrupt(Interruption::Failover { .. }));
        if is_failover || !matches!(state.notice.as_deref(), Some(Notice::Interrupt(_))) {
            state.notice = Some(Box::new(notice));
        }
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// Waits for events or a notice, or also for absorbed input if `wants_absorbed`. Safe to cancel.
    pub fn receive_any(
        &self,
        wants_absorbed: bool,
    ) -> impl Future<Output = (Mail, Option<Box<Notice>>)> {
        poll_fn(move |context| {
            let mut state = self.state();
            state.wants_absorbed = wants_absorbed;
            if state.has_news() {
                return Poll::Ready((std::mem::take(&mut state.mail), state.notice.take()));
            }
            // An operator's work goes on in another task when its client leaves.
            state.waker.get_or_insert_with(|| context.waker().clone()).clone_from(context.waker());
            Poll::Pending
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("a panic ends the process")
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::task::{Context, Wake};

    use super::*;

    #[derive(Default)]
    struct Woken(AtomicBool);

    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    #[test]
    fn wakes_the_task_that_waited_last() {
        let (mailbox, woken) = (Mailbox::default(), Arc::<Woken>::default());
        let mut receiving = pin!(mailbox.receive_any(false));
        for waker in [Waker::noop(), &woken.clone().into()] {
            assert!(receiving.as_mut().poll(&mut Context::from_waker(waker)).is_pending());
        }
        mailbox.notify(Notice::MayImpersonate);
        assert!(woken.0.load(Ordering::Relaxed));
    }
}
