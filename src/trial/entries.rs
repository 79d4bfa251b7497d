//! Splits a file into entries: its lines, or the objects of an array or of pretty-printed JSON.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::event::json::without_bom;
use crate::rule::MAX_RECORD_BYTES;

/// Leaves room for a record that is quoted or encoded. The rest of a longer entry is not kept.
pub const MAX_ENTRY_BYTES: usize = 4 * MAX_RECORD_BYTES;

pub struct Entries<R> {
    reader: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    entry: Vec<u8>,
    /// The line that the reader stands on.
    line: u64,
    shape: Shape,
    /// The line of the first array whose elements were taken as entries.
    pub first_array: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Unknown,
    Lines,
    Array,
}

impl<R: Read> Entries<R> {
    pub fn new(source: R) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        Self {
            reader: BufReader::with_capacity(128 << 10, text),
            entry: Vec::new(),
            line: 1,
            shape: Shape::Unknown,
            first_array: None,
        }
    }

    /// Whether the next entry may have to be waited for.
    pub fn is_dry(&self) -> bool {
        let end = if self.shape == Shape::Array { b'}' } else { b'\n' };
        memchr::memchr(end, self.reader.buffer().trim_ascii_start()).is_none()
    }

    /// The next entry, and the line where it starts.
    pub fn next_entry(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        self.entry.clear();
        let line = loop {
            let Some(first) = self.skip_space()? else { return Ok(None) };
            let line = self.line;
            match (self.shape, first) {
                (Shape::Unknown, b'[') => self.open_array()?,
                (Shape::Array, b',') => self.reader.consume(1),
                (Shape::Array, b']') => {
                    self.reader.consume(1);
                    self.shape = Shape::Unknown;
                }
                (Shape::Array, _) => self.read_value(Nesting::default())?,
                _ => self.read_line()?,
            }
            if !without_bom(&self.entry).trim_ascii().is_empty() {
                break line;
            }
        };
        Ok(Some((line, without_bom(&self.entry).trim_ascii())))
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.reader.fill_buf()?.first().copied())
    }

    fn skip_space(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.peek()? {
                Some(byte) if byte.is_ascii_whitespace() => self.line += u64::from(byte == b'\n'),
                other => return Ok(other),
            }
            self.reader.consume(1);
        }
    }

    /// A first line such as `[INFO] started` opens no array.
    fn open_array(&mut self) -> io::Result<()> {
        let line = self.line;
        self.reader.consume(1);
        if matches!(self.skip_space()?, Some(b'{' | b']')) {
            self.first_array.get_or_insert(line);
            self.shape = Shape::Array;
            return Ok(());
        }
        self.entry.push(b'[');
        self.read_line()
    }

    fn read_line(&mut self) -> io::Result<()> {
        self.reader.by_ref().take(MAX_ENTRY_BYTES as u64).read_until(b'\n', &mut self.entry)?;
        // An array may still follow a title or a comment.
        if without_bom(&self.entry).starts_with(b"{") {
            self.shape = Shape::Lines;
        }
        if self.entry.len() >= MAX_ENTRY_BYTES && !self.entry.ends_with(b"\n") {
            self.reader.skip_until(b'\n')?;
        }
        self.line += 1;
        // A line that is merely cut short must not swallow the next, which would start with `{`.
        let left_open = matches!(self.entry.trim_ascii_end(), [b'{'] | [b'{', .., b'{' | b'[' | b',']);
        if left_open && matches!(self.peek()?, Some(b' ' | b'\t' | b'"')) {
            let mut nesting = Nesting::default();
            if !self.entry.iter().any(|&byte| nesting.closes(byte)) {
                self.read_value(nesting)?;
            }
        }
        Ok(())
    }

    /// Reads to the end of a value that may span lines.
    fn read_value(&mut self, mut nesting: Nesting) -> io::Result<()> {
        loop {
            let buffer = self.reader.fill_buf()?;
            let end = buffer.iter().position(|&byte| nesting.closes(byte));
            let taken = &buffer[..end.map_or(buffer.len(), |end| end + 1)];
            self.entry.extend_from_slice(
                &taken[..taken.len().min(MAX_ENTRY_BYTES.saturating_sub(self.entry.len()))],
            );
            self.line += memchr::memchr_iter(b'\n', taken).count() as u64;
            let length = taken.len();
            self.reader.consume(length);
            if end.is_some() || length == 0 {
                return Ok(());
            }
        }
    }
}

/// Follows brackets and strings, and checks nothing else.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Whether the value ends with this byte.
    fn closes(&mut self, byte: u8) -> bool {
        if self.in_string {
            // No string spans lines, so a lost quote spoils only its own.
            self.in_string = byte != b'\n' && (self.escaped || byte != b'"');
            self.escaped = self.in_string && !self.escaped && byte == b'\\';
            return false;
        }
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.depth == 0 && matches!(byte, b'}' | b']' | b',' | b'\n')
    }
}
