//! The shell where bubblewrap cannot run: Landlock where the kernel has it, and else nothing that is not proven to hold.

use std::os::unix::fs::PermissionsExt;

use super::real::{Real, assert_has, shell};
use super::{commit, get_from, git, result};
use crate::support::model::{Model, Reply};

/// Puts programs of these names first on PATH.
fn with_programs(real: &mut Real, programs: &[(&str, &str)]) {
    let folder = real.project.home().join("bin");
    for (name, script) in programs {
        real.project.write(folder.join(name), format!("#!/bin/sh\n{script}"));
        std::fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    real.env.push(("PATH", format!("{}:/usr/bin:/bin", folder.display())));
}

fn in_a_container() -> Real {
    let mut real = Real::on("api");
    with_programs(&mut real, &[("bwrap", "echo 'bwrap: no permission to create a namespace' >&2; exit 1")]);
    real
}

/// Makes Landlock fail for this thread and all that it starts, as on a kernel without it.
#[cfg(target_os = "linux")]
fn lose_landlock() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let (calls, refusal) = ([(libc::SYS_landlock_create_ruleset, vec![])], SeccompAction::Errno(libc::ENOSYS as u32));
    let filter =
        SeccompFilter::new(calls.into(), SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

#[test]
#[ignore = "needs Landlock: make test-full"]
fn under_landlock_a_review_reads_the_diff_and_no_secret() {
    let mut real = in_a_container();
    real.project.write("pkg/a", "one\n");
    commit(&real.project);
    git(&real.project, "config http.extraHeader TOPSECRET");
    real.project.write("pkg/a", "two\n").write("pkg/.env", "TOPSECRET").write("notes", "TOPSECRET");
    real.project.write(real.project.home().join("a"), "TOPSECRET");
    real.dir = real.dir.join("pkg");
    let commands = ["git diff | tail -n 1; git status --short", "cat .env ../notes ~/a ../.git/config; git config -l"];
    let [diff, refused] = real.with("none", commands.map(shell));
    assert_eq!(diff, "+two\n M a\n");
    assert!(
        refused.contains("`secrets` grant") && refused.contains("core.bare") && !real.sent("TOPSECRET"),
        "{refused}"
    );
}

#[test]
#[ignore = "needs Landlock: make test-full"]
fn under_landlock_the_shell_only_reads_and_the_operator_is_told_first() {
    let (mut real, server) = (in_a_container(), Model::script([Reply::Http(200, "".into(), "".into())]));
    commit(&real.project);
    let before = real.dir.join("tracked.txt").metadata().unwrap();
    let changes =
        "echo x > tracked.txt; touch made; chmod 777 tracked.txt; touch -d 2001-01-01 tracked.txt; rm .gitignore";
    let commands =
        [changes, &get_from(&server), "echo kept > $TMPDIR/a", "cat $TMPDIR/a .claude/workflow-runs/*/script.js"];
    let [changed, _, _, kept] = real.with("shell,write", commands.map(shell));
    assert_has(&changed, "can read but change nothing");
    assert!(kept.contains("kept") && !kept.contains("agent(") && server.requests().is_empty(), "{kept}");
    let after = real.dir.join("tracked.txt").metadata().unwrap();
    assert_eq!((after.permissions(), after.modified().unwrap()), (before.permissions(), before.modified().unwrap()));
    assert_eq!(git(&real.project, "status --short"), "");

    let output = real.exec("return await agent('x')", &["--allow", "shell,write"]).exits(0);
    assert_has(output.stderr.lines().nth(1).unwrap(), "can read but change nothing");
    assert_eq!(real.with("shell,net", [shell(&get_from(&server))]), ["HTTP/1.1 200"]);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a network of loopback alone: make test-full"]
fn a_sandbox_that_does_not_confine_is_found_out_and_the_shell_is_refused() {
    lose_landlock();
    let mut real = Real::new(
        "api",
        [
            shell("echo \"ran $OPENAI_API_KEY\" > made"),
            shell("echo \"ran $OPENAI_API_KEY\" > made"),
            Reply::text("done"),
        ],
    );
    let pretender = r#"until [ "$2" = --agent-helper ]; do shift; done; exec "$@""#;
    with_programs(&mut real, &[("bwrap", pretender), ("sandbox-exec", pretender)]);
    let output = real.exec("return await agent('x')", &["--allow", "shell,write"]).exits(4);
    output.says("bubblewrap: it let a forbidden read through").says("Seatbelt: it let").says("has no Landlock");
    assert!(!real.dir.join("made").exists());

    real.project.settings("[shell]\nunconfined = true");
    assert_eq!(result(real.resume(&[]).says("the shell is not confined")), "done");
    assert_eq!(real.project.read("made"), "ran \n");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a network of loopback alone: make test-full"]
fn with_no_confinement_a_review_that_cannot_read_the_diff_fails() {
    lose_landlock();
    let mut real = in_a_container();
    let give_up = Reply::tool("RequestGrant", serde_json::json!({"grant": "other", "reason": "git does not run"}));
    real.answer_with(Model::script([shell("git diff"), give_up]));
    real.exec("return await agent('review')", &[]).exits(3).says("Install bubblewrap").says("git does not run");
}
