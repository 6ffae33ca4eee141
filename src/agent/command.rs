//! One process for each call.

use std::sync::Arc;
use std::time::Instant;

use super::{Call, cannot_start, open_address};
use crate::limits::{self, REPLY_BYTES};
use crate::observe::{Address, Server};
use crate::process::{self, End, Launch};
use crate::spec::agent::Format;
use crate::trace::{self, claude_code, codex};
use crate::transcript::Transcript;
use crate::trial::{Attempt, Fault, FaultKind};
use crate::wire::protocol;

/// `EX_TEMPFAIL` in sysexits.h.
const UNAVAILABLE: i32 = 75;

pub fn exit_fault(status: Option<std::process::ExitStatus>) -> Fault {
    match status.and_then(|status| status.code()) {
        Some(UNAVAILABLE) => {
            FaultKind::Unavailable.because("the agent exited with code 75, which says that its provider is unavailable")
        }
        _ => FaultKind::Crashed.because(format!("the agent {}", process::describe(status))),
    }
}

pub fn flood_fault() -> Fault {
    FaultKind::Limit.because(format!("printed more than the limit of {}", limits::describe(REPLY_BYTES)))
}

pub async fn run(launch: &Launch, format: Format, server: Option<&Arc<Server>>, mut call: Call<'_>) -> Attempt {
    let address = match open_address(server) {
        Ok(address) => address,
        Err(fault) => return fault.into(),
    };
    call.connect(address.as_ref());
    let mut environment = address.as_ref().map(Address::environment).unwrap_or_default();
    environment.extend([
        ("AGENT_EVAL_CASE".to_owned(), call.case.id.clone()),
        ("AGENT_EVAL_TRIAL".to_owned(), call.request.trial.to_string()),
    ]);
    environment
        .extend(call.request.workspace.map(|folder| ("AGENT_EVAL_WORKSPACE".to_owned(), folder.display().to_string())));
    let input = match format {
        Format::Json => serde_json::to_string(&call.request).unwrap_or_default() + "\n",
        _ => call.request.input.to_owned(),
    };

    let started = Instant::now();
    let output = match launch.spawn(call.request.workspace, &environment) {
        Ok(process) => process.run(input.as_bytes(), call.overrun()).await,
        Err(error) => return cannot_start(error).into(),
    };
    let mut attempt = read(format, &output.stdout, &call);
    attempt.fault = match output.end {
        End::Exited(Some(status)) if status.success() => attempt.fault,
        // An agent that explained itself knows better than its exit code does.
        End::Exited(status) => {
            attempt.fault.filter(|fault| fault.kind != FaultKind::Crashed).or(Some(exit_fault(status)))
        }
        End::Stopped(fault) => Some(fault),
        End::Flooded => Some(flood_fault()),
    };
    (attempt.transcript.seconds, attempt.transcript.log) = (call.seconds(started), output.log);
    attempt
}

fn read(format: Format, stdout: &[u8], call: &Call) -> Attempt {
    match format {
        Format::Text => {
            let text = String::from_utf8_lossy(stdout);
            Transcript::of_output(text.strip_suffix("\r\n").or_else(|| text.strip_suffix('\n')).unwrap_or(&text)).into()
        }
        Format::Json => protocol::parse(stdout).map_or_else(Attempt::from, |reply| call.read(reply)),
        Format::ClaudeCode => claude_code::read(&trace::json_lines(stdout)),
        Format::Codex => codex::read(&trace::json_lines(stdout)),
    }
}
