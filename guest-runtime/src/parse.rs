//! Parses a file as JavaScript, after erasing its types if it is TypeScript.

use oxc_allocator::Allocator;
use oxc_ast::ast::Program;
use oxc_diagnostics::OxcDiagnostic;
use oxc_parser::{ParseOptions, Parser};
use oxc_span::SourceType;

use crate::lint::MAX_FINDINGS;
use crate::source::Source;
use crate::{Diagnostic, typescript};

/// The program's `source_text` is the JavaScript, which is as long as the file. An imported file may not `return`.
pub fn parse<'a>(
    allocator: &'a Allocator,
    source: &'a Source,
    is_imported: bool,
) -> Result<Program<'a>, Vec<Diagnostic>> {
    let parse_as = |text: &'a str, language: SourceType| {
        let options = ParseOptions {
            allow_return_outside_function: !is_imported,
            preserve_parens: language.is_typescript(),
            ..Default::default()
        };
        let parsed = Parser::new(allocator, text, language).with_options(options).parse();
        let errors = syntax_errors(source, &parsed.diagnostics);
        if errors.is_empty() { Ok(parsed.program) } else { Err(errors) }
    };
    if !source.is_typescript() {
        return parse_as(&source.text, SourceType::mjs());
    }
    let typed = parse_as(&source.text, SourceType::ts().with_module(true))?;
    parse_as(allocator.alloc_str(&typescript::erase(source, &typed)?), SourceType::mjs())
}

pub fn syntax_errors(source: &Source, errors: &[OxcDiagnostic]) -> Vec<Diagnostic> {
    let convert = |error: &OxcDiagnostic| {
        let label = error.labels.iter().max_by_key(|label| (label.primary(), label.offset()));
        let offset = label.map_or(u32::MAX, |label| label.offset());
        source.diagnostic(offset, format!("SyntaxError: {}", error.message), error.help.as_deref())
    };
    errors.iter().take(MAX_FINDINGS).map(convert).collect()
}
