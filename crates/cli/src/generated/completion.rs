//! Completion for shells. It offers options until the program is named, and leaves files to the shell.

use tutti_job::Abi;

use super::Face;
use crate::launch::options::table::NOT_SUPPORTED;
use crate::usage::Entry;

fn offered(face: &Face) -> impl Iterator<Item = &Entry<()>> {
    face.options.iter().filter(|entry| !entry.help.starts_with(NOT_SUPPORTED))
}

/// The words that an option's value may be, if they are known.
fn choices(entry: &Entry<()>) -> String {
    match entry.values {
        "ABI" => Abi::ALL.map(Abi::name).join(" "),
        _ => crate::launch::words_for(entry.names[0]).join(" "),
    }
}

/// The arms of a `case` on a word: how many values follow it, and what the first may be.
fn arms(face: &Face) -> String {
    let arm = |entry: &Entry<()>| {
        let spellings = |name: &&str| match name.trim_start_matches('-').trim_end_matches('=') {
            bare if name.starts_with('-') => format!("-{bare}|--{bare}"),
            command => command.into(),
        };
        let names: Vec<_> = entry.names.iter().map(spellings).collect();
        let count = entry.values.split_whitespace().count();
        format!("            {}) left={count} choices='{}' ;;\n", names.join("|"), choices(entry))
    };
    offered(face).filter(|entry| entry.names[0].starts_with('-') && !entry.values.is_empty()).map(arm).collect()
}

/// Both shells run this. It goes through `before`, and leaves in `choices` what may come next.
fn scan(face: &Face) -> String {
    let names: Vec<_> = offered(face).flat_map(|entry| entry.names).copied().collect();
    // A compiler's options may follow its files. Commands have no dash, and are offered unasked.
    let ends_options = if face.names[0] == "mpicc" { "" } else { "is_named=1" };
    let start = if names[0].starts_with('-') { "-*" } else { "*" };
    format!(
        r#"    local word choices left=0 is_named=
    for word in "${{before[@]}}"; do
        if [[ $word == : ]]; then left=0 is_named=
        elif [[ -n $is_named ]]; then continue
        elif ((left > 0)); then left=$((left - 1)) choices=
        else case ${{word%%=*}} in
{}            -*) ;;
            *) {ends_options} ;;
        esac
        [[ $word == -*=* ]] && ((left > 0)) && left=$((left - 1)) choices=
        fi
    done
    if ((left == 0)); then
        choices=
        [[ -z $is_named && $current == {start} ]] && choices='{}'
    fi
"#,
        arms(face),
        names.join(" ")
    )
}

pub fn bash(face: &Face) -> String {
    let (function, names) = (format!("_tutti_{}", face.names[0]), face.names.join(" "));
    format!(
        r#"{function}() {{
    # Bash's own words are split at colons too.
    local line=${{COMP_LINE:0:COMP_POINT}} before current=
    read -ra before <<<"$line"
    [[ $line == *' ' ]] || {{ current=${{before[-1]}}; unset 'before[-1]'; }}
    before=("${{before[@]:1}}")
    [[ $current != -*=* ]] || {{ before+=("${{current%%=*}}"); current=${{current#*=}}; }}
{}    COMPREPLY=($(compgen -W "$choices" -- "$current"))
    COMPREPLY=("${{COMPREPLY[@]#"${{current%"$2"}}"}}")
    [[ ${{COMPREPLY[0]}} != *= ]] || compopt -o nospace 2>/dev/null
}}
complete -o default -F {function} {names}
"#,
        scan(face)
    )
}

pub fn zsh(face: &Face) -> String {
    format!(
        r#"#compdef {}
    local current=$PREFIX before=("${{(@)words[2,CURRENT-1]}}")
    compset -P '-*=' && before+=("${{IPREFIX%=}}") current=$PREFIX
{}    compadd -S '' -- ${{(M)${{=choices}}:#*=}}
    compadd -- ${{${{=choices}}:#*=}} || _files
"#,
        face.names.join(" "),
        scan(face)
    )
}
