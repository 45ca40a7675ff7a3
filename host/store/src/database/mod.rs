//! A server's store: every tenant's runs in one database, SQLite or PostgreSQL.
//!
//! Both run the same SQL, but for appends, which span tables. No statement reads or writes more than a bounded piece, so
//! that one tenant's large run holds up nobody else.

mod announcements;
mod append;
mod commit;
mod connection;
mod deletion;
mod hold;
mod lease;
mod notifications;
mod postgres;
mod queue;
mod reserve;
mod runs;
mod sql;
mod sqlite;
mod tenants;
mod usage;

pub use announcements::Announcement;
pub use connection::Database;
pub use lease::Lease;
pub use queue::{Claim, Queued};
pub use runs::TenantRuns;
pub use tenants::{TenantRow, TokenOwner};
pub use usage::{Meter, TenantUsage};
