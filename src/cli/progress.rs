//! A live bar on a terminal, and a plain line now and then anywhere else.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::note;
use crate::run::dispatcher::Progress;
use crate::summary::ledger::Ledger;
use crate::text::count;
use crate::trial::Trial;

const PLAIN_EVERY: Duration = Duration::from_secs(5);

pub struct Display {
    bar: Option<ProgressBar>,
    /// Passed, errored and failed, in the order of `Outcome`.
    counts: [u64; 3],
    rounds: u32,
    last_line: Instant,
}

impl Display {
    pub fn new() -> Self {
        let bar = std::io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{spinner} {bar:28} {pos}/{len} trials  {msg}  {elapsed}")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(0).with_style(style);
            bar.enable_steady_tick(Duration::from_millis(120));
            bar
        });
        Self { bar, counts: [0; 3], rounds: 0, last_line: Instant::now() }
    }
}

impl Progress for Display {
    fn update(&mut self, ledger: &Ledger, finished: Option<&Trial>, planned: u64) {
        match finished {
            Some(trial) => self.counts[trial.outcome as usize] += 1,
            None => self.rounds += 1,
        }
        let [passed, errored, failed] = self.counts;
        let (done, tally) = (passed + failed, || format!("{passed} passed, {failed} failed, {errored} errored"));
        match &self.bar {
            Some(bar) => {
                bar.update(|state| {
                    state.set_len(done + planned);
                    state.set_pos(done);
                });
                bar.set_message(tally());
            }
            None if finished.is_none() && self.rounds == 1 => {
                note(&format!("Run {}: {}", ledger.header.run, count(ledger.cases.len(), "case")))
            }
            None if self.last_line.elapsed() >= PLAIN_EVERY => {
                self.last_line = Instant::now();
                note(&format!("{done} of {} trials: {}", done + planned, tally()));
            }
            None => {}
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
