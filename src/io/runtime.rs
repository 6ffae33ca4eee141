//! The async runtime, and the signals that end its work.

use std::time::Duration;

use futures_util::{Stream, StreamExt};

use crate::base::diagnostic::{Diagnostic, Result};

/// Runs `work` on one thread: trials wait far more than they compute, and one thread costs the
/// least CPU.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Diagnostic::new(format!("cannot start: {error}")))?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_secs(1));
    result
}

/// Runs `work` unless a signal comes first. Dropping it ends any script that it had started.
pub(crate) fn until_signal<T>(work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    block_on(async {
        let mut signals = Box::pin(signals()?);
        tokio::select! {
            result = work => result.map(Some),
            _ = signals.next() => Ok(None),
        }
    })
}

/// One item for each Ctrl-C, SIGTERM or hang-up. Children lead their own groups, so they hear of
/// none unless we act.
#[cfg(unix)]
pub(crate) fn signals() -> Result<impl Stream<Item = ()>, Diagnostic> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut streams = Vec::new();
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ] {
        let mut signal = signal(kind)
            .map_err(|error| Diagnostic::new(format!("cannot listen for signals: {error}")))?;
        streams.push(futures_util::stream::poll_fn(move |context| {
            signal.poll_recv(context)
        }));
    }
    Ok(futures_util::stream::select_all(streams))
}

#[cfg(windows)]
pub fn signals() -> Result<impl Stream<Item = ()>, Diagnostic> {
    let mut signal = tokio::signal::windows::ctrl_c()
        .map_err(|error| Diagnostic::new(format!("cannot listen for Ctrl-C: {error}")))?;
    Ok(futures_util::stream::poll_fn(move |context| {
        signal.poll_recv(context)
    }))
}
