//! Pass, fail or incomplete; the reason in plain words; and the command to type next.

use super::ledger::{Ledger, Mark};
use super::{CaseSummary, Change, Status, Summary, Verdict};
use crate::calibration::stored::Standing;
use crate::event::{Header, Stop};
use crate::gate::{Decision, Gate, Strength};
use crate::spec::policy::Trials;
use crate::stats::Tally;
use crate::text::{count, list, shell_word};
use crate::trial::{FaultKind, Outcome};

type Ruling = (Verdict, String, Option<String>);

fn ids<'a>(cases: impl Iterator<Item = &'a CaseSummary>) -> String {
    list(cases.map(|case| &case.id), 3)
}

/// `agent-eval baseline VERB`, for this run's agent and baseline.
fn baseline_command(header: &Header, verb: &str) -> String {
    let flags = [("--agent", &header.options.agent), ("--baseline", &header.options.baseline)];
    let flags = flags.into_iter().filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_word(value.as_ref()?))));
    format!("agent-eval baseline {verb}{}", flags.collect::<String>())
}

fn show_command(case: &CaseSummary) -> String {
    format!("agent-eval show {}", shell_word(&case.id))
}

pub fn reach(summary: &Summary, ledger: &Ledger, gate: &Gate, decision: &Decision) -> Ruling {
    let header = &ledger.header;
    let incomplete = |(why, next)| (Verdict::Incomplete, why, next);
    let fail = || failure(summary, header, decision);
    // These two hold whatever the judge is worth and whatever the missing trials would have shown.
    if summary.with_status(Status::Critical).next().is_some() || header.remarks.iter().any(|remark| remark.fails) {
        return fail();
    }
    if let Some(doubt) = doubt_in_judge(summary, header) {
        return incomplete(doubt);
    }

    let tallies = ledger.tallies();
    let with = |extra: &dyn Fn(usize) -> Tally| {
        let supposed: Vec<_> = tallies.iter().enumerate().map(|(case, &tally)| tally + extra(case)).collect();
        if supposed == tallies { decision.is_red() } else { gate.decide(&supposed).is_red() }
    };
    let missing = |case: usize| summary.cases[case].missing;
    let grew = summary.measures.values().any(|measured| measured.over_limit);
    if summary.stop.is_some() && (grew || (decision.is_red() && with(&|case| Tally::new(missing(case), 0)))) {
        return fail();
    }
    if let Some(early) = stopped_early(summary, header) {
        return incomplete(early);
    }

    // An outage says nothing of the answer that it prevented, so a replacement settles it, unless it
    // keeps picking on one case. An error in grading may come of a bad answer, which a replacement would hide.
    let ungraded = |case: usize| {
        let (own, trials) = (&summary.cases[case], &ledger.cases[case]);
        let is_outage = |mark: &Mark| matches!(mark.fault, Some(FaultKind::Unavailable | FaultKind::Fatal));
        match own.baseline {
            _ if own.errored > own.tally().trials() + 2 && trials.count(is_outage) > 0 => own.errored,
            Some(_) => trials.count(|mark| mark.outcome == Outcome::Errored && !is_outage(mark)),
            // Here one failure decides, so a judge's hiccup alone is not held against the run.
            None => trials.count(|mark| mark.undecided.is_some()),
        }
    };
    let unanswered = |at: usize| {
        let (planned, case) = (&header.cases[at], &summary.cases[at]);
        let still_open = header.trials == Trials::Auto && planned.available.is_none();
        let may_be_critical = ledger.cases[at].count(|mark| mark.undecided == Some(true)) > 0;
        case.tally().trials() == 0 || may_be_critical || (case.missing > 0 && (planned.critical || still_open))
    };
    if decision.is_red()
        || (0..tallies.len()).any(unanswered)
        || with(&|case| Tally::new(0, missing(case).max(ungraded(case))))
    {
        let open = || {
            summary
                .cases
                .iter()
                .enumerate()
                .filter(|&(at, case)| unanswered(at) || case.missing + case.errored > 0)
                .map(|(_, case)| case)
        };
        return incomplete(match summary.totals.errored {
            0 => (format!("the trials at hand cannot settle {}.", ids(open())), Some("agent-eval run".into())),
            errored => {
                let why = format!(
                    "{} errored and could have changed the verdict, in {}.",
                    count(errored, "trial"),
                    ids(open())
                );
                (why, open().max_by_key(|case| case.errored).map(show_command))
            }
        });
    }
    let unmeasured = summary
        .measures
        .iter()
        .find(|(_, measured)| measured.max_growth.is_some() && (measured.now.is_none() || measured.baseline.is_none()));
    if let Some((measure, _)) = unmeasured.filter(|_| summary.totals.compared_cases > 0) {
        return incomplete((
            format!("gate.max_growth limits {}, which this run or its baseline did not measure.", measure.name()),
            None,
        ));
    }
    if is_unwired(summary, ledger) {
        let why = "this agent's tool calls are seen only at the mocks, and no trial called one, so it may be running its real tools. \
            Point it at AGENT_EVAL_MCP_URL or AGENT_EVAL_TOOLS_URL, and run a case in which it must call a tool.";
        return incomplete((why.into(), None));
    }
    success(summary, header, decision)
}

/// Silence at the mocks means "no call" only for an agent that is known to use them.
fn is_unwired(summary: &Summary, ledger: &Ledger) -> bool {
    let header = &ledger.header;
    let earlier = header.baseline.iter().flat_map(|baseline| baseline.runs.values());
    earlier.chain([&summary.provenance]).all(|run| run.tool_use.is_empty())
        && header.cases.iter().zip(&ledger.cases).any(|(case, trials)| case.checks_calls && trials.mocks_only)
}

fn doubt_in_judge(summary: &Summary, header: &Header) -> Option<(String, Option<String>)> {
    if let Some(Stop::Unpinned(change)) = &summary.stop {
        let verb = if change.starts_with("the judge") { "regrade" } else { "record" };
        return Some((
            format!("stopped, because {change}. A changed model would look like a changed agent."),
            Some(baseline_command(header, verb)),
        ));
    }
    let required = header.judge.as_ref()?.require_calibration;
    let why = match summary.judge.as_ref()?.calibration {
        Standing::Failed => {
            "the judge failed its calibration, so its verdicts cannot decide the gate. Mend the rubric or change the judge."
        }
        Standing::Stale if required => "the judge's calibration is stale, and judge.require_calibration is set.",
        Standing::Unchecked if required => {
            "the judge was never checked against labels, and judge.require_calibration is set."
        }
        _ => return None,
    };
    Some((why.into(), Some("agent-eval calibrate LABELS".into())))
}

fn stopped_early(summary: &Summary, header: &Header) -> Option<(String, Option<String>)> {
    let command = if header.options.recording.is_some() { "baseline record" } else { "run" };
    let resume = format!("agent-eval {command} --resume {}", header.run);
    let kept = format!(
        "after {}, which {} kept",
        count(summary.totals.trials, "trial"),
        if summary.totals.trials == 1 { "is" } else { "are" }
    );
    Some(match &summary.stop {
        Some(Stop::Finished | Stop::Unpinned(_)) => return None,
        Some(Stop::CostCap) => {
            (format!("stopped at the spending cap {kept}."), Some(format!("{resume} --max-cost USD")))
        }
        Some(Stop::Fatal(cause)) => (format!("stopped early: {cause}"), Some(resume)),
        Some(Stop::Interrupted) | None => (format!("the run was interrupted {kept}."), Some(resume)),
    })
}

fn sureness(strength: Option<Strength>) -> String {
    match strength {
        Some(Strength::Odds(odds)) if odds >= 1000.0 => " Chance would do this less than 1 time in 1,000.".into(),
        Some(Strength::Odds(odds)) => format!(" Chance would do this less than 1 time in {}.", odds.floor()),
        Some(Strength::Chance(chance)) => {
            sureness(Some(Strength::Odds((1.0 + 1e-9) / chance))).replace("less than", "at most")
        }
        None => String::new(),
    }
}

fn failure(summary: &Summary, header: &Header, decision: &Decision) -> Ruling {
    let mut parts = Vec::new();
    let tell = |cases: Vec<&CaseSummary>, what: &str| {
        (!cases.is_empty()).then(|| format!("{} {what} ({})", count(cases.len(), "case"), ids(cases.into_iter())))
    };
    let having = |status| summary.with_status(status).collect::<Vec<_>>();
    parts.extend(header.remarks.iter().filter(|remark| remark.fails).take(3).map(|remark| remark.text.clone()));
    parts.extend(tell(having(Status::Critical), "broke a critical check"));
    let regressed: Vec<_> = summary.cases.iter().filter(|case| case.change == Change::Regressed).collect();
    if decision.worse && regressed.is_empty() && having(Status::Critical).is_empty() {
        parts.push("the suite fell, and no single case explains it".into());
    }
    parts.extend(tell(regressed, "regressed"));
    parts.extend(tell(having(Status::UnderFloor), "fell under min_pass_rate"));
    parts
        .extend(tell(having(Status::NeedsBaseline), "failed a trial and needs a baseline").map(|part| {
            if having(Status::NeedsBaseline).len() > 1 { part.replacen("needs", "need", 1) } else { part }
        }));
    for (measure, measured) in summary.measures.iter().filter(|(_, measured)| measured.over_limit) {
        let by = measured.growth.map(|growth| format!(" {:.0}%", growth * 100.0)).unwrap_or_default();
        parts.push(format!(
            "{} a trial grew{by}, over the limit of {:.0}%",
            measure.name(),
            measured.max_growth.unwrap_or(0.0) * 100.0
        ));
    }

    let next = match summary.by_urgency().first() {
        _ if header.remarks.iter().any(|remark| remark.fails) => {
            Some(baseline_command(header, "record") + " --reason \"…\"")
        }
        // An agent that only crashes wants mending, not recording.
        Some(case)
            if case.status == Status::NeedsBaseline
                && (case.passed > 0 || case.causes.iter().any(|cause| cause.place.is_some())) =>
        {
            Some(baseline_command(header, if header.baseline.is_some() { "record --missing" } else { "record" }))
        }
        first => first.map(|case| show_command(case)),
    };
    (Verdict::Fail, format!("{}.{}", parts.join("; "), sureness(summary.evidence.filter(|_| decision.worse))), next)
}

fn success(summary: &Summary, header: &Header, decision: &Decision) -> Ruling {
    let (compared, all) = (summary.totals.compared_cases, summary.totals.cases);
    if all == 0 {
        return (Verdict::Pass, "this shard has no cases.".into(), None);
    }
    if compared == 0 {
        let held = if summary.totals.failed == 0 {
            "every graded trial passed"
        } else {
            "no case is shown to be under its min_pass_rate"
        };
        return (
            Verdict::Pass,
            format!("{held}. No baseline covers these cases, so nothing was compared."),
            Some(baseline_command(header, "record")),
        );
    }
    let unclear: Vec<_> = summary
        .cases
        .iter()
        .zip(&decision.findings)
        .filter(|(_, finding)| finding.unclear)
        .map(|(case, _)| case)
        .collect();
    let cases = if unclear.is_empty() {
        if compared < all { "no case that the baseline covers broke" } else { "no case broke" }.to_owned()
    } else {
        format!("no regression was shown, though {} had too few trials to rule one out", ids(unclear.iter().copied()))
    };
    let suite = match summary.drop_ruled_out {
        Some(drop) => format!("; a drop of {:.0} points would have shown.", drop * 100.0),
        None => "; there were too few trials to rule out a general drop.".into(),
    };
    let improved = summary.with_status(Status::Improved).count();
    let (advice, next) = match (improved, unclear.first()) {
        (_, Some(case)) => (String::new(), Some(show_command(case))),
        (1.., _) => (
            format!(" {} improved, so the baseline is worth recording again.", count(improved, "case")),
            Some(baseline_command(header, "record")),
        ),
        _ => (String::new(), (compared < all).then(|| baseline_command(header, "record --missing"))),
    };
    (Verdict::Pass, [cases, suite, advice].concat(), next)
}
