//! Completion in bash, and the wrappers' names. The `builders` suite has what needs other packages.

use std::process::Command;

use xtask::Run;

use crate::TUTTI;

/// What bash offers at the end of `line`, where it takes `word` for the last one.
fn completions(line: &str, word: &str) -> String {
    let name = line.split(' ').next().unwrap();
    let script = "source \"$0\"; COMP_POINT=${#COMP_LINE}; $(complete -p \"$1\" | grep -o '_tutti_\\w*') \"$1\" \"$2\"; echo ${COMPREPLY[*]}";
    let file = TUTTI.prefix.join("share/bash-completion/completions").join(name);
    Command::new("bash").args(["-c", script]).arg(file).args([name, word]).env("COMP_LINE", line).read().unwrap()
}

#[test]
fn bash_completes_options_and_their_values_until_the_program_is_named() {
    for (line, word, expected) in [
        ("mpirun --hostf", "--hostf", "--hostfile"),
        ("mpiexec -n 2 -x A=b --mca btl self -H a:2 --tag", "--tag", "--tag-output"),
        ("mpirun --bind-to=no", "no", "none"),
        ("mpirun --np=2 -map-by s", "s", "slot seq socket"),
        ("mpirun -n 2 ./program --tag", "--tag", ""),
        ("mpirun ./program : -wdi", "-wdi", "-wdir"),
        ("mpirun --preload", "--preload", ""),
        ("mpif90 a.f90 --abi=o", "o", "openmpi"),
        ("tutti ex", "ex", "exec explain"),
        ("tutti exec ex", "ex", ""),
    ] {
        assert_eq!(completions(line, word).trim_end(), expected, "{line}");
    }
}

#[test]
fn each_wrapper_has_its_languages_compiler_unless_another_is_named() {
    let compiler = |name: &str, variable: &str, option: Option<&str>| {
        let mut wrapper = Command::new(TUTTI.program(name));
        wrapper.env_clear().env(variable, "ccache other").args(option).arg("-showme:command").read().unwrap()
    };
    for (names, usual, variable) in [
        ("mpicc mpicc_abi", "cc\n", "OMPI_CC"),
        ("mpicxx mpic++ mpiCC mpicxx_abi", "c++\n", "MPICH_CXX"),
        ("mpifort mpif77 mpif90", "gfortran\n", "TUTTI_FC"),
    ] {
        for name in names.split(' ') {
            assert_eq!(compiler(name, "UNRELATED", None), usual);
            assert_eq!(compiler(name, variable, None), "ccache other\n");
            assert_eq!(compiler(name, variable, Some("-cc=third")), "third\n");
        }
    }
}
