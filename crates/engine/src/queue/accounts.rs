//! A queue's counts. Those of journaled messages follow from the records; the others are reported
//! to the journal now and then, so that a restart can say how many it took.

use waybill_model::{Ledger, Removal, StoredQueue, Time};

const REPORT_AFTER_MILLIS: u64 = 1000;

#[derive(Default)]
pub struct Accounts {
    /// All three are indexed by whether the messages are journaled.
    ledgers: [Ledger; 2],
    waiting_bytes: [u64; 2],
    /// The part of that which is delayed.
    pub delayed_bytes: [u64; 2],
    pub in_flight: u64,
    pub in_flight_bytes: u64,
    /// Both since the start.
    pub delivered: u64,
    pub redelivered: u64,
    has_unreported: bool,
    pub report_at: Option<Time>,
}

impl Accounts {
    pub fn restore(stored: &StoredQueue) -> Self {
        Self {
            ledgers: [stored.transient_ledger.clone(), stored.ledger.clone()],
            waiting_bytes: [0, stored.size_bytes],
            delayed_bytes: [0, stored.delayed_bytes],
            ..Self::default()
        }
    }

    pub fn ledger(&self) -> Ledger {
        self.ledgers[0].plus(&self.ledgers[1])
    }

    #[inline]
    pub fn waiting_bytes(&self) -> u64 {
        self.waiting_bytes[0] + self.waiting_bytes[1]
    }

    pub fn due_bytes(&self) -> u64 {
        self.waiting_bytes().saturating_sub(self.delayed_bytes[0] + self.delayed_bytes[1])
    }

    #[inline]
    pub fn enter(&mut self, journaled: bool, size_bytes: u32) {
        self.ledgers[usize::from(journaled)].entered += 1;
        self.waiting_bytes[usize::from(journaled)] += u64::from(size_bytes);
        self.has_unreported |= !journaled;
    }

    /// A waiting message is delivered or removed.
    #[inline]
    pub fn stop_waiting(&mut self, journaled: bool, size_bytes: u32) {
        let bytes = &mut self.waiting_bytes[usize::from(journaled)];
        *bytes = bytes.saturating_sub(size_bytes.into());
    }

    pub fn wait_again(&mut self, journaled: bool, size_bytes: u32) {
        self.waiting_bytes[usize::from(journaled)] += u64::from(size_bytes);
    }

    /// Nothing waits any more. Returns the size of the journaled messages that did.
    pub fn stop_all_waiting(&mut self) -> u64 {
        std::mem::take(&mut self.waiting_bytes)[1]
    }

    #[inline]
    pub fn take_off(&mut self, size_bytes: u32) {
        self.in_flight += 1;
        self.in_flight_bytes += u64::from(size_bytes);
    }

    #[inline]
    pub fn land(&mut self, size_bytes: u32) {
        self.in_flight -= 1;
        self.in_flight_bytes -= u64::from(size_bytes);
    }

    #[inline]
    pub fn remove(&mut self, journaled: bool, why: Removal, messages: u64) {
        self.ledgers[usize::from(journaled)].count_removed(why, messages);
        self.has_unreported |= !journaled && messages > 0;
    }

    /// Counts a message that was turned away at the door.
    pub fn turn_away(&mut self) {
        self.enter(false, 0);
        self.remove(false, Removal::Dropped, 1);
    }

    /// The transient messages' counts, if they changed a while ago. Call it again at `report_at`.
    #[inline]
    pub fn report_if_due(&mut self, now: Time) -> Option<Ledger> {
        let due = self.has_unreported
            && *self.report_at.get_or_insert(now.plus_millis(REPORT_AFTER_MILLIS)) <= now;
        if due { self.report() } else { None }
    }

    pub fn report(&mut self) -> Option<Ledger> {
        self.report_at = None;
        std::mem::take(&mut self.has_unreported).then(|| self.ledgers[0].clone())
    }
}
