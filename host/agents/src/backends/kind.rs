//! How far wfx controls what a back end does.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    /// Its agents act only through wfx's tools, and it reports what they use.
    Confined,
    /// It can do anything that the operator can, and it reports no usage.
    Unconfined,
    /// It makes its answers up, and changes nothing.
    Simulated,
    /// An embedding program carries out every call, and wfx applies none of its rules.
    Hosted,
}
