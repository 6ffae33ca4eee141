//! JUnit XML whose failures agree with the gate, so that a tolerated flaky trial turns no CI page red.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::words;
use crate::base::text::inert;
use crate::results::summary::{Conclusion, Status, Summary};

fn problem(verdict: Conclusion, message: &str, detail: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(if verdict == Conclusion::Fail {
        NonSuccessKind::Failure
    } else {
        NonSuccessKind::Error
    });
    status
        .set_message(&*inert(message))
        .set_description(&*inert(detail));
    status
}

pub(crate) fn render(summary: &Summary) -> String {
    let mut suite = TestSuite::new("agent-eval");
    let blamed = |status: Status| match summary.verdict {
        Conclusion::Pass => false,
        Conclusion::Fail => status.fails_gate(),
        Conclusion::Incomplete => status <= Status::Unknown,
    };
    for case in &summary.cases {
        let message = format!(
            "{} {} {}",
            words::status(case.status),
            case.tally(),
            words::context(case)
        );
        let causes = case.causes.iter().map(|cause| {
            format!(
                "{}{}\n",
                cause
                    .place
                    .as_ref()
                    .map(|place| format!("{place} "))
                    .unwrap_or_default(),
                words::cause(cause)
            )
        });
        let detail: String = causes.collect();
        let status = if blamed(case.status) {
            problem(summary.verdict, message.trim_end(), &detail)
        } else {
            TestCaseStatus::success()
        };
        let mut test = TestCase::new(&*inert(&case.id), status);
        test.set_classname(&*inert(&case.place.file))
            .set_time(Duration::try_from_secs_f64(case.seconds).unwrap_or_default());
        test.set_system_out(message.trim_end());
        suite.add_test_case(test);
    }
    // A gate that is red with no case to blame must not look green.
    if summary.verdict != Conclusion::Pass && !summary.cases.iter().any(|case| blamed(case.status))
    {
        let mut test = TestCase::new(
            "the gate",
            problem(summary.verdict, &super::ruling::of(summary).explanation, ""),
        );
        test.set_classname("agent-eval");
        suite.add_test_case(test);
    }
    let mut report = Report::new("agent-eval");
    report
        .set_time(Duration::try_from_secs_f64(summary.seconds).unwrap_or_default())
        .add_test_suite(suite);
    report
        .to_string()
        .expect("writing XML to memory cannot fail")
}
