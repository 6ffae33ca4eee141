//! Whether a test runner that exited with 0 says itself that no test passed.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::limits::LOG_BYTES;

/// Cargo and Go sum up each package apart, so a log that may have lost its start proves nothing.
const SURELY_WHOLE: usize = LOG_BYTES / 2;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static SOME_PASSED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) \b[1-9]\d*\ (x?passed|passing)\b
        | ^[\#ℹ]\ pass\ [1-9]                     # node
        | ^---\ PASS                              # go -v
        | ^(\S+\ )?[.sx]*\.[.sx]*\ +\[\ *\d+%\]$  # pytest -qq",
    )
});
static NONE_PASSED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^[=\ ]*(\d+\ (skipped|deselected|xfailed|tests?\ collected)|no\ tests\ ran).*\ in\ [\d.]+s
        | ^[sx]+\ +\[100%\]$                      # pytest -qq
        | ^[\#ℹ]\ pass\ 0$                        # node
        | ^Tests:?\ +(\d+\ (skipped|todo|total)|no\ tests)  # jest, vitest
        | ^No\ test(s|\ files)\ found
        | ^0\ passing\b                           # mocha",
    )
});
static EMPTY_PACKAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^test result: ok\. 0 passed|\[no test(s to run| files)\]$|^--- SKIP")
});
static GO_PACKAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^ok +\t[^\[\n]*$"));
static UNITTEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^Ran (\d+) tests? in .*\s+OK(?: \(skipped=(\d+))?"));

/// False for a runner that is not known here.
pub(crate) fn none_passed(stdout: &str, stderr: &str) -> bool {
    let is_whole = stdout.len() < SURELY_WHOLE;
    let both = format!("{stdout}\n{stderr}");
    let text = console::strip_ansi_codes(&both);
    let mut says_none = false;
    for found in UNITTEST.captures_iter(&text) {
        let skipped = found.get(2).map_or("0", |count| count.as_str());
        if &found[1] != "0" && &found[1] != skipped {
            return false;
        }
        says_none = true;
    }
    // Without -v, Go does not tell a skipped test from one that passed.
    if GO_PACKAGE.is_match(&text) && !text.contains("--- SKIP") {
        return false;
    }
    for line in text.lines().map(str::trim) {
        // A file passes even if all its tests are skipped.
        let is_about_files = line.starts_with("Test Files") || line.starts_with("Test Suites:");
        if SOME_PASSED.is_match(line) && !is_about_files {
            return false;
        }
        says_none |= NONE_PASSED.is_match(line) || (is_whole && EMPTY_PACKAGE.is_match(line));
    }
    says_none
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runner_is_believed_when_it_says_that_nothing_passed() {
        for printed in [
            "ss   [100%]\n2 skipped in 0.01s",
            "\x1b[33m==== 1 xfailed, 1 warning in 0.01s ====\x1b[0m",
            "Ran 2 tests in 0.000s\n\nOK (skipped=2)",
            "Ran 0 tests in 0.000s\n\nOK",
            "ℹ tests 1\nℹ pass 0\nℹ skipped 1",
            "Test Suites: 1 passed, 1 total\nTests:       1 todo, 1 total",
            " Test Files  1 skipped (1)\n      Tests  2 skipped (2)",
            "ok  \tcalc\t0.002s [no tests to run]",
            "--- SKIP: TestAdd (0.00s)\nPASS\nok  \tcalc\t0.002s",
            "test result: ok. 0 passed; 0 failed; 1 ignored",
        ] {
            assert!(none_passed(printed, ""), "{printed}");
        }
        for printed in [
            "",
            "1 passed, 2 skipped in 0.01s",
            "..s   [ 50%]\nsss   [100%]",
            "Ran 2 tests in 0.000s\n\nOK (skipped=1)",
            "# pass 10",
            "Tests:       1 skipped, 1 passed, 2 total",
            "?   \tcmd\t[no test files]\nok  \tcalc\t(cached)",
            "test result: ok. 3 passed; 0 failed\ntest result: ok. 0 passed; 0 failed",
        ] {
            assert!(!none_passed(printed, ""), "{printed}");
        }
    }
}
