//! Keeps background tasks running.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// Runs `run(state)`, which is meant never to end, until the handle is dropped. If it panics or ends, that is logged and
/// it starts again.
pub fn supervise<S, F>(task: &'static str, state: S, run: impl Fn(S) -> F + Send + 'static) -> AbortOnDropHandle<()>
where
    S: Clone + Send + 'static,
    F: Future<Output = ()> + Send + 'static,
{
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let running = AssertUnwindSafe(run(state.clone())).catch_unwind();
            let how = if running.await.is_ok() { "ended" } else { "panicked" };
            tracing::error!(task, "a background task {how}; restarting it");
            tokio::time::sleep(RESTART_PAUSE).await;
        }
    }))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU8, Ordering};

    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_task_starts_again_after_a_panic_and_after_an_end_until_its_handle_is_dropped() {
        let (started, mut starts) = mpsc::unbounded_channel();
        let handle = supervise("test", (started, Arc::new(AtomicU8::new(0))), |(started, count)| async move {
            let run = count.fetch_add(1, Ordering::Relaxed);
            started.send(run).unwrap();
            match run {
                0 => panic!("on purpose"),
                1 => {}
                _ => std::future::pending().await,
            }
        });
        for run in 0..3 {
            assert_eq!(starts.recv().await, Some(run));
        }
        drop(handle);
        assert_eq!(starts.recv().await, None);
    }
}
