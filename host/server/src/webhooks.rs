//! Tells each tenant's webhook of the runs that have come to rest, until it has taken the news.
//!
//! The headers are those of Standard Webhooks, with an Ed25519 signature by the key that signs the runs.

use std::collections::HashMap;
use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use wfx_core::{Json, Summary};
use wfx_engine::agents::http;
use wfx_engine::store::Key;
use wfx_engine::store::database::{Announcement, Database, TenantRuns};

use crate::cluster::Cluster;
use crate::terms::TenantConfig;

const POLL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(15);
/// The delay after a failure begins at a second and doubles this often, to a little over an hour.
const MOST_DOUBLINGS: i64 = 12;

#[derive(Clone)]
struct Webhook {
    tenant: String,
    url: String,
    http: reqwest::Client,
    key: Arc<Key>,
}

/// It names the tenant, since one key signs for all of them.
#[derive(Serialize)]
struct Body<'a> {
    tenant: &'a str,
    run: &'a Summary,
}

/// Whether a webhook can have this address.
pub fn is_webhook(url: &str) -> bool {
    reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

pub(crate) async fn announce(cluster: Arc<Cluster>) -> Infallible {
    let mut webhooks = HashMap::new();
    loop {
        tokio::time::sleep(POLL).await;
        if let Err(error) = round(&cluster, &mut webhooks).await {
            tracing::warn!(%error, "could not look for runs to announce");
        }
    }
}

async fn round(cluster: &Cluster, webhooks: &mut HashMap<String, Webhook>) -> Result<(), Box<dyn Error + Send + Sync>> {
    let database = &cluster.options.database;
    for row in database.tenants().await? {
        let Ok(TenantConfig { webhook: Some(url), .. }) = serde_json::from_str(&row.config) else { continue };
        if webhooks.get(&row.name).is_none_or(|webhook| webhook.url != url) {
            let http = http::client_for(&url).timeout(TIMEOUT).build()?;
            let webhook = Webhook { tenant: row.name.clone(), url, http, key: database.key().await?.into() };
            webhooks.insert(row.name.clone(), webhook);
        }
        for announcement in database.claim_announcements(&row.name).await? {
            let caller = cluster.caller(&cluster.term(), row.clone()).await?;
            let Some(tenant) = &caller.tenant else { continue };
            let memory = tenant.quotas.account.share.count(announcement.snapshot.len() as u64);
            let delivery = webhooks[&row.name].clone().deliver(announcement, tenant.runs.clone(), database.clone());
            tenant.quotas.account.threads.handle.spawn(async move {
                delivery.await;
                drop(memory);
            });
        }
    }
    Ok(())
}

impl Webhook {
    async fn deliver(self, announcement: Announcement, runs: TenantRuns, database: Database) {
        let Announcement { id, bytes, tries, .. } = &announcement;
        // If the outcome cannot be stored, the claim runs out and the run is announced again.
        _ = match self.post(&announcement, &runs).await {
            Ok(()) => database.announced(id, *bytes).await,
            Err(error) => {
                tracing::warn!(run = %id, tenant = self.tenant, tries, error, "the webhook failed");
                database.announce_later(id, 1000 << (tries - 1).clamp(0, MOST_DOUBLINGS)).await
            }
        };
    }

    async fn post(&self, announcement: &Announcement, runs: &TenantRuns) -> Result<(), String> {
        let Announcement { id, bytes, snapshot, .. } = announcement;
        let summary = runs.summary_in(id, snapshot.clone()).await.map_err(|error| error.to_string())?;
        let summary = &summary.ok_or("the run has no summary")?;
        let message_id = format!("{id}-{bytes}");
        let timestamp = wfx_engine::now() / 1000;
        let body = Json::of(&Body { tenant: &self.tenant, run: summary }).to_string();
        let signature = self.key.sign(format!("{message_id}.{timestamp}.{body}").as_bytes());
        let request = (self.http.post(&self.url))
            .header("content-type", "application/json")
            .header("webhook-id", message_id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", format!("v1a,{}", BASE64_STANDARD.encode(signature)));
        let status = request.body(body).send().await.map_err(|error| http::explain(&error))?.status();
        if status.is_success() { Ok(()) } else { Err(status.to_string()) }
    }
}
