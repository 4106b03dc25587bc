//! `mpicc`, `mpicxx` and `mpifort`: the system's compiler, with the flags for one ABI.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail};
use tutti_job::{Abi, Installation, suggestion};

use crate::usage::{self, Entry, entry, undashed};
use crate::{VERSION, answer};

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    /// The variables that name its compiler, the strongest first.
    pub fn variables(self) -> &'static [&'static str] {
        match self {
            Self::C => &["TUTTI_CC", "OMPI_CC", "MPICH_CC"],
            Self::Cxx => &["TUTTI_CXX", "OMPI_CXX", "MPICH_CXX"],
            Self::Fortran => &["TUTTI_FC", "OMPI_FC", "MPICH_FC", "MPICH_F77", "MPICH_F90"],
        }
    }

    pub fn default_compiler(self) -> &'static str {
        ["cc", "c++", "gfortran"][self as usize]
    }

    /// The compiler's command, which may have several words, as in `ccache gcc`.
    fn compiler(self, named: Option<String>) -> Vec<OsString> {
        let mut choices = named.into_iter().chain(self.variables().iter().flat_map(env::var));
        let command = choices.find(|command| !command.trim().is_empty()).unwrap_or(self.default_compiler().into());
        command.split_whitespace().map(OsString::from).collect()
    }
}

/// What a build system may ask instead of compiling, in Open MPI's words or MPICH's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Query {
    Command,
    CompileCommand,
    CompileFlags,
    LinkFlags,
    Compiler,
    IncludeDirectories,
    LibraryDirectories,
    Libraries,
    Version,
    Help,
}

#[derive(Clone, Copy)]
pub enum Flag {
    Abi,
    Compiler,
    Ask(Query),
}

#[rustfmt::skip]
pub const OPTIONS: [Entry<Flag>; 12] = [
    entry(Flag::Abi, &["--abi="], "ABI", "Build for this binary interface."),
    entry(Flag::Compiler, &["-cc=", "-cxx=", "-fc=", "-f77=", "-f90="], "COMPILER", "Run this compiler."),
    entry(Flag::Ask(Query::Command), &["-show", "--showme", "-link-info", "-link_info"], "", "Show the command instead of running it."),
    entry(Flag::Ask(Query::CompileCommand), &["-compile-info", "-compile_info"], "", "The same, without the flags for linking."),
    entry(Flag::Ask(Query::CompileFlags), &["--showme:compile", "-show-compile-info"], "", "Show the flags for compiling."),
    entry(Flag::Ask(Query::LinkFlags), &["--showme:link", "-show-link-info"], "", "Show the flags for linking."),
    entry(Flag::Ask(Query::Compiler), &["--showme:command"], "", "Show the compiler."),
    entry(Flag::Ask(Query::IncludeDirectories), &["--showme:incdirs"], "", "Show the directories of the headers."),
    entry(Flag::Ask(Query::LibraryDirectories), &["--showme:libdirs"], "", "Show the directory of the library."),
    entry(Flag::Ask(Query::Libraries), &["--showme:libs"], "", "Show the library's name."),
    entry(Flag::Ask(Query::Version), &["--showme:version"], "", "Show Tutti's version."),
    entry(Flag::Ask(Query::Help), &["--showme:help"], "", "Show these options. All others are the compiler's."),
];

/// With any of these the compiler stops before linking.
const NO_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

fn flag(start: &str, rest: &OsStr) -> OsString {
    OsString::from_iter([start.as_ref(), rest])
}

/// A RUNPATH, unlike an RPATH, lets another installation's mpirun substitute its library.
pub fn link_flags(libraries: &OsStr, abi: Abi) -> Vec<OsString> {
    let library = flag("-l", abi.link_name().as_ref());
    vec![flag("-L", libraries), flag("-Wl,-rpath,", libraries), "-Wl,--enable-new-dtags".into(), library]
}

pub fn run(language: Language, abi: Option<Abi>, arguments: Vec<OsString>) -> Result<u8> {
    let installation = Installation::of_this_program()?;
    let mut abi = abi.unwrap_or_else(|| installation.default_abi());
    let (mut named_compiler, mut query, mut passed) = (None, None, Vec::new());
    for argument in arguments {
        let option = argument.to_str().filter(|text| text.starts_with('-')).unwrap_or_default();
        let (name, value) = option.split_at(option.find('=').map_or(option.len(), |sign| sign + 1));
        match usage::find(&OPTIONS, name).map(|entry| entry.meaning) {
            Some(Flag::Abi) => {
                let names = Abi::ALL.map(Abi::name).join(" or ");
                abi = Abi::named(value).with_context(|| format!("--abi is {value:?}, but must be {names}"))?;
            }
            Some(Flag::Compiler) => named_compiler = Some(value.into()),
            Some(Flag::Ask(asked)) => query = Some(asked),
            None if undashed(name).starts_with("showme:") => {
                bail!("{option} is not a query{}", suggestion(undashed(name), usage::names(&OPTIONS).map(undashed)))
            }
            None => passed.push(argument),
        }
    }

    let (headers, libraries) = (installation.headers(abi).into_os_string(), installation.libraries().into_os_string());
    let (mut compile_flags, mut link_flags) = (vec![flag("-I", &headers)], link_flags(&libraries, abi));
    // With options alone, as in `mpicc -v`, a library would make the compiler look for `main`.
    let has_input = passed
        .iter()
        .any(|word| word == "-" || word.as_bytes().starts_with(b"-l") || !word.as_bytes().starts_with(b"-"));
    let stops_early = passed.iter().any(|word| NO_LINK.iter().any(|flag| word == flag));
    let links = !stops_early && query.map_or(has_input, |query| query != Query::CompileCommand);
    let compiler = language.compiler(named_compiler);
    if language == Language::Fortran && !matches!(query, Some(Query::Version | Query::Help | Query::Compiler)) {
        let modules = crate::modules::for_compiler(&compiler, abi)?;
        // Ours come first, in case the user's flags name a directory that has another MPI's.
        compile_flags.splice(..0, modules.compile_flags);
        link_flags.splice(..0, modules.link_flags);
    }
    let command = [&compiler[..], &compile_flags, &passed, if links { &link_flags } else { &[] }].concat();

    let words = match query {
        None => {
            let error = Command::new(&command[0]).args(&command[1..]).exec();
            let variable = language.variables()[0];
            bail!("can't run the compiler {:?}: {error}; install it, or name another in {variable}", command[0]);
        }
        Some(Query::Command | Query::CompileCommand) => command,
        Some(Query::CompileFlags) => compile_flags,
        Some(Query::LinkFlags) => link_flags,
        Some(Query::Compiler) => compiler,
        Some(Query::IncludeDirectories) => vec![headers],
        Some(Query::LibraryDirectories) => vec![libraries],
        Some(Query::Libraries) => vec![abi.link_name().into()],
        Some(Query::Version) => return answer(format!("{VERSION}\n")),
        Some(Query::Help) => return answer(usage::columns(&OPTIONS)),
    };
    answer([words.iter().map(|word| for_shell(word.as_bytes())).collect::<Vec<_>>().join(&b' '), b"\n".into()].concat())
}

/// Quotes only where a shell needs it, since many build systems split the answer at spaces and do no more.
fn for_shell(word: &[u8]) -> Vec<u8> {
    if !word.is_empty() && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+,-./:=@_%".contains(byte)) {
        return word.into();
    }
    [&b"'"[..], &word.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&b"'\\''"[..]), b"'"].concat()
}
