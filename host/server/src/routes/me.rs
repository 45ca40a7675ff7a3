//! The route that tells a caller its terms, and its use against each quota.

use axum::Json;
use serde::Serialize;
use serde_json::{Value, json};

use crate::app::Auth;
use crate::problem::Problem;
use crate::quota::Quota;
use crate::tenant::Tenant;

/// The caller's models, grants, quotas and usage, and the key that signs its runs
#[utoipa::path(get, path = "/v1/me", responses((status = 200, body = Object)))]
pub(super) async fn caller(auth: Auth) -> Result<Json<Value>, Problem> {
    let tenant = auth.tenant.as_ref().map(|Tenant { quotas, .. }| {
        let used = json!({ "tokens": quotas.tokens(), "cost": quotas.cost(), "storage": quotas.storage() });
        json!({ "name": quotas.account.name, "quotas": quotas.terms, "used": used })
    });
    Ok(Json(json!({
        "tenant": tenant,
        "quotas": Vec::from_iter(auth.tenant.iter().flat_map(use_of_each_quota)),
        "models": auth.models(),
        "grants": auth.engine.policy.reach.grants,
        "key": auth.engine.installation.signer()?,
    })))
}

fn use_of_each_quota(Tenant { quotas, scheduler, .. }: &Tenant) -> [Value; 6] {
    fn row(name: Quota, used: impl Serialize, limit: impl Serialize) -> Value {
        json!({ "name": name, "used": used, "limit": limit })
    }
    let (terms, share) = (&quotas.terms, &quotas.account.share);
    [
        row(Quota::Runs, quotas.runs(), terms.runs),
        row(Quota::Calls, scheduler.calls_in_flight(), terms.calls),
        row(Quota::Tokens, quotas.tokens(), terms.tokens),
        row(Quota::Cost, quotas.cost(), terms.cost),
        row(Quota::Storage, quotas.storage(), terms.storage),
        row(Quota::Memory, share.used(), share.limit()),
    ]
}
