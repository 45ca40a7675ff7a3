//! A tenant's own threads. All its requests and runs are carried out on them.
//!
//! The server's first threads only accept connections, commit appends and renew the lease, so no tenant's work can hold
//! those up. On Linux, a tenant that keeps its threads busy is also kept off one of the cores.

use std::sync::Arc;

use tokio::runtime::{Builder, Handle, Runtime};
use wfx_share::Share;

use crate::cores::ThreadGroup;

pub(crate) struct Threads {
    /// This is `None` only while it is dropped.
    runtime: Option<Runtime>,
    pub handle: Handle,
    pub group: Arc<ThreadGroup>,
}

impl Threads {
    pub fn start(share: &Share, cores: usize) -> std::io::Result<Self> {
        let group = Arc::new(ThreadGroup::default());
        let (share, joining, leaving) = (share.clone(), group.clone(), group.clone());
        // One more than its long turns can take, so that its requests are answered while its scripts compute.
        let runtime = Builder::new_multi_thread()
            .worker_threads(cores + 1)
            .thread_name("tenant")
            .on_thread_start(move || {
                share.adopt_thread();
                joining.join();
            })
            .on_thread_stop(move || leaving.leave())
            .enable_all()
            .build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime), group })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // Waiting for the threads is not allowed on an async one.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
