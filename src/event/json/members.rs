//! Puts an object's members in a fixed order: by a key made from the name, then by the name.
//! Members of one name all count, and keep their order.

use super::window::ByteWindow;

/// Up to this many members are ranked against each other rather than sorted.
const FEW: usize = 16;

/// Most members move in one copy of this fixed size.
const STRIDE: usize = 48;

/// Where a member lies in the canonical bytes.
#[derive(Clone, Copy, Debug)]
pub struct ObjectMember {
    key: u64,
    start: u32,
    name_length: u32,
    end: u32,
}

impl ObjectMember {
    /// `name` starts with the name.
    #[inline(always)]
    pub fn new(start: usize, name: ByteWindow, name_length: usize) -> Self {
        let head = name.start(name_length);
        let mixed = ((head >> 64) as u64 ^ name_length as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self {
            key: mixed.wrapping_add(head as u64),
            start: start as u32,
            name_length: name_length as u32,
            end: 0,
        }
    }

    #[inline(always)]
    pub fn ending_at(self, end: usize) -> Self {
        Self { end: end as u32, ..self }
    }

    pub fn start(&self) -> usize {
        self.start as usize
    }

    #[inline(always)]
    pub fn name<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start()..][..self.name_length as usize]
    }
}

/// Returns the members' bytes in order. They end `bytes`, which is left with padding after them.
#[inline]
pub fn sort<'a>(members: &mut [ObjectMember], bytes: &mut Vec<u8>, spare: &'a mut Vec<u8>) -> &'a [u8] {
    let length = members.first().map_or(0, |first| bytes.len() - first.start());
    bytes.extend_from_slice(&[0; STRIDE]);
    if spare.len() < length + STRIDE {
        spare.resize(length + STRIDE, 0);
    }
    match rank(members) {
        Some(order) => gather(
            (0..members.len()).map(|rank| &members[(order >> (4 * rank)) as usize % FEW]),
            bytes,
            spare,
        ),
        None => {
            members.sort_unstable_by(|a, b| {
                a.key.cmp(&b.key).then_with(|| (a.name(bytes), a.start).cmp(&(b.name(bytes), b.start)))
            });
            gather(members.iter(), bytes, spare);
        }
    }
    &spare[..length]
}

/// The indexes in order, four bits each, of a few members whose keys differ. Unlike a sort, it has
/// no branch to mispredict.
#[inline(always)]
fn rank(members: &[ObjectMember]) -> Option<u64> {
    if members.len() > FEW {
        return None;
    }
    let (mut order, mut taken) = (0, 0_u32);
    for (index, member) in members.iter().enumerate() {
        let rank = members.iter().filter(|other| other.key < member.key).count();
        order |= (index as u64) << (4 * rank);
        taken |= 1 << rank;
    }
    (taken + 1 == 1 << members.len()).then_some(order)
}

/// Both `bytes` and `out` have [`STRIDE`] bytes to spare.
#[inline(always)]
fn gather<'a>(members: impl Iterator<Item = &'a ObjectMember>, bytes: &[u8], out: &mut [u8]) {
    let mut at = 0;
    for member in members {
        let (from, length) = (&bytes[member.start()..], (member.end - member.start) as usize);
        out[at..at + STRIDE].copy_from_slice(&from[..STRIDE]);
        if length > STRIDE {
            out[at..at + length].copy_from_slice(&from[..length]);
        }
        at += length;
    }
}
