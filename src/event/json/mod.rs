//! Reads JSON in one pass and without a tree.
//!
//! A general parser does not fit: numbers must stay exact whatever their size, text cut in the
//! middle of a surrogate pair must be accepted, and this is where most of an event's time goes.
//! Functions take the whole text and a position, and return the position after what they read.

mod canonical;
mod members;
pub mod number;
mod pointer;
pub mod string;
mod syntax;
mod walk;
mod window;

pub use canonical::{Canonical, Mark};
pub use pointer::{Pointer, PointerTree};
pub use syntax::{
    Error, MAX_DEPTH, each_element, each_member, expect_end, starts_like_container, token, without_bom,
};
pub use walk::{FoundJson, Walk, skip};
