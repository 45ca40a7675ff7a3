//! Reads what a file imports from others, and works out the names of those files.

use oxc_ast::ast::{ImportDeclarationSpecifier, Program, Statement, StringLiteral};
use oxc_span::{GetSpan, Span};

use crate::Diagnostic;
use crate::source::Source;

const EXTENSIONS: [&str; 4] = [".js", ".mjs", ".ts", ".mts"];

/// One `import`, or one `export … from`.
pub struct Import {
    pub statement: Span,
    /// The file's path from the script's folder, or why the statement names none.
    pub file: Result<String, Diagnostic>,
    /// Where the statement names the file.
    pub at: u32,
    pub bindings: Vec<Binding>,
    /// Whether the bindings are exported, and not declared.
    pub is_passed_on: bool,
}

pub enum Binding {
    /// One export, which is named at `at`.
    Named { exported: String, at: u32, name: String },
    /// `* as name`.
    Namespace { name: String },
    /// `export *`.
    All,
}

/// `folder` is the importing file's, from the script's folder.
pub fn read(source: &Source, folder: &str, program: &Program) -> Vec<Import> {
    let import = |statement: &Statement| {
        let (specifier, bindings, is_passed_on) = match statement {
            Statement::ImportDeclaration(import) => {
                (&import.source, import.specifiers.iter().flatten().map(binding).collect(), false)
            }
            Statement::ExportFromDeclaration(export) => {
                let bindings = export.specifiers.iter().map(|it| Binding::Named {
                    exported: it.local.name().to_string(),
                    at: it.span.start,
                    name: it.exported.name().to_string(),
                });
                (&export.source, bindings.collect(), true)
            }
            Statement::ExportAllDeclaration(export) => {
                let namespace = export.exported.as_ref().map(|it| Binding::Namespace { name: it.name().to_string() });
                (&export.source, vec![namespace.unwrap_or(Binding::All)], true)
            }
            _ => return None,
        };
        let file = resolve(source, folder, specifier);
        Some(Import { statement: statement.span(), file, at: specifier.span.start, bindings, is_passed_on })
    };
    program.body.iter().filter_map(import).collect()
}

pub fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn binding(specifier: &ImportDeclarationSpecifier) -> Binding {
    let name = specifier.name().to_string();
    let exported = match specifier {
        ImportDeclarationSpecifier::ImportSpecifier(named) => named.imported.name().to_string(),
        ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => "default".into(),
        ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => return Binding::Namespace { name },
    };
    Binding::Named { exported, at: specifier.span().start, name }
}

/// Takes `.` and `..` out of the path, so that a file has one name however it is reached.
fn resolve(source: &Source, folder: &str, specifier: &StringLiteral) -> Result<String, Diagnostic> {
    let path = specifier.value.as_str();
    let refuse = |help| source.diagnostic(specifier.span.start, format!("cannot import '{path}'"), Some(help));
    if !path.starts_with("./") && !path.starts_with("../") {
        return Err(refuse("a script imports only its own files, by a path that begins with ./ or ../"));
    }
    if !EXTENSIONS.iter().any(|extension| path.ends_with(extension)) {
        return Err(refuse("name a file with its extension, .js, .mjs, .ts or .mts; read any other with tool('Read')"));
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    Ok(parts.join("/"))
}
