//! `tutti generate`: the files of an installation that follow from this program's tables.

use crate::NAMES;

/// A line for each link: its path under the prefix, and its target.
pub fn list() -> String {
    NAMES.iter().map(|(name, _)| format!("bin/{name} tutti\n")).collect()
}
