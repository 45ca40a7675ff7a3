//! What each tenant has used. An append adds its use in its own transaction, so no crash loses a charge.

use parking_lot::Mutex;
use wfx_core::Usage;

use super::sql::Cell;

/// One charge is a million dollars at most, so that no reported cost can overflow a total.
const MOST_NANODOLLARS: u64 = 1_000_000_000_000_000;

/// Adds to a server's row for a tenant. [`TenantUsage::charge_to`] gives the parameters.
pub(super) const CHARGE: &str = "
INSERT INTO usage SELECT $1, now / 86400000, $2, $3, $4, $5 FROM clock WHERE true
ON CONFLICT (tenant, day, server) DO UPDATE SET tokens = usage.tokens + excluded.tokens,
  nanodollars = usage.nanodollars + excluded.nanodollars, bytes = usage.bytes + excluded.bytes";

#[derive(Clone, Copy, Debug, Default)]
pub struct TenantUsage {
    /// Since midnight, UTC.
    pub tokens_today: i64,
    pub nanodollars_today: i64,
    pub bytes: i64,
}

/// A tenant's use as one server knows it: its own part exactly, and the other servers' as it last read that.
#[derive(Debug, Default)]
pub struct Meter(Mutex<Counts>);

#[derive(Debug, Default)]
struct Counts {
    day: i64,
    here: TenantUsage,
    elsewhere: TenantUsage,
}

impl From<Usage> for TenantUsage {
    fn from(usage: Usage) -> Self {
        Self {
            tokens_today: usage.input_tokens.saturating_add(usage.output_tokens).min(u32::MAX.into()) as i64,
            nanodollars_today: usage.nanodollars.min(MOST_NANODOLLARS) as i64,
            bytes: 0,
        }
    }
}

impl TenantUsage {
    pub(super) fn of_bytes(bytes: i64) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// The negative use of deleting rows of these sizes.
    pub(super) fn of_deleting(sizes: &[i64]) -> Self {
        Self::of_bytes(-sizes.iter().sum::<i64>())
    }

    pub(super) fn plus(self, more: Self) -> Self {
        Self {
            tokens_today: self.tokens_today.saturating_add(more.tokens_today),
            nanodollars_today: self.nanodollars_today.saturating_add(more.nanodollars_today),
            bytes: self.bytes + more.bytes,
        }
    }

    pub(super) fn charge_to(self, tenant: &str, server: &str) -> [Cell; 5] {
        [tenant.into(), server.into(), self.tokens_today.into(), self.nanodollars_today.into(), self.bytes.into()]
    }
}

impl Meter {
    pub fn total(&self) -> TenantUsage {
        let counts = self.0.lock();
        counts.here.plus(counts.elsewhere)
    }

    pub fn add(&self, more: TenantUsage) {
        let mut counts = self.0.lock();
        counts.here = counts.here.plus(more);
    }

    pub(super) fn refresh(&self, day: i64, elsewhere: TenantUsage) {
        let mut counts = self.0.lock();
        if day != counts.day {
            counts.day = day;
            counts.here = TenantUsage::of_bytes(counts.here.bytes);
        }
        counts.elsewhere = elsewhere;
    }
}
