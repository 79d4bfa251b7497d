//! A Kafka record as borrowed bytes, and its packed form.
//!
//! The packed form is stored in the reroute topic, so changing it needs a new format version there.

/// Stands for a null key, value or header value in place of a length.
const NULL: u32 = u32::MAX;
/// Leads a stand-in's headers. It reads as a null name, which no record in Kafka can have.
const STAND_IN: [u8; 4] = NULL.to_le_bytes();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
    /// Milliseconds since 1970, or -1 when the record has none.
    pub timestamp_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordHeader<'a> {
    pub name: &'a [u8],
    pub value: Option<&'a [u8]>,
}

/// A record's headers in their order, with repeats and nulls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headers<'a>(&'a [u8]);

/// Builds [`Headers`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeadersBuf(Vec<u8>);

impl<'a> Record<'a> {
    /// A buffer that has held a larger one is freed, since several such would outgrow the gate's bound.
    pub const LARGE_BYTES: usize = 2 << 20;

    /// At least what the record takes in a Kafka batch, apart from a fixed overhead.
    pub fn size(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.0.len()
    }

    /// Its size, or that of the record that it stands in for.
    #[inline]
    pub fn full_size(&self) -> u64 {
        self.headers.stand_in_for().unwrap_or(self.size() as u64)
    }

    #[inline]
    pub fn pack(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.timestamp_ms.to_le_bytes());
        pack_field(self.key, out);
        pack_field(Some(self.headers.0), out);
        pack_field(self.value, out);
    }

    /// Takes one packed record off the front of `bytes`.
    #[inline]
    pub fn unpack(bytes: &mut &'a [u8]) -> Option<Self> {
        let (timestamp, rest) = bytes.split_first_chunk()?;
        *bytes = rest;
        let key = unpack_field(bytes)?;
        let headers = Headers(unpack_field(bytes)??);
        let value = unpack_field(bytes)?;
        Some(Self { key, value, headers, timestamp_ms: i64::from_le_bytes(*timestamp) })
    }
}

impl<'a> Headers<'a> {
    /// The most that an input record may have. librdkafka reads twice as many, so its users can read
    /// the output and the dead letters.
    pub const MAX_COUNT: usize = 50_000;
    /// The one header that stands in for more than that.
    pub const TOO_MANY: &'static [u8] = b"dedup-gate.too-many-headers";
    /// Comes first where a record was too large to hold or to keep. Its value is the record's size.
    pub const TRUNCATED: &'static str = "dedup-gate.truncated";
    /// How many the gate adds after a kept record's own.
    pub const EXPLAINING: usize = 6;
    /// What [`Record::size`] counts for each, besides its name and value.
    pub const OVERHEAD_BYTES: usize = 8;

    /// The size of the record that was passed over, if these are its stand-in's.
    #[inline]
    pub fn stand_in_for(self) -> Option<u64> {
        let first = Self(self.0.strip_prefix(&STAND_IN)?).next()?;
        str::from_utf8(first.value?).ok()?.parse().ok()
    }

    #[inline]
    pub fn were_too_many(mut self) -> bool {
        self.next().is_some_and(|header| header.name == Self::TOO_MANY)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value of the last header of this name, whatever its case. A null one is absent.
    pub fn get(self, name: &str) -> Option<&'a [u8]> {
        self.filter(|header| header.name.eq_ignore_ascii_case(name.as_bytes())).last()?.value
    }

    pub fn to_buf(self) -> HeadersBuf {
        HeadersBuf(self.0.to_vec())
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = RecordHeader<'a>;

    #[inline]
    fn next(&mut self) -> Option<RecordHeader<'a>> {
        let name = unpack_field(&mut self.0)?.or_else(|| unpack_field(&mut self.0)?)?;
        Some(RecordHeader { name, value: unpack_field(&mut self.0)? })
    }
}

impl HeadersBuf {
    /// For a record of `size` that was passed over. Its stand-in has no key and no value.
    pub fn stand_in(size: u64, last: Headers) -> Self {
        let mut headers = Self(STAND_IN.into());
        headers.push(Headers::TRUNCATED.as_bytes(), Some(size.to_string().as_bytes()));
        headers.0.extend_from_slice(last.0);
        headers
    }

    #[inline]
    pub fn push(&mut self, name: &[u8], value: Option<&[u8]>) {
        pack_field(Some(name), &mut self.0);
        pack_field(value, &mut self.0);
    }

    pub fn clear(&mut self) {
        if self.0.len() > Record::LARGE_BYTES {
            *self = Self::default();
        }
        self.0.clear();
    }

    pub fn as_headers(&self) -> Headers<'_> {
        Headers(&self.0)
    }
}

#[inline]
fn pack_field(field: Option<&[u8]>, out: &mut Vec<u8>) {
    // Kafka's own lengths are 32 bits and signed, so the cast loses nothing.
    out.extend_from_slice(&field.map_or(NULL, |bytes| bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(field.unwrap_or_default());
}

/// The outer `None` means that the bytes end too early.
#[inline]
fn unpack_field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let (length, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    match u32::from_le_bytes(*length) {
        NULL => Some(None),
        length => bytes.split_off(..length as usize).map(Some),
    }
}
