//! How clients use a queue, for the report of what it really guarantees.

use std::sync::Arc;

use waybill_model::survey::{Habit, Manner, Settling, Visitor};
use waybill_model::{Client, Time};

/// How many clients are remembered for each manner of publishing.
const EXAMPLES: usize = 3;

/// There are few manners and few kinds of visitor, so this stays small however many clients come.
#[derive(Default)]
pub struct Habits {
    /// The latest first.
    pub publishing: Vec<Habit>,
    pub visitors: Vec<Visitor>,
    pub requeued: u64,
    pub settled_in_transactions: u64,
}

impl Habits {
    #[inline(always)]
    pub fn note_messages(
        &mut self,
        count: u64,
        manner: Manner,
        client: Option<&Arc<Client>>,
        now: Time,
    ) {
        let is_same = |habit: &&mut Habit| {
            habit.manner == manner
                && habit.clients.first().map(Arc::as_ptr) == client.map(Arc::as_ptr)
        };
        let habit = match self.publishing.first_mut().filter(is_same) {
            Some(habit) => habit,
            None => self.bring_to_front(manner, client),
        };
        (habit.messages, habit.last_at) = (habit.messages + count, now);
    }

    #[inline(never)]
    fn bring_to_front(&mut self, manner: Manner, client: Option<&Arc<Client>>) -> &mut Habit {
        let known = self.publishing.iter().position(|habit| habit.manner == manner);
        let position = known.unwrap_or_else(|| {
            self.publishing.reserve_exact(1);
            self.publishing.push(Habit {
                manner,
                messages: 0,
                last_at: Time(0),
                clients: Vec::new(),
            });
            self.publishing.len() - 1
        });
        self.publishing.swap(0, position);
        let habit = &mut self.publishing[0];
        if let Some(client) = client {
            match habit.clients.iter().position(|known| Arc::ptr_eq(known, client)) {
                Some(position) => habit.clients.swap(0, position),
                None => {
                    habit.clients.truncate(EXAMPLES - 1);
                    habit.clients.insert(0, client.clone());
                }
            }
        }
        habit
    }

    /// A consumer that could acknowledge has been sent a message that it will not.
    pub fn note_sent(&mut self, client: &Arc<Client>, now: Time) {
        self.note_visit(Settling::OnSending, client, now);
    }

    /// A client has read a stream, from an offset that it keeps itself.
    pub fn note_read(&mut self, client: &Arc<Client>, now: Time) {
        self.note_visit(Settling::OnAcknowledgement, client, now);
    }

    fn note_visit(&mut self, settling: Settling, client: &Arc<Client>, now: Time) {
        match self.visitors.last_mut() {
            Some(last) if last.settling == settling && Arc::ptr_eq(&last.client, client) => {
                last.last_at = now
            }
            _ => {
                let (client, tag) = (client.clone(), Some(String::new()));
                self.note_visitor(Visitor { client, tag, settling, last_at: now });
            }
        }
    }

    pub fn note_visitor(&mut self, visitor: Visitor) {
        let kind = |visitor: &Visitor| (visitor.settling, visitor.tag.is_some());
        self.visitors.retain(|earlier| kind(earlier) != kind(&visitor));
        self.visitors.reserve_exact(1);
        self.visitors.push(visitor);
    }
}
