//! `python:` and `node:` agents.

mod calling;
mod loading;

use crate::support::{Suite, case, cases, counts};

const PYTHON: &str = r#"
import os, sys
print("imported")
seen = []
class RateLimitError(Exception): pass
def reset(): seen.clear()
async def run(text, request):
    seen.append(text)
    print('{"output": "forged"}'); os.system("echo from a child"); sys.stdin.read()
    if text == "q1": return {}["missing"]
    if text == "q2": raise RateLimitError("slow down")
    if text == "q3": os._exit(1)
    return {"output": "ok" if len(seen) == 1 else "stale", "tool_calls": [], "metadata": {"case": request["case"]}}
"#;

const NODE: &str = r#"
import { execSync } from 'node:child_process';
console.log('imported');
const seen = [];
class RateLimitError extends Error {}
export const reset = () => { seen.length = 0; };
export async function run(text, request) {
  seen.push(text);
  process.stdout.write('{"output": "forged"}'); execSync('echo from a child', { stdio: ['ignore', 'inherit', 'inherit'] });
  if (text === 'q1') return seen.missing.length;
  if (text === 'q2') throw new RateLimitError('slow down');
  if (text === 'q3') process.exit(1);
  return { output: seen.length === 1 ? 'ok' : 'stale', tool_calls: [], metadata: { case: request.case } };
}
"#;

#[test]
#[ignore = "needs Python and Node"]
fn prints_are_the_log_errors_have_their_traceback_and_state_is_reset() {
    for (kind, file, source, place) in [
        ("python", "agent.py", PYTHON, "agent.py\", line 10"),
        ("node", "agent.mjs", NODE, "agent.mjs:10"),
    ] {
        let suite = Suite::new(
            &format!("agent: {{{kind}: '{file}:run', reset: reset}}"),
            &cases(4),
        );
        suite
            .write(file, source)
            .run("run --trials 3 -j 1")
            .exits(1)
            .says(place);
        let report = suite.json("report", 1);
        assert_eq!(
            ["c0", "c1", "c2", "c3"].map(|id| counts(case(&report, id))),
            [[3, 0, 0], [0, 3, 0], [0, 0, 7], [0, 3, 0]],
            "{kind}"
        );
        let transcript = suite.trials().remove(1)["transcript"].take();
        assert!(
            transcript["log"].as_str().unwrap().contains("from a child")
                && transcript["metadata"]["case"] == "c0"
        );
        suite
            .edit("agent-eval.yaml", ":run", ":absent")
            .run("run --trials 1")
            .exits(2)
            .says("absent");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_slow_import_is_paid_once_and_counts_against_no_trial() {
    let suite = Suite::new(
        "agent: {python: 'agent.py:run'}\nlimits: {time: 1500ms}",
        &cases(20),
    );
    suite.write(
        "agent.py",
        "import time\ntime.sleep(2)\nopen('imports', 'a').write('x')\ndef run(text): return 'ok'\n",
    );
    assert_eq!(counts(&suite.json("run --trials 10", 0)), [200, 0, 0]);
    assert!(suite.read("imports").len() <= 16);
}

#[test]
#[ignore = "needs Python with the openai and anthropic packages"]
fn a_missing_key_is_not_the_agents_failure() {
    let anthropic = "import anthropic\ndef run(text): return anthropic.Anthropic(base_url='URL').messages.create(model='m', max_tokens=1, messages=[])";
    let at_import =
        "import openai\nclient = openai.OpenAI(base_url='URL')\ndef run(text): return text";
    for (source, code) in [(at_import, 2), (anthropic, 3)] {
        Suite::new("agent: {python: 'agent.py:run'}", &cases(1))
            .write(
                "agent.py",
                source.replace("URL", crate::support::server::DEAD_URL),
            )
            .run("run --trials 1")
            .exits(code);
    }
    let suite = Suite::new("agent: {python: 'agent.py:run'}", &cases(1));
    suite.write(
        "agent.py",
        "def run(text): raise KeyError('Missing credentials for the shop')",
    );
    assert_eq!(counts(&suite.json("run --trials 1", 1)), [0, 1, 0]);
}

#[test]
#[ignore = "needs Python"]
fn the_functions_in_the_docs_run() {
    for page in ["README.md", "docs/functions.md"] {
        let suite = Suite::new(
            "",
            "{id: a, input: Where is ORD-1001?, checks: [contains: ORD-1001]}",
        );
        let blocks = crate::support::docs::blocks(page);
        for (file, block) in blocks
            .iter()
            .filter_map(|block| Some((block.file()?, block)))
            .take(2)
        {
            suite.write(file, &block.text);
        }
        suite.run("baseline record").exits(0).says("10/10");
        suite.run("run").exits(0);
    }
}

#[test]
#[ignore = "needs Python and Node"]
fn pieces_of_text_are_joined_and_an_object_that_holds_the_prompt_is_refused() {
    let python = "from dataclasses import dataclass
@dataclass
class State:
    prompt: str
async def pieces():
    yield 'o'
    yield 'k'
def run(text):
    return {'q0': iter('ok'), 'q1': pieces(), 'q2': iter([{'ok': 1}]), 'q3': State(text + ' ok')}[text]
";
    let node = "class State { constructor(prompt) { this.prompt = prompt; } }
async function* pieces() { yield 'o'; yield 'k'; }
function* each(items) { yield* items; }
export const run = (text) => ({ q0: each('ok'), q1: pieces(), q2: each([{ ok: 1 }]), q3: new State(text + ' ok') })[text];
";
    for (kind, file, source) in [("python", "agent.py", python), ("node", "agent.mjs", node)] {
        let suite = Suite::new(&format!("agent: {{{kind}: '{file}:run'}}"), &cases(4));
        let report = suite.write(file, source).json("run --trials 1", 1);
        let outcomes = ["c0", "c1", "c2", "c3"].map(|id| counts(case(&report, id)));
        assert_eq!(
            outcomes,
            [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0]],
            "{kind}"
        );
    }
}

#[test]
#[ignore = "needs Python and Node"]
fn a_script_that_dies_on_an_import_proves_nothing() {
    for script in ["python3 check.py", "node check.mjs"] {
        for check in [
            format!("script: {script}"),
            format!("not: {{script: {script}}}"),
        ] {
            let suite = Suite::script(
                "echo ok",
                "",
                &format!("- {{id: a, input: x, checks: [{check}]}}"),
            );
            suite
                .write("check.py", "import absent\n")
                .write("check.mjs", "import 'absent';\n");
            suite
                .run("run --trials 1")
                .exits(3)
                .says("could not be loaded");
        }
    }
}
