//! A server on a machine that is short of something: disk space, direct connections to its database, or peace.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use serde_json::json;

use super::http::{path_of, result_of};
use super::postgres::Postgres;
use super::site::{SERVE, Site};
use crate::support::{Running, wait_for};

#[test]
#[ignore = "needs bubblewrap: make test-full"]
fn runs_can_be_deleted_on_a_full_disk_and_others_then_go_on() {
    let site = Site::embedded();
    let token = site.tenant("alice", &[]);
    let data = site.project.dir().join("data");
    let wfx = site.command(&SERVE);
    let mut command = Command::new("bwrap");
    command.env_clear().envs(wfx.get_envs().filter_map(|(name, value)| Some((name, value?))));
    // The server gets a copy of its data folder, on a small disk of its own.
    command.current_dir(site.project.dir()).args(["--dev-bind", "/", "/", "--die-with-parent", "--size", "64000000"]);
    command.arg("--tmpfs").arg(&data).args(["sh", "-c", r#"cp seed/wfx.db* data; echo $$ >pid; exec "$@""#, "sh"]);
    fs::rename(&data, site.project.dir().join("seed")).unwrap();
    let server = site.serve_with(command.arg(wfx.get_program()).args(wfx.get_args()));
    let alice = server.caller(&token);
    let old = [(); 2].map(|()| path_of(&alice.run("for (const letter of 'abc') log(letter.repeat(1e6))")));

    let filler = format!("/proc/{}/root{}/filler", site.project.read("pid").trim(), data.display());
    assert!(fs::write(filler, vec![1; 64_000_000]).is_err());
    let waiting = std::thread::spawn({
        let alice = alice.clone();
        move || alice.run("log('d'.repeat(3e6)); log('e'.repeat(2e6)); return await agent('hi')")
    });
    for run in &old {
        alice.send("DELETE", run, "").is(204, "");
    }
    assert_eq!(result_of(waiting.join().unwrap()), "re: hi");
}

struct PgBouncer(Child);

impl PgBouncer {
    fn before(postgres: &Postgres, site: &mut Site, mode: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=wfx\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n{mode}\n",
            postgres.port
        );
        fs::write(postgres.file("pgbouncer.ini"), settings).unwrap();
        let bouncer = Self(postgres.command("pgbouncer").args(["-q", "pgbouncer.ini"]).spawn().unwrap());
        wait_for("PgBouncer", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        site.store = Some(format!("postgres://wfx@127.0.0.1:{port}/postgres"));
        bouncer
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer: make test-full"]
fn pgbouncer_works_as_it_comes_and_its_transaction_mode_is_refused_with_what_to_set() {
    let postgres = Postgres::start();
    let mut site = Site::on(&postgres);
    let _as_it_comes = PgBouncer::before(&postgres, &mut site, "");
    let (_server, alice) = site.serve_one(&[]);
    let run = alice.post("/v1/runs?wait=true", json!({"script": "return await agent('hi')"})).ok();
    assert_eq!(result_of(run), "re: hi");

    let _by_transaction = PgBouncer::before(&postgres, &mut site, "pool_mode = transaction");
    site.wfx(&SERVE).exits(2).says("pool_mode = session");
}

/// The short form of the soak, which fails on memory, results and the lease, and not on time.
fn soak(store: &[String]) {
    let mut node = Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/soak/main.mjs"));
    let output =
        Running::of(node.args([env!("CARGO_BIN_EXE_wfx"), "25"]).args(store).stdout(std::process::Stdio::piped()));
    output.finish().exits(0);
}

#[test]
#[ignore = "needs Node: make test-full"]
fn four_hostile_tenants_stay_within_the_memory_on_the_embedded_store() {
    soak(&[]);
}

#[test]
#[ignore = "needs Node and PostgreSQL: make test-full"]
fn four_hostile_tenants_stay_within_the_memory_on_postgres() {
    let postgres = Postgres::start();
    soak(&[postgres.url()]);
}
