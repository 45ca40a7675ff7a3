//! Loads a script: parses it, checks it, and compiles it as the body of an async function.

use javy::quickjs::{Ctx, Function};
use oxc_allocator::Allocator;
use oxc_ast::ast::Program;
use oxc_diagnostics::OxcDiagnostic;
use oxc_parser::{ParseOptions, Parser};
use oxc_semantic::SemanticBuilder;
use oxc_span::SourceType;

use crate::lint::MAX_FINDINGS;
use crate::source::Source;
use crate::{Checked, Diagnostic, Meta, Script, calls, engine, lint, meta};

#[derive(Clone, Copy)]
pub enum Role {
    Main,
    /// A main script that is only read, and not run.
    Checked,
    /// A child workflow. It has its own `args` and current phase, which shadow the globals.
    Child,
}

/// Returns the script's `meta`, errors and warnings, and its compiled function if it has no error.
///
/// A child's function takes the child's own primitives, and returns the function that runs it.
pub fn load<'js>(ctx: &Ctx<'js>, script: Script, role: Role) -> (Checked, Option<Function<'js>>) {
    let prefix = match role {
        Role::Main | Role::Checked => "(async function () { ",
        Role::Child => "(({ agent, args, phase, tool, workflow }) => async function () { ",
    };
    let source = Source::add(script.file, script.source, prefix.len());
    let allocator = Allocator::default();
    let options = ParseOptions { allow_return_outside_function: true, preserve_parens: false, ..Default::default() };
    let parsed = Parser::new(&allocator, &source.text, SourceType::mjs()).with_options(options).parse();

    let meta = Meta { name: None, description: None, when_to_use: None, phases: Vec::new() };
    let mut checked = Checked { meta, errors: syntax_errors(&source, &parsed.diagnostics), warnings: Vec::new() };
    if !checked.errors.is_empty() {
        return (checked, None);
    }
    let export = meta::read(&source, &parsed.program, &mut checked);
    lint::scan(&source, &parsed.program, &mut checked);
    checked.errors.truncate(MAX_FINDINGS);
    if !checked.errors.is_empty() {
        return (checked, None);
    }
    if matches!(role, Role::Checked) {
        calls::emit(&source, &parsed.program, &checked.meta);
    }

    // These edits move no byte, so the positions that QuickJS reports are those of the file.
    let mut code = [prefix, &source.text, "\n})"].concat();
    let mut overwrite =
        |at: usize, text: &str| code.replace_range(prefix.len() + at..prefix.len() + at + text.len(), text);
    if let Some(at) = export {
        overwrite(at, ";     ");
    }
    if parsed.program.hashbang.is_some() {
        overwrite(0, "//");
    }
    let body = engine::evaluate(ctx, &source.file, code).ok();
    if body.is_none() {
        checked.errors = explain_compile_error(ctx, &source, &parsed.program);
    }
    (checked, body)
}

/// The parser leaves some errors, such as a name declared twice, to a slower pass that words them better than QuickJS.
fn explain_compile_error<'a>(ctx: &Ctx, source: &Source, program: &'a Program<'a>) -> Vec<Diagnostic> {
    let compile_error = engine::describe_exception(ctx);
    let errors =
        syntax_errors(source, &SemanticBuilder::new().with_check_syntax_error(true).build(program).diagnostics);
    if errors.is_empty() { vec![compile_error] } else { errors }
}

fn syntax_errors(source: &Source, errors: &[OxcDiagnostic]) -> Vec<Diagnostic> {
    let convert = |error: &OxcDiagnostic| {
        let label = error.labels.iter().max_by_key(|label| (label.primary(), label.offset()));
        let offset = label.map_or(u32::MAX, |label| label.offset());
        source.diagnostic(offset, format!("SyntaxError: {}", error.message), error.help.as_deref())
    };
    errors.iter().take(MAX_FINDINGS).map(convert).collect()
}
