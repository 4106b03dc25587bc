//! Command lines, files and variables that were written for Open MPI or Hydra.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tutti_job::Abi;
use tutti_job::topology::{Level, Topology};
use xtask::{Ended, Finish};

use crate::hosts::{AGENT, with_agent};
use crate::{TUTTI, Workshop, assert_fails, lines};

const WHERE: &str = "sh -c 'echo $TUTTI_RANK$AT'";
const BOTH_STREAMS: &str = "sh -c 'echo out; printf err$TUTTI_RANK >&2'";

/// A shell with Tutti first on its path, at home in the workshop.
fn shell(workshop: &Workshop, line: &str) -> Command {
    let path = [workshop.path(""), TUTTI.program("")].map(|directory| directory.display().to_string()).join(":");
    let mut shell = Command::new("timeout");
    shell.args(["-k", "5", "120", "sh", "-c", line]).current_dir(&workshop.0).env("HOME", workshop.0.path());
    shell.env("PATH", format!("{path}:{}", std::env::var("PATH").unwrap()));
    shell
}

/// Other hosts are all this one.
fn run(workshop: &Workshop, line: &str) -> Ended {
    with_agent(workshop, &mut shell(workshop, line)).finish().unwrap()
}

/// The lines of output, sorted, as one.
#[track_caller]
fn output(workshop: &Workshop, line: &str) -> String {
    lines(run(workshop, line)).join(" ")
}

/// Puts an `ssh` on the path that notes its first two options, and starts the daemon here.
fn with_ssh(workshop: &Workshop) {
    let script =
        format!("#!/bin/sh\necho \"$1 $2\" >>{}\nshift $(($# - 2))\n{AGENT}", workshop.path("ssh.log").display());
    // A file that this process had written could still be open in another test's child, and so not be runnable.
    fs::write(workshop.path("ssh.sh"), script).unwrap();
    assert_eq!(shell(workshop, "cp ssh.sh ssh").finish().unwrap().status, 0);
    fs::set_permissions(workshop.path("ssh"), fs::Permissions::from_mode(0o755)).unwrap();
}

fn read(workshop: &Workshop, file: &str) -> String {
    fs::read_to_string(workshop.path(file)).unwrap()
}

#[test]
fn horovods_command_line_runs() {
    let workshop = Workshop::new();
    workshop.compile("tests/helpers/hello.c", Abi::OpenMpi, &[]);
    with_ssh(&workshop);
    assert!(output(&workshop, "mpirun --version").contains("Open MPI"));
    let horovod = |interface: &str| {
        let line = format!(
            "mpirun --allow-run-as-root --tag-output -np 3 -H one:2,two:1 -bind-to none -map-by slot -mca pml ob1 \
             -mca btl ^openib -mca plm_rsh_no_tree_spawn true -mca plm_rsh_num_concurrent 64 -mca plm_rsh_args \"-p 2222\" \
             -mca btl_tcp_if_include {interface} -x NCCL_SOCKET_IFNAME={interface} --output-filename logs -x PATH ./hello"
        );
        shell(&workshop, &line).finish().unwrap()
    };
    assert_eq!(lines(horovod("lo")), [0, 1, 2].map(|rank| format!("[1,{rank}]<stdout>:{rank} of 3 in app 0")));
    assert_eq!(read(&workshop, "logs/1/rank.2/stdout"), "[1,2]<stdout>:2 of 3 in app 0\n");
    assert_eq!(read(&workshop, "ssh.log"), "-p 2222\n".repeat(2));
    assert_fails(&horovod("absent0"), 16, &["OMPI_MCA_btl_tcp_if_include", "lo (127.0.0.1/8)"]);
}

#[test]
fn kubeflows_variables_give_the_hosts_the_slots_and_the_way_there() {
    let workshop = Workshop::new();
    with_ssh(&workshop);
    fs::write(workshop.path("hostfile"), "w0.job.svc slots=1\nw1.job.svc\n").unwrap();
    let kubeflow = |more: &str| {
        let line = format!(
            "OMPI_MCA_orte_default_hostfile=$PWD/hostfile OMPI_MCA_orte_set_default_slots=3 \
             OMPI_MCA_orte_keep_fqdn_hostnames=true OMPI_MCA_plm_rsh_args='-o ConnectionAttempts=10' {more} mpirun {WHERE}"
        );
        lines(shell(&workshop, &line).finish().unwrap())
    };
    let expected = ["0w0.job.svc", "1w1.job.svc", "2w1.job.svc", "3w1.job.svc"];
    assert_eq!(kubeflow(""), expected);
    assert_eq!(read(&workshop, "ssh.log"), "-o ConnectionAttempts=10\n".repeat(2));
    assert_eq!(kubeflow("OMPI_MCA_plm_rsh_agent=\"$PWD/ssh -own : rsh\""), expected);
    assert!(read(&workshop, "ssh.log").ends_with(&"-own -o\n".repeat(2)));
}

#[test]
fn ranks_get_both_launchers_variables() {
    let workshop = Workshop::new();
    let ompi = "$OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE,$OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE";
    for names in [ompi, "$PMI_RANK/$PMI_SIZE,$MPI_LOCALRANKID/$MPI_LOCALNRANKS"] {
        assert_eq!(output(&workshop, &format!("mpirun -H a,b:2 sh -c 'echo {names}'")), "0/3,0/1 1/3,0/2 2/3,1/2");
    }
    let universe = "-n 1 printenv TUTTI_UNIVERSE_SIZE OMPI_UNIVERSE_SIZE GFORTRAN_UNBUFFERED_PRECONNECTED";
    assert_eq!(output(&workshop, &format!("MPIEXEC_UNIVERSE_SIZE=7 mpiexec {universe}")), "7 7 y");
    assert_eq!(output(&workshop, &format!("MPIEXEC_UNIVERSE_SIZE=7 mpiexec -usize 9 {universe}")), "9 9 y");
}

#[test]
fn a_variable_is_for_all_programs_unless_one_has_its_own() {
    let say = "sh -c 'echo $TUTTI_RANK:$A$B$C'";
    let line = format!("orterun -x A=a -env B b {say} : -x A=own -genv C=c {say} : {say}");
    assert_eq!(output(&Workshop::new(), &line), "0:abc 1:ownc 2:ac");
}

#[test]
fn files_and_options_place_the_ranks() {
    let workshop = Workshop::new();
    fs::write(workshop.path("hosts"), "a\nb:2\na\n").unwrap();
    fs::write(workshop.path("Ranks"), "rank 0=+n1 slot=0\nrank 2=+n1\nrank 1=c slot=0:0\n").unwrap();
    fs::write(workshop.path("apps"), format!("-np 2 -host b {WHERE}\n-np 1 {WHERE}\n")).unwrap();
    for (options, expected) in [
        ("-hosts a,b -ppn 2 -n 5", "0a 1a 2b 3b 4a"),
        ("-f hosts --map-by seq", "0a 1b 2a"),
        ("-H a,b -rf Ranks", "0b 1c 2b"),
        ("-H a,b -np 2 --map-by rankfile:FILE=Ranks", "0b 1c"),
        ("-H localhost,b -nolocal", "0b"),
    ] {
        assert_eq!(output(&workshop, &format!("mpirun {options} {WHERE}")), expected, "{options}");
    }
    assert_eq!(output(&workshop, "mpirun -H a --app apps"), "0b 1b 2a");
    assert_fails(&run(&workshop, "mpirun -H a,b -n 4 -rf Ranks true"), 1, &["4 ranks", "has only 3"]);
    assert_fails(&run(&workshop, "mpirun -rf Ranks true"), 1, &["+n1, but the last is +n0"]);
}

#[test]
fn ranks_are_bound_to_the_cores_that_are_named() {
    let (workshop, cores) = (Workshop::new(), Topology::of_this_process().instances(Level::Core));
    let (last, processor) = (cores.len() - 1, cores[cores.len() - 1].processors()[0]);
    let first_allowed = "grep -oP 'Cpus_allowed_list:\\s*\\K\\d+' /proc/self/status";
    fs::write(workshop.path("ranks"), format!("rank 0=far slot={last}")).unwrap();
    for options in ["-rf ranks".into(), format!("--cpu-set {last}"), format!("-H far --bind-to none --cpu-list {last}")]
    {
        assert_eq!(output(&workshop, &format!("mpirun {options} {first_allowed}")), processor.to_string(), "{options}");
    }
    fs::write(workshop.path("ranks"), "rank 0=far slot=9999").unwrap();
    assert_fails(&run(&workshop, "mpirun -rf ranks true"), 1, &["on the host far", "there is no core 9999"]);
}

#[test]
fn output_is_labelled_as_each_launcher_does_it() {
    let workshop = Workshop::new();
    for (options, output, errors) in [
        ("--tag-output", "[1,0]<stdout>:out\n", "[1,0]<stderr>:err0\n"),
        ("--output tag", "[1,0]<stdout>: out\n", "[1,0]<stderr>: err0\n"),
        ("-H far -l", "[0] out\n", "[0] err0\n"),
        ("-prepend-pattern %r%%", "0%out\n", "0%err0\n"),
        ("-merge-stderr-to-stdout", "out\nerr0", ""),
    ] {
        let ended = run(&workshop, &format!("mpirun -n 1 {options} {BOTH_STREAMS}"));
        assert_eq!((&*ended.output, &*ended.errors), (output, errors), "{options}");
    }
    let stamped = "TZ=XYZ-7:30 mpirun -n 1 --timestamp-output --tag-output date +%s";
    let line = output(&workshop, stamped);
    let (date, seconds) = line.split_once("[1,0]<stdout>:").unwrap();
    let stamp: u64 = output(&workshop, &format!("TZ=XYZ-7:30 date -d '{date}' +%s")).parse().unwrap();
    assert!(stamp.abs_diff(seconds.parse().unwrap()) < 120, "{line}");
    let long = run(&workshop, "mpirun -n 1 -l head -c 9000000 /dev/zero");
    assert_eq!(long.output.len(), "[0] \n".len() + 9_000_000);
}

#[test]
fn output_goes_to_the_files_that_are_named() {
    let workshop = Workshop::new();
    fs::write(workshop.path("all"), "stale".repeat(9)).unwrap();
    for (options, file, expected) in [
        ("-n 10 --output-filename kept:nocopy", "kept/1/rank.03/stderr", "err3"),
        ("--output file=kept/f:nocopy", "kept/f.1.1.err", "err1"),
        ("-outfile-pattern all -errfile-pattern e.%r", "all", "out\nout\n"),
        ("-outfile-pattern all -errfile-pattern e.%r", "e.1", "err1"),
    ] {
        assert_eq!(output(&workshop, &format!("mpirun -H localhost,far {options} {BOTH_STREAMS}")), "");
        assert_eq!(read(&workshop, file), expected, "{options}");
    }
    assert_fails(
        &run(&workshop, "mpirun --output-filename all true"),
        1,
        &["can't write the output to", "all/1/rank.0"],
    );
    std::os::unix::fs::symlink("/dev/full", workshop.path("full.0")).unwrap();
    assert_fails(&run(&workshop, "mpirun -n 1 -outfile-pattern full.%r echo x"), 1, &["output is lost"]);
}

#[test]
fn input_goes_to_the_rank_that_is_named() {
    let workshop = Workshop::new();
    fs::write(workshop.path("input"), "typed").unwrap();
    for (reader, expected) in [("1", "0 1typed 2"), ("2", "0 1 2typed"), ("none", "0 1 2")] {
        let mut job =
            shell(&workshop, &format!("mpirun -H localhost:2,far --stdin {reader} sh -c 'echo $PMI_RANK$(cat)'"));
        with_agent(&workshop, &mut job).stdin(File::open(workshop.path("input")).unwrap());
        assert_eq!(lines(job.finish().unwrap()).join(" "), expected);
    }
    assert_fails(&run(&workshop, "mpirun -n 2 --stdin 2 true"), 1, &["the last rank is 1"]);
}

#[test]
fn a_restriction_on_traffic_is_obeyed_or_stops_the_job_wherever_it_is_given() {
    let workshop = Workshop::new();
    workshop.compile("tests/helpers/hello.c", Abi::DEFAULT, &[]);
    let fails = |line: &str, words: &str| assert_fails(&run(&workshop, line), 16, &[words]);
    fails("mpirun -H a,b --mca btl self,vader ./hello", "rules out every network");
    fails("mpirun -H a,b --mca btl_tcp_port_min_v4 5000 ./hello", "can't obey OMPI_MCA_btl_tcp_port_min_v4");
    fails("mpirun -H a,b -iface absent0 ./hello", "HYDRA_IFACE");
    fails("OMPI_MCA_btl_tcp_if_exclude=lo mpirun -H a,b ./hello", "OMPI_MCA_btl_tcp_if_exclude");
    fails("OMPI_MCA_btl=self,sm SLURM_STEP_NUM_NODES=2 ./hello", "rules out every network");
    assert_eq!(lines(run(&workshop, "mpirun -n 2 --mca btl self,vader --mca coll_tuned_priority 1 ./hello")).len(), 2);

    fs::create_dir(workshop.path(".openmpi")).unwrap();
    fs::write(workshop.path(".openmpi/mca-params.conf"), "btl = tcp,self\r\nbtl_tcp_if_exclude = lo\r\n").unwrap();
    fails("mpirun -n 2 ./hello", "OMPI_MCA_btl_tcp_if_exclude");
    assert_eq!(lines(run(&workshop, "OMPI_MCA_btl_tcp_if_exclude=docker0 mpirun -n 2 ./hello")).len(), 2);
    assert!(run(&workshop, "tutti exec tutti info").output.contains("TUTTI_TRANSPORT=tcp"));
}
