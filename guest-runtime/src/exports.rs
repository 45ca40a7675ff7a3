//! Reads what an imported file exports of its own, and takes the `export` keywords out of its code.

use oxc_ast::ast::{
    Declaration, ExportDefaultDeclaration, ExportDefaultDeclarationKind, Program, Statement, VariableDeclarationKind,
};
use oxc_span::Span;

use crate::Diagnostic;
use crate::source::{Code, Source};

/// The variable of a default export that has no name. With `const ` and `=` it must fit over `export default`.
const DEFAULT: &str = "$wfx0";

/// Each exported name, with the variable that holds its value.
pub fn take(source: &Source, program: &Program, code: &mut Code) -> Result<Vec<(String, String)>, Diagnostic> {
    let variables: Vec<_> = program.body.iter().flat_map(variables_of).collect();
    let variable = |name: &str, at: u32| match variables.iter().find(|variable| variable.name == name) {
        // An importer is given the value once, and would not see a later one.
        Some(variable) if variable.can_change => {
            let help = "make it a `const`, or export a function that returns it";
            Err(source.diagnostic(
                at,
                format!("`{name}` cannot be exported, because it can be assigned to"),
                Some(help),
            ))
        }
        Some(_) => Ok(name.to_owned()),
        None => {
            Err(source.diagnostic(at, format!("`{name}` is not declared"), Some("for a type, write `export type`")))
        }
    };
    let mut exports = Vec::new();
    for statement in &program.body {
        match statement {
            Statement::ExportDeclaration(export) => {
                code.remove(Span::sized(export.span.start, "export".len() as u32));
                for Variable { name, .. } in declared_by(&export.declaration) {
                    exports.push((name.clone(), variable(&name, export.span.start)?));
                }
            }
            Statement::ExportNamedDeclaration(export) => {
                code.remove(export.span);
                for it in &export.specifiers {
                    exports.push((it.exported.name().to_string(), variable(&it.local.name(), it.span.start)?));
                }
            }
            Statement::ExportDefaultDeclaration(export) => {
                exports.push(("default".into(), declare_default(program.source_text, export, code)));
            }
            _ => {}
        }
    }
    Ok(exports)
}

struct Variable {
    name: String,
    can_change: bool,
}

fn variables_of(statement: &Statement) -> Vec<Variable> {
    let fixed = |name: String| Variable { name, can_change: false };
    match statement {
        Statement::ImportDeclaration(import) => {
            import.specifiers.iter().flatten().map(|it| fixed(it.name().to_string())).collect()
        }
        Statement::ExportDeclaration(export) => declared_by(&export.declaration),
        Statement::ExportDefaultDeclaration(export) => name_of_default(export).map(fixed).into_iter().collect(),
        _ => statement.as_declaration().map(declared_by).unwrap_or_default(),
    }
}

fn declared_by(declaration: &Declaration) -> Vec<Variable> {
    let Declaration::VariableDeclaration(variables) = declaration else {
        return declaration
            .id()
            .map(|id| Variable { name: id.name.to_string(), can_change: false })
            .into_iter()
            .collect();
    };
    let can_change = variables.kind != VariableDeclarationKind::Const;
    let names = variables.declarations.iter().flat_map(|variable| variable.id.get_binding_identifiers());
    names.map(|id| Variable { name: id.name.to_string(), can_change }).collect()
}

fn name_of_default(export: &ExportDefaultDeclaration) -> Option<String> {
    let id = match &export.declaration {
        ExportDefaultDeclarationKind::FunctionDeclaration(function) => function.id.as_ref(),
        ExportDefaultDeclarationKind::ClassDeclaration(class) => class.id.as_ref(),
        _ => None,
    };
    id.map(|id| id.name.to_string())
}

/// Rewrites `export default …` as a declaration, and returns the name that it declares.
fn declare_default(text: &str, export: &ExportDefaultDeclaration, code: &mut Code) -> String {
    let start = export.span.start;
    let after_keywords = start + (text[start as usize..].find("default").unwrap_or_default() + "default".len()) as u32;
    if let Some(name) = name_of_default(export) {
        code.remove(Span::new(start, after_keywords));
        return name;
    }
    let (head, end) = match &export.declaration {
        ExportDefaultDeclarationKind::FunctionDeclaration(function) => {
            let prefix = if function.r#async { "async " } else { "" };
            let star = if function.generator { "*" } else { "" };
            (format!(";{prefix}function{star} {DEFAULT}"), function.params.span.start)
        }
        ExportDefaultDeclarationKind::ClassDeclaration(class) => {
            (format!(";class {DEFAULT}"), class.span.start + "class".len() as u32)
        }
        _ => (format!(";const {DEFAULT}="), after_keywords),
    };
    code.blank(Span::new(start, end));
    code.write(start, &head);
    DEFAULT.into()
}
