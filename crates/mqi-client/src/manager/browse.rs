//! The browse cursor.
//!
//! The broker's browser shows what was waiting when it attached. Ids rise, so when it has no more,
//! another that asks for higher ids goes on from there.

use std::time::{Duration, Instant};

use super::get::Found;
use super::matching::{Criteria, OWN_ID};
use super::object::Object;
use crate::abi::MQMD;
use crate::amqp::{LinkId, Session};
use crate::reason::Result;

/// Nothing tells a browser of a new message. Each look reads the backlog, so they get rarer.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Cursor {
    /// With the condition that it was attached for.
    browser: Option<(LinkId, String)>,
    /// The message that it is on.
    pub under: Option<u64>,
    highest_passed: Option<u64>,
    /// One that did not fit the buffer, and so has not been passed.
    ahead: Option<(MQMD, u64)>,
}

impl Cursor {
    pub fn take_link(&mut self) -> Option<LinkId> {
        self.browser.take().map(|(link, _)| link)
    }

    pub fn move_to(&mut self, own_id: Option<u64>) {
        (self.under, self.highest_passed) = (own_id, self.highest_passed.max(own_id));
    }

    pub fn stay_before(&mut self, md: &MQMD, own_id: Option<u64>) {
        self.ahead = own_id.map(|own_id| (*md, own_id));
    }

    pub fn rewind(&mut self, session: &mut Session) -> Result<()> {
        self.close_browser(session)?;
        *self = Self::default();
        Ok(())
    }

    fn close_browser(&mut self, session: &mut Session) -> Result<()> {
        self.take_link().map_or(Ok(()), |link| session.close_link(link))
    }
}

impl Object {
    pub fn browse_next(
        &mut self,
        criteria: &Criteria,
        deadline: Option<Instant>,
        session: &mut Session,
    ) -> Result<Option<Found>> {
        let ahead =
            self.cursor.ahead.take().filter(|(md, own_id)| criteria.are_met_by(md, *own_id));
        if let Some((_, own_id)) = ahead
            && let Some(found) = self.browse_one(own_id, session)?
        {
            return Ok(Some(found));
        }

        let condition = criteria.condition();
        if let Some((link, _)) = self.cursor.browser.as_ref().filter(|it| it.1 == condition)
            && let Some(found) = Found::on(*link, Some(Instant::now()), session)?
        {
            return Ok(Some(found));
        }

        let is_later = self.cursor.highest_passed.map(|id| format!("{OWN_ID} > {id}"));
        let parts = [Some(condition.clone()).filter(|it| !it.is_empty()), is_later];
        let whole = parts.into_iter().flatten().collect::<Vec<_>>().join(" AND ");
        let mut pause = FIRST_PAUSE;
        loop {
            self.cursor.close_browser(session)?;
            let link = self.attach_where(&whole, true, session)?;
            self.cursor.browser = Some((link, condition.clone()));
            let left =
                deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
            let found = Found::on(link, Some(Instant::now()), session)?;
            if found.is_some() || left.is_zero() {
                return Ok(found);
            }
            session.pause(pause.min(left))?;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// If it is still waiting.
    pub fn browse_one(&self, own_id: u64, session: &mut Session) -> Result<Option<Found>> {
        let link = self.attach_where(&Criteria::only(own_id).condition(), true, session)?;
        let found = Found::on(link, Some(Instant::now()), session);
        session.close_link(link).and(found)
    }
}
