//! How far wfx controls what a back end does.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    /// Its agents act only through wfx's tools, and it reports what they use.
    Confined,
    /// Its agents have tools of their own, and their process is confined. They need not report what they use.
    Sandboxed,
    /// It can do anything that the operator can, and it reports no usage.
    Unconfined,
    /// It makes its answers up, and changes nothing.
    Simulated,
    /// An embedding program carries out every call, and wfx applies none of its rules.
    Hosted,
}

impl BackendKind {
    /// Whether its agents work where wfx sees neither each use of a tool nor each request to a model.
    pub fn has_own_tools(self) -> bool {
        matches!(self, Self::Sandboxed | Self::Unconfined)
    }
}
