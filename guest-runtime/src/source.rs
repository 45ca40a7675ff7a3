//! Keeps the text of the scripts that are loaded, and turns byte offsets into lines and columns.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::Diagnostic;
use crate::host::Position;

/// How many characters an excerpt keeps on each side of the column.
const EXCERPT: usize = 80;

thread_local! {
    static LOADED: RefCell<BTreeMap<String, Rc<Source>>> = const { RefCell::new(BTreeMap::new()) };
}

pub struct Source {
    pub file: String,
    pub text: String,
    /// How many bytes the engine was given before the text.
    prefix: usize,
    line_starts: OnceCell<Vec<usize>>,
}

impl Source {
    /// Remembers a script, without its byte order mark and with `\n` for each line ending.
    pub fn add(file: String, mut text: String, prefix: usize) -> Rc<Self> {
        if text.starts_with('\u{FEFF}') {
            text.remove(0);
        }
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        let source = Rc::new(Self { file: file.clone(), text, prefix, line_starts: OnceCell::new() });
        // The script of a JSON workflow is generated, so its lines are not those of the file that it is named for.
        if !file.to_ascii_lowercase().ends_with(".json") {
            LOADED.with_borrow_mut(|loaded| loaded.insert(file, source.clone()));
        }
        source
    }

    pub fn diagnostic(&self, offset: u32, message: impl Into<String>, help: Option<&str>) -> Diagnostic {
        Diagnostic {
            message: message.into(),
            position: Some(self.position(offset as usize)),
            help: help.map(Into::into),
        }
    }

    fn line_starts(&self) -> &[usize] {
        let after_breaks = self.text.match_indices('\n').map(|(at, _)| at + 1);
        self.line_starts.get_or_init(|| [0].into_iter().chain(after_breaks).collect())
    }

    fn position(&self, offset: usize) -> Position {
        // The end of the file is shown on its last line of text.
        let offset = self.text.floor_char_boundary(offset.min(self.text.trim_end().len()));
        let line = self.line_starts().partition_point(|&start| start <= offset);
        let before = &self.text[self.line_starts()[line - 1]..offset];
        let column = before.chars().count();
        let shown = before.char_indices().rev().take(EXCERPT).last().map_or("", |(at, _)| &before[at..]);
        let after = self.text[offset..].chars().take_while(|&c| c != '\n').take(EXCERPT);
        Position {
            file: self.file.clone(),
            line: line as u32,
            column: column as u32 + 1,
            excerpt: shown.chars().chain(after).collect(),
            offset: column.min(EXCERPT) as u32,
        }
    }
}

/// A place as the engine reports it: a loaded file, and an offset from 1 in the code that was compiled for it.
pub struct Site(Rc<Source>, usize);

impl Site {
    pub fn new(file: &str, offset: usize) -> Option<Self> {
        let source = LOADED.with_borrow(|loaded| loaded.get(file).cloned())?;
        let offset = source.text.floor_char_boundary(offset.checked_sub(1)?.saturating_sub(source.prefix));
        Some(Self(source, offset))
    }

    pub fn position(&self) -> Position {
        self.0.position(self.1)
    }

    /// The name that is here, with the `object.` or `object?.` parts that lead up to it.
    pub fn dotted_name(&self) -> &str {
        let (before, after) = self.0.text.split_at(self.1);
        let in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
        let mut head = before;
        while let Some(object) = head.strip_suffix('.').filter(|object| !object.ends_with('.')) {
            head = object.trim_end_matches('?').trim_end_matches(in_name);
        }
        let name = &self.0.text[head.len()..self.0.text.len() - after.trim_start_matches(in_name).len()];
        name.trim_start_matches(['?', '.'])
    }
}

/// The first of `errors`, on one line.
pub fn summary(errors: &[Diagnostic]) -> String {
    match &errors[0] {
        Diagnostic { message, position: Some(at), .. } => format!("{}:{}:{}: {message}", at.file, at.line, at.column),
        Diagnostic { message, .. } => message.clone(),
    }
}
