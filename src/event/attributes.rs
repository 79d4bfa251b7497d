//! A CloudEvent's attributes, by name.

use super::Field;

/// The attributes that reading an event, or the default rule, always needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    SpecVersion,
    Type,
    Subject,
    Time,
    DataContentType,
    DataContentEncoding,
    DataRef,
}

impl Known {
    const COUNT: usize = Self::DataRef as usize + 1;

    #[inline(always)]
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        // Comparing whole slices is a word or two for each name, where a `match` tests each byte.
        let is = |wanted: &[u8], known| (name == wanted).then_some(known);
        match name.len() {
            4 => is(b"type", Self::Type).or(is(b"time", Self::Time)),
            7 => is(b"subject", Self::Subject).or(is(b"dataref", Self::DataRef)),
            11 => is(b"specversion", Self::SpecVersion),
            15 => is(b"datacontenttype", Self::DataContentType),
            19 => is(b"datacontentencoding", Self::DataContentEncoding),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn named_in_any_case(name: &[u8]) -> Option<Self> {
        Self::named(name).or_else(|| {
            name.iter().any(u8::is_ascii_uppercase).then(|| Self::named(&name.to_ascii_lowercase()))?
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    Known(Known),
    /// An index into the query's other names.
    Other(usize),
}

impl Attribute {
    /// Other names ignore case even in an envelope, since they do as headers.
    #[inline(always)]
    pub(super) fn find(known: Option<Known>, name: &[u8], others: &[String]) -> Option<Self> {
        let other = || others.iter().position(|other| other.as_bytes().eq_ignore_ascii_case(name));
        known.map(Self::Known).or_else(|| other().map(Self::Other))
    }
}

#[derive(Debug, Default)]
pub(super) struct Attributes<'a> {
    known: [Option<Field<'a>>; Known::COUNT],
    others: Vec<Option<Field<'a>>>,
}

impl<'a> Attributes<'a> {
    #[inline(always)]
    pub fn set(&mut self, attribute: Attribute, field: Option<Field<'a>>) {
        match attribute {
            Attribute::Known(known) => self.known[known as usize] = field,
            Attribute::Other(index) => {
                self.others.resize(self.others.len().max(index + 1), None);
                self.others[index] = field;
            }
        }
    }

    #[inline(always)]
    pub fn get(&self, attribute: Attribute) -> Option<Field<'a>> {
        match attribute {
            Attribute::Known(known) => self.known(known),
            Attribute::Other(index) => *self.others.get(index)?,
        }
    }

    #[inline(always)]
    pub fn known(&self, known: Known) -> Option<Field<'a>> {
        self.known[known as usize]
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Field<'a>> {
        self.known.iter_mut().chain(&mut self.others).flatten()
    }
}
