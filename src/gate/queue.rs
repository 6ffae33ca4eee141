//! The order in which cases get a free slot.

use std::collections::VecDeque;

pub(crate) struct Queue {
    /// Cases that were asked for more. One follow-up may lead to the next, so they go first.
    urgent: VecDeque<usize>,
    /// These take turns, so that a run which is cut short has seen them all.
    waiting: VecDeque<usize>,
}

impl Queue {
    pub(crate) fn of(cases: usize) -> Self {
        Self {
            urgent: VecDeque::new(),
            waiting: (0..cases).collect(),
        }
    }

    pub(crate) fn hurry(&mut self, cases: impl IntoIterator<Item = usize>) {
        self.urgent.extend(cases);
    }

    pub(crate) fn put_first(&mut self, case: usize) {
        self.urgent.push_front(case);
    }

    fn line(&mut self) -> &mut VecDeque<usize> {
        if self.urgent.is_empty() {
            &mut self.waiting
        } else {
            &mut self.urgent
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        self.urgent.iter().chain(&self.waiting).copied()
    }

    pub(crate) fn front(&self) -> Option<usize> {
        self.iter().next()
    }

    /// For when the first case has been given a slot.
    pub(crate) fn rotate(&mut self) {
        self.line().rotate_left(1);
    }

    /// For when it needs none.
    pub(crate) fn drop_front(&mut self) {
        self.line().pop_front();
    }
}
