//! A tenant's webhook hears of each run that comes to rest.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ed25519_dalek::{Signature, VerifyingKey};

use super::site::Site;
use crate::support::model::{Model, Reply, Request};
use crate::support::wait_for;

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
}

pub fn a_webhook_is_signed_and_tried_until_it_takes_the_news(site: &Site) {
    let hook = Model::script([500, 200].map(|status| Reply::Http(status, String::new(), String::new())));
    let (server, alice) = site.serve_one(&[]);
    alice.run("return 'before the webhook'");
    site.wfx(&["tenant", "set", "alice", "--webhook", "nowhere"]).exits(2).says("an http or https URL");
    site.set(&alice, &["--webhook", &format!("http://{}/hook", hook.address)]);
    let key = alice.get("/v1/me")["key"].take();
    let run = alice.run("return await agent('x')");
    wait_for("the first failure", || !server.said("the webhook failed").is_empty());
    drop(server);

    let _another = site.serve(&[]);
    wait_for("the second try", || hook.requests().len() >= 2);
    let [first, second] = [0, 1].map(|number| hook.requests()[number].clone());
    assert_eq!((&second.body["tenant"], &second.body["run"]["run_id"]), (&"alice".into(), &run["run_id"]));
    assert_eq!(header(&first, "webhook-id"), header(&second, "webhook-id"));

    let key = VerifyingKey::from_bytes(&hex::decode(key.as_str().unwrap()).unwrap().try_into().unwrap()).unwrap();
    let signature = BASE64_STANDARD.decode(header(&second, "webhook-signature").strip_prefix("v1a,").unwrap()).unwrap();
    let signed = format!("{}.{}.{}", header(&second, "webhook-id"), header(&second, "webhook-timestamp"), second.body);
    assert!(key.verify_strict(signed.as_bytes(), &Signature::from_slice(&signature).unwrap()).is_ok());
}
