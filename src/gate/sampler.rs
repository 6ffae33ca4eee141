//! Chooses where the next round's trials go: only where a regression is neither shown nor ruled out.
//!
//! The thresholds were fitted on the suites of `benches/gate.rs`. They trade calls against catches, and
//! have no part in the bound on false alarms.

use super::evidence::{Effect, Evidence, Fit};
use crate::stats::Tally;

/// A run waits for at most this many agent calls in a row.
pub const MOST_ROUNDS: u32 = 6;

/// The further trials that each compared case should get after `round` rounds.
pub fn more_trials(evidence: &Evidence, baseline: &[Tally], now: &[Tally], round: u32, alarm_at: f64) -> Vec<u32> {
    let fits = evidence.fits(now);
    let weight = evidence.weigh(&fits);
    // A batch grows with what a case already has, so that a real break is settled in few rounds.
    let batch =
        |tally: Tally| (0.8 * f64::from(tally.trials() + 1) + 0.2 * f64::from((round - 1).pow(2))).round() as u32;
    let mut more = vec![0; now.len()];

    let alarmed = weight.total >= alarm_at;
    if alarmed {
        for (case, blame) in evidence.blame(&fits).into_iter().enumerate() {
            let unsettled = blame > 0.03 && blame < 0.999 && evidence.expected(case) > 0.3;
            // A broken case still passes now and then, so one pass does not clear it.
            let barely_seen = now[case].trials() == 1 && evidence.expected(case) > 0.7;
            more[case] = if unsettled && now[case].failed > 0 { batch(now[case]) } else { barely_seen.into() };
        }
    } else {
        // When several cases look a little worse, each of them deserves a closer look.
        let doubt = weight.harms.some.max(1.0);
        for (case, fit) in fits.iter().enumerate() {
            let suspicion = fit.harmed(0.9) * evidence.expected(case).powf(2.75) * doubt;
            if suspicion > 0.44 * 1.3f64.powi(round as i32 - 1) && evidence.expected(case) > 0.3 {
                more[case] = if now[case].failed > 0 { batch(now[case]) } else { 1 };
            }
        }
        for (effect, odds, bar) in
            [(Effect::Scaled, weight.harms.scaled, 0.05), (Effect::Shifted, weight.harms.shifted, 0.15)]
        {
            if odds > bar {
                let needed = ((odds / bar).ln().min(1.3) + 0.3) * (1.35 + 0.4 * f64::from(round - 1));
                spread(&fits, effect, needed, round + 1, &mut more);
            }
        }
    }

    for (case, more) in more.iter_mut().enumerate() {
        let looks_fixed = baseline[case].rate() <= 0.1 && now[case].failed == 0;
        if looks_fixed && now[case].trials() < 3 && (round == 1 || alarmed) {
            *more = (*more).max(3 - now[case].trials());
        }
    }
    more
}

/// Adds trials, the most telling first, until they are expected to bring `needed` nats against `effect`.
fn spread(fits: &[Fit], effect: Effect, mut needed: f64, most_each: u32, more: &mut [u32]) {
    let mut offers = Vec::new();
    for (case, fit) in fits.iter().enumerate() {
        let (same, harmed) = (fit.next(Effect::Same), fit.next(effect));
        let divergence = same * (same / harmed).ln() + (1.0 - same) * ((1.0 - same) / (1.0 - harmed)).ln();
        // Repeats say less, since the case's own rate is uncertain too.
        let worth = |nth: u32| divergence / (1.0 + 0.5 * f64::from(nth));
        needed -= (0..more[case].min(most_each)).map(worth).sum::<f64>();
        offers.extend((more[case]..most_each).map(|nth| (worth(nth), case)));
    }
    offers.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let least = offers.first().map_or(0.0, |best| best.0 * 0.1).max(1e-3);
    for (worth, case) in offers {
        if needed <= 0.0 || worth < least {
            break;
        }
        more[case] += 1;
        needed -= worth;
    }
}
