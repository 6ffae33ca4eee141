//! What the tests share: a suite in a temporary folder, the real binary, and loopback servers.

#![allow(dead_code, reason = "each test crate uses its own part of this")]

pub mod clerk;
pub mod docs;
pub mod server;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub struct Suite {
    folder: tempfile::TempDir,
    environment: Vec<(String, String)>,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Suite {
    pub fn empty() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            environment: Vec::new(),
        }
    }

    pub fn new(config: &str, cases: &str) -> Self {
        let suite = Self::empty();
        suite
            .write("agent-eval.yaml", config)
            .write("cases/main.yaml", cases);
        suite
    }

    pub fn example() -> Self {
        let suite = Self::empty();
        suite.run("init").exits(0);
        suite
    }

    /// A copy of one of the repository's folders.
    pub fn copy_of(folder: &str) -> Self {
        let suite = Self::empty();
        let folder = repository(folder);
        for entry in walkdir::WalkDir::new(&folder)
            .into_iter()
            .flatten()
            .filter(|entry| entry.path().is_file())
        {
            let name = entry
                .path()
                .strip_prefix(&folder)
                .unwrap()
                .to_str()
                .unwrap();
            suite.write(name, std::fs::read(entry.path()).unwrap());
        }
        suite
    }

    /// A suite whose agent is a shell script, with `more` config after its `command`.
    pub fn script(script: &str, more: &str, cases: &str) -> Self {
        let suite = Self::new(&format!("agent:\n  command: sh agent.sh\n{more}"), cases);
        suite.write("agent.sh", script);
        suite
    }

    /// A suite that replays `lines`.
    pub fn replay(lines: &[Value], more: &str, cases: &str) -> Self {
        let suite = Self::new(&format!("agent: {{replay: replies.jsonl}}\n{more}"), cases);
        suite.write_lines("replies.jsonl", lines);
        suite
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn write_lines(&self, name: &str, lines: &[Value]) -> &Self {
        self.write(
            name,
            lines
                .iter()
                .map(|line| format!("{line}\n"))
                .collect::<String>(),
        )
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn lines(&self, name: &str) -> Vec<Value> {
        self.read(name)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn edit(&self, name: &str, from: &str, to: &str) -> &Self {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no {from:?}");
        self.write(name, text.replace(from, to))
    }

    pub fn remove(&self, name: &str) {
        std::fs::remove_file(self.path(name))
            .or_else(|_| std::fs::remove_dir_all(self.path(name)))
            .unwrap();
    }

    /// The binary, with none of this machine's keys, addresses or CI settings.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_agent-eval"));
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.folder.path())
            .env_clear();
        command
            .envs(
                ["PATH", "HOME"]
                    .iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?))),
            )
            .envs(self.environment.clone());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// The `--json` of a command that must exit with `code`.
    #[track_caller]
    pub fn json(&self, arguments: &str, code: i32) -> Value {
        serde_json::from_str(
            &self
                .run(&format!("{arguments} --json -"))
                .exits(code)
                .stdout,
        )
        .unwrap()
    }

    /// The stored runs' folders, oldest first.
    pub fn runs(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(".agent-eval/runs"))
            .into_iter()
            .flatten();
        let mut runs: Vec<_> = entries
            .map(|entry| format!(".agent-eval/runs/{}", entry.unwrap().file_name().display()))
            .collect();
        runs.retain(|run| self.path(run).join("journal.jsonl").exists());
        runs.sort();
        runs
    }

    /// The latest run's trials, by case and number.
    pub fn trials(&self) -> Vec<Value> {
        let journal = self.read(&format!("{}/journal.jsonl", self.runs().pop().unwrap()));
        let events = journal
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut trials: Vec<_> = events
            .filter_map(|event| event.get("trial_finished").cloned())
            .collect();
        trials.sort_by_key(|trial| (trial["case"].to_string(), trial["trial"].as_u64()));
        trials
    }

    pub fn git(&self, arguments: &str) {
        let identity = [
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "commit.gpgsign=false",
        ];
        let output = Command::new("git")
            .args(identity)
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.folder.path())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    pub fn commit(&self) {
        for step in ["init -q -b main", "add -A", "commit -qm suite"] {
            self.git(step);
        }
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.all().contains(text),
            "{text:?} is not in:\n{}",
            self.all()
        );
        self
    }

    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        assert!(
            !self.all().contains(text),
            "{text:?} is in:\n{}",
            self.all()
        );
        self
    }
}

/// `count` cases, `c0` upward, that each want the answer to hold "ok".
pub fn cases(count: usize) -> String {
    (0..count)
        .map(|at| format!("- {{id: c{at}, input: q{at}, checks: [contains: ok]}}\n"))
        .collect()
}

/// A run's passed, failed and errored trials.
pub fn counts(report: &Value) -> [u64; 3] {
    ["passed", "failed", "errored"].map(|key| {
        report.get("totals").unwrap_or(report)[key]
            .as_u64()
            .unwrap()
    })
}

pub fn case<'a>(report: &'a Value, id: &str) -> &'a Value {
    report["cases"]
        .as_array()
        .unwrap()
        .iter()
        .find(|case| case["id"] == id)
        .unwrap()
}

pub fn call(name: &str, arguments: Value) -> Value {
    json!({"name": name, "arguments": arguments})
}

pub fn repository(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < Duration::from_secs(30),
            "still waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A process that has ended but not been reaped counts as gone.
#[cfg(target_os = "linux")]
pub fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

#[cfg(not(target_os = "linux"))]
pub fn is_running(pid: &str) -> bool {
    let listed = Command::new("ps")
        .args(["-o", "stat=", "-p", pid.trim()])
        .output()
        .unwrap();
    listed.status.success() && !listed.stdout.trim_ascii().starts_with(b"Z")
}

pub fn signal(child: &std::process::Child, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{name} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
}
