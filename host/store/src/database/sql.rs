//! What both databases are given: values and migrations.

use wfx_core::RunId;

use crate::Error;

/// Each brings the schema from one version to the next.
const MIGRATIONS: [&str; 2] = [include_str!("schema-1.sql"), include_str!("schema-2.sql")];

/// A parameter or a column.
#[derive(Clone, Debug)]
pub(crate) enum Cell {
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

/// A statement that deletes rows of one tenant, and returns the size of each.
pub(super) struct Deletion {
    pub sql: &'static str,
    /// The statement's one parameter.
    pub key: String,
    pub tenant: String,
    pub server: String,
}

pub(super) fn only_reads(sql: &str) -> bool {
    sql.starts_with("SELECT")
}

/// The migrations that a database at `version` has yet to have, as one script.
pub(super) fn migration(version: i64) -> Result<String, Error> {
    let newer =
        || Error::Database(format!("its schema is version {version}, which is newer than this wfx; upgrade wfx"));
    let steps = MIGRATIONS.get(version as usize..).ok_or_else(newer)?.iter().zip(version + 1..);
    Ok(steps.map(|(sql, version)| format!("{sql}\nINSERT INTO migrations VALUES ({version});\n")).collect())
}

impl Cell {
    pub(super) fn int(&self) -> i64 {
        if let Self::Int(n) = self { *n } else { 0 }
    }

    pub(super) fn text(self) -> Option<String> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn bytes(self) -> Option<Vec<u8>> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub(super) fn id(self) -> Option<RunId> {
        self.text()?.try_into().ok()
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&RunId> for Cell {
    fn from(id: &RunId) -> Self {
        id.as_str().into()
    }
}

impl From<i64> for Cell {
    fn from(n: i64) -> Self {
        Self::Int(n)
    }
}
