//! Finding, importing and failing to import a function.

use crate::program;
use crate::support::{Suite, cases};

fn suite(agent: &str, files: &[(&str, &str)]) -> Suite {
    let suite = Suite::new(&format!("agent:\n  {agent}\n"), &cases(1));
    for (name, text) in files {
        suite.write(name, text);
    }
    suite
}

#[test]
#[ignore = "needs Python"]
fn a_package_is_found_without_being_installed() {
    for top in ["", "src/", "backend/"] {
        for import in ["from .words import OK", "from shop.words import OK"] {
            let agent =
                format!("{import}\nclass Bot:\n    def run(self, text): return OK\nbot = Bot()\n");
            let mut targets = vec![format!("{top}shop/agent.py")];
            targets.extend((top != "backend/").then(|| "shop.agent".to_owned()));
            for target in targets {
                suite(&format!("python: {target}:bot.run"), &[])
                    .write(&format!("{top}shop/__init__.py"), "")
                    .write(&format!("{top}shop/words.py"), "OK = 'ok'")
                    .write(&format!("{top}shop/agent.py"), &agent)
                    .run("run --trials 1")
                    .exits(0);
            }
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn the_projects_own_environment_runs_a_suite_in_a_folder_below_it() {
    let suite = Suite::empty();
    program(&suite, &["python3", "-m", "venv", "--without-pip", ".venv"]).exits(0);
    suite
        .write(
            "src/shop.py",
            "import sys\ndef run(text): return 'ok' if sys.prefix.endswith('.venv') else 'no'",
        )
        .write("evals/agent-eval.yaml", "agent:\n  python: shop:run")
        .write("evals/cases/a.yaml", cases(1));
    let mut command = suite.command("run --trials 1");
    crate::Ran::from(command.current_dir(suite.path("evals")).output().unwrap()).exits(0);
}

#[test]
#[ignore = "needs Node"]
fn default_and_commonjs_exports_are_found() {
    for (target, source) in [
        ("a.mjs", "export default () => 'ok';"),
        (
            "a.mjs:default.run",
            "export default { word: 'ok', run() { return this.word; } };",
        ),
        ("a.cjs", "module.exports = () => 'ok';"),
        (
            "a.cjs",
            "exports.__esModule = true; exports.default = () => 'ok';",
        ),
        (
            "a.cjs:run",
            "Object.assign(module.exports, { run: () => 'ok' });",
        ),
    ] {
        suite(&format!("node: {target}"), &[(&target[..5], source)])
            .run("run --trials 1")
            .exits(0);
    }
}

const TYPESCRIPT: [(&str, &str); 3] = [
    (
        "agent.ts",
        "import { Word } from './word';\nimport { same } from './lib/index.js';\nexport const run = (text: string): string => same(Word.Ok);",
    ),
    ("word.ts", "export enum Word { Ok = 'ok' }"),
    (
        "lib/index.ts",
        "export const same = (text: string) => text;",
    ),
];

#[test]
#[ignore = "needs Node 22.15 or later"]
fn typescript_runs_with_node_alone() {
    for package in ["{}", r#"{"type": "module"}"#, r#"{"type": "commonjs"}"#] {
        suite("node: agent.ts:run", &TYPESCRIPT)
            .write("package.json", package)
            .run("run --trials 1")
            .exits(0);
    }
}

#[test]
#[ignore = "needs Node with tsx"]
fn the_projects_tsx_knows_its_path_aliases() {
    for package in ["{}", r#"{"type": "module"}"#] {
        suite("node: agent.ts:run", &TYPESCRIPT)
            .with("NODE_PATH", &std::env::var("NODE_PATH").unwrap())
            .edit("agent.ts", "./word", "@/word")
            .write(
                "tsconfig.json",
                r#"{"compilerOptions": {"paths": {"@/*": ["./*"]}}}"#,
            )
            .write("package.json", package)
            .run("run --trials 1")
            .exits(0);
    }
}

#[test]
#[ignore = "needs Python and Node"]
fn what_cannot_be_imported_is_refused_before_any_trial_with_its_line() {
    let table = [
        ("a.py", "\nimport absent", "a.py:2", "install it"),
        ("a.py", "\ndef run(:", "a.py:2", "SyntaxError"),
        ("a.py", "import sys\nsys.exit('no key')", "a.py:2", "no key"),
        (
            "a.py",
            "\nraise ValueError('hunter2hunter2')",
            "a.py:2",
            "[redacted]",
        ),
        (
            "a.py",
            "def answer(text): pass",
            "agent-eval.yaml:2",
            "answer",
        ),
        ("a.py", "run = 3", "agent-eval.yaml:2", "not a function"),
        ("a.py", "def run(a, b, c): pass", "agent-eval.yaml:2", "`c`"),
        ("a.mjs", "\nimport 'absent';", "a.mjs:2", "npm install"),
        ("a.mjs", "\nlet = = 1;", "a.mjs:2", "SyntaxError"),
        ("a.mjs", "\nprocess.exit(0);", "a.mjs:2", "process.exit"),
        (
            "a.cjs",
            "\nthrow new Error('hunter2hunter2');",
            "a.cjs:2",
            "[redacted]",
        ),
        (
            "a.mjs",
            "export const answer = () => 1;",
            "agent-eval.yaml:2",
            "answer",
        ),
        ("a.ts", "\nlet a: = 1;", "a.ts:2", "SyntaxError"),
    ];
    for (file, source, place, words) in table {
        let kind = if file == "a.py" { "python" } else { "node" };
        let suite = suite(&format!("{kind}: {file}:run"), &[(file, source)])
            .with("SHOP_TOKEN", "hunter2hunter2");
        suite
            .run("run")
            .exits(2)
            .says(place)
            .says(words)
            .lacks("hunter2");
        assert!(!suite.path(".agent-eval/runs").exists());
    }
}

const UNCHANGED: &str = "\
- id: a
  input: x
  workspace: {from: fixture}
  checks:
    - file: {path: orders.db, unchanged: true}
";

fn in_workspace(agent: &str, file: &str, source: &str) -> Suite {
    let files = [
        (file, source),
        ("orders.db", "real"),
        ("fixture/orders.db", "copy"),
        ("prompt.txt", "Be kind."),
        ("cases/main.yaml", UNCHANGED),
    ];
    suite(agent, &files)
}

#[test]
#[ignore = "needs Python and Node"]
fn a_file_opened_at_import_is_the_workspaces() {
    let python = "prompt = open('prompt.txt').read()\ndb = open('orders.db', 'a')\ndef run(text): return str(db.write(prompt))";
    let node = "import { openSync, readFileSync, writeSync } from 'node:fs';
const prompt = readFileSync('prompt.txt');
const db = openSync('orders.db', 'a');
export const run = () => String(writeSync(db, prompt));";
    for suite in [
        in_workspace("python: a.py:run", "a.py", python),
        in_workspace("node: a.mjs:run", "a.mjs", node),
    ] {
        suite.run("run --trials 3").exits(1).says("0/3");
        assert!(suite.trials().iter().all(|trial| trial["fault"].is_null()));
        assert_eq!(suite.read("orders.db"), "real");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_write_to_the_projects_own_file_never_passes() {
    let source = "from pathlib import Path\ndef run(text): return str(Path(__file__).with_name('orders.db').write_text('x'))";
    in_workspace("python: a.py:run", "a.py", source)
        .run("run")
        .exits(3)
        .says("the project's own");
}

#[test]
#[ignore = "needs Python and Node"]
fn the_proxys_address_outlasts_an_override_unless_the_upstream_was_only_assumed() {
    let python = "import os
os.environ.update(OPENAI_BASE_URL='lost', OTHER='k')
word = ('o' if '127.0.0.1' in os.environ['OPENAI_BASE_URL'] else '') + os.getenv('OTHER')
def run(text): return word";
    let node = "Object.assign(process.env, { OPENAI_BASE_URL: 'lost', OTHER: 'k' });
const word = (process.env.OPENAI_BASE_URL.includes('127.0.0.1') ? 'o' : '') + process.env.OTHER;
export const run = () => word;";
    for (agent, file, source) in [
        ("python: a.py:run\n  observe: [openai]", "a.py", python),
        ("node: a.mjs:run\n  observe: [openai]", "a.mjs", node),
    ] {
        suite(agent, &[(file, source)])
            .with("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
            .run("run --trials 1")
            .exits(0);
        suite(agent, &[(file, source)])
            .run("run --trials 1")
            .exits(2)
            .says("sets OPENAI_BASE_URL itself");
    }
}

#[test]
#[ignore = "needs Python"]
fn nothing_above_the_project_can_be_imported() {
    let suite = Suite::empty();
    suite
        .write("stray.py", "")
        .write("app/agent.py", "import stray")
        .write("app/agent-eval.yaml", "agent:\n  python: agent.py:run")
        .write("app/cases/a.yaml", cases(1));
    let mut command = suite.command("run");
    crate::Ran::from(command.current_dir(suite.path("app")).output().unwrap())
        .exits(2)
        .says("No module named 'stray'");
}
