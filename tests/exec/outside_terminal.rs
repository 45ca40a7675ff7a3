//! What `exec` shows on a terminal, which util-linux's `script` provides.

use super::beside_wfx;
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
