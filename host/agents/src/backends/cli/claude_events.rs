//! Reads the events of one launch of Claude Code.

use std::time::Duration;

use serde_json::Value;
use wfx_core::Fault;

use super::claude_usage::Tally;
use super::{Driver, Events, check_caps, uses_own_tools};
use crate::backends::provider_error::{ErrorKind, ProviderError};
use crate::backends::reset_time;
use crate::backends::shared_head::Writing;
use crate::fault::fatal;
use crate::permissions::Tool;
use crate::process::Exit;
use crate::tools::observe;

#[derive(Default)]
pub struct Stream {
    session: String,
    tally: Tally,
    /// Held until the first reply begins, if other calls wait for this launch to cache their shared head.
    writing: Option<Writing>,
    /// The tool calls of the model's present message.
    tool_calls: u64,
    /// The last answer given to the output tool, valid or not.
    pub structured: Option<String>,
    /// Whether the model is writing a message, whose tokens are reported only at its end.
    pub is_mid_message: bool,
    /// A fault that ends the attempt once that message's tokens have been counted.
    pub fault: Option<Fault>,
    /// Whether Claude Code has said that the subscription's limit is reached.
    is_limit_reached: bool,
    /// When that limit ends, in milliseconds since 1970.
    resets_at: Option<u64>,
    result: Value,
}

impl Stream {
    pub fn new(tally: Tally, writing: Option<Writing>) -> Self {
        Self { tally, writing, ..Self::default() }
    }

    pub fn end_with(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
    }

    fn check(&mut self, outcome: Result<(), Fault>) {
        if let Err(fault) = outcome {
            self.end_with(fault);
        }
    }

    fn record(&mut self, driver: &mut Driver) {
        driver.save(&self.session, None, std::mem::take(&mut self.tool_calls));
    }
}

impl Events for Stream {
    const CLI: &str = "claude";

    fn take(&mut self, driver: &mut Driver, event: Value) -> Result<(), Fault> {
        let job = driver.job;
        if let Some(session) = event["session_id"].as_str() {
            session.clone_into(&mut self.session);
        }
        match (event["type"].as_str(), event["event"]["type"].as_str()) {
            (_, Some("message_start")) => {
                self.is_mid_message = true;
                if let Some(writing) = self.writing.take() {
                    writing.finish();
                }
                self.tally.message_started(job, &event["event"]["message"]);
                self.record(driver);
            }
            (_, Some("message_delta")) => {
                self.tally.message_ended(job, &event["event"]["usage"]);
                driver.retry.succeeded();
                // Another request follows a call of a tool, unless that call gave the answer.
                if event["event"]["delta"]["stop_reason"] == "tool_use" && self.structured.is_none() {
                    self.check(check_caps(job));
                }
                self.record(driver);
                self.is_mid_message = false;
            }
            (Some("assistant"), _) => {
                for block in event["message"]["content"].as_array().into_iter().flatten() {
                    match block["name"].as_str() {
                        Some("StructuredOutput") => self.structured = Some(block["input"].to_string()),
                        Some(name) => {
                            self.check(job.check_tool(name));
                            let may_write = uses_own_tools(job) && !Tool::named(name).is_some_and(Tool::reads_files);
                            job.cost().wrote |= may_write;
                            if may_write || name == Tool::WebSearch.name() {
                                observe::record_reaching_out(job);
                            }
                            self.tool_calls += 1;
                        }
                        None => self.check(driver.check_text(block["text"].as_str().unwrap_or_default())),
                    }
                }
            }
            // Claude Code would try a bad credential again for minutes.
            (Some("system"), _)
                if event["subtype"] == "api_retry" && event["error_status"] == 401 && event["attempt"] != 1 =>
            {
                driver
                    .handle_ending(Err(ProviderError::parse(Some(401), event["error"].as_str().unwrap_or_default())))?;
            }
            (Some("system"), _) if event["subtype"] == "api_retry" => {
                if event["error_status"] == 429 {
                    driver.retry.rate_limited();
                }
                let wait = Duration::from_millis(event["retry_delay_ms"].as_f64().unwrap_or(0.0) as u64);
                job.announce_wait(Self::CLI, reset_time::after(wait));
                self.is_mid_message = false;
                self.check(job.meter().check());
            }
            (Some("rate_limit_event"), _) => {
                let info = &event["rate_limit_info"];
                let has_overage = info["overageStatus"].as_str().is_some_and(|status| status.starts_with("allowed"));
                // A subscription's limit names its window in `rateLimitType`. A temporary rate limit does not.
                self.is_limit_reached =
                    info["status"] == "rejected" && info["rateLimitType"].is_string() && !has_overage;
                self.resets_at = info["resetsAt"].as_u64().map(reset_time::of_seconds);
            }
            (Some("result"), _) => self.result = event,
            _ => {}
        }
        Ok(())
    }

    fn ending(mut self, driver: &mut Driver, exit: &Exit) -> Result<Result<String, ProviderError>, Fault> {
        let result = std::mem::take(&mut self.result);
        let succeeded = result["is_error"] == false;
        let (has_more, totals) = self.tally.finish(driver.job, &result);
        let has_work = succeeded || driver.saved.as_ref().is_some_and(|saved| saved.own);
        if has_more || (has_work && !self.session.is_empty()) {
            driver.save(&self.session, totals, self.tool_calls);
        }
        if let Some(fault) = self.fault {
            return Err(fault);
        }
        let text = result["result"].as_str().unwrap_or_default();
        if result["subtype"] == "error_max_turns" && self.structured.is_none() {
            return Err(driver.job.spec.out_of_turns());
        }
        if result["stop_reason"] == "refusal" {
            return Err(fatal(format!("the model refused to answer: {text}")));
        }
        let status = result["api_error_status"].as_u64().and_then(|status| status.try_into().ok());
        let structured = result.get("structured_output").filter(|value| !value.is_null()).map(Value::to_string);
        let mut error = match structured.or(self.structured) {
            Some(answer) if status.is_none() => return Ok(Ok(answer)),
            _ if succeeded => return Ok(Ok(text.to_owned())),
            _ if !text.is_empty() => ProviderError::parse(status, text),
            _ => ProviderError::parse(status, result["errors"][0].as_str().unwrap_or(&exit.explain("claude"))),
        };
        if self.is_limit_reached && !error.mentions(&["not your usage limit"]) {
            error.kind = ErrorKind::NoQuota;
            error.resets_at = self.resets_at;
        }
        Ok(Err(error))
    }
}
