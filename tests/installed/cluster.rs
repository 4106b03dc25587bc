//! Jobs on test hosts with real ssh and Slurm, and what needs PMIx or libfabric. `make cluster-test` runs these.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tutti_job::Abi;
use xtask::{Bed, Ended, Finish, Run, limited, packages};

use crate::dynamic::assert_survives;
use crate::{TUTTI, Workshop, assert_fails, eventually, lines, programs};

struct Cluster {
    bed: Bed,
    workshop: Workshop,
}

impl Cluster {
    fn new(with_slurm: bool) -> Self {
        let workshop = Workshop::new();
        for helper in ["tour", "endless", "fate"] {
            workshop.compile(&format!("tests/helpers/{helper}.c"), Abi::DEFAULT, &[]);
        }
        Self { bed: Bed::up(3, with_slurm).unwrap(), workshop }
    }

    /// A shell command on `host`, with Tutti first in its path.
    fn shell(&self, host: &str, script: &str) -> Command {
        let mut command = self.bed.on(host, 40);
        command.args(["sh", "-c", &format!("PATH=$0:$PATH; {script}")]).arg(TUTTI.prefix.join("bin"));
        command.current_dir(&self.workshop.0).stdin(Stdio::null());
        command
    }

    fn run(&self, script: &str) -> Ended {
        // Into files, since another launcher's leftovers would hold a pipe open.
        let (mut shell, files) =
            (self.shell("host1", script), [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap()));
        let ended = shell.stdout(files[0].reopen().unwrap()).stderr(files[1].reopen().unwrap()).finish().unwrap();
        let [output, errors] = files.map(|file| fs::read_to_string(file).unwrap());
        Ended { output, errors, ..ended }
    }

    /// `hosts` has the digit of each rank's host.
    #[track_caller]
    fn assert_tour(&self, launcher: &str, hosts: &str) {
        let line = |(rank, host)| format!("{rank}/{} host{host}/{}", hosts.len(), hosts.matches(host).count());
        let mut ended = self.run(&format!("{launcher} ./tour"));
        // prterun warns when it loses a harmless race with its own ssh.
        ended.errors = ended.errors.lines().filter(|line| !line.contains("plm:ssh: Warning: setpgid")).collect();
        assert_eq!(lines(ended), hosts.chars().enumerate().map(line).collect::<Vec<_>>(), "{launcher}");
    }

    #[track_caller]
    fn assert_nothing_runs_on(&self, hosts: &[&str]) {
        let search = "cat /proc/[0-9]*/comm 2>&- | grep -xE 'tutti|mpirun|endless|fate|srun'";
        eventually(|| hosts.iter().all(|host| self.shell(host, search).finish().unwrap().output.is_empty()));
    }

    /// Starts a job of 3 ranks, causes `trouble` once they are connected, and gives its end and how long that took.
    fn disturb(&self, job: &str, trouble: impl FnOnce(&Bed)) -> (Ended, Duration) {
        std::thread::scope(|scope| {
            let job = scope.spawn(|| self.run(job));
            eventually(|| (0..3).all(|rank| self.workshop.path(&format!("up{rank}")).exists()));
            let began = Instant::now();
            trouble(&self.bed);
            (job.join().unwrap(), began.elapsed())
        })
    }
}

#[test]
#[ignore = "needs the test bed"]
fn mpirun_places_ranks_on_hosts_over_ssh() {
    let cluster = Cluster::new(false);
    fs::write(cluster.workshop.path("open-mpi"), "# ours\r\nHost2 slots=3\r\n\r\nhost1\tslots=1\r\nhost3 slots=2")
        .unwrap();
    fs::write(cluster.workshop.path("hydra"), "host3:2\nhost2:1\n").unwrap();
    cluster.assert_tour("mpirun -H host1:2,host2,host3:3", "112333");
    cluster.assert_tour("mpirun --hostfile open-mpi", "222133");
    cluster.assert_tour("mpirun --hostfile open-mpi --map-by node", "213232");
    cluster.assert_tour("mpirun -f hydra", "332");
    cluster.assert_tour("mpirun -n 2 -H host3 ./tour : -n 1 -H host1", "331");
    cluster.assert_tour("mpirun --map-by ppr:1:socket -n 1 -H host2", "2");
    cluster.assert_tour("TUTTI_TRANSPORT=tcp mpirun -H host1:2,host2", "112");
    for provider in ["tcp", "sockets"] {
        cluster.assert_tour(&format!("TUTTI_TRANSPORT=ofi FI_PROVIDER={provider} mpirun -H host1:2,host2"), "112");
    }
    assert_fails(&cluster.run("TUTTI_TRANSPORT=shm mpirun -H host1,host2 ./tour"), 16, &["the job has several hosts"]);
    assert_fails(
        &cluster.run("mpirun -H host1,host2 --report-bindings --bind-to none true"),
        0,
        &["rank 1 on host2 has all"],
    );
}

#[test]
#[ignore = "needs the test bed"]
fn other_launchers_start_whole_jobs_and_end_them() {
    let cluster = Cluster::new(true);
    fs::write(cluster.workshop.path("places"), "host2\nhost1\nhost3\nhost2\nhost2\nhost3\n").unwrap();
    let prterun = packages::open_mpi().unwrap().join("bin/prterun");
    let prterun = format!("{} --allow-run-as-root --bind-to none -H host1:2,host2:1,host3:3 -n 6", prterun.display());
    let hydra = format!(
        "{} -hosts host1:2,host2:1,host3:3 -n 6",
        packages::mpich().unwrap().join("bin/mpiexec.hydra").display()
    );
    let salloc = "salloc -Q -N 3 -n 8 -m plane=3 mpirun".to_string();
    for (launcher, hosts) in [
        (prterun, "112333"),
        (hydra, "112333"),
        ("SLURM_HOSTFILE=places srun --mpi=pmix -n 6 -m arbitrary".into(), "213223"),
        ("srun --mpi=pmi2 --kill-on-bad-exit -N 3 -n 7 -m cyclic".into(), "1231211"),
        (salloc, "11112223"),
    ] {
        cluster.assert_tour(&launcher, hosts);
        // prterun reports a failure, but then sometimes hangs as it shuts down.
        for how in ["abort", "kill"].into_iter().filter(|_| !launcher.contains("prterun")) {
            let ended = cluster.run(&format!("{launcher} ./fate {how}"));
            assert!(
                ended.status != 0 && !ended.timed_out() && !ended.output.contains("finished"),
                "{launcher}: {ended}"
            );
        }
        cluster.assert_nothing_runs_on(&["host1", "host2", "host3"]);
    }
    // Only Slurm can have started the daemons.
    assert_eq!(
        lines(cluster.run("salloc -Q -N 2 mpirun sh -c 'echo ${SLURM_STEP_ID+step}${SSH_CONNECTION+ssh}'")),
        ["", "step"]
    );
    assert_fails(&cluster.run("srun --mpi=none -N 3 ./tour"), 16, &["offers neither PMIx nor PMI-1"]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_rank_waits_for_no_other_to_start_under_pmix_or_pmi() {
    let cluster = Cluster::new(true);
    cluster.workshop.compile("tests/programs/session_local.c", Abi::DEFAULT, &[]);
    for mpi in ["pmix", "pmi2"] {
        let late = format!("srun --mpi={mpi} -N 2 -n 6 sh -c 'sleep $((SLURM_PROCID % 3)); exec \"$0\"'");
        cluster.assert_tour(&late, "111122");
    }
    assert_eq!(lines(cluster.run("srun --mpi=pmix -N 2 ./session_local")), ["ok"]);
}

#[test]
#[ignore = "needs the test bed"]
fn mistakes_about_hosts_are_named_and_leave_nothing_running() {
    let cluster = Cluster::new(false);
    assert_fails(&cluster.run("mpirun -H host1,host2,nowhere ./endless"), 1, &["can't start on the host nowhere"]);
    let missing = cluster.run("cp endless /tmp/only-here; mpirun -H host1,host3 /tmp/only-here");
    assert_fails(&missing, 127, &["on the host host3: can't find the program \"/tmp/only-here\""]);
    let homeless = cluster.run("mkdir /tmp/here; cd /tmp/here; mpirun -H host2 true");
    assert_fails(&homeless, 1, &["on the host host2: can't enter mpirun's directory, /tmp/here"]);
    assert_fails(
        &cluster.run("mpirun -H host1:2,host2:2 ./fate segv"),
        139,
        &["rank 2 on host2 was killed by signal 11"],
    );
    assert_eq!(cluster.run("mpirun -H host1,host2,host3 ./endless & sleep 2; kill -KILL $!").status, 0);
    cluster.assert_nothing_runs_on(&["host1", "host2", "host3"]);
}

#[test]
#[ignore = "needs the test bed"]
fn tcp_finds_the_address_that_works() {
    let cluster = Cluster::new(false);
    for number in 1..=3 {
        // The same address on each host, then one on a subnet that leads nowhere, and the real one last.
        let setup = format!(
            "ip link add docker0 type veth peer name spare && ip link set spare up && ip link set docker0 up &&
             ip address add 172.17.0.1/16 dev docker0 && ip address del 10.77.0.{number}/24 dev eth0 &&
             ip address add 192.0.2.{number}/24 dev eth0 && ip route replace 192.0.2.0/24 dev docker0 &&
             ip route add 192.0.2.0/25 dev docker0 && ip address add 10.77.0.{number}/24 dev eth0 &&
             ip address add fd00:77::{number}/64 dev eth0 nodad"
        );
        cluster.shell(&format!("host{number}"), &setup).run().unwrap();
    }
    let mpirun = "mpirun -H host1,host2:2,host3";
    cluster.assert_tour(mpirun, "1223");
    cluster.assert_tour(&format!("TUTTI_INTERFACES=fd00:77::/64 {mpirun}"), "1223");
    let stranded = cluster.run(&format!("TUTTI_HOST_TIMEOUT=3 TUTTI_INTERFACES=docker0,192.0.2.0/24 {mpirun} ./tour"));
    assert_fails(&stranded, 16, &["can't reach rank ", "192.0.2.", "TUTTI_INTERFACES"]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_lost_host_ends_the_job_by_name_in_the_stated_time() {
    let troubles: [fn(&Bed, &str) -> anyhow::Result<()>; 3] = [Bed::kill_processes, Bed::kill, Bed::pull_cable];
    for (index, trouble) in troubles.into_iter().enumerate() {
        let (cluster, job) = (Cluster::new(false), "TUTTI_HOST_TIMEOUT=4 mpirun -H host1,host2,host3 ./endless");
        let (ended, took) = cluster.disturb(job, |bed| trouble(bed, "host2").unwrap());
        assert!(
            ended.status != 0 && ended.errors.contains("host2") && took < Duration::from_secs(4 + 10),
            "{took:?}: {ended}"
        );
        cluster.assert_nothing_runs_on(&["host1", "host3", "host2"][..if index == 2 { 3 } else { 2 }]);
    }
}

#[test]
#[ignore = "needs the test bed"]
fn the_library_notices_a_pulled_cable_under_any_launcher_but_not_a_busy_rank() {
    let hydra = packages::mpich().unwrap().join("bin/mpiexec.hydra");
    let job = |how| format!("TUTTI_HOST_TIMEOUT=3 {} -hosts host1,host2,host3 -n 3 ./endless {how}", hydra.display());
    assert_eq!(lines(Cluster::new(false).run(&job("busy 12"))), ["ok"]);
    for how in ["", "quiet"] {
        // Hydra itself would wait for the lost host.
        let script = format!(": >errors; {} >&2 2>>errors & until grep tutti: errors; do sleep 0.1; done", job(how));
        let (ended, took) = Cluster::new(false).disturb(&script, |bed| bed.pull_cable("host2").unwrap());
        assert!(
            ended.output.contains("rank 1 on host2 has not answered") && took < Duration::from_secs(3 + 10),
            "{took:?}: {ended}"
        );
    }
}

#[test]
#[ignore = "needs MPICH"]
fn hydra_never_loses_the_message_of_a_rank_that_aborts() {
    let (workshop, hydra) = (Workshop::new(), packages::mpich().unwrap().join("bin/mpiexec.hydra"));
    let fate = workshop.compile("tests/helpers/fate.c", Abi::DEFAULT, &[]);
    for _ in 0..60 {
        let ended = limited(40).arg(&hydra).args(["-n", "3"]).arg(&fate).arg("abort").finish().unwrap();
        assert!(ended.errors.contains("called MPI_Abort with code 42"), "{ended}");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn windows_and_files_work_across_hosts() {
    let cluster = Cluster::new(false);
    for program in ["rma_operations", "rma_errors", "io_model", "io_features"] {
        cluster.workshop.compile(&format!("tests/programs/{program}.c"), Abi::DEFAULT, &[]);
        assert_eq!(lines(cluster.run(&format!("mpirun -H host1:2,host2 ./{program}"))), ["ok"], "{program}");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn jobs_spawn_and_connect_across_hosts() {
    let cluster = Cluster::new(true);
    for program in ["programs/dynamic_spawn", "programs/dynamic_ports", "helpers/rendezvous", "helpers/lineage"] {
        cluster.workshop.compile(&format!("tests/{program}.c"), Abi::DEFAULT, &[]);
    }
    // New ranks go to the free slots, or under srun to steps of their own.
    for launcher in ["mpirun -n 1 -H host1,host2,host3:2", "mpirun -H host1,host2", "srun --mpi=pmix -N 2 -n 2"] {
        assert_eq!(lines(cluster.run(&format!("{launcher} $PWD/dynamic_spawn"))), ["ok"], "{launcher}");
    }
    assert_eq!(lines(cluster.run("mpirun -H host1,host2:2,host3 ./dynamic_ports")), ["ok"]);
    let both = "export TUTTI_NAMES=names; mpirun -H host2,host1 ./rendezvous server & mpirun -H host3:2,host1 ./rendezvous client; wait";
    assert_eq!(lines(cluster.run(both)), ["5 ranks on 3 hosts"; 2]);
    let ended = cluster.run("mpirun -n 1 -H host1,host2 ./lineage child-dies-free");
    assert!(
        (ended.status, &*ended.output) == (0, "ok\n") && ended.errors.contains("rank 0 on host2 was killed"),
        "{ended}"
    );
    assert_fails(
        &cluster.run("mpirun -n 1 -H host1,host2 ./lineage child-dies"),
        16,
        &["of a connected job on host2 has ended"],
    );
    cluster.assert_nothing_runs_on(&["host1", "host2", "host3"]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_tolerant_job_survives_lost_ranks_and_a_lost_host() {
    let cluster = Cluster::new(false);
    for program in ["tests/helpers/ordeal.c", "tests/helpers/aftermath.c", "examples/survive.c"] {
        cluster.workshop.compile(program, Abi::DEFAULT, &["-lm"]);
    }
    let ordeals = (0..12).map(|seed| format!("-H host1:2,host2:3,host3 ./ordeal {seed}"));
    for job in
        ordeals.chain(["-H host1,host2:2,host3 ./aftermath".into(), "-n 3 -H host1:2,host2,host3 ./survive".into()])
    {
        assert_survives(&cluster.run(&format!("mpirun --with-ft ulfm {job}")), &job);
    }
    let job = "TUTTI_HOST_TIMEOUT=3 mpirun --with-ft ulfm -H host1,host2,host3 ./endless tolerant";
    assert_survives(&cluster.disturb(job, |bed| bed.kill("host2").unwrap()).0, job);
}

#[test]
#[ignore = "needs libfabric"]
fn the_programs_pass_over_libfabric() {
    let files = || fs::read_dir("/dev/shm").unwrap().count();
    let before = files();
    // The sockets provider takes minutes over these, and has its turn between hosts.
    for (provider, areas) in
        [("tcp", &[""][..]), ("shm", &["p2p_flood", "p2p_long", "coll_shapes", "rma_errors", "soak"])]
    {
        programs::run_some(areas, Abi::DEFAULT, &[("TUTTI_TRANSPORT", "ofi"), ("FI_PROVIDER", provider)]);
    }
    assert_eq!(files(), before, "the shm provider's files are gone");
}

#[test]
#[ignore = "needs the headers of PMIx and libfabric"]
fn our_declarations_agree_with_the_real_headers() {
    use std::mem::offset_of;
    use tutti_job::pmix::*;
    let pmix = [
        ("PMIX_RANK_WILDCARD", RANK_WILDCARD as usize),
        ("PMIX_GLOBAL", GLOBAL.into()),
        ("PMIX_UINT32", UINT32.into()),
        ("PMIX_BYTE_OBJECT", BYTE_OBJECT.into()),
        ("-(PMIX_ERR_TIMEOUT)", -ERR_TIMEOUT as usize),
        ("sizeof(pmix_proc_t)", size_of::<Proc>()),
        ("offsetof(pmix_proc_t, rank)", offset_of!(Proc, rank)),
        ("sizeof(pmix_value_t)", size_of::<Value>()),
        ("offsetof(pmix_value_t, data.bo.bytes)", offset_of!(Value, data)),
        ("offsetof(pmix_value_t, data.bo.size)", offset_of!(Value, data) + size_of::<usize>()),
    ];
    let all =
        pmix.into_iter().map(|(text, value)| (text.into(), value as u64)).chain(tutti_transport::fabric::assumptions());
    let checks: String =
        all.map(|(text, value)| format!("_Static_assert(({text}) == {value}ULL, \"{text}\");\n")).collect();
    let (workshop, flags) = (Workshop::new(), Command::new("pkg-config").args(["--cflags", "pmix"]).read().unwrap());
    fs::write(
        workshop.path("check.c"),
        format!(
            "#include <pmix.h>\n#include <rdma/fi_cm.h>\n#include <rdma/fi_errno.h>\n#include <rdma/fi_rma.h>\n{checks}"
        ),
    )
    .unwrap();
    Command::new("cc").arg("-fsyntax-only").args(flags.split_whitespace()).arg(workshop.path("check.c")).run().unwrap();
}
