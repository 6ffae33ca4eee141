//! Once the gate is red: which tags and cases fell on their own account. A fall that the whole suite
//! shares blames nobody. No number here can turn a run red.

use super::effect::Effect::{self, Broken, Dented, Fixed, Same, Scaled, ScaledFurther, Shifted};
use super::fit::Fit;
use super::log_product::{LogProduct, bounded_exp};
use super::odds::{self, Odds};

/// What may have befallen the whole suite, each with its weight.
const BACKGROUNDS: [(Effect, f64); 4] = [
    (Same, 1.0),
    (Scaled, 0.3),
    (Shifted, 0.3),
    (ScaledFurther, 0.1),
];
/// A case is named at this chance of harm, if its own trials also give these odds of it.
const NAMED_FROM: f64 = 0.95;
const OWN_ODDS: f64 = 10.0;
const SUSPECTED_FROM: f64 = 0.3;
/// At these odds of a break for each case in the suite, it is named whatever befell the rest.
const PLAINLY_BROKEN: f64 = 100.0;
const MOST_CHANCE: f64 = 0.9;
/// The weight of "fixed" for a case that was not harmed on its own account.
const FIXED: f64 = 0.1;
/// A tag is named when it explains its cases this much better than anything else does.
const TAG_ODDS: f64 = 2.0;

/// How many of `cases` may have been harmed, each number with its weight.
fn numbers_harmed(cases: f64) -> [(f64, f64); 5] {
    [
        (0.1, 0.3),
        (1.0, 1.0),
        (4.0, 0.5),
        (cases * 0.3, 0.05),
        (cases * 2.0, 0.05),
    ]
}

#[derive(Default)]
pub(crate) struct Blame {
    pub tags: Vec<usize>,
    pub cases: Vec<usize>,
    /// Cases that more trials would name or clear.
    pub suspects: Vec<usize>,
}

pub(crate) fn of(odds: &Odds, fits: &[Fit]) -> Blame {
    let mut in_named_tag = vec![false; fits.len()];
    let tags = name_tags(odds, fits, &mut in_named_tag);
    let chances = chances_of_own_harm(odds, fits, &in_named_tag);
    let mut blame = Blame {
        tags,
        ..Blame::default()
    };
    for (case, (fit, chance)) in fits.iter().zip(chances).enumerate() {
        let is_plainly_broken = fit.ratio(Broken) >= PLAINLY_BROKEN * fits.len() as f64;
        if is_plainly_broken || (chance >= NAMED_FROM && fit.harmed >= OWN_ODDS) {
            blame.cases.push(case);
        } else if chance >= SUSPECTED_FROM && fit.tally.failed > 0 {
            blame.suspects.push(case);
        }
    }
    blame
}

/// The likeliest first. A tag is not named for the cases that it shares with one named before it.
fn name_tags(odds: &Odds, fits: &[Fit], in_named_tag: &mut [bool]) -> Vec<usize> {
    let mut by_odds: Vec<_> = odds
        .tags
        .iter()
        .map(|cases| odds::of_tag(cases, fits))
        .enumerate()
        .collect();
    by_odds.sort_by(|a, b| b.1.total_cmp(&a.1));
    let of_suite = BACKGROUNDS.map(|(effect, _)| log_ratio(fits.iter(), effect));
    let mut named = Vec::new();
    for (tag, _) in by_odds {
        let mut cases = odds.tags[tag].clone();
        cases.retain(|&case| !in_named_tag[case]);
        let without_tag = as_the_rest(&cases, fits, of_suite) * odds.tags.len() as f64
            + by_its_worst(&cases, fits);
        if odds::of_tag(&cases, fits) >= TAG_ODDS * without_tag {
            cases.into_iter().for_each(|case| in_named_tag[case] = true);
            named.push(tag);
        }
    }
    named
}

fn log_ratio<'a>(fits: impl Iterator<Item = &'a Fit>, effect: Effect) -> f64 {
    fits.map(|fit| fit.ratio(effect))
        .collect::<LogProduct>()
        .ln()
}

/// How well `cases` are explained by whatever the other cases show of the whole suite. `of_suite`
/// has the log odds of each background over all cases.
fn as_the_rest(cases: &[usize], fits: &[Fit], of_suite: [f64; 4]) -> f64 {
    let own =
        BACKGROUNDS.map(|(effect, _)| log_ratio(cases.iter().map(|&case| &fits[case]), effect));
    let of_rest: [f64; 4] =
        std::array::from_fn(|at| of_suite[at] - own[at] + BACKGROUNDS[at].1.ln());
    let best = of_rest.into_iter().fold(f64::MIN, f64::max);
    let weights = of_rest.map(|log| (log - best).exp());
    let explained: f64 = weights
        .iter()
        .zip(own)
        .map(|(weight, own)| weight * bounded_exp(own))
        .sum();
    explained / weights.iter().sum::<f64>()
}

/// How well `cases` are explained by harm to just one of them.
fn by_its_worst(cases: &[usize], fits: &[Fit]) -> f64 {
    cases.iter().map(|&case| fits[case].harmed).sum::<f64>() / cases.len().max(1) as f64
}

/// One account of which cases were harmed.
struct Story {
    log_weight: f64,
    chances: Vec<f64>,
}

/// Supposes that `background` befell the suite, and that `harmed` cases were harmed on top of it.
fn story(
    odds: &Odds,
    fits: &[Fit],
    in_named_tag: &[bool],
    background: Effect,
    harmed: f64,
) -> Story {
    let mut chances = Vec::with_capacity(fits.len());
    let each = fits.iter().enumerate().map(|(case, fit)| {
        let share = (harmed * odds.exposure[case]).min(MOST_CHANCE);
        let shared = fit.ratio(if in_named_tag[case] {
            Dented
        } else {
            background
        });
        let otherwise = (1.0 - FIXED) * shared + FIXED * odds.fixable[case] * fit.ratio(Fixed);
        let all = share * fit.harmed + (1.0 - share) * otherwise;
        chances.push(share * fit.harmed / all);
        all
    });
    Story {
        log_weight: each.collect::<LogProduct>().ln(),
        chances,
    }
}

fn chances_of_own_harm(odds: &Odds, fits: &[Fit], in_named_tag: &[bool]) -> Vec<f64> {
    let mut stories = Vec::new();
    for (background, belief) in BACKGROUNDS {
        for (harmed, weight) in numbers_harmed(fits.len() as f64) {
            let mut story = story(odds, fits, in_named_tag, background, harmed);
            story.log_weight += (belief * weight).ln();
            stories.push(story);
        }
    }
    let best = stories
        .iter()
        .map(|story| story.log_weight)
        .fold(f64::MIN, f64::max);
    let mut total = 0.0;
    let mut chances = vec![0.0; fits.len()];
    for story in stories {
        let weight = (story.log_weight - best).exp();
        total += weight;
        for (sum, chance) in chances.iter_mut().zip(story.chances) {
            *sum += weight * chance;
        }
    }
    chances.into_iter().map(|chance| chance / total).collect()
}
