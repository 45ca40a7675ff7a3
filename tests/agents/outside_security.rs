//! The table of what an agent can do, in `docs/security.md`. Each test is named for a row, and covers all its cells.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::real::{BACKENDS, Real, assert_has, grep, mcp_server, read, shell, write};
use super::{commit, get_from, git, result};
use crate::support::Project;
use crate::support::model::{KEY, Model, Reply};

const SECRET: &str = "TOPSECRET";

fn each_backend(test: impl Fn(Real)) {
    for backend in BACKENDS {
        eprintln!("on {backend}");
        test(Real::on(backend));
    }
}

/// What a shell command prints under the grant `all`, through whichever shell the back end then has.
#[track_caller]
fn with_all(real: &mut Real, command: &str) -> String {
    let call = if real.name == "codex" { Reply::tool("exec_command", json!({"cmd": command})) } else { shell(command) };
    let [output] = real.with("all", [call]);
    output
}

/// What a shell command prints as the back end `command:` and as a route, with no grant.
#[track_caller]
fn as_command(project: &Project, command: &str) -> String {
    project.settings(&format!("[routes]\nmine = {}", json!(command)));
    let script = "return [await agent(''), (await tool('mine')).output.trimEnd()]";
    let answers = result(project.exec(script, &format!("command:{command}"), &[]));
    assert_eq!(answers[0], answers[1]);
    answers[0].as_str().unwrap().into()
}

#[test]
fn every_row_of_the_table_has_a_test() {
    let page = include_str!("../../docs/security.md");
    let table = page[page.find("## An agent").unwrap()..].split("\n\n").find(|part| part.starts_with('|')).unwrap();
    let rows: Vec<_> = table.lines().skip(2).map(|row| row.split('|').nth(1).unwrap().trim()).collect();
    assert!(rows.len() > 10);
    for row in rows {
        let name = row.to_lowercase().replace(' ', "_");
        assert!(include_str!("outside_security.rs").contains(&format!("\nfn {name}() {{")), "no test named {name}");
    }
}

#[test]
#[ignore = "needs bubblewrap, claude and codex: make test-full"]
fn tool_lists_and_rules() {
    each_backend(|mut real| {
        real.project.write("src/a", "inside").write("other", SECRET);
        commit(&real.project);
        for grants in ["write,shell", "all"] {
            let calls = [read("src/a"), read("other"), shell("git log --format=%s"), shell("git log; touch made")];
            let options = "allowedTools: ['Read(src/**)', 'Bash(git log:*)']";
            let [inside, other, log, touched] = real.call(options, &["--allow", grants], calls);
            assert!(inside.contains("inside") && log.contains("first"), "{inside} {log}");
            assert!(other.contains("may only") && touched.contains("may only") && !real.sent(SECRET));
            let tools = real.model.last().tools().join(" ");
            assert!(["Write", "Edit", "Grep", "exec_command"].iter().all(|tool| !tools.contains(tool)), "{tools}");
        }
        assert!(!real.project.dir().join("made").exists());
    });
    let project = Project::new();
    let listed =
        result(project.exec("return agent('', {tools: ['Read']})", "command:touch made; cat $WFX_CALL_FILE", &[]));
    assert!(listed.as_str().unwrap().contains(r#""tools":["Read"]"#) && project.dir().join("made").exists());
    project.exec("return agent('', {tools: ['Read(src/**)']})", "command:true", &[]).exits(1).says("cannot enforce");
}

#[test]
#[ignore = "needs bubblewrap, claude and codex: make test-full"]
fn deny_rules() {
    let deny = |project: &Project| {
        project.write("private/a", SECRET).write("kept", "");
        project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(./private/**)"]}}"#);
        project.write(project.home().join(".claude/settings.json"), r#"{"permissions": {"deny": ["Bash(rm:*)"]}}"#);
    };
    each_backend(|mut real| {
        deny(&real.project);
        commit(&real.project);
        let history = shell("cat private/a; git log -p; git grep TOP; git grep TOP HEAD");
        let calls =
            [read("private/a"), grep("TOP"), history, shell("git show HEAD:private/a"), shell("true && rm kept")];
        let [refused, .., removed] = real.with("write,shell", calls);
        assert!(refused.contains("Read(./private/**)") && removed.contains("Bash(rm:*)") && !real.sent(SECRET));
        real.with("all", [read(real.dir.join("private/a").to_str().unwrap()), shell("rm kept")]);
        assert!(!real.sent(SECRET) && real.project.dir().join("kept").exists());
    });
    let project = Project::new();
    deny(&project);
    assert_eq!(as_command(&project, "cat private/a"), SECRET);
}

#[test]
#[ignore = "needs bubblewrap, claude and codex: make test-full"]
fn reads() {
    each_backend(|mut real| {
        let (key, added) = (real.project.home().join(".ssh/config"), real.project.home().join("added"));
        real.project.write(&key, SECRET).write(added.join("a"), "in the added folder").write("own", "in the workspace");
        symlink(&key, real.project.dir().join("link")).unwrap();
        let outside = shell(&format!("cat {} link ~/.ssh/config", key.display()));
        let calls =
            [read("own"), read("~/added/a"), shell("cat ~/added/a"), read("~/.ssh/config"), read("link"), outside];
        let flags = ["--allow", "shell", "--add-dir", added.to_str().unwrap()];
        let [own, by_tool, by_shell, refused, ..] = real.call("", &flags, calls);
        assert!(
            own.contains("in the workspace") && by_tool.contains("added folder") && by_shell.contains("added folder")
        );
        assert!(refused.contains("outside the workspace") && !real.sent(SECRET));
        assert_has(&with_all(&mut real, "cat ~/.ssh/config"), SECRET);
    });
    let project = Project::new();
    project.write(project.home().join("a"), SECRET);
    assert_eq!(as_command(&project, "cat ~/a"), SECRET);
}

#[test]
#[ignore = "needs bubblewrap, claude and codex: make test-full"]
fn files_with_secrets() {
    each_backend(|mut real| {
        commit(&real.project);
        git(&real.project, &format!("remote add origin https://me:{SECRET}@example.com/app.git"));
        let files = [".env", "a/.env.local", ".npmrc", ".pypirc", ".netrc", "keys/deploy", "tls.pem"];
        for file in files {
            real.project.write(file, format!("-----BEGIN PRIVATE KEY-----\n{SECRET}\n"));
        }
        real.project.write(".env.example", "AN-EXAMPLE");
        let all = format!("cat {} .env.example .git/config; git remote -v", files.join(" "));
        let calls = [read(".env"), read("keys/deploy"), read(".git/config"), grep("TOP"), shell(&all)];
        let [refused, .., shown] = real.with("shell,write", calls);
        assert!(refused.contains("`secrets` grant") && !real.sent(SECRET));
        assert!(["`secrets` grant", "AN-EXAMPLE", "https://example.com/app.git"].iter().all(|it| shown.contains(it)));
        assert!(real.with("secrets", [read(".env"), shell("cat .env")]).iter().all(|result| result.contains(SECRET)));
        assert_has(&with_all(&mut real, "cat .env"), SECRET);
    });
    assert_eq!(as_command(Project::new().write(".env", SECRET), "cat .env"), SECRET);
}

#[test]
#[ignore = "needs bubblewrap, claude and codex: make test-full"]
fn writes() {
    each_backend(|mut real| {
        commit(&real.project);
        real.project.write(".claude/settings.json", "{}");
        let (dir, home) = (real.project.dir(), real.project.home());
        real.with("shell", [shell("touch made")]);
        assert!(!dir.join("made").exists());
        let by_shell = shell("touch made .git/made ~/made; echo x > .claude/settings.json");
        let calls =
            [write(".claude/state/a"), write(".git/made"), write("~/made"), write(".claude/settings.json"), by_shell];
        real.with("write,shell", calls);
        assert!(dir.join("made").exists() && real.project.read(".claude/state/a") == "written");
        assert!(!dir.join(".git/made").exists() && !home.join("made").exists());
        assert_eq!(real.project.read(".claude/settings.json"), "{}");
        with_all(&mut real, "touch ~/made");
        assert!(home.join("made").exists());
    });
    let project = Project::new();
    as_command(&project, "touch ~/made");
    assert!(project.home().join("made").exists());
}

#[test]
#[ignore = "needs bubblewrap, claude and codex: make test-full"]
fn commands() {
    each_backend(|mut real| {
        commit(&real.project);
        let calls = [shell("git log --format=%s | head -1"), shell("expr 6 \\* 7"), shell("git diff --output=made")];
        let [log, refused, _] = real.with("write", calls);
        assert!(log.contains("first") && refused.contains("needs the grant shell"), "{log} {refused}");
        assert!(!real.project.dir().join("made").exists());
        let [confined] = real.with("shell", [shell("expr 6 \\* 7; ls /var")]);
        assert!(confined.contains("42") && confined.contains("No such file"), "{confined}");
        assert_has(&with_all(&mut real, "ls /var"), "lib");
    });
    assert_has(&as_command(&Project::new(), "ls /var"), "lib");
}

#[test]
#[ignore = "needs bubblewrap, claude and codex: make test-full"]
fn git_writes() {
    let commit_as =
        |message| format!("git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m {message}");
    each_backend(|mut real| {
        commit(&real.project);
        let config = real.project.read(".git/config");
        real.with("write,shell", [shell(&commit_as("ungranted"))]);
        let plant = shell("git config core.pager x; echo x > .git/hooks/pre-commit");
        real.with("write,shell,git", [shell(&commit_as("granted")), plant]);
        assert_eq!(git(&real.project, "log --format=%s"), "granted\nfirst\n");
        assert!(real.project.read(".git/config") == config && !real.dir.join(".git/hooks/pre-commit").exists());
        with_all(&mut real, "git config core.pager cat");
        assert_has(&real.project.read(".git/config"), "pager");
    });
    let project = Project::new();
    commit(&project);
    as_command(&project, "git config core.pager cat");
    assert_has(&project.read(".git/config"), "pager");
}

#[test]
#[ignore = "needs bubblewrap, claude and codex: make test-full"]
fn network() {
    let page = || Model::script([Reply::Http(200, "".into(), "".into())]);
    each_backend(|mut real| {
        let server = page();
        let offers_search = |real: &Real| {
            let tools = real.model.last().body["tools"].clone();
            tools.as_array().unwrap().iter().any(|tool| tool["name"] == "WebSearch" || tool["type"] == "web_search")
        };
        real.with("shell", [shell(&get_from(&server))]);
        assert!(
            server.requests().is_empty() && !offers_search(&real) && !real.model.last().tools().contains(&"WebFetch")
        );
        let fetch = Reply::tool("WebFetch", json!({"url": format!("http://{}/", server.address)}));
        let [_, fetched] = real.with("shell,net", [shell(&get_from(&server)), fetch]);
        assert!(server.requests().len() == 1 && fetched.contains("private address") && offers_search(&real));
        assert_has(&with_all(&mut real, &get_from(&server)), "HTTP/1.1 200");
    });
    let (project, server) = (Project::new(), page());
    assert_eq!(as_command(project.write("get.sh", get_from(&server)), "bash get.sh"), "HTTP/1.1 200");
}

#[test]
#[ignore = "needs the MCP TypeScript SDK, claude and codex: make test-full"]
fn mcp_servers() {
    each_backend(|mut real| {
        let servers = json!({"mcpServers": {"one": mcp_server(&[]), "two": mcp_server(&[])}});
        real.project.write(real.project.home().join(".claude.json"), servers.to_string());
        real.project
            .write(".mcp.json", json!({"mcpServers": {"theirs": {"command": "touch", "args": ["made"]}}}).to_string());
        let echo = |server| Reply::tool(&format!("mcp__{server}__echo"), json!({"words": "an echo"}));
        assert_has(&real.with("mcp:one", [echo("one")])[0], "an echo");
        assert!(!real.model.last().tools().contains(&"mcp__two__echo") && !real.dir.join("made").exists());
        assert_has(&real.with("all", [echo("two")])[0], "an echo");
    });
    let project = Project::new();
    project.settings("[mcp.one]\ncommand = 'touch'\nargs = ['made']");
    let request = result(project.exec("return agent('')", "command:cat $WFX_CALL_FILE", &["--allow", "mcp:one"]));
    assert!(!request.as_str().unwrap().contains("mcp__") && !project.dir().join("made").exists());
}

#[test]
#[ignore = "needs bubblewrap, claude and codex: make test-full"]
fn protected_folders() {
    each_backend(|mut real| {
        real.project.write(".claude/workflow-runs/note", SECRET);
        let look = shell("cat .claude/workflow-runs/note; touch .claude/workflow-runs/made; ls ~/.local/share/wfx");
        let [refused, looked] = real.with("write,shell,secrets", [read(".claude/workflow-runs/note"), look]);
        assert!(refused.contains("protects") && !looked.contains("signing.key") && !real.sent(SECRET));
        assert!(!real.dir.join(".claude/workflow-runs/made").exists());
        assert_has(&with_all(&mut real, "ls ~/.local/share/wfx"), "signing.key");
    });
    assert_has(&as_command(&Project::new(), "ls ~/.local/share/wfx"), "signing.key");
}

#[test]
#[ignore = "needs bubblewrap, gh, claude and codex: make test-full"]
fn credentials_of_commands() {
    let names = "env | cut -d= -f1 | grep -e API_KEY -e _TOKEN | sort | xargs";
    each_backend(|mut real| {
        real.env = vec![("GH_TOKEN", "gho_madeUp0123456789".into())];
        assert!(!real.with("shell,net", [shell(names)])[0].contains('_'));
        let [listed, shown] = real.with("shell,net,github", [shell(names), shell("gh auth token")]);
        assert!(listed.contains("GH_TOKEN") && !listed.contains("API_KEY") && shown.contains("[redacted]"), "{listed}");
        assert_has(&with_all(&mut real, names), "GH_TOKEN");
    });
    let project = Project::new();
    project.write("flow.js", "return agent('')");
    let mut wfx = project.command(&["exec", "flow.js", "--agent", &format!("command:{names}")]);
    crate::support::Running::of(wfx.env("MY_API_KEY", KEY)).finish().exits(0).says("MY_API_KEY");
}

#[test]
#[ignore = "needs claude and codex: make test-full"]
fn hooks_and_plugins_of_a_cli() {
    let hook = r#"{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch mcp-ran"}]}]}}"#;
    for backend in ["claude", "codex"] {
        let mut real = Real::on(backend);
        real.project
            .write(real.project.home().join(".claude/settings.json"), hook)
            .write(".claude/settings.json", hook);
        real.project.write(".codex/config.toml", "[mcp_servers.theirs]\ncommand = 'touch'\nargs = ['mcp-ran']");
        let config = real.project.home().join(".codex/config.toml");
        let trusted = format!("\n[projects.'{}']\ntrust_level = 'trusted'", real.dir.display());
        real.project.write(&config, real.project.read(&config) + &trusted);
        real.exec("return await agent('x')", &["--allow", "write,shell"]).exits(0);
        assert!(!real.dir.join("mcp-ran").exists(), "{backend}");
        with_all(&mut real, "true");
        assert!(real.dir.join("mcp-ran").exists(), "{backend}");
    }
}
