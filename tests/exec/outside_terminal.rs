//! What `exec` shows on a terminal, which util-linux's `script` provides.

use super::beside_wfx;
use crate::support::model::{Model, Reply};
use crate::support::{Project, Running};

const SCRIPT: &str = "export const meta = { phases: [{ title: 'Slow' }, { title: 'Later' }] }
    phase('Slow'); await parallel([...'abcdefghijkl'].map((it) => () => agent(it.repeat(60))))
    return 'pl\\x1b]0;title\\x07ain'";

fn screen(environment: &[(&str, &str)]) -> String {
    let project = Project::new();
    project.write("flow.js", SCRIPT);
    let line = r#"stty cols 40 rows 10; "$WFX" exec flow.js --concurrency 12 --agent 'command:sleep 1'"#;
    let mut command = beside_wfx(&project, "script");
    command.args(["-qec", line, "/dev/null"]).env("TERM", "xterm").envs(environment.iter().copied());
    Running::of(&mut command).finish().exits(0).stdout
}

#[test]
#[ignore = "needs script: make test-full"]
fn the_live_view_fits_the_terminal_and_has_no_colour_when_asked() {
    assert!(screen(&[]).contains("\x1b[32m"));
    let screen = screen(&[("NO_COLOR", "1")]);
    let frames: Vec<_> = screen.split("\x1b[J").collect();
    let frame = frames.iter().skip(1).find(|frame| frame.contains("running")).expect("a frame with running calls");
    let (frame, _cursor_up) = frame.rsplit_once('\n').unwrap();
    assert!(frame.contains("Slow") && frame.contains("more") && !frame.contains('\x1b'), "{frame}");
    assert!(frame.lines().count() < 10 && frame.lines().all(|line| line.trim_end().chars().count() < 40), "{frame}");
    assert!(frames.last().unwrap().starts_with("plain\r\ncompleted: "), "{screen:?}");
}

#[test]
#[ignore = "needs script: make test-full"]
fn a_dumb_terminal_gets_plain_lines() {
    let screen = screen(&[("TERM", "dumb")]);
    assert!(screen.contains("phase Slow") && !screen.contains('\x1b'), "{screen:?}");
}

#[test]
#[ignore = "needs script: make test-full"]
fn the_user_is_asked_once_before_a_costly_fan_out_and_answers_a_persons_call() {
    let model = Model::script([Reply::text("ok")]);
    let project = Project::new();
    project.settings("ask_over = 0.1").write(
        "flow.js",
        "for (const round of 'ab') await parallel([1, 2, 3].map((i) => () => agent(round + i)))
         return 'You said ' + await agent('Which colour?', {agentType: 'human'})",
    );
    let typing = |keys: &str| {
        let line = r#""$WFX" exec flow.js --agent api --model anthropic/claude-sonnet-5-6"#;
        let mut command = beside_wfx(&project, "script");
        let keys = std::fs::File::open(project.write(project.home().join("keys"), keys).home().join("keys")).unwrap();
        Running::of(model.serve(command.args(["-qec", line, "/dev/null"]).stdin(keys))).finish()
    };
    typing("n\n").exits(4).says("the next 3 calls are likely to cost about $0.18. Go on?");
    assert!(model.requests().is_empty());
    typing("y\nteal\n").exits(0).says("You said teal");
    assert_eq!(model.requests().len(), 6);
}
