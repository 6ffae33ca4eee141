//! A command whose program does not load, and how an agent is picked.

use crate::support::{Suite, cases};

const MISSING: &str = r#"printf '  File "a.py", line 1, in <module>\nModuleNotFoundError: No module named nope\n' >&2; exit 1"#;

#[test]
fn a_command_that_never_loads_cannot_start() {
    Suite::script(MISSING, "", &cases(2))
        .run("run")
        .exits(2)
        .says("cannot start")
        .says("No module named nope");
}

#[test]
fn an_import_that_fails_only_in_the_first_trial_is_a_failure() {
    let script = format!("test -f tried && {{ echo ok; exit; }}; touch tried; {MISSING}");
    Suite::script(&script, "", &cases(2))
        .run("run -j 1 --trials 1")
        .exits(1);
}

#[test]
fn an_agent_of_another_kind_inherits_only_the_options_that_fit() {
    let config = "\
agent:
  serve: sh
  env: {WORD: ok}
  http: http://127.0.0.1:{{ port }}/chat
agents:
  cli:
    extends: default
    command: [sh, -c, echo $WORD]
";
    Suite::new(config, &cases(1))
        .run("run --agent cli")
        .exits(0);
}

#[test]
fn the_agent_can_be_picked_as_default() {
    Suite::script("echo ok", "", &cases(1))
        .run("run --agent default")
        .exits(0);
}
