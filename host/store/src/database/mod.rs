//! A server's store: every tenant's runs in one database, SQLite or PostgreSQL.
//!
//! Both run the same SQL, but for appends and deletes, which span tables.

mod announcements;
mod connection;
mod lease;
mod notifications;
mod postgres;
mod queue;
mod runs;
mod sql;
mod sqlite;
mod tenants;

pub use announcements::Announcement;
pub use connection::Database;
pub use lease::Lease;
pub use queue::Claim;
pub use runs::TenantRuns;
pub use tenants::{TenantRow, TenantUsage};
