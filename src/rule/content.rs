//! A record's content hash.

use super::parsed::Parsed;
use super::plan::{Location, Part, Plan};
use super::selector::Root;
use crate::event::Invalid;
use crate::event::json::{Canonical, Mark};

/// `out` holds what [`Parsed::read`] left there.
#[inline]
pub fn hash(plan: &Plan, parsed: &Parsed, out: &mut Canonical) -> Result<[u8; 32], Invalid> {
    for part in &plan.content {
        if plan.content_required && parsed.require(part)?.is_empty() {
            return Err(parsed.missing(part));
        }
        match part.location {
            Location::Whole(_) => {}
            Location::Slot(root, slot) => write_pointed(part, root, slot, parsed, out)?,
            // An extension is `10` in an envelope and text in a header, so scalars count as text.
            _ => match parsed.get(&part.location).map(|field| field.text().ok_or(field)) {
                Some(Ok(text)) => out.text(&text),
                Some(Err(field)) => out.value(field.bytes(), None),
                None => out.mark(Mark::Absent),
            },
        }
    }
    Ok(out.sha256())
}

fn write_pointed(
    part: &Part,
    root: Root,
    slot: usize,
    parsed: &Parsed,
    out: &mut Canonical,
) -> Result<(), Invalid> {
    let payload = parsed.payload(root);
    match payload.at(slot) {
        Some(field) => out.value(field.bytes(), Some(&part.excluded)),
        // Counting this as absent would make all such records alike, and so lose them.
        None if payload.is_opaque() => {
            let message = format!("Cannot read {}: the {} is not valid JSON", part.title(), root.name());
            return Err(Invalid::new("not-json", message));
        }
        None if root == Root::Data && payload.whole().is_none() => parsed.write_reference(out),
        None => out.mark(Mark::Absent),
    }
    Ok(())
}
