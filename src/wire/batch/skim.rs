//! Skips a record that is too large to hold, and keeps only its size and its last headers.

use std::io::{self, BufRead, Take};

use super::decoder::{RecordFields, malformed, read_number};
use super::{HEADER_OVERHEAD_BYTES, HeaderBuffer, RecordLimits};

/// A longer header is not kept.
const MOST_KEPT_BYTES: u64 = 64 << 10;

#[cold]
pub(super) fn skim(
    mut record: Take<impl BufRead>,
    limits: &RecordLimits,
    headers: &mut impl HeaderBuffer,
) -> io::Result<RecordFields<'static>> {
    let record = &mut record;
    let attribute_bytes = 1;
    pass(record, attribute_bytes, drop_bytes)?;
    let (timestamp_delta, offset_delta) = (read_number(record)?, read_number(record)?);
    let mut size = skip_field(record)?.unwrap_or(0) + skip_field(record)?.unwrap_or(0);
    let count = usize::try_from(read_number(record)?).map_err(|_| malformed())?;
    headers.clear();
    let (mut name, mut value) = (Vec::new(), Vec::new());
    for left in (0..count).rev() {
        let most = if left < limits.kept_headers { MOST_KEPT_BYTES } else { 0 };
        let name_length = read_field(record, most, &mut name)?.ok_or_else(malformed)?;
        let value_length = read_field(record, most, &mut value)?;
        let length = name_length + value_length.unwrap_or(0);
        size += HEADER_OVERHEAD_BYTES as u64 + length;
        if length < most {
            headers.push(&name, value_length.map(|_| &*value));
        }
    }
    pass(record, record.limit(), drop_bytes)?;
    Ok(RecordFields { timestamp_delta, offset_delta, skipped_size: Some(size), ..RecordFields::default() })
}

fn skip_field(record: &mut impl BufRead) -> io::Result<Option<u64>> {
    read_field(record, 0, &mut Vec::new())
}

/// Returns its length, unless it is null. `kept` has its bytes if they are fewer than `most`.
#[inline]
fn read_field(record: &mut impl BufRead, most: u64, kept: &mut Vec<u8>) -> io::Result<Option<u64>> {
    let Ok(length) = u64::try_from(read_number(record)?) else { return Ok(None) };
    kept.clear();
    pass(record, length, |bytes| kept.extend_from_slice(if length < most { bytes } else { &[] }))?;
    Ok(Some(length))
}

#[inline]
fn pass(record: &mut impl BufRead, mut length: u64, mut see: impl FnMut(&[u8])) -> io::Result<()> {
    while length > 0 {
        let bytes = record.fill_buf()?;
        let count = length.min(bytes.len() as u64) as usize;
        if count == 0 {
            return Err(malformed());
        }
        see(&bytes[..count]);
        record.consume(count);
        length -= count as u64;
    }
    Ok(())
}

fn drop_bytes(_: &[u8]) {}
