//! Memory checkers find nothing to report in Tutti.

use tutti_job::Abi;
use xtask::Finish;

use crate::Workshop;

fn solves_in_silence(flags: &[&str], tool: &[&str]) {
    let workshop = Workshop::new();
    let solver = workshop.compile("examples/poisson.c", Abi::DEFAULT, flags);
    for transport in ["auto", "tcp"] {
        let ended =
            workshop.mpirun(2).args(tool).arg(&solver).arg("10").env("TUTTI_TRANSPORT", transport).finish().unwrap();
        assert!(
            ended.status == 0 && ended.output.ends_with(": ok\n") && ended.errors.is_empty(),
            "{transport}: {ended}"
        );
    }
}

#[test]
#[ignore = "needs valgrind"]
fn under_valgrind() {
    solves_in_silence(&["-lm"], &["valgrind", "--quiet"]);
}

#[test]
fn with_the_address_sanitizer() {
    solves_in_silence(&["-lm", "-fsanitize=address"], &[]);
}
