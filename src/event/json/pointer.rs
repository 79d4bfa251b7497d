//! JSON Pointers, merged into a tree that one walk follows.

use std::fmt;

/// The unescaped steps of a JSON Pointer (RFC 6901).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pointer(Vec<String>);

/// In an excluded pointer, stands for every element of an array.
const EVERY: &str = "*";

impl Pointer {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let steps = text.strip_prefix('/').ok_or("a JSON Pointer starts with /")?;
        if steps.split('~').skip(1).any(|escaped| !escaped.starts_with(['0', '1'])) {
            return Err("a JSON Pointer writes ~ as ~0, and a / within a name as ~1");
        }
        Ok(Self(steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()))
    }

    /// Whether this points at the whole document.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn child(&self, step: &str) -> Self {
        Self(self.0.iter().cloned().chain([step.into()]).collect())
    }

    /// This excluded pointer as seen from `base`, unless it lies elsewhere. It is the root if it
    /// takes in all of `base`.
    pub fn seen_from(&self, base: &Self) -> Option<Self> {
        let covers =
            |(step, base): (&String, &String)| step == base || step == EVERY && index(base).is_some();
        let on_the_way = self.0.iter().zip(&base.0).all(covers);
        on_the_way.then(|| Self(self.0.iter().skip(base.0.len()).cloned().collect()))
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|step| write!(formatter, "/{}", step.replace('~', "~0").replace('/', "~1")))
    }
}

fn index(step: &str) -> Option<usize> {
    step.parse().ok().filter(|index: &usize| index.to_string() == step)
}

/// What to do at one value of a document, and below it.
#[derive(Clone, Debug, Default)]
pub struct PointerTree {
    /// Where to report this value's byte range.
    pub(super) slot: Option<usize>,
    pub(super) slots_below: Vec<usize>,
    pub(super) excluded: bool,
    members: Vec<(Box<[u8]>, PointerTree)>,
    elements: Vec<(usize, PointerTree)>,
    other_elements: Option<Box<PointerTree>>,
}

/// The steps that remain of a pointer, and its slot. An excluded pointer has none.
type Path<'a> = (&'a [String], Option<usize>);

impl PointerTree {
    /// Each of `wanted`, which are distinct, is reported in the slot of its index.
    pub fn new(wanted: &[Pointer], excluded: &[Pointer]) -> Self {
        let wanted = wanted.iter().enumerate().map(|(slot, pointer)| (&pointer.0[..], Some(slot)));
        Self::of(&wanted.chain(excluded.iter().map(|pointer| (&pointer.0[..], None))).collect::<Vec<_>>())
    }

    fn of(paths: &[Path]) -> Self {
        let mut tree = Self::default();
        let below = |name: Option<&String>, every: bool| {
            let follow = |&(steps, slot): &Path<'_>| {
                steps
                    .first()
                    .is_some_and(|step| Some(step) == name || every && slot.is_none() && step == EVERY)
            };
            let paths = paths.iter().filter(|path| follow(path));
            Self::of(&paths.map(|&(steps, slot)| (&steps[1..], slot)).collect::<Vec<_>>())
        };
        for &(steps, slot) in paths {
            let Some(step) = steps.first() else {
                tree.slot = tree.slot.or(slot);
                tree.excluded |= slot.is_none();
                continue;
            };
            tree.slots_below.extend(slot);
            if tree.member(step.as_bytes()).is_none() {
                tree.members.push((step.as_bytes().into(), below(Some(step), false)));
                tree.elements.extend(index(step).map(|index| (index, below(Some(step), true))));
            }
            if step == EVERY && slot.is_none() {
                tree.other_elements = Some(Box::new(below(None, true)));
            }
        }
        tree
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    #[inline]
    pub(super) fn member(&self, name: &[u8]) -> Option<&Self> {
        self.members.iter().find(|(known, _)| **known == *name).map(|(_, tree)| tree)
    }

    #[inline]
    pub(super) fn element(&self, index: usize) -> Option<&Self> {
        let own = self.elements.iter().find(|(known, _)| *known == index);
        own.map(|(_, tree)| tree).or(self.other_elements.as_deref())
    }
}
