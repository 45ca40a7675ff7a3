//! A tenant's files: its workspace, and the stored contents of what its runs changed. They count as its storage.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use wfx_engine::agents::disk_use;
use wfx_engine::{Engine, store};

/// Measuring takes at most this small a part of the time.
const PAUSE_PER_MEASURING_TIME: u32 = 20;
/// What a folder counts as if it cannot be measured, so that nothing can be hidden from the quota in one.
const UNMEASURABLE: u64 = 1 << 50;

#[derive(Default)]
pub(crate) struct Files {
    bytes: AtomicU64,
    is_up_to_date: AtomicBool,
    /// Whether a run with changes has been deleted since the stored contents were last pruned.
    has_garbage: AtomicBool,
    /// When they may be measured again. It is locked while they are.
    next_time: Mutex<Option<Instant>>,
}

/// A tenant's workspace, which is made if need be, for the server's user alone.
pub fn make_workspace(data_dir: &Path, tenant: &str) -> Result<PathBuf, store::Error> {
    let workspace = data_dir.join("tenants").join(tenant);
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&workspace);
    made.map_err(|cause| store::Error::Io { action: format!("make {}", workspace.display()), cause })?;
    Ok(workspace)
}

/// The disk space that a tenant's files take.
pub fn measure_files(data_dir: &Path, tenant: &str) -> u64 {
    let folders = ["tenants", ".changes"].map(|folder| data_dir.join(folder).join(tenant));
    folders.iter().map(|folder| disk_use(folder).unwrap_or(UNMEASURABLE)).sum()
}

impl Files {
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn may_have_changed(&self) {
        self.is_up_to_date.store(false, Relaxed);
    }

    pub fn may_have_garbage(&self) {
        self.has_garbage.store(true, Relaxed);
        self.may_have_changed();
    }

    pub fn is_up_to_date(&self) -> bool {
        self.is_up_to_date.load(Relaxed)
    }

    /// Frees what deleted runs have left and measures the rest, unless that is under way or was done a moment ago.
    pub async fn update(&self, engine: &Engine, data_dir: PathBuf, tenant: String) {
        let Ok(mut next_time) = self.next_time.try_lock() else { return };
        let began = Instant::now();
        if next_time.is_some_and(|time| began < time) {
            return;
        }
        self.is_up_to_date.store(true, Relaxed);
        if self.has_garbage.swap(false, Relaxed) && !engine.free_unneeded().await.is_ok_and(|it| it.freed.is_some()) {
            self.may_have_garbage();
        }
        if let Ok(bytes) = tokio::task::spawn_blocking(move || measure_files(&data_dir, &tenant)).await {
            self.bytes.store(bytes, Relaxed);
        }
        let pause = began.elapsed() * PAUSE_PER_MEASURING_TIME;
        *next_time = Some(Instant::now() + pause.min(Duration::from_secs(60)));
    }
}
