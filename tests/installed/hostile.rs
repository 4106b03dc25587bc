//! Machines that give a job little, or forbid it much.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use rustix::pty::{self, OpenptFlags};
use tutti_job::Abi;
use xtask::{Ended, Finish, limited};

use crate::launcher::{process_ids, state_of};
use crate::{TUTTI, Workshop, eventually, lines};

/// Runs a script in a workshop that has `./traffic`, with Tutti first in its path, under the `wrapper` command.
fn run(wrapper: &[&str], script: &str) -> Ended {
    let (workshop, mut command) = (Workshop::new(), limited(120));
    workshop.compile("tests/helpers/traffic.c", Abi::DEFAULT, &[]);
    command.args(wrapper).args(["sh", "-ec", &format!("PATH=$0/bin:$PATH; {script}")]).arg(&TUTTI.prefix);
    command.current_dir(&workshop.0).finish().unwrap()
}

const OWN_MOUNTS: [&str; 2] = ["unshare", "--mount"];

#[test]
fn long_messages_arrive_where_the_kernel_refuses_to_copy() {
    assert_eq!(lines(run(&[], "mpirun -n 2 ./traffic 2097152 confined")), ["ok"]);
}

#[test]
fn far_more_ranks_than_cores_or_descriptors_would_suggest() {
    assert_eq!(lines(run(&[], "mpirun -n 256 ./traffic 1; ulimit -n 256; mpirun -n 64 ./traffic 64")), ["ok"; 2]);
}

#[test]
#[ignore = "needs a machine that is otherwise idle"]
fn the_thousandth_communicator_is_as_fast_as_the_first() {
    let workshop = Workshop::new();
    let cliff = workshop.compile("tests/helpers/cliff.c", Abi::DEFAULT, &[]);
    assert_eq!(lines(workshop.mpirun(2).arg(cliff).finish().unwrap()), ["ok"]);
}

#[test]
#[ignore = "needs root"]
fn a_small_dev_shm_is_enough_and_nothing_is_left_behind() {
    for (size, ranks) in [("1m", 4), ("64m", 8)] {
        let script = format!(
            "mount -t tmpfs -o size={size} tmpfs /dev/shm; mkdir temporary; export TMPDIR=$PWD/temporary
             mpirun -n {ranks} ./traffic 262144; find /dev/shm temporary -mindepth 1"
        );
        assert_eq!(lines(run(&OWN_MOUNTS, &script)), ["ok"]);
    }
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_user_with_no_home_needs_nowhere_to_write() {
    let script = "mount -t tmpfs tmpfs /mnt; cp traffic /mnt; mkdir /mnt/tutti; mount --bind \"$0\" /mnt/tutti; cd /mnt
        for place in $(findmnt -rno TARGET); do mount -o remount,bind,ro $place 2>&- || true; done
        for place in /tmp /dev/shm /mnt; do if touch $place/file 2>&-; then exit 1; fi; done
        user='env -i PATH=/mnt/tutti/bin:/usr/bin:/bin HOME=/nowhere setpriv --reuid 65534 --regid 65534 --clear-groups'
        $user mpirun -n 4 ./traffic 262144; $user mpirun -x TUTTI_TRANSPORT=tcp -n 3 ./traffic 4096; $user tutti exec ./traffic 8";
    assert_eq!(lines(run(&OWN_MOUNTS, script)), ["ok"; 3]);
}

/// Every rank is process 1, and with no randomized addresses, a copy meant for a peer would succeed on the rank itself.
#[test]
#[ignore = "needs root"]
fn ranks_in_separate_pid_namespaces_never_mistake_one_process_for_another() {
    let script = "mpirun -n 4 unshare --pid --fork --mount-proc setarch -R ./traffic 262144
        mpirun -n 3 unshare --pid --fork --net --ipc ./traffic 262144";
    assert_eq!(lines(run(&[], script)), ["ok"; 2]);
}

#[test]
#[ignore = "needs root"]
fn a_quota_of_half_a_core_is_noticed() {
    let (root, file, quota) = match Path::new("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists() {
        true => ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "50000"),
        false => ("/sys/fs/cgroup", "cpu.max", "50000 100000"),
    };
    let group = format!("{root}/tutti-test-{}", std::process::id());
    fs::create_dir(&group).unwrap();
    let script = format!(
        "echo {quota} >{group}/{file}; echo $$ >{group}/cgroup.procs
         tutti info | grep -o '[0-9]* usable'; mpirun -n 2 ./traffic 262144"
    );
    let ended = run(&[], &script);
    eventually(|| fs::remove_dir(&group).is_ok());
    assert_eq!(lines(ended), ["1 usable", "ok"]);
}

#[test]
fn at_a_shells_terminal_ctrl_z_suspends_the_job_and_ctrl_c_ends_it() {
    let (workshop, flags) = (Workshop::new(), OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC);
    workshop.compile("tests/helpers/fate.c", Abi::DEFAULT, &[]);
    let mut terminal = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&terminal).unwrap();
    let line = || pty::ioctl_tiocgptpeer(&terminal, flags).unwrap();
    let script = "\"$0\" --timeout 100 -n 3 ./fate wait; touch suspended; read -r go; fg; echo status $?";
    // A test that was started in the background inherits an ignored SIGINT.
    let mut shell = std::process::Command::new("setsid");
    shell
        .args(["--ctty", "--wait", "env", "--default-signal", "bash", "-mc", script])
        .arg(TUTTI.program("mpirun"))
        .current_dir(&workshop.0);
    let mut session = shell.stdin(line()).stdout(line()).stderr(line()).spawn().unwrap();
    drop(shell);
    let all_are = |state| eventually(|| process_ids(&workshop).into_iter().map(state_of).eq([state; 3]));
    all_are(Some('S'));
    terminal.write_all(b"\x1a").unwrap();
    all_are(Some('T'));
    eventually(|| workshop.path("suspended").exists());
    terminal.write_all(b"\n").unwrap();
    all_are(Some('S'));
    terminal.write_all(b"\x03").unwrap();
    all_are(None);
    session.wait().unwrap();
    // The terminal's end is an error.
    let mut shown = String::new();
    terminal.read_to_string(&mut shown).unwrap_err();
    assert!(shown.contains("mpirun: the job was ended by signal 2") && shown.contains("status 130"), "{shown}");
}
