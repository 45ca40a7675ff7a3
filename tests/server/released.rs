//! The databases that the release with schema 1 stored. Each holds a finished run and one that waits for a person.

use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::json;

use super::http::{path_of, result_of};
use super::postgres::Postgres;
use super::site::Site;
use crate::support::released;

fn unpacked(name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(std::fs::File::open(released(name)).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

fn runs_open_pass_their_audits_and_go_on(site: &Site) {
    let token = site.wfx(&["tenant", "token", "alice"]).exits(0).stdout;
    let server = site.serve(&[]);
    let alice = server.caller(token.trim());
    assert_eq!(alice.get("/v1/me")["grants"], json!(["write"]));
    let listed = alice.get("/v1/runs");
    let (waiting, finished) = (path_of(&listed["runs"][0]), path_of(&listed["runs"][1]));
    alice.passes_audit(&finished);

    alice.post(&format!("{waiting}/answer"), json!({"call": "ask", "value": "go"})).ok();
    let done = alice.resume(&waiting, json!({}));
    assert_eq!(path_of(&done), waiting);
    alice.passes_audit(&waiting);
    assert_eq!(result_of(done)[0], "It ships on Friday.");
    assert!(site.model.requests().len() == 1 && site.model.last().has("They said go."));
}

#[test]
fn an_embedded_database_of_schema_1_still_serves() {
    let site = Site::embedded();
    site.project.write("data/wfx.db", unpacked("wfx.db.gz"));
    runs_open_pass_their_audits_and_go_on(&site);
}

#[test]
#[ignore = "needs PostgreSQL: make test-full"]
fn a_postgres_database_of_schema_1_still_serves() {
    let postgres = Postgres::start();
    std::fs::write(postgres.file("dump.sql"), unpacked("postgres.sql.gz")).unwrap();
    postgres.run("psql", &["-q", "-v", "ON_ERROR_STOP=1", "-f", "dump.sql", &postgres.url()]);
    runs_open_pass_their_audits_and_go_on(&Site::on(&postgres));
}
