//! JSON Pointers, merged into a tree that one walk follows.

use std::fmt;

/// The unescaped steps of a JSON Pointer (RFC 6901). It may also write a bar as `~|`, since selectors
/// give the bar a meaning.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pointer(Vec<String>);

/// In an excluded pointer, stands for every element of an array.
const EVERY: &str = "*";

impl Pointer {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let steps = text.strip_prefix('/').ok_or("a JSON Pointer starts with /")?;
        if steps.split('~').skip(1).any(|escaped| !escaped.starts_with(['0', '1', '|'])) {
            return Err("a JSON Pointer writes ~ as ~0, and a / within a name as ~1");
        }
        let unescape = |step: &str| step.replace("~1", "/").replace("~|", "|").replace("~0", "~");
        Ok(Self(steps.split('/').map(unescape).collect()))
    }

    /// Whether this points at the whole document.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    fn steps(&self) -> &[String] {
        &self.0
    }

    /// The rest of this pointer, if it starts with `base`.
    pub fn after(&self, base: &Self) -> Option<Self> {
        self.0.strip_prefix(base.steps()).map(|rest| Self(rest.into()))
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
        self.0.iter().try_for_each(|step| {
            write!(formatter, "/{}", step.replace('~', "~0").replace('/', "~1").replace('|', "~|"))
        })
    }
}

fn index(step: &str) -> Option<usize> {
    step.parse().ok().filter(|index: &usize| index.to_string() == step)
}

/// What to do at one value of a document, and below it.
#[derive(Clone, Debug, Default)]
pub struct PointerTree {
    /// Where to report this value's byte range.
    pub(in crate::event) slot: Option<usize>,
    pub(in crate::event) slots_below: Vec<usize>,
    pub(in crate::event) excluded: bool,
    pub(in crate::event) excludes_below: bool,
    members: Vec<(Box<[u8]>, PointerTree)>,
    elements: Vec<(usize, PointerTree)>,
    other_elements: Option<Box<PointerTree>>,
}

/// What to do with the value at the end of a pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PointerGoal {
    Report(usize),
    Exclude,
    /// Nothing. The pointer only marks the strings on its way as JSON.
    Reach,
}

/// The steps that remain of a pointer.
type Path<'a> = (&'a [String], PointerGoal);

impl PointerTree {
    /// Each of `wanted`, which are distinct, is reported in the slot of its index.
    pub fn new(wanted: &[Pointer], excluded: &[Pointer]) -> Self {
        let wanted =
            wanted.iter().enumerate().map(|(slot, pointer)| (pointer.steps(), PointerGoal::Report(slot)));
        Self::excluding(wanted, excluded)
    }

    /// For writing a value without `excluded`. A string that one of `followed` goes into is written as the
    /// JSON that it holds.
    pub fn for_writing(followed: &[Pointer], excluded: &[Pointer]) -> Self {
        Self::excluding(followed.iter().map(|pointer| (pointer.steps(), PointerGoal::Reach)), excluded)
    }

    fn excluding<'a>(paths: impl Iterator<Item = Path<'a>>, excluded: &'a [Pointer]) -> Self {
        let excluded = excluded.iter().map(|pointer| (pointer.steps(), PointerGoal::Exclude));
        Self::of(&paths.chain(excluded).collect::<Vec<_>>())
    }

    fn of(paths: &[Path]) -> Self {
        let mut tree = Self::default();
        let below = |name: Option<&String>, every: bool| {
            let follow = |&(steps, goal): &Path<'_>| {
                steps.first().is_some_and(|step| {
                    Some(step) == name || every && goal == PointerGoal::Exclude && step == EVERY
                })
            };
            let paths = paths.iter().filter(|path| follow(path));
            Self::of(&paths.map(|&(steps, goal)| (&steps[1..], goal)).collect::<Vec<_>>())
        };
        for &(steps, goal) in paths {
            let slot = if let PointerGoal::Report(slot) = goal { Some(slot) } else { None };
            let Some(step) = steps.first() else {
                tree.slot = tree.slot.or(slot);
                tree.excluded |= goal == PointerGoal::Exclude;
                continue;
            };
            tree.slots_below.extend(slot);
            tree.excludes_below |= goal == PointerGoal::Exclude;
            if tree.member(step.as_bytes()).is_none() {
                tree.members.push((step.as_bytes().into(), below(Some(step), false)));
                tree.elements.extend(index(step).map(|index| (index, below(Some(step), true))));
            }
            if step == EVERY && goal == PointerGoal::Exclude {
                tree.other_elements = Some(Box::new(below(None, true)));
            }
        }
        tree
    }

    /// Excludes what any of `trees` does, and reports nothing.
    pub(in crate::event) fn excluding_all(trees: &[&Self]) -> Self {
        let below = |step: &dyn Fn(&Self) -> Option<&Self>| {
            Self::excluding_all(&Vec::from_iter(trees.iter().filter_map(|tree| step(tree))))
        };
        let mut all = Self::default();
        for tree in trees {
            all.excluded |= tree.excluded;
            all.excludes_below |= tree.excludes_below;
            for (name, _) in &tree.members {
                if all.member(name).is_none() {
                    all.members.push((name.clone(), below(&|tree| tree.member(name))));
                }
            }
            for &(index, _) in &tree.elements {
                all.elements.push((index, below(&|tree| tree.element(index))));
            }
            if tree.other_elements.is_some() && all.other_elements.is_none() {
                all.other_elements = Some(below(&|tree| tree.other_elements.as_deref()).into());
            }
        }
        all
    }

    pub(in crate::event) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    #[inline]
    pub(in crate::event) fn member(&self, name: &[u8]) -> Option<&Self> {
        self.members.iter().find(|(known, _)| **known == *name).map(|(_, tree)| tree)
    }

    #[inline]
    pub(in crate::event) fn element(&self, index: usize) -> Option<&Self> {
        let own = self.elements.iter().find(|(known, _)| *known == index);
        own.map(|(_, tree)| tree).or(self.other_elements.as_deref())
    }
}
