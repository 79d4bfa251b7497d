//! Files that hold a setting or a secret. No message quotes their content.

use std::path::Path;

/// A file's text, without the byte order mark that Windows editors add.
pub fn read_text(path: &Path) -> Result<String, String> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').into()),
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            Err(format!("{} is not UTF-8 text: save it as UTF-8", path.display()))
        }
        Err(error) => Err(format!("Cannot read {}: {error}", path.display())),
    }
}

/// A file's text, without its final line break.
pub fn read_secret(path: &Path) -> Result<String, String> {
    match read_text(path)?.trim_end_matches(['\r', '\n']) {
        "" => Err(format!("{} is empty", path.display())),
        secret => Ok(secret.into()),
    }
}
