//! The functions that Rust offers the prelude, as `prelude/shared.d.ts` declares them.

use std::ffi::{CStr, c_char, c_int};

use javy::quickjs::convert::Coerced;
use javy::quickjs::prelude::Func;
use javy::quickjs::{Ctx, FromJs, Object, Result, String as JsString, Value, qjs};

use crate::host::{self, Call, ChildRef, Command, Position, Remark};
use crate::source::Site;
use crate::{Diagnostic, Ending, collate};

// From `quickjs/hooks.h`.
unsafe extern "C" {
    fn wfx_stuck_at(ctx: *mut qjs::JSContext, offset: &mut c_int) -> *const c_char;
}

pub fn functions<'js>(ctx: &Ctx<'js>) -> Result<Object<'js>> {
    let emit = |command| host::emit(&command);
    let agent = move |seq, prompt: Text, keyed: Text, label, phase, options| {
        let [label, phase, options] = [label, phase, options].map(|text: Option<Text>| text.map(|text| text.0));
        emit(Command::Agent(Call { seq, prompt: prompt.0, keyed: keyed.0, label, phase, options }))
    };
    let workflow = move |id, is_path, child: Text| {
        emit(Command::Workflow((id, if is_path { ChildRef::Path(child.0) } else { ChildRef::Name(child.0) })))
    };
    let shared = Object::new(ctx.clone())?;
    shared.set_prototype(None)?;
    shared.set("emitAgent", Func::from(agent))?;
    shared.set("emitWorkflow", Func::from(workflow))?;
    shared.set("emitSetTimer", Func::from(move |id, ms| emit(Command::SetTimer((id, ms)))))?;
    shared.set("emitClearTimer", Func::from(move |id| emit(Command::ClearTimer(id))))?;
    shared.set("emitPhase", Func::from(move |title: Text| emit(Command::Phase(title.0))))?;
    shared.set("emitLog", Func::from(move |line: Text| emit(Command::Log(line.0))))?;
    shared.set("emitWarning", Func::from(move |warning| emit(Command::Warning(warning))))?;
    shared.set("emitSlotFailed", Func::from(move |cause| emit(Command::SlotFailed(cause))))?;
    shared.set("emitNotice", Func::from(|notice| host::emit_remark(&Remark::Notice(notice))))?;
    shared.set("emitThrownResult", Func::from(|json: Text| host::emit_remark(&Remark::ThrownResult(json.0))))?;
    shared.set(
        "tooManyItems",
        Func::from(|count: u32, at: OptionalSite| host::too_many_items(count.into(), at.position().as_ref())),
    )?;
    shared.set("nameAt", Func::from(|at: OptionalSite| at.0.map(|site| site.dotted_name().to_owned())))?;
    shared.set("stuckAt", Func::from(stuck_at))?;
    shared.set("collate", Func::from(|a: Text, b: Text, settings| collate::compare(&a.0, &b.0, settings)))?;
    Ok(shared)
}

/// The site of an `await` that is still suspended. Its offset is 0 if there is none.
fn stuck_at(ctx: Ctx) -> Result<Object> {
    let mut offset = 0;
    // SAFETY: the context is live, and the function returns a static text that ends in NUL.
    let file = unsafe { CStr::from_ptr(wfx_stuck_at(ctx.as_raw().as_ptr(), &mut offset)) };
    let site = Object::new(ctx)?;
    site.set("file", &*file.to_string_lossy())?;
    site.set("offset", offset)?;
    Ok(site)
}

/// Any value as a string, with U+FFFD for each lone surrogate.
pub struct Text(pub String);

impl<'js> FromJs<'js> for Text {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let text = Coerced::<JsString>::from_js(ctx, value)?.0.to_cstring()?;
        // SAFETY: `text` owns that many bytes.
        let bytes = unsafe { std::slice::from_raw_parts(text.as_ptr().cast::<u8>(), text.len()) };
        if let Ok(text) = str::from_utf8(bytes) {
            return Ok(Self(text.to_owned()));
        }
        // QuickJS writes a lone surrogate as three bytes, each invalid alone, of which only the first is 0xED.
        let chunks = bytes.utf8_chunks();
        Ok(Self(chunks.flat_map(|it| [it.valid(), if it.invalid() == [0xED] { "\u{FFFD}" } else { "" }]).collect()))
    }
}

/// A `Site` that the prelude passed. It is `None` if the value was undefined or is not in a script.
struct OptionalSite(Option<Site>);

impl OptionalSite {
    fn position(&self) -> Option<Position> {
        self.0.as_ref().map(Site::position)
    }
}

impl<'js> FromJs<'js> for OptionalSite {
    fn from_js(_: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let Some(site) = value.as_object() else { return Ok(Self(None)) };
        Ok(Self(Site::new(&site.get::<_, Text>("file")?.0, site.get("offset")?)))
    }
}

impl<'js> FromJs<'js> for Diagnostic {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let problem = Object::from_js(ctx, value)?;
        Ok(Self {
            message: problem.get::<_, Text>("message")?.0,
            position: problem.get::<_, OptionalSite>("site")?.position(),
            help: problem.get::<_, Option<Text>>("help")?.map(|help| help.0),
        })
    }
}

impl<'js> FromJs<'js> for Ending {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        if value.is_string() {
            Ok(Self::Returned(Text::from_js(ctx, value)?.0))
        } else {
            Ok(Self::Threw(Diagnostic::from_js(ctx, value)?))
        }
    }
}
