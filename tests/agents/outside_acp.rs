//! The `acp:` back end under bubblewrap: a scripted agent that asks nothing, and Gemini CLI against a mock.

use std::sync::Mutex;

use serde_json::json;

use super::acp::scripted;
use super::{COUNT, commit, result};
use crate::support::model::{Model, Reply};
use crate::support::strict::{self, Step};
use crate::support::{Output, Project, Running, outside_programs};

#[test]
#[ignore = "needs bubblewrap and curl: make test-full"]
fn an_agent_that_does_not_ask_is_still_held_to_the_grants() {
    let project = Project::new();
    commit(&project);
    let [model, other] = [(); 2].map(|()| Model::script([Reply::text("hello")]));
    project
        .write(".env", "KEY=withheld")
        .write(project.home().join("diary"), "")
        .write(project.home().join("login"), "");
    project.settings(&format!("[acp]\nread = ['~/login']\nenv = ['OWN_KEY']\nhosts = ['{}']", model.address));
    let tries = [
        ("read", "cat tracked.txt".to_owned()),
        ("secret", "grep KEY= .env".into()),
        ("write", "touch made".into()),
        ("git", "touch .git/made".into()),
        ("runs", "ls .claude/workflow-runs/*".into()),
        ("home", "cat ~/diary".into()),
        ("login", "cat ~/login && printenv OWN_KEY".into()),
        ("key", "printenv OTHER_KEY".into()),
        ("model", format!("curl -fd {{}} http://{}/v1/chat/completions", model.address)),
        ("net", format!("curl -fd {{}} http://{}/v1/chat/completions", other.address)),
        ("direct", format!("curl -fd {{}} --noproxy '*' http://{}/v1/chat/completions", other.address)),
    ];
    let work: String =
        tries.iter().map(|(name, line)| format!("({line}) >/dev/null 2>&1 && say '{name} '\n")).collect();
    let agent = scripted(&project, &(work + "finish"));
    let succeeds = |options: &str, grants: &str| {
        project.write("flow.js", format!("return (await agent('work', {options})).trim()"));
        let mut command = project.command(&["exec", "flow.js", "--json", "--agent", &agent, "--allow", grants]);
        result(Running::of(command.env("OWN_KEY", "1").env("OTHER_KEY", "2")).finish())
    };
    assert_eq!(succeeds("{}", "none"), "read login model");
    assert_eq!(succeeds("{allowedTools: []}", "write,net"), "login model");
    assert_eq!(succeeds("{allowedTools: ['Read']}", "write,shell,net"), "read login model");
    assert!(other.requests().is_empty());
    assert_eq!(succeeds("{}", "write,net,secrets"), "read secret write login model net direct");
}

/// Runs a script on Gemini CLI, whose model takes these steps.
fn on_gemini(project: &Project, script: &str, grants: &str, steps: Vec<Step>) -> (Output, Model) {
    let steps = Mutex::new(steps.into_iter());
    let model = Model::start(move |request| {
        let step = steps.lock().unwrap().next().expect("the script has ended");
        strict::stream(request, &strict::events(request, &step))
    });
    project
        .settings(&format!("[acp]\nenv = ['GEMINI_API_KEY', 'GOOGLE_GEMINI_BASE_URL']\nhosts = ['{}']", model.address));
    project.write("flow.js", script);
    let agent = format!("acp:{} --acp --model gemini-2.5-pro", outside_programs().join("gemini").display());
    let mut command = project.command(&["exec", "flow.js", "--json", "--agent", &agent, "--allow", grants]);
    command.env("GEMINI_API_KEY", "made-up-key-0123456789").env("PATH", std::env::var_os("PATH").unwrap());
    command.env("GOOGLE_GEMINI_BASE_URL", format!("http://{}/gemini", model.address));
    (Running::of(&mut command).finish(), model)
}

fn write_step() -> Step {
    Step::Call("write_file", json!({"file_path": "made.txt", "content": "by gemini\n"}))
}

#[test]
#[ignore = "needs Gemini CLI and bubblewrap: make test-full"]
fn gemini_reads_writes_and_goes_on_in_a_session() {
    let project = Project::new();
    commit(&project);
    let script = format!(
        "return [await agent('Copy it.', {{session: 's'}}), await agent('How many?', {{session: 's', schema: {COUNT}}})]"
    );
    let read = Step::Call("read_file", json!({"file_path": "tracked.txt"}));
    let steps = vec![read, write_step(), Step::text("I copied it."), Step::text(r#"{"n": 1}"#)];
    let (output, model) = on_gemini(&project, &script, "write", steps);
    let run = output.exits(0).json();
    assert_eq!(run["result"], json!(["I copied it.", {"n": 1}]));
    assert!(model.requests()[1].has("original") && model.last().has("I copied it."));
    assert_eq!(project.read("made.txt"), "by gemini\n");
    assert!(run["usage"]["tool_calls"] == 2 && run["usage"]["output_tokens"].as_u64() > Some(0), "{run}");
    project.wfx(&["changes", "latest"]).exits(0).says("made.txt");
}

#[test]
#[ignore = "needs Gemini CLI and bubblewrap: make test-full"]
fn gemini_is_refused_what_is_not_granted_and_can_ask_for_it() {
    let project = Project::new();
    let steps = vec![write_step(), Step::text("WFX_NEEDS_GRANT: write to save the file")];
    let (output, model) = on_gemini(&project, "return await agent('Save it.')", "none", steps);
    output.exits(4).says("--allow write");
    assert!(model.last().has("canceled") && !project.dir().join("made.txt").exists());
}
