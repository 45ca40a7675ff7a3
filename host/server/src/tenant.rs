//! A tenant under one version of its terms and one lease, and what it may start.

use std::sync::Arc;

use wfx_engine::store::database::TenantRuns;

use crate::account::Ticket;
use crate::problem::Problem;
use crate::quota::Quota;
use crate::quota_use::Quotas;
use crate::scheduler::TenantScheduler;

/// A new run is refused unless the tenant's memory has room for this much.
const NEW_RUN_BYTES: u64 = 64 << 10;

pub(crate) struct Tenant {
    pub quotas: Quotas,
    pub runs: TenantRuns,
    pub scheduler: Arc<TenantScheduler>,
}

impl Tenant {
    /// Permission to start or resume one more run. One that takes the place of a running run is not one more.
    pub fn admit(&self, replaces_running_run: bool) -> Result<Ticket, Problem> {
        let Quotas { terms, account, .. } = &self.quotas;
        let ticket = account.ticket();
        if self.quotas.runs() - i64::from(replaces_running_run) > terms.runs.into() {
            return Err(Problem::over_quota(
                Quota::Runs,
                format!("the quota of {} running runs is reached", terms.runs),
            ));
        }
        if let Some(quota) = self.quotas.exhausted() {
            return Err(quota.into());
        }
        account.share.try_reserve(NEW_RUN_BYTES)?;
        Ok(ticket)
    }
}
