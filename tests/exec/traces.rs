//! Spans are exported over OTLP when the standard variables ask for them.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::collector::{Collector, Span};
use crate::support::model::{INPUT_TOKENS, Model, OUTPUT_TOKENS, Reply};
use crate::support::{Output, Project, Running, wait_for};

const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
const REVIEW: &str = "export const meta = { name: 'review' }
    await tool('Glob', { pattern: 'secret-*' })
    await tool('Read', { file_path: 'secret-missing' }).catch(() => {})
    return await agent('secret prompt', { label: 'reader', phase: 'Read' })";

/// Runs a workflow with two steps, and an agent that reads a file.
fn review(variables: &[(&str, &str)]) -> Output {
    let model = Model::script([Reply::tool("Read", json!({"file_path": "secret-file"})), Reply::text("secret answer")]);
    let project = Project::new();
    project.write("flow.js", REVIEW).write("secret-file", format!("secret text\n{}", "\"é\"\n".repeat(5000)));
    let mut command = project.command(&["exec", "flow.js", "--json", "--agent", "api", "--model", "openai/gpt-5.5"]);
    Running::of(model.serve(&mut command).envs(variables.iter().copied())).finish().exits(0)
}

fn run(project: &Project, args: &[&str], variables: &[(&str, &str)]) -> Output {
    Running::of(project.command(args).envs(variables.iter().copied())).finish()
}

#[track_caller]
fn named<'a>(spans: &'a [Span], name: &str) -> Vec<&'a Span> {
    let found: Vec<_> = spans.iter().filter(|span| span.name == name).collect();
    assert!(!found.is_empty(), "no span is named {name:?} in {spans:#?}");
    found
}

#[test]
fn a_run_its_calls_their_requests_and_their_tools_make_one_trace_with_no_content() {
    let collector = Collector::start();
    let (trace, parent) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
    let traceparent = format!("00-{trace}-{parent}-01");
    let more = [("TRACEPARENT", &*traceparent), ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")];
    let summary = review(&[&collector.variables()[..], &more].concat()).json();

    let spans = collector.spans();
    let (run, agent) = (named(&spans, "invoke_workflow review")[0], named(&spans, "invoke_agent reader")[0]);
    let children = |parent: &Span| -> Vec<_> {
        let children = spans.iter().filter(|span| span.parent == parent.id);
        children.map(|span| (&*span.name, parent.start <= span.start && span.end <= parent.end)).collect()
    };
    assert_eq!(
        children(run),
        [("execute_tool Glob", true), ("execute_tool Read", true), ("invoke_agent reader", true)]
    );
    assert_eq!(children(agent), [("chat gpt-5.5", true), ("execute_tool Read", true), ("chat gpt-5.5", true)]);
    assert!(spans.len() == 7 && spans.iter().all(|span| span.trace == trace) && run.parent == parent, "{spans:#?}");

    assert_eq!((&run.attributes["wfx.run.id"], &run.resource["service.name"]), (&summary["run_id"], &json!("wfx")));
    assert_eq!(run.attributes["wfx.run.status"], "completed");
    assert_eq!(agent.attributes["gen_ai.usage.output_tokens"], 2 * OUTPUT_TOKENS);
    assert_eq!(agent.attributes["wfx.cost.usd"], summary["cost"]["spent"]);
    assert_eq!(agent.attributes["wfx.call.phase"], "Read");
    for request in named(&spans, "chat gpt-5.5") {
        assert_eq!(request.attributes["gen_ai.provider.name"], "openai");
        assert_eq!(request.attributes["gen_ai.usage.input_tokens"], INPUT_TOKENS);
    }
    let errors: Vec<_> = named(&spans, "execute_tool Read").iter().map(|span| span.error.as_deref()).collect();
    assert_eq!(errors, [Some(""), None]);
    for request in collector.requests() {
        assert!(request.path == "/v1/traces" && request.head.contains("x-team: blue"), "{}", request.head);
        assert!(!String::from_utf8_lossy(&request.bytes).contains("secret"));
    }
}

#[test]
fn content_is_sent_when_it_is_asked_for_and_is_cut_to_a_size() {
    let collector = Collector::start();
    review(&[&collector.variables()[..], &[(CONTENT, "SPAN_ONLY"), ("OTEL_SERVICE_NAME", "nightly")]].concat());
    let spans = collector.spans();
    let parts = |span: &Span, key: &str| {
        let text = span.attributes[key].as_str().unwrap();
        assert!(text.len() < 9000, "{} bytes", text.len());
        serde_json::from_str::<Value>(text).unwrap()[0]["parts"].take()
    };
    let (agent, requests) = (named(&spans, "invoke_agent reader")[0], named(&spans, "chat gpt-5.5"));
    assert_eq!(agent.resource["service.name"], "nightly");
    assert_eq!(parts(agent, "gen_ai.input.messages"), json!([{"type": "text", "content": "secret prompt"}]));
    assert_eq!(parts(agent, "gen_ai.output.messages"), json!([{"type": "text", "content": "secret answer"}]));
    assert_eq!(parts(requests[0], "gen_ai.output.messages")[0]["arguments"], json!({"file_path": "secret-file"}));
    assert!(parts(requests[1], "gen_ai.input.messages")[0]["response"].as_str().unwrap().contains("secret text"));
    let step = named(&spans, "execute_tool Glob")[0];
    assert_eq!(step.attributes["gen_ai.tool.call.arguments"], r#"{"pattern":"secret-*"}"#);
    assert!(named(&spans, "execute_tool Read")[0].error.as_ref().unwrap().contains("secret-missing"));
}

#[test]
fn a_failed_run_is_an_error_and_its_fork_counts_no_reused_tokens() {
    let (project, first, second) = (Project::new(), Collector::start(), Collector::start());
    project.write("flow.js", "await agent('one', {label: 'one'}); throw new Error('secret')");
    run(&project, &["exec", "flow.js", "--agent", "simulate", "--estimate"], &first.variables());
    run(&project, &["exec", "flow.js", "--agent", "simulate"], &first.variables()).exits(1);
    let spans = first.spans();
    let failed = named(&spans, "invoke_workflow flow")[0];
    assert_eq!((spans.len(), failed.error.as_deref()), (2, Some("")), "a rehearsal is not traced");

    project.write("flow.js", "await agent('one', {label: 'one'}); await agent('two', {label: 'two'})");
    run(&project, &["resume", "latest", "--script", "flow.js"], &second.variables()).exits(0);
    let spans = second.spans();
    let fork = named(&spans, "invoke_workflow flow")[0];
    assert_eq!(fork.attributes["wfx.run.forked_from"], failed.attributes["wfx.run.id"]);
    let (one, two) =
        (&named(&spans, "invoke_agent one")[0].attributes, &named(&spans, "invoke_agent two")[0].attributes);
    assert_eq!([&one["wfx.call.status"], &two["wfx.call.status"]], ["reused", "settled"]);
    assert!(one["gen_ai.usage.output_tokens"].is_null() && two["gen_ai.usage.output_tokens"].is_u64(), "{spans:#?}");
}

#[test]
fn a_run_in_the_background_that_waits_for_a_person_is_traced_as_far_as_it_got() {
    let (project, collector) = (Project::new(), Collector::start());
    project.write("flow.js", "return await agent('Ship it?', {label: 'ship', agentType: 'human'})");
    run(&project, &["exec", "flow.js", "--agent", "command:cat", "--detach"], &collector.variables()).exits(0);
    wait_for("the spans", || collector.spans().len() == 2);
    let spans = collector.spans();
    assert_eq!(named(&spans, "invoke_agent ship")[0].attributes["wfx.call.status"], "unfinished");
    assert_eq!(named(&spans, "invoke_workflow flow")[0].attributes["wfx.run.status"], "suspended");
}

#[test]
fn a_collector_that_refuses_or_hangs_and_a_setting_that_is_not_supported_fail_no_run() {
    let project = Project::new();
    project.write("flow.js", "return await agent('hi')");
    let exec = |variables: &[(&str, &str)]| run(&project, &["exec", "flow.js", "--agent", "command:cat"], variables);
    for (reply, cause) in [(Reply::error(401, "auth", "no"), "401"), (Reply::Silent, ""), (Reply::Dropped, "")] {
        let collector = Collector::answering(reply);
        let timeout = if cause.is_empty() { "200" } else { "60000" };
        let variables = [&collector.variables()[..], &[("OTEL_EXPORTER_OTLP_TIMEOUT", timeout)]].concat();
        exec(&variables).exits(0).says("2 of 2 spans were not exported").says(cause);
    }
    let collector = Collector::start();
    for (name, value, message) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "is `grpc`, and wfx sends only `http/protobuf`"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "is `zipkin`, and wfx has only `otlp`"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "collector", "must begin with http://"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s", "must be in milliseconds"),
    ] {
        exec(&[&collector.variables()[..], &[(name, value)]].concat()).exits(0).says(&format!("{name} {message}"));
    }
    for off in [("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none"), ("OTEL_TRACES_SAMPLER", "always_off")]
    {
        let output = exec(&[&collector.variables()[..], &[off]].concat()).exits(0);
        assert!(!output.stderr.contains("warning"), "{output:?}");
    }
    assert_eq!(collector.requests().len(), 0);
}

#[test]
fn the_collectors_headers_reach_no_agent() {
    let project = Project::new();
    let (token, key) = ("made-up-token", "madeup0123456789madeup");
    project.write("flow.js", "return await agent('hi')").write("notes", format!("{token} {key} blue"));
    let variables = [
        ("OTEL_EXPORTER_OTLP_HEADERS", &*format!("Authorization=Bearer%20{token},x-team=blue")),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", &*format!("x-vendor = {key}")),
    ];
    let agent = "command:env | grep -c OTEL_; cat notes";
    let output = run(&project, &["exec", "flow.js", "--json", "--agent", agent], &variables).exits(0);
    assert_eq!(output.json()["result"], "0\n[redacted] [redacted] blue");
}

#[test]
#[ignore = "needs a collector: tests/outside/clients.sh"]
fn outside_a_real_collector_takes_the_spans() {
    let free_address = || TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let (address, behind) = (free_address(), Collector::start());
    let mut rotel = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/collector/bin/rotel-agent"));
    rotel.args(["start", "--otlp-http-endpoint", &address, "--otlp-grpc-endpoint", &free_address()]).env_clear();
    rotel.args(["--otlp-exporter-endpoint", behind.url(), "--otlp-exporter-protocol", "http"]);
    let _rotel = Running::of(&mut rotel);
    wait_for("the collector to listen", || std::net::TcpStream::connect(&address).is_ok());

    let url = format!("http://{address}");
    let more = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*url), ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"), (CONTENT, "true")];
    let output = review(&[&behind.variables()[..], &more].concat());
    assert!(!output.stderr.contains("exported"), "{output:?}");
    wait_for("the collector to pass the spans on", || behind.spans().len() == 7);
    let spans = behind.spans();
    assert_eq!(named(&spans, "invoke_workflow review")[0].attributes["wfx.run.id"], output.json()["run_id"]);
    assert_eq!(named(&spans, "chat gpt-5.5")[1].parent, named(&spans, "invoke_agent reader")[0].id);
}
