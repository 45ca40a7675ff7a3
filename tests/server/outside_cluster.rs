//! Several servers on one PostgreSQL.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::http::{Caller, Open, path_of, result_of};
use super::postgres::Postgres;
use super::site::{SHORT_LEASE, Site};
use crate::support::wait_for;

const WAVE: usize = 100;
const WAVES: usize = 10;

/// The timer keeps runs in flight while something goes wrong.
const FLOW: &str = "const first = await agent(`call ${args}`)
    await new Promise((go) => setTimeout(go, 500))
    return await agent(first)";

/// Does what a careful client does: tries one server after another, with one key, until the run is accepted.
fn submit(mut servers: Vec<Caller>, number: usize) -> String {
    let (body, mut run) = (json!({"script": FLOW, "args": number}).to_string(), None);
    let turn = number % servers.len();
    servers.rotate_left(turn);
    wait_for("a server to take the run", || {
        let caller = servers[0].with("idempotency-key", &number.to_string());
        match caller.open("POST", "/v1/runs", body.as_bytes()).and_then(Open::finish) {
            Ok(response) if response.status != 503 && !response.body.is_empty() => run = Some(path_of(&response.ok())),
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionRefused => _ = servers.remove(0),
            _ => servers.rotate_left(1),
        }
        run.is_some()
    });
    run.unwrap()
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn three_servers_finish_a_thousand_runs_through_kills_pauses_and_restarts() {
    let mut postgres = Postgres::start();
    let site = Site::on(&postgres);
    let token = site.tenant("alice", &["--runs", "10000"]);
    let mut servers = [(); 3].map(|()| site.serve(&SHORT_LEASE));
    let runs = Mutex::new(Vec::new());

    for wave in 0..WAVES {
        let patience = Duration::from_secs(3);
        let callers: Vec<_> = servers.iter().map(|server| Caller { patience, ..server.caller(&token) }).collect();
        let (next, victim) = (AtomicUsize::new(wave * WAVE), wave % 3);
        let client = || {
            for number in std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|&n| n < (wave + 1) * WAVE) {
                let run = submit(callers.clone(), number);
                runs.lock().unwrap().push((number, run));
            }
        };
        thread::scope(|scope| {
            (0..8).for_each(|_| _ = scope.spawn(client));
            wait_for("half of the wave", || next.load(SeqCst) >= wave * WAVE + WAVE / 2);
            match wave % 4 {
                0 | 3 => {
                    servers[victim].signal(Signal::KILL);
                    servers[victim] = site.serve(&SHORT_LEASE);
                }
                1 => {
                    servers[victim].signal(Signal::STOP);
                    let paused = postgres.sql("SELECT max(expires) FROM servers");
                    let since = format!("SELECT now > {paused} + 1000 FROM clock");
                    wait_for("its runs to be taken", || postgres.sql(&since) == "t");
                    servers[victim].signal(Signal::CONT);
                }
                _ => {
                    postgres.crash();
                    postgres.go();
                }
            }
        });
    }

    let (runs, mut left) = (runs.into_inner().unwrap(), usize::MAX);
    while left > 0 {
        let before = left;
        wait_for("one more run to end", || {
            left = postgres.sql("SELECT count(*) FROM runs WHERE active = 1").parse().unwrap();
            left < before
        });
    }
    assert_eq!((runs.len(), postgres.sql("SELECT count(*) FROM runs")), (WAVE * WAVES, (WAVE * WAVES).to_string()));
    let mut sent = HashMap::<_, usize>::new();
    site.prompts().into_iter().for_each(|prompt| *sent.entry(prompt).or_default() += 1);
    let (alice, mut taken_over) = (servers[0].caller(&token), 0);
    for (number, run) in runs {
        assert_eq!(result_of(alice.get(&run)), format!("re: re: call {number}"));
        alice.passes_audit(&run);
        let records = alice.records(&run);
        taken_over += usize::from(records.iter().filter(|record| record["type"] == "opened").count() > 1);
        for (seq, prompt) in [format!("call {number}"), format!("re: call {number}")].iter().enumerate() {
            // Each request that the model saw is an attempt of the journal, and none of those follows the settling.
            let own: Vec<_> = records.iter().filter(|record| record["seq"] == seq).collect();
            let count = |kind: &str| own.iter().filter(|record| record["type"] == kind).count();
            assert!(count("settled") == 1 && own.last().unwrap()["type"] == "settled", "{own:?}");
            assert!((1..=count("started")).contains(&sent[prompt]), "{prompt} was sent {} times", sent[prompt]);
        }
    }
    println!("{taken_over} runs were taken over, and the model saw {} requests", site.prompts().len());
    assert!(taken_over > 0);
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn a_former_owners_append_is_refused_and_its_server_joins_again() {
    let postgres = Postgres::start();
    let site = Site::on(&postgres);
    let (token, former) = (site.tenant("alice", &[]), site.serve(&SHORT_LEASE));
    let run = former.caller(&token).start("await agent('first'); return await agent('hold')");
    site.wait_until_asked("hold", 1);
    former.signal(Signal::STOP);
    let heir = site.serve(&[]);
    site.wait_until_asked("hold", 2);

    former.signal(Signal::CONT);
    wait_for("the refusal", || !former.said("lost hold of a run").is_empty());
    assert!(former.said("lost hold of a run")[0]["error"].as_str().unwrap().contains("taken over"));
    site.release("hold");
    assert_eq!(result_of(heir.caller(&token).at_rest(&run)), "re: hold");
    heir.caller(&token).passes_audit(&run);
    assert_eq!(site.prompts(), ["first", "hold", "hold"]);

    wait_for("its new lease", || former.caller(&token).send("GET", "/healthz", "").status == 200);
    assert_eq!(result_of(former.caller(&token).run("return await agent('again')")), "re: again");
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn any_server_follows_counts_stops_and_resumes_anothers_run() {
    let postgres = Postgres::start();
    let site = Site::on(&postgres);
    let (token, servers) = (site.tenant("alice", &["--runs", "1"]), [site.serve(&[]), site.serve(&[])]);
    let [here, there] = servers.each_ref().map(|server| server.caller(&token));
    let run = here.start("return await agent('hold')");
    let stream = there.follow(&run);
    site.wait_until_asked("hold", 1);
    let resume = || there.post(&format!("{run}/resume"), json!({})).status;
    assert_eq!(resume(), 409);
    wait_for("the run to count on the other server", || {
        there.post("/v1/runs?wait=true", json!({"script": "return 1"})).status == 429
    });

    assert_eq!(there.post(&format!("{run}/stop"), json!({})).ok()["status"], "stopped");
    assert_eq!(stream.last().unwrap().data["status"], "stopped");
    site.release("hold");
    wait_for("its place in the quota", || resume() == 200);
    assert_eq!(result_of(here.at_rest(&run)), "re: hold");
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn an_answer_waits_out_a_restart_of_the_database() {
    let mut postgres = Postgres::start();
    let site = Site::on(&postgres);
    let (token, server) = (site.tenant("alice", &[]), site.serve(&["--lease", "600000"]));
    let alice = server.caller(&token);
    let run = alice.start("return await agent('hold')");
    site.wait_until_asked("hold", 1);
    postgres.crash();
    site.release("hold");
    alice.send("GET", &run, "").is(503, "try again");
    postgres.go();
    let summary = || serde_json::from_slice::<Value>(&alice.send("GET", &run, "").body).unwrap();
    wait_for("the run to complete", || summary()["status"] == "completed");
    assert_eq!(site.prompts(), ["hold"]);
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn a_newer_schema_is_refused() {
    let postgres = Postgres::start();
    let site = Site::on(&postgres);
    site.tenant("alice", &[]);
    postgres.sql("INSERT INTO migrations SELECT max(version) + 1 FROM migrations");
    site.wfx(&["serve", "--listen", "127.0.0.1:0", "--agent", "simulate"]).exits(2).says("upgrade wfx");
}

#[test]
#[ignore = "needs PostgreSQL and openssl: make test-full"]
fn tls_verifies_the_databases_certificate_and_name() {
    let mut postgres = Postgres::new();
    let certify = |name: &str, more: &str| {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        let line = format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.crt {more}");
        postgres.run("openssl", &line.split_whitespace().collect::<Vec<_>>());
    };
    certify("ours", "");
    certify("theirs", "");
    certify(
        "server",
        "-CA ours.crt -CAkey ours.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
    );
    std::fs::write(postgres.file("postgresql.auto.conf"), "ssl = on").unwrap();
    std::fs::write(postgres.file("pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust").unwrap();
    postgres.go();

    let mut site = Site::on(&postgres);
    let verified =
        |root: &str| format!("{}?sslmode=verify-full&sslrootcert={}", postgres.url(), postgres.file(root).display());
    let wrong = [
        (postgres.url() + "?sslmode=disable", "no encryption"),
        (verified("theirs.crt"), "UnknownIssuer"),
        (verified("ours.crt").replace("127.0.0.1", "localhost"), "not valid for name"),
    ];
    for (url, why) in wrong {
        site.store = Some(url);
        site.wfx(&["tenant", "list"]).exits(2).says(why);
    }
    site.store = Some(verified("ours.crt"));
    let (_server, alice) = site.serve_one(&[]);
    assert_eq!(result_of(alice.run("return await agent('hi')")), "re: hi");
}
