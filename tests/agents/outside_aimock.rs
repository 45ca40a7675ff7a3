//! Each wire format against aimock, a server that shares no code with ours.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;

use super::{COUNT, result};
use crate::support::model::KEY;
use crate::support::{Project, Running, outside_programs};

#[test]
#[ignore = "needs aimock: make test-full"]
fn every_format_does_a_tool_call_a_structured_answer_and_a_second_stage() {
    let project = Project::new();
    let call = |name, arguments| json!({"toolCalls": [{"name": name, "arguments": arguments}]});
    let fixtures = json!({"fixtures": [
        {"match": {"userMessage": "sum up"}, "response": {"content": "There were seven."}},
        {"match": {"toolResultContains": "seven boats"}, "response": call("StructuredOutput", json!({"n": 7}))},
        {"match": {"userMessage": "count"}, "response": call("Read", json!({"file_path": "a.txt"}))},
    ]});
    project.write("fixtures.json", fixtures.to_string()).write("a.txt", "seven boats");
    let mut aimock = Command::new(outside_programs().join("llmock"));
    aimock.args(["--port", "0", "--strict", "--fixtures"]).arg(project.dir().join("fixtures.json"));
    let mut server = Running::of(aimock.stdout(Stdio::piped()));
    let mut lines = BufReader::new(server.0.as_mut().unwrap().stdout.take().unwrap()).lines();
    let url = lines.find_map(|line| Some(format!("http://{}", line.ok()?.split_once("http://")?.1.trim()))).unwrap();

    let script = format!(
        "const counted = await agent('count', {{session: 's', schema: {COUNT}}})
         return [counted, await agent('sum up', {{session: 's'}})]"
    );
    project.write("flow.js", script);
    for provider in ["anthropic", "openai", "openai-responses", "gemini", "ollama"] {
        let mut command =
            project.command(&["exec", "flow.js", "--json", "--agent", "api", "--model", &format!("{provider}/mock")]);
        command.envs(["ANTHROPIC_BASE_URL", "GEMINI_BASE_URL", "OLLAMA_HOST"].map(|name| (name, &url)));
        command.env("OPENAI_BASE_URL", format!("{url}/v1")).env("OPENAI_API_KEY", KEY);
        assert_eq!(result(Running::of(&mut command).finish()), json!([{"n": 7}, "There were seven."]), "{provider}");
    }
}
