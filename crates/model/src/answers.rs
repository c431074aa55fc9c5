//! The engine answers in order within a channel, so a line tells what each answer is for.

use std::collections::VecDeque;

/// Room for more than this is given back when no answer is due.
const KEPT_CAPACITY: usize = 16;

/// What an answer is for. One value stands for a run of answers, which by default are all alike.
pub trait Awaitable: Clone + PartialEq {
    /// Whether `next` goes on with the run of `count` that this begins.
    #[inline]
    fn is_continued_by(&self, _count: u64, next: &Self) -> bool {
        self == next
    }

    /// Makes it stand for what is left of its run after `count` answers.
    #[inline]
    fn skip(&mut self, _count: u64) {}
}

/// The answers that are due on one channel, in runs.
pub struct DueAnswers<T>(VecDeque<(T, u64)>);

impl<T> Default for DueAnswers<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Awaitable> DueAnswers<T> {
    #[inline]
    pub fn push(&mut self, awaited: T) {
        match self.0.back_mut() {
            Some((last, count)) if last.is_continued_by(*count, &awaited) => *count += 1,
            _ => self.0.push_back((awaited, 1)),
        }
    }

    /// What the next answers are for, and how many of `at_most` that holds for.
    #[inline]
    pub fn take(&mut self, at_most: u64) -> Option<(T, u64)> {
        let (first, count) = self.0.front_mut()?;
        if *count > at_most {
            let taken = first.clone();
            first.skip(at_most);
            *count -= at_most;
            return Some((taken, at_most));
        }
        let taken = self.0.pop_front();
        if self.0.is_empty() {
            self.0.shrink_to(KEPT_CAPACITY);
        }
        taken
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
