//! GPU memory, with the stand-in for NVIDIA's driver in `tests/gpu`.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use regex_lite::Regex;
use xtask::gpu::{JOBS, Programs, all_paths};
use xtask::{Run, source, work_directory};

use crate::hosts::with_agent;
use crate::{TUTTI, Workshop};

static PROGRAMS: LazyLock<Programs> = LazyLock::new(|| {
    let names = ["calls", "values", "lifetimes", "failures", "late"];
    Programs::build(&TUTTI, &work_directory("gpu-stand-in").unwrap(), &names).unwrap()
});

/// The loader finds the stand-in, on every host.
fn mpirun(ranks: usize, paths: &str) -> Command {
    let mut mpirun = PROGRAMS.mpirun(ranks, paths);
    mpirun.env("LD_LIBRARY_PATH", &PROGRAMS.directory).args(["-x", "LD_LIBRARY_PATH"]);
    mpirun
}

#[track_caller]
fn check(mpirun: &mut Command, program: &str) {
    PROGRAMS.check(mpirun, program).unwrap();
}

#[test]
fn staged_copies_give_what_the_host_does() {
    JOBS.into_iter().for_each(|(program, ranks)| check(&mut mpirun(ranks, "staged"), program));
}

#[test]
fn the_faster_paths_give_what_the_host_does() {
    JOBS.into_iter().for_each(|(program, ranks)| check(&mut mpirun(ranks, "ipc"), program));
}

#[test]
fn under_every_flat_algorithm() {
    for algorithm in ["direct", "tree", "doubling", "halving", "split", "chain"] {
        check(mpirun(3, "staged").env("TUTTI_ALGORITHM", algorithm), "calls");
    }
}

/// The hierarchy applies to the world, and to none of the program's other communicators.
#[test]
fn between_hosts_with_and_without_a_hierarchy() {
    let workshop = Workshop::new();
    check(with_agent(&workshop, &mut mpirun(4, "staged")).args(["-H", "a:2,b:2"]), "calls");
    check(with_agent(&workshop, &mut mpirun(2, "pinned")).args(["-H", "a,b"]), "calls long");
}

#[test]
fn a_drivers_error_is_that_of_the_operation() {
    all_paths().iter().for_each(|paths| check(&mut mpirun(2, paths), "failures"));
}

#[test]
fn the_driver_may_come_late_and_costs_nothing_until_then() {
    ["late 0", "late 1", "late 5"].into_iter().for_each(|program| check(&mut mpirun(2, "staged"), program));
}

/// Our Rust declarations, as C that compiles only if NVIDIA's header agrees with them.
fn declarations_as_c() -> String {
    let rust = fs::read_to_string(source("crates/datatype/src/device/cuda.rs")).unwrap();
    let all = |pattern| Regex::new(pattern).unwrap().captures_iter(&rust).map(|found| found.extract().1).collect();
    let c_type = |rust: &str| {
        let words = rust.trim().rsplit(' ').map(|word| match word {
            "*mut" => "*",
            "*const" => " const *",
            "c_uint" => "unsigned",
            "c_ulonglong" => "unsigned long long",
            "usize" => "size_t",
            name => name.trim_start_matches("c_"),
        });
        words.collect::<String>()
    };
    let [constants, aliases, functions]: [Vec<[&str; 2]>; 3] =
        [r"const (CU\w+): \w+ = (\d+);", r"type (CU\w+) = (c_\w+|usize);", r"(?m)^    (cu\w+)\(([^)]*)\);"].map(all);
    assert!(constants.len() > 20 && aliases.len() > 5 && functions.len() > 15);
    let constants = constants.iter().map(|[name, value]| format!("_Static_assert((size_t){name} == {value}, \"\");\n"));
    let aliases = aliases
        .iter()
        .map(|[name, rust]| format!("_Static_assert(sizeof({name}) == sizeof({}), \"\");\n", c_type(rust)));
    let functions = functions.iter().map(|[name, arguments]| {
        format!(
            "CUresult (*our_{name})({}) = {name};\n",
            arguments.split(',').map(c_type).collect::<Vec<_>>().join(",")
        )
    });
    ["#include <cuda.h>\n".into()].into_iter().chain(constants).chain(aliases).chain(functions).collect()
}

#[test]
#[ignore = "needs NVIDIA's header and assembler, from PyPI"]
fn nvidias_header_and_assembler_accept_what_we_declare_and_generate() {
    let packages = ["--no-deps", "nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-nvcc-cu12==12.9.86"];
    let mut python = Command::new(xtask::packages::python("cuda-12.9", &packages).unwrap().join("bin/python"));
    let nvidia = python.args(["-c", "import nvidia; print(end=nvidia.__path__[0])"]).read().unwrap();
    let workshop = Workshop::new();
    fs::write(workshop.path("declared.c"), declarations_as_c()).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-fsyntax-only", "-Werror", "-DNVIDIAS_HEADER", &format!("-I{nvidia}/cuda_runtime/include")]);
    cc.arg(workshop.path("declared.c")).arg(source("tests/gpu/stand_in.c")).run().unwrap();

    fs::create_dir(workshop.path("kernels")).unwrap();
    check(mpirun(1, "kernels").env("STAND_IN_PTX", workshop.path("kernels")), "values");
    let kernels: Vec<_> = fs::read_dir(workshop.path("kernels")).unwrap().map(|file| file.unwrap().path()).collect();
    // Ten operations on four widths, of which two heed the sign; four on two reals; and four widths moved either way.
    assert_eq!(kernels.len(), (10 + 2) * 4 + 4 * 2 + 4 * 2);
    for (kernel, gpu) in kernels.iter().zip(["sm_50", "sm_75", "sm_90", "sm_120"].iter().cycle()) {
        let mut ptxas = Command::new(format!("{nvidia}/cuda_nvcc/bin/ptxas"));
        ptxas
            .args(["--warning-as-error", "--gpu-name", gpu, "-o"])
            .arg(workshop.path("out"))
            .arg(kernel)
            .run()
            .unwrap();
    }
}
