//! Routes: the operator's fixed commands, which `agent()` and `tool()` can run by name.

use serde_json::json;
use wfx_core::Fault;

use crate::backends::command;
use crate::job::Job;
use crate::process::{Excerpt, Launch};

const MAX_OUTPUT: usize = 256 << 10;

/// The JSON of `{exitCode, output}`, with both of the command's streams in `output`.
pub async fn run(job: &Job<'_>, line: &str, input: String) -> Result<String, Fault> {
    if job.spec.is_simulated {
        return Ok(simulated());
    }
    // Escaping can turn one byte of output into six bytes of JSON.
    let limit = if job.spec.is_step() { job.attempt.max_answer as usize / 7 } else { MAX_OUTPUT };
    let mut output = Excerpt::new(limit);
    let launch = Launch { input, ..command::shell(job, &format!("exec 2>&1\n{line}"))?.into() };
    let collect = |bytes: &[u8]| {
        output.push(bytes);
        Ok(())
    };
    let exit = job.run_process(launch, collect).await?;
    Ok(json!({"exitCode": exit.code, "output": output.finish() + &exit.stderr}).to_string())
}

pub fn simulated() -> String {
    json!({"exitCode": 0, "output": "Simulated: the command was not run."}).to_string()
}
