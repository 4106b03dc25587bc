//! A command's table of options, which parsing, help, manual pages and completion all go by.

#[derive(Clone, Copy)]
pub struct Entry<T> {
    pub meaning: T,
    /// As they are usually written. Each is also taken with the other number of dashes.
    pub names: &'static [&'static str],
    /// A word for each value that follows it.
    pub values: &'static str,
    pub help: &'static str,
}

pub const fn entry<T>(
    meaning: T,
    names: &'static [&'static str],
    values: &'static str,
    help: &'static str,
) -> Entry<T> {
    Entry { meaning, names, values, help }
}

pub fn undashed(name: &str) -> &str {
    name.strip_prefix("--").or(name.strip_prefix('-')).unwrap_or(name)
}

pub fn find<'a, T>(table: &'a [Entry<T>], name: &str) -> Option<&'a Entry<T>> {
    table.iter().find(|entry| entry.names.iter().any(|known| undashed(known) == undashed(name)))
}

pub fn names<T>(table: &[Entry<T>]) -> impl Iterator<Item = &'static str> {
    table.iter().flat_map(|entry| entry.names).copied()
}

impl<T> Entry<T> {
    /// Its first few names, and its values.
    pub fn synopsis(&self, names: usize) -> String {
        let names = self.names[..names.min(self.names.len())].join(", ");
        let gap = if self.values.is_empty() || names.ends_with('=') { "" } else { " " };
        format!("{names}{gap}{}", self.values)
    }

    pub fn first_sentence(&self) -> &'static str {
        self.help.split_once(". ").map_or(self.help, |sentences| sentences.0).trim_end_matches('.')
    }
}

/// A line for each entry.
pub fn columns<T>(entries: &[Entry<T>]) -> String {
    let width = entries.iter().map(|entry| entry.synopsis(1).len()).max().unwrap_or(0);
    entries.iter().map(|entry| format!("  {:width$}  {}\n", entry.synopsis(1), entry.first_sentence())).collect()
}

/// All that there is to say of each entry, in lines of at most 80 characters.
pub fn paragraphs<T>(entries: &[Entry<T>]) -> String {
    let wrapped = |indent: usize, text: &str| {
        let mut lines = vec![String::new()];
        for word in text.split(' ') {
            match lines.last_mut() {
                Some(line) if indent + line.len() + word.len() <= 80 => *line += &format!("{word} "),
                _ => lines.push(format!("{word} ")),
            }
        }
        lines.iter().map(|line| format!("{:indent$}{}\n", "", line.trim_end())).collect::<String>()
    };
    entries.iter().map(|entry| wrapped(2, &entry.synopsis(usize::MAX)) + &wrapped(6, entry.help)).collect()
}
