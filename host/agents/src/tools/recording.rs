//! Records what a tool changes, where wfx does not make the change itself.

use crate::job::Job;

/// Runs `work`, and counts what changes in the call's folder meanwhile as the call's doing. If this future is dropped,
/// the end of the attempt completes the record.
pub async fn recorded<T>(job: &Job<'_>, work: impl Future<Output = T>) -> T {
    let Some(recorder) = job.tool_state.lock().recorder.clone() else { return work.await };
    let starting = recorder.clone();
    // These fail only if the runtime is shutting down.
    let _ = job.run_blocking(move |_| starting.start_command()).await;
    let result = work.await;
    let _ = job.run_blocking(move |_| recorder.end_command()).await;
    result
}
