//! The ways in which a program may come by another MPI, and gets Tutti all the same.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use tutti_job::Abi;
use xtask::{Ended, Finish, Run, source};

use crate::{TUTTI, Workshop, assert_fails, lines};

/// Another vendor's library, which has two symbols more than we do, and ends any program that calls it.
const VENDOR: &str = "#include <stdlib.h>\nint ompi_private = 1; void MPIX_Private(void) {}\n\
    void MPI_Init(void) { exit(99); } void MPI_Finalize(void) {}\n\
    void MPI_Comm_rank(void) {} void MPI_Comm_size(void) {} void MPI_Comm_get_attr(void) {}\n";
/// Loads each of its arguments, as an interpreter would, and calls the last.
const INTERPRETER: &str = "#include <dlfcn.h>\n#include <stdio.h>\nint main(int count, char **words) { void *last = 0;\n\
    for (int i = 1; i < count; i++) if (!(last = dlopen(words[i], RTLD_NOW | RTLD_GLOBAL))) return puts(dlerror());\n\
    return ((int (*)(int, char **))dlsym(last, \"hello\"))(count, words); }\n";
const RPATH: &str = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/vendor";

fn cc(workshop: &Workshop, source: &str, arguments: &str) {
    fs::write(workshop.path("source.c"), source).unwrap();
    let mut cc = Command::new("cc");
    cc.arg("-I").arg(TUTTI.headers(Abi::Mpich)).arg("source.c").args(arguments.split(' '));
    cc.current_dir(&workshop.0).run().unwrap();
}

/// The vendor's library as `file`, and `libhello.so`, which finds that through its RPATH.
fn with_vendor(file: &str, soname: &str) -> Workshop {
    let (workshop, hello) = (Workshop::new(), fs::read_to_string(source("tests/helpers/hello.c")).unwrap());
    fs::create_dir(workshop.path("vendor")).unwrap();
    cc(&workshop, VENDOR, &format!("-shared -fPIC -Wl,-soname,{soname} -o vendor/{file}"));
    for link in ["libmpi.so", soname].into_iter().filter(|&link| link != file) {
        symlink(file, workshop.path("vendor").join(link)).unwrap();
    }
    cc(&workshop, &hello, &format!("-shared -fPIC -Dmain=hello -Lvendor -lmpi {RPATH} -o libhello.so"));
    let main = "int hello(int, char **); int main(int count, char **words) { return hello(count, words); }";
    cc(&workshop, main, "-L. -lhello -Wl,-rpath,$ORIGIN -o indirect");
    workshop
}

fn tutti(workshop: &Workshop, line: &str) -> Ended {
    Command::new(TUTTI.program("tutti")).args(line.split(' ')).current_dir(&workshop.0).finish().unwrap()
}

#[track_caller]
fn assert_is_served(workshop: &Workshop, line: &str) {
    let ended = workshop.mpirun(2).args(line.split(' ')).finish().unwrap();
    assert_eq!(lines(ended), ["0 of 2 in app 0", "1 of 2 in app 0"], "{line}");
    assert_eq!(lines(tutti(workshop, &format!("exec {line}"))), ["0 of 1 in app -1"], "{line}");
}

#[test]
fn mpi_is_replaced_behind_a_library_an_interpreter_or_a_script() {
    let workshop = with_vendor("libmpi.so.12.4.0", "libmpi.so.12");
    cc(&workshop, INTERPRETER, "-ldl -o interpreter");
    fs::write(workshop.path("script"), "LD_LIBRARY_PATH=$PWD/vendor exec ./indirect").unwrap();
    let full_path = format!("./interpreter {} ./libhello.so", workshop.path("vendor/libmpi.so").display());
    for line in ["./indirect", "env A=1 ./indirect", "sh script", "./interpreter ./libhello.so", &full_path] {
        let mut unaided = Command::new("env");
        assert_eq!(unaided.args(line.split(' ')).current_dir(&workshop.0).finish().unwrap().status, 99, "{line}");
        assert_is_served(&workshop, line);
    }
    assert_is_served(&workshop, "./interpreter ./libhello.so libmpi.so ./libhello.so");
    assert!(tutti(&workshop, "exec ./interpreter libmpi.so.40 libmpi.so.0").output.starts_with("libmpi.so.0"));
    assert!(tutti(&workshop, "exec ./interpreter vendor/libmpi.so.40").output.contains("No such file"));
}

#[test]
fn a_wheels_renamed_copy_is_replaced() {
    let name = "libmpi-0a1b2c3d.so.12.1.8";
    assert_is_served(&with_vendor(name, name), "./indirect");
}

#[test]
fn the_auditor_is_left_out_where_it_is_needless_and_leaves_room_for_thread_local_data() {
    let workshop = Workshop::new();
    cc(
        &workshop,
        "__thread char big[1 << 20]; char *get(void) { return big; }",
        "-shared -fPIC -ftls-model=initial-exec -o libbig.so",
    );
    let probe =
        "#include <stdio.h>\n#include <stdlib.h>\nint main(void) { puts(getenv(\"LD_AUDIT\") ? \"on\" : \"off\"); }";
    let libraries = format!("-Wl,--no-as-needed,-rpath,$ORIGIN -L{} -lmpich", TUTTI.libraries().display());
    cc(&workshop, probe, &format!("{libraries} -o plain"));
    cc(&workshop, probe, &format!("{libraries} -L. -lbig -o big"));
    for (line, expected) in [("./plain", "off"), ("./big", "off"), ("env ./big", "on")] {
        assert_eq!(lines(tutti(&workshop, &format!("exec {line}"))), [expected], "{line}");
    }
    assert_fails(&tutti(&workshop, "exec ./absent"), 127, &["can't find the program"]);
}

#[test]
fn a_program_for_an_abi_that_we_lack_is_refused() {
    let workshop = with_vendor("libmpi.so.20", "libmpi.so.20");
    assert_fails(&workshop.mpirun(2).arg("./indirect").finish().unwrap(), 1, &["was built for libmpi.so.20"]);
    let told = tutti(&workshop, "doctor ./indirect");
    assert!(told.status == 1 && told.output.contains("libmpi.so.20, an MPI that Tutti can't stand in for"), "{told}");
}

#[test]
fn the_doctor_follows_libraries_and_names_each_import_that_is_missing() {
    let workshop = with_vendor("libmpi.so.12", "libmpi.so.12");
    let examine = |program: &str, status, expected: &[&str]| {
        let told = tutti(&workshop, &format!("doctor {program}"));
        assert!(told.status == status && expected.iter().all(|words| told.output.contains(words)), "{told}");
    };
    let machine = ["Kernel copies", "PMIx", "libfabric", "CUDA memory"];
    let served =
        ["the mpich ABI", "libmpi.so.12, for libhello.so, replaces", "vendor/libmpi.so.12", "all 5 are served"];
    examine("./indirect", 0, &[served, machine].concat());
    let private = "extern int ompi_private; void MPIX_Private(void), MPI_Init(void); __attribute__((weak)) void MPIX_Maybe(void);\n\
        int main(void) { MPIX_Private(), MPI_Init(), MPIX_Maybe(); return ompi_private; }";
    cc(&workshop, private, "-Lvendor -lmpi -o private");
    examine("./private", 1, &["2 of 4 are not served", "MPIX_Private, for private", "ompi_private, for private"]);
    cc(&workshop, "void PMPI_Init(void) {} int main(void) {}", "-o static");
    examine("./static", 1, &["linked into it"]);
    examine("source.c", 1, &["no MPI that it shows"]);
    for abi in Abi::ALL {
        workshop.compile("tests/helpers/hello.c", abi, &[]);
        examine("./hello", 0, &[&format!("the {} ABI", abi.name()), "is Tutti's already"]);
    }
}
