//! Chooses where the next round's trials go: only where a regression is neither shown nor ruled
//! out.

use super::effect::Effect;
use super::odds::{Fit, Harms, Odds};
use super::weights;
use super::weights::sampling;
use crate::stats::Tally;

/// A run waits for at most this many agent calls in a row.
pub const MOST_ROUNDS: u32 = 6;

/// The further trials that each compared case should get after `round` rounds.
pub(crate) fn more_trials(
    odds: &Odds,
    baseline: &[Tally],
    now: &[Tally],
    round: u32,
    alarm_at: f64,
) -> Vec<u32> {
    let fits = odds.fits(now);
    let weight = odds.weigh(&fits);
    let alarmed = weight.total >= alarm_at;
    let mut more = if alarmed {
        to_name_cases(odds, &fits, now, round)
    } else {
        to_settle(odds, &fits, weight.harms, now, round)
    };

    for (case, more) in more.iter_mut().enumerate() {
        let looks_fixed = baseline[case].rate() <= sampling::HOPELESS && now[case].failed == 0;
        if looks_fixed && (round == 1 || alarmed) {
            *more = (*more).max(sampling::TRIALS_TO_SHOW_A_FIX.saturating_sub(now[case].trials()));
        }
    }
    more
}

/// A batch grows with what a case already has, so that a real break is settled in few rounds.
fn batch(tally: Tally, round: u32) -> u32 {
    let by_round = sampling::BATCH_BY_ROUND * f64::from((round - 1).pow(2));
    (sampling::BATCH_SHARE * f64::from(tally.trials() + 1) + by_round).round() as u32
}

/// After an alarm, trials go to the cases that may be to blame.
fn to_name_cases(odds: &Odds, fits: &[Fit], now: &[Tally], round: u32) -> Vec<u32> {
    let mut more = vec![0; now.len()];
    for (case, blame) in odds.blame(fits).into_iter().enumerate() {
        let expected = odds.expected(case);
        let is_unsettled = blame > sampling::CLEARED
            && blame < sampling::NAMED
            && expected > sampling::WORTH_WATCHING;
        if is_unsettled && now[case].failed > 0 {
            more[case] = batch(now[case], round);
        } else if now[case].trials() == 1 && expected > sampling::SOLID {
            // A broken case still passes now and then, so one pass does not clear it.
            more[case] = 1;
        }
    }
    more
}

/// Before one, they go to suspect cases, and wherever they say most about a broad fall.
fn to_settle(odds: &Odds, fits: &[Fit], harms: Harms, now: &[Tally], round: u32) -> Vec<u32> {
    let mut more = vec![0; now.len()];
    // When several cases look a little worse, each of them deserves a closer look.
    let doubt = harms.some.max(1.0);
    let bar = sampling::SUSPICION_BAR * sampling::BAR_GROWTH.powi(round as i32 - 1);
    for (case, fit) in fits.iter().enumerate() {
        let expected = odds.expected(case);
        let suspicion =
            fit.harmed(weights::BROKEN_IF_ONE) * expected.powf(sampling::SUSPICION_POWER) * doubt;
        if suspicion > bar && expected > sampling::WORTH_WATCHING {
            more[case] = if now[case].failed > 0 {
                batch(now[case], round)
            } else {
                1
            };
        }
    }
    let eagerness = sampling::EAGERNESS + sampling::EAGERNESS_BY_ROUND * f64::from(round - 1);
    for (effect, harm, bar) in [
        (Effect::Scaled, harms.scaled, sampling::SCALED_BAR),
        (Effect::Shifted, harms.shifted, sampling::SHIFTED_BAR),
    ] {
        if harm > bar {
            let nats = (harm / bar).ln().min(sampling::MOST_NATS) + sampling::SPARE_NATS;
            spread(fits, effect, nats * eagerness, round + 1, &mut more);
        }
    }
    more
}

/// Adds trials, the most telling first, until they are expected to bring `needed` nats against
/// `effect`.
fn spread(fits: &[Fit], effect: Effect, mut needed: f64, most_each: u32, more: &mut [u32]) {
    let mut offers = Vec::new();
    for (case, fit) in fits.iter().enumerate() {
        let same = fit.next(Effect::Same);
        let harmed = fit.next(effect);
        let divergence =
            same * (same / harmed).ln() + (1.0 - same) * ((1.0 - same) / (1.0 - harmed)).ln();
        let worth = |nth: u32| divergence / (1.0 + sampling::REPEAT_DISCOUNT * f64::from(nth));
        needed -= (0..more[case].min(most_each)).map(worth).sum::<f64>();
        offers.extend((more[case]..most_each).map(|nth| (worth(nth), case)));
    }
    offers.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let least = offers
        .first()
        .map_or(0.0, |best| best.0 * sampling::LEAST_SHARE_OF_BEST)
        .max(1e-3);
    for (worth, case) in offers {
        if needed <= 0.0 || worth < least {
            break;
        }
        more[case] += 1;
        needed -= worth;
    }
}
