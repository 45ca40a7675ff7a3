//! What runs with the same configuration can share.

use crate::Config;
use crate::backends::api::transport::Clients;
use crate::backends::providers::Providers;
use crate::process::SupervisorPool;
use crate::schema::Schemas;
use crate::workspace::confine::Logins;

pub struct Services {
    pub providers: Providers,
    pub schemas: Schemas,
    pub clients: Clients,
    pub supervisors: SupervisorPool,
    pub logins: Logins,
}

impl Services {
    pub fn new(providers: Providers, config: &Config) -> Self {
        Self {
            providers,
            schemas: Schemas::new(config),
            clients: Clients::default(),
            supervisors: SupervisorPool::default(),
            logins: Logins::default(),
        }
    }
}
