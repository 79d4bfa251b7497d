//! Looks at sixteen bytes at once. Results are masks with one bit for each byte, the first lowest.

use wide::u8x16;

pub const WIDTH: usize = 16;

#[derive(Clone, Copy)]
pub struct ByteWindow(u8x16);

impl ByteWindow {
    /// The bytes from `at`, with zeros past the end.
    #[inline(always)]
    pub fn at(bytes: &[u8], at: usize) -> Self {
        match bytes.get(at..).and_then(<[u8]>::first_chunk) {
            Some(chunk) => Self::of(chunk),
            None => Self::of(&padded_end(bytes, at).to_le_bytes()),
        }
    }

    #[inline(always)]
    pub fn of(chunk: &[u8; WIDTH]) -> Self {
        Self(u8x16::from_array(*chunk))
    }

    #[inline(always)]
    pub fn bytes(self) -> [u8; WIDTH] {
        self.0.to_array()
    }

    /// The first `length` bytes as a number.
    #[inline(always)]
    pub fn start(self, length: usize) -> u128 {
        const ONES_THEN_ZEROS: &[u8] = [[0xff; WIDTH], [0; WIDTH]].as_flattened();
        u128::from_le_bytes((self.0 & Self::at(ONES_THEN_ZEROS, WIDTH - length.min(WIDTH)).0).to_array())
    }

    #[inline(always)]
    pub fn equal(self, byte: u8) -> u32 {
        self.0.simd_eq(u8x16::splat(byte)).to_bitmask()
    }

    #[inline(always)]
    pub fn digits(self) -> u32 {
        at_most(self.0 - u8x16::splat(b'0'), 9).to_bitmask()
    }

    /// Backslashes and control characters.
    #[inline(always)]
    pub fn awkward(self) -> u32 {
        (self.0.simd_eq(u8x16::splat(b'\\')) | at_most(self.0, 0x1f)).to_bitmask()
    }
}

#[inline(always)]
fn at_most(bytes: u8x16, limit: u8) -> u8x16 {
    bytes.min(u8x16::splat(limit)).simd_eq(bytes)
}

#[inline(never)]
fn padded_end(bytes: &[u8], at: usize) -> u128 {
    let rest = bytes.get(at..).unwrap_or_default();
    match bytes.last_chunk() {
        Some(last) if !rest.is_empty() => u128::from_le_bytes(*last) >> (8 * (WIDTH - rest.len())),
        _ => rest.iter().rfold(0, |word, &byte| word << 8 | u128::from(byte)),
    }
}
