//! Tests of `wfx ui` and `wfx report` that need no browser. `tests/outside/panel.sh` runs the ones that do.

mod figures;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use crate::support::{Project, Running};

const GREET: &str = "log('about to greet'); return await agent(args ?? 'hello', { label: 'greet' })";

struct Ui {
    process: Running,
    host: String,
    token: String,
}

impl Ui {
    fn start(project: &Project) -> Self {
        let mut process = project.spawn(&["ui", "--agent", "simulate"]);
        let mut url = String::new();
        BufReader::new(process.0.as_mut().unwrap().stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        let (host, token) = url.trim().strip_prefix("http://").unwrap().split_once("/#token=").unwrap();
        Self { process, host: host.into(), token: token.into() }
    }

    /// Sends a GET request, and returns the raw response with its status line and headers.
    fn get(&self, path: &str, host: &str, header: &str) -> String {
        let mut socket = TcpStream::connect(&self.host).unwrap();
        write!(socket, "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{header}\r\n\r\n").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    }

    fn status(&self, path: &str, host: &str, header: &str) -> u16 {
        self.get(path, host, header)[9..12].parse().unwrap()
    }
}

/// Parses the JSON that is embedded in `report.html`.
fn report_data(project: &Project) -> Value {
    let html = project.read("report.html");
    let (_, rest) = html.split_once(r#"id="report">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn ui_accepts_only_the_token_that_it_printed() {
    let project = Project::new();
    let ui = Ui::start(&project);
    let other = Ui::start(&project);
    assert!(ui.host.starts_with("127.0.0.1:"));
    let with = |token: &str| ui.status("/v1/runs", &ui.host, &format!("Authorization: Bearer {token}"));
    assert_eq!([with(&ui.token), with(&other.token), with("")], [200, 401, 401]);
    ui.process.signal("INT").finish().exits(0);
}

#[test]
fn ui_refuses_other_hosts_and_origins() {
    let project = Project::new();
    let ui = Ui::start(&project);
    assert_eq!(ui.status("/", &ui.host, &format!("Origin: http://{}", ui.host)), 200);
    assert_eq!(ui.status("/", &ui.host, "Origin: http://elsewhere.invalid"), 403);
    assert_eq!(ui.status("/", "elsewhere.invalid", "Accept: */*"), 403);
}

#[test]
fn the_page_has_a_strict_policy_and_no_token() {
    let project = Project::new();
    let ui = Ui::start(&project);
    let response = ui.get("/", &ui.host, "Accept: */*");
    let policy = response.lines().find_map(|line| line.strip_prefix("content-security-policy: ")).unwrap();
    assert!(policy.starts_with("default-src 'none'; script-src 'sha256-"), "{policy}");
    assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe"), "{policy}");
    assert!(!response.contains(&ui.token));
}

#[test]
fn ui_says_what_to_do_about_a_port_in_use() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    Project::new().wfx(&["ui", "--port", &port]).exits(2).says("leave out --port");
}

#[test]
fn a_report_holds_what_status_prints_and_the_verdict() {
    let project = Project::new();
    project.exec(GREET, "command:cat", &[]).exits(0);
    project.wfx(&["report", "latest", "-o", "report.html"]).exits(0);
    let report = report_data(&project);
    assert_eq!(report["details"], project.wfx(&["status", "latest", "--json"]).json());
    assert_eq!(report["calls"][0], project.wfx(&["status", "latest", "--call", "greet", "--json"]).json());
    assert_eq!(report["workflow"]["script"], GREET);
    assert_eq!(report["log"][1]["text"], "about to greet");
    assert_eq!(report["audit"]["holds"], true);
    assert!(project.read("report.html").contains("connect-src 'none'"));
}

#[test]
fn markup_in_a_run_cannot_close_the_data_element_of_a_report() {
    let project = Project::new();
    let markup = "</script><!--<script>{script}";
    project.exec(GREET, "command:cat", &["--args-text", markup]).exits(0);
    project.wfx(&["report", "latest", "-o", "report.html"]).exits(0);
    assert_eq!(report_data(&project)["details"]["result"], markup);
    assert!(!project.read("report.html").contains("<!--"));
}

#[test]
fn a_report_is_made_of_a_run_folder_from_elsewhere() {
    let theirs = Project::new();
    let ours = Project::new();
    let run = theirs.exec(GREET, "command:cat", &[]).exits(0).json();
    ours.wfx(&["report", theirs.runs()[0].to_str().unwrap(), "-o", "report.html"]).exits(0);
    assert_eq!(report_data(&ours)["details"]["run_id"], run["run_id"]);
    assert_eq!(report_data(&ours)["audit"]["holds"], true);
}

#[test]
fn a_report_of_an_altered_run_says_that_the_audit_does_not_hold() {
    let project = Project::new();
    project.exec(GREET, "command:cat", &[]).exits(0);
    let state = project.runs()[0].join("state.json");
    project.write(&state, project.read(&state).replace("hello", "howdy"));
    project.wfx(&["report", "latest", "-o", "report.html"]).exits(5).says("the audit does not hold");
    assert_eq!(report_data(&project)["audit"]["holds"], false);
}

#[test]
fn a_report_of_a_run_whose_ending_is_cut_off_exits_as_replay_does() {
    let project = Project::new();
    project.exec(GREET, "command:cat", &[]).exits(0);
    let run = &project.runs()[0];
    let journal = project.read(run.join("journal.jsonl"));
    let (without_ending, _) = journal.trim_end().rsplit_once('\n').unwrap();
    project.write(run.join("journal.jsonl"), format!("{without_ending}\n"));
    std::fs::remove_file(run.join("state.json")).unwrap();
    project.wfx(&["replay", "latest"]).exits(4);
    project.wfx(&["report", "latest", "-o", "report.html"]).exits(4).says("not proved");
}

#[test]
fn a_report_of_a_missing_run_does_not_overwrite_the_file() {
    let project = Project::new();
    project.write("report.html", "earlier").wfx(&["report", "latest", "-o", "report.html"]).exits(2).says("no runs");
    assert_eq!(project.read("report.html"), "earlier");
}
