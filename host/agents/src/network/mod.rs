//! Keeps agents to public addresses: `address` has the rule, and `proxy` applies it to a sandbox's connections.

mod address;
mod proxy;

pub use self::address::AddressRule;
pub use self::proxy::{Proxy, ProxyRequest};
