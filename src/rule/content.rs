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
        match &part.location {
            Location::Whole(Root::Data | Root::Value) => {}
            Location::Alternatives(parts) => write_chosen(parts, parsed, out)?,
            _ => write(part, parsed, out)?,
        }
    }
    Ok(out.sha256())
}

/// The hash of what one selector finds, unless that is nothing or null. It overwrites `out`.
pub fn hash_of(part: &Part, parsed: &Parsed, out: &mut Canonical) -> Result<Option<[u8; 32]>, Invalid> {
    let Some(found) = parsed.choose(part.alternatives()) else { return Ok(None) };
    out.rewind(0);
    write(found, parsed, out)?;
    Ok(Some(out.sha256()))
}

/// Here an empty text is a value like any other, since clearing a field is a change.
fn write_chosen(alternatives: &[Part], parsed: &Parsed, out: &mut Canonical) -> Result<(), Invalid> {
    let Some(index) = alternatives.iter().position(|part| parsed.holds(part, |_| true)) else {
        // Each says for itself whether it is absent, null or unreadable.
        return alternatives.iter().try_for_each(|part| write(part, parsed, out));
    };
    let chosen = &alternatives[index];
    // A change in an unreadable alternative would be lost, unless the chosen one includes it.
    for passed in alternatives[..index].iter().filter(|passed| !encloses(chosen, passed)) {
        check_readable(passed, parsed)?;
        if !matches!(chosen.location, Location::Whole(Root::Data | Root::Value)) {
            parsed.check_envelope(passed)?;
        }
    }
    write(chosen, parsed, out)
}

/// Whether `inner` is a pointer into what `outer` selects.
fn encloses(outer: &Part, inner: &Part) -> bool {
    inner
        .selector
        .strip_prefix(&outer.selector)
        .is_some_and(|rest| rest.starts_with('/') || rest.starts_with(":/"))
}

/// Counting an unreadable value as absent would make all such records alike, and so lose them.
fn check_readable(part: &Part, parsed: &Parsed) -> Result<(), Invalid> {
    parsed.unreadable(part, || format!("Cannot read {}", part.title())).map_or(Ok(()), Err)
}

#[inline(always)]
fn write(part: &Part, parsed: &Parsed, out: &mut Canonical) -> Result<(), Invalid> {
    if let Location::Whole(root) | Location::Slot(root, _) = part.location {
        return write_from_payload(part, root, parsed, out);
    }
    // An extension is `10` in an envelope and text in a header, so scalars count as text.
    match parsed.get(&part.location).map(|field| field.text().ok_or(field)) {
        Some(Ok(text)) => out.text(&text),
        Some(Err(field)) => out.value(field.bytes(), None),
        None => out.mark(Mark::Absent),
    }
    Ok(())
}

fn write_from_payload(part: &Part, root: Root, parsed: &Parsed, out: &mut Canonical) -> Result<(), Invalid> {
    let payload = parsed.payload(root);
    if payload.write(part.location.slot(), &part.excluded, out) {
        return Ok(());
    }
    check_readable(part, parsed)?;
    if root == Root::Data && payload.is_absent() {
        parsed.write_reference(out);
    } else {
        out.mark(Mark::Absent);
    }
    Ok(())
}
