//! What an installation holds, and how programs come to use it.

use std::fs;
use std::process::Command;

use tutti_api::Api;
use tutti_job::Abi;
use tutti_job::settings::Setting;
use xtask::{Finish, Run, source};

use crate::{TUTTI, Workshop, assert_fails, lines};

const HELLO: &str = "tests/helpers/hello.c";

#[test]
fn every_function_links_under_both_its_names() {
    assert_eq!(Api::new(Abi::Standard).symbols.iter().filter(|symbol| !symbol.is_extension).count(), 664);
    for abi in Abi::ALL {
        let workshop = Workshop::new();
        let pair = |name| format!("if ((void *volatile){{{name}}} != (void *volatile){{P{name}}}) return 1;\n");
        let body: String = Api::new(abi).symbols.into_iter().map(|symbol| pair(symbol.c_name())).collect();
        fs::write(workshop.path("all.c"), format!("#include <mpi.h>\nint main(void) {{\n{body}}}\n")).unwrap();
        Command::new(workshop.compile(workshop.path("all.c").to_str().unwrap(), abi, &[])).run().unwrap();
    }
}

#[test]
fn the_headers_are_strict_c() {
    for abi in Abi::ALL {
        Workshop::new().compile(HELLO, abi, &["-std=c89", "-pedantic", "-Wextra", "-Wno-long-long"]);
    }
}

#[test]
fn a_moved_installation_builds_programs_that_need_no_environment_and_no_launcher() {
    let workshop = Workshop::new();
    let prefix = workshop.path("moved here");
    Command::new("cp").arg("-a").arg(&TUTTI.prefix).arg(&prefix).run().unwrap();
    let show =
        Command::new(prefix.join("bin/mpicc")).args(["-show", "-o", "it's built"]).arg(source(HELLO)).read().unwrap();
    assert!(show.contains("moved here/include") && !show.contains(TUTTI.prefix.to_str().unwrap()), "{show}");
    Command::new("sh").args(["-c", &show]).current_dir(&workshop.0).run().unwrap();
    assert_eq!(Command::new(workshop.path("it's built")).env_clear().read().unwrap(), "0 of 1 in app -1\n");
}

#[test]
fn plain_lmpi_links_the_abi_of_the_plain_header() {
    let workshop = Workshop::new();
    let mut cc = Command::new("cc");
    cc.arg(source(HELLO)).arg("-I").arg(TUTTI.prefix.join("include")).arg("-L").arg(TUTTI.libraries()).arg("-lmpi");
    cc.current_dir(&workshop.0).run().unwrap();
    assert_eq!(lines(workshop.mpirun(2).arg("a.out").finish().unwrap()), ["0 of 2 in app 0", "1 of 2 in app 0"]);
}

#[test]
fn a_program_that_mixes_abis_or_has_another_launcher_is_stopped() {
    let workshop = Workshop::new();
    let mixed = workshop.compile(HELLO, Abi::Standard, &["-Wl,--no-as-needed", "-lmpi_abi", "-lmpich"]);
    assert_fails(&workshop.mpirun(1).arg(mixed).finish().unwrap(), 16, &["for the standard ABI and for the mpich one"]);
    let hello = workshop.compile(HELLO, Abi::Standard, &[]);
    assert_fails(&Command::new(hello).env("PMI_SIZE", "2").finish().unwrap(), 16, &["another launcher started this"]);
}

#[test]
fn the_wrapper_refuses_what_it_does_not_know() {
    let mpicc = |argument| Command::new(TUTTI.program("mpicc")).arg(argument).finish().unwrap();
    assert_fails(&mpicc("--abi=lam"), 1, &["--abi is \"lam\", but must be standard or mpich or openmpi"]);
    assert_fails(&mpicc("--showme:lnk"), 1, &["did you mean showme:link?"]);
}

/// The other vendor's library here exits with status 99 from every function.
#[test]
fn a_binary_gets_our_library_under_each_soname_even_past_its_rpath() {
    let sonames = |abi: Abi| abi.sonames().iter().map(move |soname| (abi, soname));
    for (abi, soname) in [Abi::Mpich, Abi::OpenMpi].into_iter().flat_map(sonames) {
        let workshop = Workshop::new();
        let functions = ["Init", "Comm_rank", "Comm_size", "Comm_get_attr", "Finalize"];
        let vendor = functions.map(|name| format!("void MPI_{name}(void) {{ exit(99); }}\n")).concat();
        fs::write(workshop.path("vendor.c"), format!("#include <stdlib.h>\nchar ompi_mpi_comm_world[512];\n{vendor}"))
            .unwrap();
        let cc = |arguments: &[&str]| Command::new("cc").args(arguments).current_dir(&workshop.0).run().unwrap();
        cc(&["-shared", "-fPIC", "vendor.c", &format!("-Wl,-soname,{soname}"), "-o", soname]);
        let (headers, hello) = (format!("-I{}", TUTTI.headers(abi).display()), source(HELLO));
        cc(&[&headers, hello.to_str().unwrap(), soname, "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]);

        for command in [&["./a.out"][..], &["env", "A=1", "./a.out"]] {
            assert_eq!(
                lines(workshop.mpirun(2).args(command).finish().unwrap()),
                ["0 of 2 in app 0", "1 of 2 in app 0"]
            );
        }
        assert_eq!(workshop.mpirun(1).arg("./a.out").env("TUTTI_REDIRECT", "never").finish().unwrap().status, 99);
    }
}

#[test]
fn info_and_the_manual_have_every_setting() {
    let info = Command::new(TUTTI.program("tutti")).arg("info").env("TUTTI_EAGER_LIMIT", "4096").read().unwrap();
    assert!(info.contains("TUTTI_EAGER_LIMIT=4K"), "{info}");
    let manual = fs::read_to_string(source("docs/settings.md")).unwrap();
    for declaration in Setting::ALL.map(Setting::declaration) {
        let row = format!("| `{}` | {} |", declaration.variable, declaration.values.show(declaration.default));
        assert!(info.contains(declaration.help) && manual.contains(&row), "{row}");
    }
}

#[test]
fn the_coverage_page_is_current() {
    assert!(fs::read_to_string(source("docs/coverage.md")).unwrap() == tutti_api::coverage_page(), "run `make docs`");
}
