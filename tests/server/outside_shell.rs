//! A tenant's commands: their limits, and what they reach. Every address here is a listener of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::http::{Caller, result_of};
use super::site::Site;
use crate::support::{Running, wait_for};

/// A script that returns the output of a tool, or the message that it rejects with.
fn step(tool: &str, arguments: Value) -> String {
    format!(
        "return await tool('{tool}', {arguments}).then((result) => result.output ?? result, (error) => error.message)"
    )
}

fn command(line: &str) -> String {
    step("Bash", json!({"command": line}))
}

#[track_caller]
fn says(caller: &Caller, script: &str, expected: &str) {
    let said = result_of(caller.run(script));
    assert!(said.as_str().unwrap().contains(expected), "no {expected:?} in {said}");
}

/// Answers every request, and keeps its first line.
struct Listener {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Listener {
    /// It serves a page, redirects `/to/ADDRESS` to there, and plays both ends of a tunnel.
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let seen = requests.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| Self::answer(&stream, &seen)));
        Self { address, requests }
    }

    fn answer(mut stream: &TcpStream, seen: &Mutex<Vec<String>>) {
        let head: Vec<_> =
            BufReader::new(stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let first = head.first().cloned().unwrap_or_default();
        seen.lock().unwrap().push(first.clone());
        if first.starts_with("CONNECT") {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            return Self::answer(stream, seen);
        }
        let status = match first.split(' ').nth(1).and_then(|path| path.strip_prefix("/to/")) {
            Some(address) => format!("302 Found\r\nLocation: http://{address}/"),
            None => "200 OK".into(),
        };
        _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 8\r\n\r\nthe page");
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_command_that_passes_a_limit_is_ended_and_told_which() {
    let site = Site::embedded();
    site.project.settings(
        &(site.project.read(site.project.home().join(".config/wfx/settings.toml")) + "\n[shell]\nunconfined = true"),
    );
    let terms = ["--allow", "shell,write", "--shell-processes", "32", "--shell-memory", "32", "--storage", "24"];
    let (_server, alice) = site.serve_one(&terms);
    let hold_memory = "head -c 60M /dev/zero | tail -c 60M | sleep 600";
    let cases = [
        (
            "echo begun; for i in $(seq 300); do sleep 600 & done; wait",
            "32 processes and threads (shell-processes)\nbegun",
        ),
        (hold_memory, "32 MiB of memory (shell-memory)"),
        ("for i in 1 2 3 4; do head -c 10M /dev/zero >/tmp/$i; done; sleep 600", "(storage)"),
        ("for i in 1 2 3 4; do head -c 10M /dev/zero >/dev/shm/$i; done", "(storage)"),
        ("exec 3>a 4>b; rm a b; head -c 20M /dev/zero >&3; head -c 20M /dev/zero >&4; sleep 600", "(storage)"),
        ("mkdir -p /tmp/$(printf 'a/%.0s' $(seq 200))", "over 128 deep"),
        ("echo $(nproc) $(nice) $(grep CapEff /proc/self/status)", "1 19 CapEff: 0000000000000000"),
        ("taskset -c 0 true", "not permitted"),
        ("unshare --user true", "not permitted"),
        ("renice 19 1", "not permitted"),
        ("cat /proc/1/exe", "denied"),
        ("touch /dev/file", "Read-only"),
        ("head -c 60M /dev/zero >large", "(storage)"),
    ];
    for (line, expected) in cases {
        says(&alice, &command(line), expected);
    }
    assert!(site.project.dir().join("data/tenants/alice/large").metadata().unwrap().len() <= 24 << 20);
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn the_limits_hold_for_a_tenants_commands_together_and_spare_its_neighbour() {
    let site = Site::embedded();
    let terms = ["--allow", "shell,write", "--shell-processes", "32"];
    let (server, alice) = site.serve_one(&terms);
    let bob = server.caller(&site.tenant("bob", &terms));
    let sleepers = |count| {
        command(&format!(
            "for i in $(seq {count}); do sleep 600 & done; touch began; until [ -e go ]; do sleep 0.05; done; echo spared"
        ))
    };
    let (small, neighbour) = (alice.start(&sleepers(10)), bob.start(&sleepers(25)));
    let file = |tenant, name| site.project.dir().join("data/tenants").join(tenant).join(name);
    wait_for("both commands", || file("alice", "began").exists() && file("bob", "began").exists());

    says(&alice, &sleepers(25), "(shell-processes)");
    site.project.write(file("alice", "go"), "").write(file("bob", "go"), "");
    assert_eq!(result_of(alice.at_rest(&small)), "spared\n");
    assert_eq!(result_of(bob.at_rest(&neighbour)), "spared\n");
}

#[test]
#[ignore = "needs bubblewrap and curl: make test-full"]
fn a_tenant_reaches_no_private_address_but_those_of_its_terms() {
    let site = Site::embedded();
    let (listed, private) = (Listener::start(), Listener::start());
    let settings = site.project.read(site.project.home().join(".config/wfx/settings.toml"));
    site.project.settings(&format!("private_hosts = ['{}']\n{settings}", private.address));
    let (_server, alice) = site.serve_one(&["--allow", "shell,net", "--private-hosts", &listed.address]);
    let curl = |flags: &str, url: &str| command(&format!("curl -sSL {flags} http://{url}"));
    let fetch = |url: &str| step("WebFetch", json!({"url": format!("http://{url}")}));

    let by_name = private.address.replace("127.0.0.1", "localhost");
    let redirect = format!("{}/to/{}", listed.address, private.address);
    for url in [&private.address, &by_name, &redirect] {
        says(&alice, &curl("--noproxy ''", url), "is a private address");
        says(&alice, &curl("--noproxy '' --proxytunnel", url), "403");
        says(&alice, &fetch(url), "is a private address");
    }
    says(&alice, &curl("--noproxy '*'", &private.address), "(7)");
    assert_eq!(private.requests(), [""; 0]);

    let page = format!("{}/page?query", listed.address);
    for script in [curl("--noproxy ''", &page), curl("--noproxy '' --proxytunnel", &page), fetch(&page)] {
        says(&alice, &script, "the page");
        assert_eq!(listed.requests().last().unwrap(), "GET /page?query HTTP/1.1");
    }
}

#[test]
#[ignore = "needs bubblewrap and curl: make test-full"]
fn the_operators_proxy_is_given_checked_addresses_and_a_tenant_never_sees_its_login() {
    let mut site = Site::embedded();
    let (proxy, target) = (Listener::start(), Listener::start());
    site.variables.push(("HTTP_PROXY".into(), format!("http://operator:hunter2@{}", proxy.address)));
    let name = target.address.replace("127.0.0.1", "localhost");
    let (_server, alice) = site.serve_one(&["--allow", "shell,net", "--private-hosts", &name]);

    says(&alice, &command(&format!("curl -sS --noproxy '' http://{name}")), "the page");
    says(&alice, &step("WebFetch", json!({"url": format!("http://{name}")})), "the page");
    let tunnels: Vec<_> = proxy.requests().into_iter().filter(|line| line.starts_with("CONNECT")).collect();
    assert!(tunnels.len() == 2 && !tunnels.concat().contains("localhost"), "{tunnels:?}");
    says(&alice, &command("env | grep -c hunter2"), "0");
}

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn a_tenants_repository_and_secrets_are_protected_by_mounts_that_follow_no_link() {
    let site = Site::embedded();
    let (_server, alice) = site.serve_one(&["--allow", "shell,write"]);
    let project = &site.project;
    project.write("data/tenants/bob/note", "his").write("data/tenants/alice/folder/note", "hers");
    project.write("data/tenants/alice/.env", "KEY=withheld");

    let swap = "ln -s ../bob link; touch began; until [ -e go ]; do \
                for name in folder link; do mv -T $name .git; mv -T .git $name; done; done";
    let swapping = alice.start(&command(swap));
    wait_for("the swaps", || project.dir().join("data/tenants/alice/began").exists());
    let reads = alice.run(
        "const outputs = []
        for (let i = 0; i < 20; i++) outputs.push((await tool('Bash', {command: 'cat .git/note link/note'})).output)
        return outputs.join()",
    );
    assert!(!result_of(reads).as_str().unwrap().contains("his"));
    project.write("data/tenants/alice/go", "");
    result_of(alice.at_rest(&swapping));

    says(&alice, &command("rm link; git init -q; cat .env"), "wfx does not show this file");
    says(&alice, &command("touch .git/made"), "Read-only");
    says(
        &alice,
        &command("touch /dev/shm/${PWD#/tmp/}/.git/made /proc/1/cwd/.git/made; ls .git | grep -c made"),
        "\n0",
    );
    site.set(&alice, &["--allow", "shell,git"]);
    says(&alice, &command("git add folder && git commit -qm first && git log --format=%an"), "alice");
    says(&alice, &command("touch .git/hooks/pre-commit"), "Read-only");
    says(&alice, &command("touch made"), "Read-only");
}

#[test]
fn a_server_that_cannot_limit_a_tenants_shell_does_not_start() {
    let site = Site::embedded();
    site.tenant("alice", &["--allow", "shell"]);
    let broken = site.project.home().join("bin/bwrap");
    site.project.write(&broken, "#!/bin/sh\nexit 1");
    std::fs::set_permissions(&broken, PermissionsExt::from_mode(0o755)).unwrap();
    let mut serve = site.command(&["serve", "--listen", "127.0.0.1:0", "--agent", "simulate"]);
    let refused = Running::of(serve.env("PATH", broken.parent().unwrap())).finish();
    refused.exits(2).says("tenant alice has the grant shell").says("bubblewrap");
}
