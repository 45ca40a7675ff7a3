//! How much of each quota a tenant has used.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wfx_core::Dollars;
use wfx_engine::store::database::Meter;

use crate::account::Account;
use crate::quota::Quota;
use crate::terms::TenantConfig;

#[derive(Clone)]
pub(crate) struct Quotas {
    pub terms: Arc<TenantConfig>,
    pub meter: Arc<Meter>,
    pub account: Arc<Account>,
}

impl Quotas {
    pub fn runs(&self) -> i64 {
        self.account.here.load(Relaxed) + self.account.elsewhere.load(Relaxed)
    }

    pub fn tokens(&self) -> u64 {
        self.meter.total().tokens_today.max(0) as u64
    }

    pub fn cost(&self) -> Dollars {
        Dollars::from_nanodollars(self.meter.total().nanodollars_today.max(0) as u64)
    }

    /// The bytes of its runs and of its files.
    pub fn storage(&self) -> u64 {
        self.meter.total().bytes.max(0) as u64 + self.account.files.bytes()
    }

    pub fn is_storage_full(&self) -> bool {
        self.storage() >= self.terms.storage
    }

    /// The quota that keeps its runs from going on, if one does.
    pub fn exhausted(&self) -> Option<Quota> {
        if self.tokens() >= self.terms.tokens {
            Some(Quota::Tokens)
        } else if self.terms.cost.is_some_and(|quota| self.cost() >= quota) {
            Some(Quota::Cost)
        } else if self.is_storage_full() {
            Some(Quota::Storage)
        } else {
            None
        }
    }
}
