//! Ends what our children leave behind, even after `kill -9` of this program.
//!
//! The reaper is a second copy of the binary that waits on a pipe. However this program ends, the
//! pipe closes. The reaper then ends each process group that it was told of and, on Linux, each
//! process that inherited our mark, as one does that left its group with `setsid`. Windows' job
//! objects do all this themselves.

use std::collections::HashSet;
use std::io::{BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// The name of a variable that only this run's descendants have. A run inside a run adds its own.
pub(crate) static MARK: LazyLock<String> =
    LazyLock::new(|| format!("AGENT_EVAL_OWNER_{:016X}", fastrand::u64(..)));

/// None inside if it could not be started, which costs only the cleaning up.
static REAPER: OnceLock<Mutex<Option<Child>>> = OnceLock::new();

fn start() -> Option<Child> {
    let mut command = Command::new(std::env::current_exe().ok()?);
    // In a group of its own, it outlives a signal to ours.
    command.args(["reap", &MARK]).process_group(0);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .ok()
}

fn tell(line: &str) {
    let mut reaper = REAPER
        .get_or_init(|| start().into())
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    if let Some(pipe) = reaper.as_mut().and_then(|reaper| reaper.stdin.as_mut()) {
        let _ = pipe.write_all(line.as_bytes());
    }
}

/// Starts the reaper, so that no child is ever without one.
pub(crate) fn prepare() {
    tell("");
}

pub(crate) fn group_started(leader: u32) {
    tell(&format!("+{leader}\n"));
}

pub(crate) fn group_ended(leader: u32) {
    tell(&format!("-{leader}\n"));
}

/// Lets the reaper do its work, and waits for it.
pub(crate) fn finish() {
    if let Some(mut reaper) = REAPER
        .get()
        .and_then(|reaper| reaper.lock().unwrap_or_else(PoisonError::into_inner).take())
    {
        let _ = reaper.wait();
    }
}

fn marked(mark: &str) -> Vec<Pid> {
    std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| process_if_marked(&entry, mark))
        .collect()
}

fn process_if_marked(entry: &std::fs::DirEntry, mark: &str) -> Option<Pid> {
    let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
    let environment = std::fs::read(entry.path().join("environ")).ok()?;
    environment
        .split(|&byte| byte == 0)
        .any(|variable| variable.strip_suffix(b"=1") == Some(mark.as_bytes()))
        .then_some(process)
}

/// The reaper's own work.
pub(crate) fn run(mark: &str) {
    let mut groups = HashSet::new();
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        match line.parse::<i32>() {
            Ok(started @ 2..) => groups.insert(started),
            Ok(ended) => groups.remove(&ended.saturating_neg()),
            Err(_) => false,
        };
    }
    for group in groups.into_iter().filter_map(Pid::from_raw) {
        let _ = kill_process_group(group, Signal::KILL);
    }
    // One may have forked while the list was being read.
    for _ in 0..5 {
        let left = marked(mark);
        if left.is_empty() {
            return;
        }
        for process in left {
            let _ = kill_process(process, Signal::KILL);
        }
    }
}
