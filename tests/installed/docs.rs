//! The README and the pages under `docs` keep up with what they point to.

use std::fs;

use xtask::source;

#[test]
fn the_chart_is_current() {
    assert!(fs::read_to_string(source("docs/speed.svg")).unwrap() == xtask::chart::draw().unwrap(), "run `make docs`");
}

fn anchor(heading: &str) -> String {
    let is_kept = |letter: char| letter.is_alphanumeric() || " -_".contains(letter);
    heading.trim_start_matches('#').trim().to_lowercase().replace(|letter| !is_kept(letter), "").replace(' ', "-")
}

/// A link to a heading must find it, and one from `` `Type::name` `` to the source must find that name.
#[test]
fn every_link_leads_to_what_it_names() {
    let readme = fs::read_to_string(source("README.md")).unwrap();
    let mut pages: Vec<_> = fs::read_dir(source("docs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    let mut faults = Vec::new();
    for page in &pages {
        let link = format!("(docs/{})", page.file_name().unwrap().display());
        faults.extend((!readme.contains(&link)).then(|| format!("README.md has no link {link}")));
    }
    for page in pages.iter().chain([&source("README.md")]) {
        let text = fs::read_to_string(page).unwrap();
        for (at, _) in text.match_indices("](") {
            let (label, link) = (text[..at].rsplit('[').next().unwrap(), text[at + 2..].split(')').next().unwrap());
            let (file, heading) = link.split_once('#').map_or((link, None), |halves| (halves.0, Some(halves.1)));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let name = label.strip_prefix('`').and_then(|code| code.trim_end_matches('`').rsplit("::").next());
            let there = fs::read_to_string(&file).unwrap_or_default();
            let is_found = match (heading, name) {
                (Some(heading), _) => there.lines().any(|line| line.starts_with('#') && anchor(line) == heading),
                (_, Some(name)) if link.starts_with("../crates") && !link.ends_with(name) => {
                    there.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name)
                }
                _ => file.exists() || link.contains("://"),
            };
            faults.extend((!is_found).then(|| format!("{}: [{label}]({link})", page.display())));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
