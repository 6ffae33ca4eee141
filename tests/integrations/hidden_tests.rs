//! The `tests` check with a real test runner.
