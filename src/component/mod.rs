//! A component: its binding, its topics, and the commands that change them.

pub mod adoption;
pub mod binding;
pub mod bound;
pub mod changelog;
mod creation;
pub mod dead_letters;
pub mod identity;
pub mod meta;
mod needs;
pub mod requests;
pub mod rewind;
pub mod topics;
