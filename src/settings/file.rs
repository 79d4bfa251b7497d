//! Settings written in TOML.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::given::{Given, Raw, Source};
use super::keys::is_secret;
use crate::wire::secret_file::read_text;

pub fn read(path: &Path) -> Result<Vec<Given>, String> {
    let text = read_text(path)?;
    let source_at = |offset: usize| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Source::File { path: path.into(), line }
    };
    // The parser's own report quotes the line, which may hold a password.
    let table = DeTable::parse(&text).map_err(|error| {
        let source = source_at(error.span().map_or(0, |span| span.start));
        format!("Invalid TOML ({source}): {}", error.message())
    })?;
    let mut document = Document { text: &text, source_at: &source_at, found: Vec::new() };
    for (key, value) in table.get_ref() {
        document.flatten(key.get_ref(), value)?;
    }
    Ok(document.found)
}

/// `text` as one TOML value, or as a bare string if it is none.
pub fn value_or_bare(key: &str, text: &str, source: Source) -> Result<Vec<Given>, String> {
    match DeValue::parse(text) {
        Ok(value) if text.starts_with(['"', '\'', '[', '{']) => {
            let mut document = Document { text, source_at: &|_| source.clone(), found: Vec::new() };
            document.flatten(key, &value)?;
            Ok(document.found)
        }
        _ => Ok(vec![Given::text(key, text, source)]),
    }
}

struct Document<'a> {
    text: &'a str,
    source_at: &'a dyn Fn(usize) -> Source,
    found: Vec<Given>,
}

impl Document<'_> {
    /// Joins nested keys with dots, so that `sasl.username` means the same with and without quotes.
    fn flatten(&mut self, key: &str, value: &Spanned<DeValue>) -> Result<(), String> {
        if let DeValue::Table(table) = value.get_ref() {
            return table.iter().try_for_each(|(name, value)| self.flatten(&format!("{key}.{name}"), value));
        }
        let source = (self.source_at)(value.span().start);
        let raw = match value.get_ref() {
            DeValue::Array(items) => {
                items.iter().map(|item| self.scalar(key, item)).collect::<Option<_>>().map(Raw::List)
            }
            _ => self.scalar(key, value).map(Raw::Text),
        };
        let value = raw.ok_or_else(|| format!("`{key}` ({source}): a list may hold only strings"))?;
        self.found.push(Given { key: key.into(), value, source });
        Ok(())
    }

    fn scalar(&self, key: &str, value: &Spanned<DeValue>) -> Option<String> {
        let written = self.text.get(value.span());
        match value.get_ref() {
            DeValue::Array(_) | DeValue::Table(_) => None,
            DeValue::String(text) => Some(text.to_string()),
            DeValue::Integer(_) if !is_secret(key) => Some(written?.replace('_', "")),
            _ => written.map(Into::into),
        }
    }
}
