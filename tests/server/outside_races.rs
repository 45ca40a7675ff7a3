//! Races that are too narrow to meet by chance, forced by a relay that loses a reply or by a hook in PostgreSQL.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use super::http::result_of;
use super::postgres::Postgres;
use super::site::{SHORT_LEASE, Site};
use crate::support::wait_for;

const TWO_CALLS: &str = "await agent('first'); return await agent('hold')";

/// Stands between a site's servers and their database.
struct Relay(Arc<Mutex<Vec<String>>>);

impl Relay {
    fn before(postgres: &Postgres, site: &mut Site) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), postgres.port);
        site.store = Some(format!("postgres://wfx@{}/postgres", listener.local_addr().unwrap()));
        let relay = Self(Arc::default());
        let marks = relay.0.clone();
        thread::spawn(move || {
            for server in listener.incoming().flatten() {
                let Ok(database) = TcpStream::connect(("127.0.0.1", port)) else { return };
                let (ends, marks) = (Arc::new((server, database)), marks.clone());
                let other = ends.clone();
                thread::spawn(move || (io::copy(&mut &other.0, &mut &other.1), other.1.shutdown(Shutdown::Both)));
                thread::spawn(move || (pass_replies(&ends.1, &ends.0, &marks), ends.0.shutdown(Shutdown::Both)));
            }
        });
        relay
    }

    /// Breaks the connection in place of the next reply that holds all of `marks`. Its statement is committed.
    fn lose(&self, marks: [&str; 2]) {
        *self.0.lock().unwrap() = marks.map(Into::into).into();
    }

    fn has_lost(&self) -> bool {
        self.0.lock().unwrap().is_empty()
    }
}

fn pass_replies(mut database: &TcpStream, mut server: &TcpStream, marks: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut buffer = [0; 8192];
    while let length @ 1.. = database.read(&mut buffer)? {
        let (reply, mut marks) = (String::from_utf8_lossy(&buffer[..length]), marks.lock().unwrap());
        if !marks.is_empty() && marks.iter().all(|mark| reply.contains(mark)) {
            marks.clear();
            break;
        }
        drop(marks);
        server.write_all(&buffer[..length])?;
    }
    Ok(())
}

/// Leaves a run in the queue with its second call in flight, and gives its tenant's token and its path.
fn orphan(site: &Site) -> (String, String) {
    let (token, server) = (site.tenant("alice", &[]), site.serve(&SHORT_LEASE));
    let run = server.caller(&token).start(TWO_CALLS);
    site.wait_until_asked("hold", 1);
    (token, run)
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn a_claim_whose_reply_is_lost_is_made_again() {
    let postgres = Postgres::start();
    let mut site = Site::on(&postgres);
    let relay = Relay::before(&postgres, &mut site);
    let (token, run) = orphan(&site);
    relay.lose([&run["/v1/runs/".len()..], "UPDATE 1"]);
    site.release("hold");
    let server = site.serve(&["--lease", "600000"]);
    assert_eq!(result_of(server.caller(&token).at_rest(&run)), "re: hold");
    assert!(relay.has_lost());
    assert_eq!(site.prompts(), ["first", "hold", "hold"]);
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn an_append_whose_reply_is_lost_is_kept_once() {
    let postgres = Postgres::start();
    let mut site = Site::on(&postgres);
    let relay = Relay::before(&postgres, &mut site);
    let (server, alice) = site.serve_one(&[]);
    // The day's first append is another statement than the later ones.
    alice.run("return 1");
    // Only an append gives back a run's id while nothing reads runs.
    relay.lose(["\0\0\0\x1a01", "INSERT 0 1"]);
    let run = alice.start(TWO_CALLS);
    assert!(relay.has_lost());
    site.wait_until_asked("hold", 1);
    relay.lose([&run["/v1/runs/".len()..], "INSERT 0 1"]);
    site.release("hold");
    wait_for("the run to be let go", || server.said("let go").len() == 2);
    assert!(relay.has_lost());
    assert_eq!((result_of(alice.get(&run)), site.prompts().len()), (json!("re: hold"), 2));
    assert_eq!(postgres.sql("SELECT sum(tokens), sum(bytes) = (SELECT sum(stored) FROM runs) FROM usage"), "30|t");
    alice.passes_audit(&run);
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn a_claim_that_is_overtaken_takes_nothing() {
    let postgres = Postgres::start();
    let site = Site::on(&postgres);
    let (token, former) = (site.tenant("alice", &[]), site.serve(&SHORT_LEASE));
    let run = former.caller(&token).start(TWO_CALLS);
    site.wait_until_asked("hold", 1);
    // The first claim has seen the run in the queue, and stalls until another has gone on with it.
    postgres.sql(
        "CREATE SEQUENCE claims;
         CREATE FUNCTION stall() RETURNS bigint LANGUAGE plpgsql AS $$ DECLARE seen bigint := bytes FROM runs; BEGIN
           IF current_query() LIKE 'WITH picked%' AND nextval('claims') = 1 THEN
             WHILE (SELECT bytes = seen FROM runs) LOOP PERFORM pg_sleep(0.01); END LOOP;
           END IF;
           RETURN extract(epoch FROM statement_timestamp()) * 1000;
         END $$;
         CREATE OR REPLACE VIEW clock AS SELECT stall() AS now",
    );
    let heirs = [site.serve(&[]), site.serve(&[])];
    drop(former);
    site.wait_until_asked("hold", 2);
    let claiming = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'WITH picked%'";
    wait_for("both claims to end", || postgres.sql(claiming) == "0");
    site.release("hold");
    assert_eq!(result_of(heirs[0].caller(&token).at_rest(&run)), "re: hold");
    assert_eq!(site.prompts(), ["first", "hold", "hold"]);
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn a_takeover_that_stalls_until_another_server_ends_the_run_does_not_fork_it() {
    let postgres = Postgres::start();
    let site = Site::on(&postgres);
    let (token, run) = orphan(&site);
    site.release("hold");
    postgres.sql(
        "CREATE SEQUENCE reads;
         CREATE FUNCTION stall() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
           IF current_query() LIKE 'SELECT snapshot, content%' AND nextval('reads') = 1 THEN
             WHILE (SELECT active = 1 FROM runs) LOOP PERFORM pg_sleep(0.01); END LOOP;
           END IF;
           RETURN true;
         END $$;
         ALTER TABLE blobs RENAME TO kept;
         CREATE VIEW blobs AS SELECT * FROM kept WHERE stall()",
    );
    let stalled = site.serve(&["--lease", "600000"]);
    wait_for("the takeover to read the run", || postgres.sql("SELECT is_called FROM reads") == "t");
    postgres.sql("DELETE FROM servers");
    let heir = site.serve(&[]);
    assert_eq!(result_of(heir.caller(&token).at_rest(&run)), "re: hold");
    let runs = || postgres.sql("SELECT count(*) FROM runs");
    wait_for("the stalled takeover to end", || !stalled.said("could not take a run over").is_empty() || runs() != "1");
    assert_eq!(runs(), "1");
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn a_takeover_that_fails_after_its_fork_does_not_fork_again() {
    let postgres = Postgres::start();
    let site = Site::on(&postgres);
    let (token, old) = orphan(&site);
    site.wfx(&["tenant", "set", "alice", "--memory", "32"]).exits(0);
    postgres.sql("CREATE SEQUENCE tries; ALTER TABLE runs ADD CHECK (aside IS NULL OR nextval('tries') > 1)");
    site.release("hold");
    let server = site.serve(&[]);
    let alice = server.caller(&token);
    let why = alice.at_rest(&old)["error"].take();
    let fork = format!("/v1/runs/{}", why.as_str().unwrap().split_once("went on as run ").unwrap().1);
    assert_eq!(result_of(alice.at_rest(&fork)), "re: hold");
    assert!(!server.said("could not take a run over").is_empty());
    assert_eq!(postgres.sql("SELECT count(*) FROM runs"), "2");
    assert_eq!(site.prompts(), ["first", "hold", "hold"]);
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn a_delete_that_fails_midway_hides_the_run_and_is_finished_later() {
    let postgres = Postgres::start();
    let site = Site::on(&postgres);
    let (_server, alice) = site.serve_one(&[]);
    let run = alice.start("return 1");
    alice.at_rest(&run);
    postgres.sql("CREATE TABLE pins AS SELECT run, name FROM blobs; ALTER TABLE pins ADD FOREIGN KEY (run, name) REFERENCES blobs");
    alice.send("DELETE", &run, "").is(204, "");
    alice.send("GET", &run, "").is(404, "no such run");
    postgres.sql("DROP TABLE pins");
    let left = "SELECT id FROM runs UNION SELECT run FROM journal UNION SELECT run FROM blobs WHERE run <> ''";
    wait_for("its rows to be deleted", || postgres.sql(left).is_empty());
    assert_eq!(postgres.sql("SELECT sum(bytes) FROM usage"), "0");
}
