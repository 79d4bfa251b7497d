//! A setting as the user wrote it, before it has a type.

use std::fmt;
use std::path::PathBuf;

/// It has no `Debug`, since any value may be a secret.
pub struct Given {
    pub key: String,
    pub value: Raw,
    pub source: Source,
}

/// Numbers stay text until a setting asks for one, so that the password `007` stays as it is.
pub enum Raw {
    Text(String),
    List(Vec<String>),
}

#[derive(Clone, Debug)]
pub enum Source {
    File {
        path: PathBuf,
        line: usize,
    },
    Variable(String),
    Flag(&'static str),
    /// The value is the content of a file of its own, and so is taken for a secret.
    SecretFile(PathBuf),
}

impl Given {
    pub fn text(key: impl Into<String>, value: impl Into<String>, source: Source) -> Self {
        Self { key: key.into(), value: Raw::Text(value.into()), source }
    }
}

impl Raw {
    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) => Ok(text),
            Self::List(_) => Err("expected one value, not a list".into()),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File { path, line } => write!(f, "{}, line {line}", path.display()),
            Self::Variable(name) => f.write_str(name),
            Self::Flag(name) => f.write_str(name),
            Self::SecretFile(path) => path.display().fmt(f),
        }
    }
}
