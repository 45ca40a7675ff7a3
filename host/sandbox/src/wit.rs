//! The bindings of the WIT world, and the plain conversions between its types and wfx's.

use std::path::Path;

pub(crate) use self::wfx::workflow::host;

// Released runtimes lack what the world `current` adds, so the sandbox looks those exports up when it needs them.
wasmtime::component::bindgen!({
    path: "wit",
    world: "guest",
    imports: { default: trappable },
    exports: { default: async },
});

impl From<&wfx_core::Script> for Script {
    fn from(script: &wfx_core::Script) -> Self {
        Self { file: script.file.clone(), source: script.source.clone() }
    }
}

impl From<host::Position> for wfx_core::Position {
    fn from(host::Position { file, line, column, excerpt, offset }: host::Position) -> Self {
        Self { file, line, column, excerpt, offset }
    }
}

impl From<Diagnostic> for wfx_core::Diagnostic {
    fn from(Diagnostic { message, position, help }: Diagnostic) -> Self {
        Self { message, position: position.map(Into::into), help }
    }
}

impl From<host::ChildRef> for wfx_core::ChildRef {
    fn from(child: host::ChildRef) -> Self {
        match child {
            host::ChildRef::Name(name) => Self::Name(name),
            host::ChildRef::Path(path) => Self::Path(path),
        }
    }
}

/// Converts the `meta` of the script in `file`. A script that gives no name is named after its file.
pub(crate) fn meta(meta: Option<Meta>, file: &str) -> wfx_core::Meta {
    let stem = || Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let Some(Meta { name, description, when_to_use, phases }) = meta else {
        return wfx_core::Meta { name: stem(), ..Default::default() };
    };
    let phase = |host::PhaseMeta { title, detail, model }| wfx_core::PhaseMeta { title, detail, model };
    wfx_core::Meta {
        name: name.filter(|name| !name.is_empty()).unwrap_or_else(stem),
        description,
        when_to_use,
        phases: phases.into_iter().map(phase).collect(),
        args: None,
    }
}
