//! `wfx tenant`, with no server.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::site::Site;

#[test]
fn only_adding_a_tenant_makes_a_store() {
    let site = Site::embedded();
    site.wfx(&["tenant", "list"]).exits(2).says("--data-dir");
    site.wfx(&["tenant", "add", "Alice"]).exits(2).says("a-z");
    assert!(!site.project.dir().join("data").exists());
}

#[test]
fn a_workspace_is_private_in_a_data_folder_that_is_not() {
    let site = Site::embedded();
    site.project.write("data/note.txt", "");
    site.tenant("alice", &[]);
    let workspace = site.project.dir().join("data/tenants/alice").metadata().unwrap();
    assert_eq!(workspace.permissions().mode() & 0o777, 0o700);
}

#[test]
fn spaces_and_line_ends_around_models_and_tokens_do_not_count() {
    let site = Site::embedded();
    let token = site.tenant("alice", &["--models", "mock/a, mock/b"]);
    assert_eq!(site.wfx(&["tenant", "list", "--json"]).json()[0]["quotas"]["models"], json!(["mock/a", "mock/b"]));
    site.wfx(&["tenant", "revoke", "alice", &format!("{token}\r")]).exits(0);
}
