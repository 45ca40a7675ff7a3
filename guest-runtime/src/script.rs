//! Loads a script and the files that it imports: checks each, and compiles it as the body of an async function.
//!
//! Every function is made by another, which is given `$wfx`, the exports of the files that ran before it. An `import`
//! becomes a `const` that reads from there. A child's files are also given the child's own primitives.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use javy::quickjs::{Ctx, Function};
use oxc_allocator::Allocator;
use oxc_ast::ast::Program;
use oxc_semantic::SemanticBuilder;

use crate::calls::{self, quoted};
use crate::host::{Call, Outline};
use crate::imports::{self, Binding, Import};
use crate::lint::MAX_FINDINGS;
use crate::meta::{self, Declared};
use crate::parse::{parse, syntax_errors};
use crate::source::{Code, Source};
use crate::{Checked, Diagnostic, Script, engine, exports, lint};

thread_local! {
    /// The text of each file that the next script to be loaded imports.
    static PROVIDED: RefCell<Vec<(String, String)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Main,
    /// A main script that is only read, and not run.
    Checked,
    /// A child workflow. It has its own `args` and current phase, which shadow the globals.
    Child,
}

/// What was found in a script. It can run if `checked` has no error.
pub struct Loaded<'js> {
    pub checked: Checked,
    pub args_schema: Option<String>,
    /// The calls that its literals show, if its role is [`Role::Checked`].
    pub calls: Vec<Call>,
    /// One for each file, in the order in which they run. The script's own is the last.
    pub functions: Vec<Function<'js>>,
}

/// For each name that a file exports, the expression that reads it from the file that declares it.
type Exports = BTreeMap<String, String>;

struct Loader<'c, 'js> {
    ctx: &'c Ctx<'js>,
    role: Role,
    /// The files that are yet to be loaded.
    provided: Vec<(String, String)>,
    /// The files whose imports are being loaded.
    importers: Vec<String>,
    /// The name and exports of each file that has a function.
    files: Vec<(String, Exports)>,
    loaded: Loaded<'js>,
}

pub fn provide(files: Vec<(String, String)>) {
    PROVIDED.set(files);
}

pub fn load<'js>(ctx: &Ctx<'js>, script: Script, role: Role) -> Loaded<'js> {
    let checked = Checked { meta: Declared::nothing().meta, errors: Vec::new(), warnings: Vec::new() };
    let loaded = Loaded { checked, args_schema: None, calls: Vec::new(), functions: Vec::new() };
    let mut loader = Loader { ctx, role, provided: PROVIDED.take(), importers: Vec::new(), files: Vec::new(), loaded };
    if let Err(mut errors) = loader.load_file(Source::new(script.file, script.source), false) {
        errors.truncate(MAX_FINDINGS);
        loader.loaded.checked.errors = errors;
    }
    loader.loaded
}

/// Reads a file alone. Its errors are left for [`load`] to report.
pub fn outline(file: String, text: String, is_imported: bool) -> Outline {
    let source = Source::new(file, text);
    let allocator = Allocator::default();
    let Ok(program) = parse(&allocator, &source, is_imported) else {
        return Outline { meta: Declared::nothing().meta, args_schema: None, imports: Vec::new(), is_library: false };
    };
    let Declared { meta, args_schema, export, errors, .. } = meta::read(&source, &program);
    let named = |import: Import| Some((import.file.ok()?, source.position(import.at as usize)));
    let imports = imports_of(&source, &program, is_imported).into_iter().filter_map(named).collect();
    Outline { meta, args_schema, imports, is_library: export.is_none() && !errors.is_empty() }
}

fn imports_of(source: &Source, program: &Program, is_imported: bool) -> Vec<Import> {
    imports::read(source, if is_imported { imports::folder_of(&source.file) } else { "" }, program)
}

impl Loader<'_, '_> {
    fn load_file(&mut self, source: Rc<Source>, is_imported: bool) -> Result<(), Vec<Diagnostic>> {
        let allocator = Allocator::default();
        let program = parse(&allocator, &source, is_imported)?;
        // No edit moves a byte, so the positions that QuickJS reports are those of the file.
        let mut code = Code::of(program.source_text);
        if program.hashbang.is_some() {
            code.write(0, "//");
        }
        let mut declared = if is_imported { Declared::nothing() } else { meta::read(&source, &program) };
        let findings = lint::scan(&source, &program);
        declared.errors.extend(findings.errors);
        self.loaded.checked.warnings.extend(declared.warnings.into_iter().chain(findings.warnings));
        if !is_imported {
            self.loaded.checked.meta = declared.meta;
            self.loaded.args_schema = declared.args_schema;
        }
        if !declared.errors.is_empty() {
            return Err(declared.errors);
        }
        if let Some(keyword) = declared.export {
            code.remove(keyword);
        }
        if self.role == Role::Checked {
            calls::find(&source, &program, &mut self.loaded.calls);
        }

        let (constants, mut exported) = self.link(&source, imports_of(&source, &program, is_imported), &mut code)?;
        let mut suffix = String::new();
        if is_imported {
            let mut values = exported.clone();
            for (name, variable) in exports::take(&source, &program, &mut code).map_err(|error| vec![error])? {
                exported.insert(name.clone(), format!("$wfx[{}][{}]", self.files.len(), quoted(&name)));
                values.insert(name, variable);
            }
            let fields: Vec<_> = values.iter().map(|(name, value)| format!("[{}]: {value}", quoted(name))).collect();
            // Outside an array, an export named `then` would be awaited.
            suffix = format!(";return [{{ __proto__: null, {} }}]", fields.join(", "));
        }
        let primitives = if self.role == Role::Child { ", { agent, args, phase, tool, workflow }" } else { "" };
        let prefix = format!("(($wfx{primitives}) => async function () {{ {constants}");
        let name = source.remember(prefix.len());
        match engine::evaluate(self.ctx, &name, [&prefix, &code.into_string(), "\n", &suffix, "})"].concat()) {
            Ok(function) => self.loaded.functions.push(function),
            Err(_) => return Err(explain_compile_error(self.ctx, &source, &program)),
        }
        self.files.push((source.file.clone(), exported));
        Ok(())
    }

    /// Loads what a file imports. Returns the declarations that take the imports' place, and the exports that it passes on.
    fn link(
        &mut self,
        source: &Source,
        imports: Vec<Import>,
        code: &mut Code,
    ) -> Result<(String, Exports), Vec<Diagnostic>> {
        let mut constants = String::new();
        let mut passed_on = Exports::new();
        let mut starred: Vec<(String, String)> = Vec::new();
        for Import { statement, file, at, bindings, is_passed_on } in imports {
            code.remove(statement);
            let index = self.import(source, at, file.map_err(|error| vec![error])?)?;
            let (file, exports) = &self.files[index];
            for binding in bindings {
                let (name, value) = match binding {
                    Binding::Named { exported, at, name } => match exports.get(&exported) {
                        Some(value) => (name, value.clone()),
                        None => return Err(vec![not_exported(source, at, &exported, file, exports)]),
                    },
                    Binding::Namespace { name } => (name, format!("$wfx[{index}]")),
                    Binding::All => {
                        starred.extend(exports.clone());
                        continue;
                    }
                };
                if is_passed_on {
                    passed_on.insert(name, value);
                } else {
                    constants += &format!("const {name} = {value}; ");
                }
            }
        }
        for (name, value) in &starred {
            // As in Node, `export *` leaves out the default, and a name that two files give different meanings.
            let is_ambiguous = starred.iter().any(|other| other.0 == *name && other.1 != *value);
            if name != "default" && !is_ambiguous && !passed_on.contains_key(name) {
                passed_on.insert(name.clone(), value.clone());
            }
        }
        Ok((constants, passed_on))
    }

    /// Loads a file unless that is done, and returns its place in `files`.
    fn import(&mut self, importer: &Source, at: u32, file: String) -> Result<usize, Vec<Diagnostic>> {
        if let Some(index) = self.files.iter().position(|(loaded, _)| *loaded == file) {
            return Ok(index);
        }
        if let Some(first) = self.importers.iter().position(|importer| *importer == file) {
            let message =
                format!("files import each other in a circle: {}, {file}", self.importers[first..].join(", "));
            return Err(vec![importer.diagnostic(at, message, Some("move what they share into another file"))]);
        }
        let Some(index) = self.provided.iter().position(|(provided, _)| *provided == file) else {
            return Err(vec![importer.diagnostic(at, format!("{file} was not given with the script"), None)]);
        };
        let (file, text) = self.provided.swap_remove(index);
        self.importers.push(file.clone());
        self.load_file(Source::new(file, text), true)?;
        self.importers.pop();
        Ok(self.files.len() - 1)
    }
}

fn not_exported(source: &Source, at: u32, name: &str, file: &str, exports: &Exports) -> Diagnostic {
    let names: Vec<_> = exports.keys().map(String::as_str).take(20).collect();
    let mut help =
        if names.is_empty() { "it exports no value".into() } else { format!("it exports {}", names.join(", ")) };
    if source.is_typescript() {
        help += "; for a type, write `import type`";
    }
    source.diagnostic(at, format!("{file} does not export `{name}`"), Some(&help))
}

/// The parser leaves some errors, such as a name declared twice, to a slower pass that words them better than QuickJS.
fn explain_compile_error<'a>(ctx: &Ctx, source: &Source, program: &'a Program<'a>) -> Vec<Diagnostic> {
    let compile_error = engine::describe_exception(ctx);
    let errors =
        syntax_errors(source, &SemanticBuilder::new().with_check_syntax_error(true).build(program).diagnostics);
    if errors.is_empty() { vec![compile_error] } else { errors }
}
