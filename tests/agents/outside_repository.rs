//! Whole jobs in a repository as people have them: from its root, a subfolder and a linked worktree, on each back end.

use std::path::PathBuf;

use serde_json::json;

use super::real::{BACKENDS, Real, assert_has, grep, mcp_server, read, shell};
use super::{git, git_in, result};
use crate::support::model::{Model, Reply, Request};

const SECRET: &str = "pa55-from-dot-env";
const GITHUB_TOKEN: &str = "gho_madeUp0123456789";

#[derive(Clone, Copy, Debug)]
enum Start {
    Root,
    Subfolder,
    LinkedWorktree,
}

/// A repository on the branch `feature`, whose last commit brings a bug.
struct Repository {
    real: Real,
    /// The root of the checkout that wfx is started in.
    top: PathBuf,
    /// The way from where wfx is started to `pkg/src`.
    src: &'static str,
}

fn each_repository(test: impl Fn(Repository)) {
    for backend in BACKENDS {
        for start in [Start::Root, Start::Subfolder, Start::LinkedWorktree] {
            eprintln!("on {backend}, from {start:?}");
            test(repository(backend, start));
        }
    }
}

fn repository(backend: &'static str, start: Start) -> Repository {
    let mut real = Real::on(backend);
    let project = &real.project;
    project
        .write("CLAUDE.md", "RULE-OF-THE-PROJECT\nSee @docs/style.md and @.env\n")
        .write("docs/style.md", "RULE-OF-STYLE\n")
        .write(".claude/skills/reviewing/SKILL.md", "---\ndescription: How we review here\n---\nSKILL-BODY\n")
        .write(".claude/skills/reviewing/checklist.md", "SKILL-CHECKLIST\n")
        .write(".mcp.json", json!({"mcpServers": {"tracker": mcp_server(&[])}}).to_string())
        .write(".gitignore", ".env\nflow.js\n")
        .write("pkg/src/a.sh", "echo good\n")
        .write("pkg/src/b.sh", "echo good\n")
        .write("pkg/test.sh", "cd \"$(dirname \"$0\")\" && ! grep -r BUG src\n")
        .write(project.home().join(".gitconfig"), "[user]\nname = The Operator\nemail = operator@example.com\n");
    for args in ["init -q -b main", "add .", "commit -qm first", "init -q --bare ../remote.git"] {
        git(project, args);
    }
    git(project, &format!("remote add origin {}", project.dir().with_file_name("remote.git").display()));
    let top = match start {
        Start::LinkedWorktree => {
            git(project, "worktree add -q -b feature ../linked");
            project.dir().with_file_name("linked")
        }
        Start::Root | Start::Subfolder => {
            git(project, "checkout -qb feature");
            project.dir()
        }
    };
    project.write(top.join("pkg/src/a.sh"), "echo BUG\n").write(top.join("pkg/src/b.sh"), "echo BUG\n");
    git_in(project, &top, "commit -qam second");
    for file in [".env", "pkg/.env"] {
        project.write(top.join(file), format!("DB_PASS={SECRET}\n"));
    }
    let (dir, src) = if let Start::Subfolder = start { (top.join("pkg"), "src") } else { (top.clone(), "pkg/src") };
    real.dir = dir;
    Repository { real, top, src }
}

#[test]
#[ignore = "needs bubblewrap, claude and codex: make test-full"]
fn with_no_grants_a_review_reads_the_diff_has_the_projects_rules_and_sees_no_secret() {
    each_repository(|Repository { mut real, top, .. }| {
        let checklist = top.join(".claude/skills/reviewing/checklist.md");
        let calls = [
            shell("git diff main...HEAD | head -n 40"),
            shell("git status --short"),
            Reply::tool("Skill", json!({"skill": "reviewing"})),
            read(checklist.to_str().unwrap()),
            read(".env"),
            grep("DB_PASS"),
            shell("cat .env ../.env pkg/.env; grep -r DB_PASS . ..; git grep --no-index --no-exclude-standard DB_"),
        ];
        let [diff, status, skill, checklist, refusal, _, _] = real.call("", &[], calls);
        assert_has(&diff, "+echo BUG");
        assert_has(&status, "[no output]");
        assert_has(&skill, "SKILL-BODY");
        assert_has(&checklist, "SKILL-CHECKLIST");
        assert_has(&refusal, "`secrets` grant");
        let first = &real.model.requests()[0];
        assert!(["RULE-OF-THE-PROJECT", "RULE-OF-STYLE", "How we review here"].iter().all(|text| first.has(text)));
        assert!(!first.has("SKILL-BODY") && !real.sent(SECRET));

        let output = real.exec("return await agent('Summarise @.env')", &[]).exits(0);
        assert_has(output.stderr.lines().next().unwrap(), "CLAUDE.md");
        assert!(!real.sent(SECRET));
    });
}

/// What `gh pr create` needs of GitHub's API. It is reached as a proxy, since gh takes no port for `github.localhost`.
fn github(request: &Request) -> Reply {
    let data = if request.has("createPullRequest") {
        json!({"createPullRequest": {"pullRequest": {"id": "P", "url": "http://github.localhost/acme/app/pull/7"}}})
    } else if request.has("pullRequests") {
        json!({"repository": {"pullRequests": {"nodes": []}}})
    } else {
        let (owner, branch) = (json!({"login": "acme"}), json!({"name": "main"}));
        let repository =
            json!({"id": "R", "name": "app", "owner": owner, "defaultBranchRef": branch, "viewerPermission": "WRITE"});
        json!({"repository": repository, "repo_000": repository, "viewer": {"login": "acme"}})
    };
    Reply::Http(200, "content-type: application/json\r\n".into(), json!({"data": data}).to_string())
}

const SHIP: &str = "
    const run = async (command) => {
      const { exitCode, output } = await tool('Bash', { command })
      if (exitCode !== 0) throw new Error(`${command}: ${output}`)
      return output.trim()
    }
    const test = () => tool('Bash', { command: `sh ${args.src}/../test.sh` })
    const files = await tool('Glob', { pattern: `${args.src}/*.sh` })
    const before = await test()
    await parallel(files.map((file) => () => agent(`Mend <${file}>`)))
    const after = await test()
    await run('git checkout -b mended && git commit -am Mend && git push -u origin mended')
    const url = await run('gh pr create --repo acme/app --base main --head mended --title Mend --body Mended')
    return { files, codes: [before.exitCode, after.exitCode], url }";

#[test]
#[ignore = "needs bubblewrap, gh, claude and codex: make test-full"]
fn a_script_lists_fixes_tests_commits_pushes_opens_a_pull_request_and_passes_its_audit() {
    each_repository(|Repository { mut real, top, src }| {
        real.answer_with(Model::start(move |request| {
            let file = format!("{src}/{}.sh", if request.has(&format!("<{src}/a.sh>")) { "a" } else { "b" });
            match request.results().len() {
                0 => read(&file),
                1 => Reply::tool("Edit", json!({"file_path": file, "old_string": "BUG", "new_string": "mended"})),
                _ => Reply::text("mended"),
            }
        }));
        let github = Model::start(github);
        let hosts = format!("github.localhost:\n  user: acme\n  oauth_token: {GITHUB_TOKEN}\n");
        real.project.write(real.project.home().join(".config/gh/hosts.yml"), hosts);
        real.env = vec![
            ("GH_HOST", "github.localhost".into()),
            ("HTTP_PROXY", format!("http://{}", github.address)),
            ("NO_PROXY", "127.0.0.1".into()),
        ];
        let output = real.exec(SHIP, &["--allow", "write,shell,git,github,net", "--arg", &format!("src={src}")]);
        let files = [format!("{src}/a.sh"), format!("{src}/b.sh")];
        let url = "http://github.localhost/acme/app/pull/7";
        assert_eq!(result(output), json!({"files": files, "codes": [1, 0], "url": url}));

        let pushed = git(&real.project, "--git-dir ../remote.git show --format=%an --name-status mended");
        assert_eq!(pushed, "The Operator\n\nM\tpkg/src/a.sh\nM\tpkg/src/b.sh\n");
        assert_eq!(git_in(&real.project, &top, "status --short"), "");
        let opened = github.last();
        assert!(opened.has("createPullRequest") && opened.has("mended") && opened.head.contains(GITHUB_TOKEN));

        let asked = (real.model.requests().len(), github.requests().len());
        real.spawn(&["replay", "latest"]).finish().exits(0);
        assert_eq!((real.model.requests().len(), github.requests().len()), asked);
    });
}

#[test]
#[ignore = "needs the MCP TypeScript SDK, claude and codex: make test-full"]
fn an_agent_and_a_script_each_use_an_mcp_tool_and_neither_can_without_the_grant() {
    each_repository(|Repository { mut real, top, .. }| {
        let config = top.join(".mcp.json");
        let starts = real.project.home().join("starts");
        real.env = vec![("STARTS", starts.display().to_string())];
        real.answer_with(Model::start(|request| match request.results().pop() {
            Some(result) => Reply::Text(result),
            None => Reply::tool("mcp__tracker__ticket", json!({"id": 4})),
        }));
        let step = "return await tool('mcp__tracker__ticket', {id: 9})";
        real.exec(step, &["--mcp-config", config.to_str().unwrap()]).exits(4).says("--allow mcp:tracker");
        real.exec("return await agent('look it up')", &["--mcp-config", config.to_str().unwrap()]);
        assert!(real.model.requests()[0].tools().iter().all(|name| !name.contains("tracker")));
        assert!(!real.sent("leaky roof") && !starts.exists());

        let both = "return [await tool('mcp__tracker__ticket', {id: 9}), await agent('look it up')]";
        let answers = result(real.exec(both, &["--allow", "mcp:tracker", "--mcp-config", config.to_str().unwrap()]));
        assert_eq!(answers[0], json!({"id": 9, "title": "a leaky roof"}));
        assert_has(answers[1].as_str().unwrap(), "Ticket 4 is about a leaky roof");
        assert_eq!(real.project.read(&starts).lines().count(), 1);
    });
}
