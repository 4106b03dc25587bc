//! Each way to get Tutti, as its users type it. `make package-test` runs these.
//!
//! pip and cargo build in clones of their own. Those are given old dates and our target directory, so cargo finds nothing
//! to compile, unless `COLD` is set. Programs are then built and run where neither the checkout nor that directory shows.

use std::env;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;
use xtask::{Finish, source, target};

use crate::TUTTI;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Makes `$repository`, whose one commit has the checkout's files as they are now.
const PUBLISH: &str = r#"
    repository=$PWD/tutti$(basename "$PWD")
    git init -q --bare "$repository"
    git --git-dir="$repository" --work-tree="$CHECKOUT" add --all
    git --git-dir="$repository" --work-tree="$CHECKOUT" -c user.name=test -c user.email=test commit -qm Test
    if [ "$COLD" ]; then unset CARGO_TARGET_DIR; else export CARGO_TARGET_DIR=$TARGET; fi
"#;
const BACKDATE: &str = "-exec touch -hd 2001-01-01 {} +";
const ENVIRONMENT: &str = "python3 -m venv 'an environment'; . 'an environment/bin/activate'
    pip install -q --only-binary :all: mpi4py==4.1.2";
const RUN_C: &str = "mpicc -O2 poisson.c -lm -o poisson; mpirun -n 4 ./poisson 63";

/// Someone with a home directory that has only our examples.
struct User(TempDir);

impl User {
    fn new() -> Self {
        LazyLock::force(&TUTTI);
        let home = TempDir::new().unwrap();
        for file in ["examples/poisson.c", "examples/heat.f90", "examples/sort.py", "tests/helpers/extension.c"] {
            fs::copy(source(file), home.path().join(source(file).file_name().unwrap())).unwrap();
        }
        Self(home)
    }

    #[track_caller]
    fn shell(&self, mut bash: Command, script: &str) -> String {
        bash.args(["-exo", "pipefail", "-c", script]).current_dir(&self.0);
        let ended = bash.env("CHECKOUT", source("")).env("TARGET", target("")).finish().unwrap();
        assert!(ended.status == 0, "{ended}");
        ended.output
    }

    #[track_caller]
    fn install(&self, script: &str) {
        self.shell(Command::new("bash"), script);
    }

    /// Runs the script with no settings and no sight of the checkout. It must print each of `expected`.
    #[track_caller]
    fn work(&self, script: &str, expected: &[&str]) {
        let mut hidden = Command::new("timeout");
        hidden.args(["-k", "5", "300", "unshare", "--map-root-user", "--mount", "bash"]).env_clear();
        hidden.env("HOME", self.0.path()).env("PATH", env::var_os("PATH").unwrap());
        let hide = r#"mount -t tmpfs none "$TARGET"; mount -t tmpfs none "$CHECKOUT""#;
        let output = self.shell(hidden, &format!("{hide}\n{script}"));
        assert!(expected.iter().all(|words| output.contains(words)), "{expected:?} are not all in\n{output}");
    }

    fn work_in_python(&self) {
        let work = |script: &str, expected: &[&str]| {
            self.work(&format!(". 'an environment/bin/activate'\n{script}"), expected)
        };
        work("mpirun -n 4 python sort.py", &["Tutti", "400000 numbers on 4 ranks: ok"]);
        work("python sort.py", &["Tutti", "100000 numbers on 1 ranks: ok"]);
        work(RUN_C, &["Tutti", "2 x 2 ranks"]);
        let extension = r#"mpicc -shared -fPIC extension.c -o extension.so
            script='import ctypes; from mpi4py import MPI; half = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank % 2)
print("members:", ctypes.CDLL("./extension.so").count_members(half.py2f()))'
            python -c "$script"; mpirun -n 4 python -c "$script""#;
        work(extension, &["members: 1\n", "members: 2\n"]);
        let spawn = r#"python -c 'import sys; from mpi4py import MPI
child = "from mpi4py import MPI; MPI.Comm.Get_parent().Disconnect()"
children = MPI.COMM_SELF.Spawn(sys.executable, ["-c", child], 3)
print("children:", children.remote_size); children.Disconnect()'"#;
        work(spawn, &["children: 3"]);
        let plain = r#"cc poisson.c -I"$VIRTUAL_ENV/include" -L"$VIRTUAL_ENV/lib" -lmpi -lm -o plain
            mpirun -n 4 ./plain 63; PKG_CONFIG_PATH=$VIRTUAL_ENV/lib/pkgconfig pkg-config --libs mpi"#;
        work(plain, &["2 x 2 ranks", "-lmpich"]);
    }
}

#[test]
#[ignore = "make package-test"]
fn the_wheel_serves_mpi4py_and_its_extensions() {
    let user = User::new();
    user.install(&format!(
        r#"wheel=$(make -sC "$CHECKOUT" --no-print-directory wheel | tail -1); {ENVIRONMENT}; pip install -q "$wheel""#
    ));
    user.work_in_python();
}

#[test]
#[ignore = "make package-test"]
fn pip_builds_the_same_from_git() {
    let user = User::new();
    user.install(&format!(
        r#"{PUBLISH}{ENVIRONMENT}
        mkdir hooks; printf '#!/bin/sh\nfind . {BACKDATE}\n' >hooks/post-checkout; chmod +x hooks/*
        export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=$PWD/hooks
        pip install -q --no-cache-dir "git+file://$repository"
        rm -rf "$repository""#
    ));
    user.work_in_python();
}

#[test]
#[ignore = "make package-test"]
fn the_archive_works_from_a_read_only_directory_with_spaces() {
    let user = User::new();
    user.install(
        r#"archive=$(make -sC "$CHECKOUT" --no-print-directory dist | tail -1)
        mkdir "the site's [software]" modules modules/tutti
        tar -xf "$archive" --strip-components=1 -C "the site's [software]"
        ln -s "$PWD/the site's [software]"/share/modulefiles/tutti/* modules/tutti"#,
    );
    // Permissions would not stop root.
    let site = r#"site="$PWD/the site's [software]"; mount --bind -o ro "$site" "$site"
        . /usr/share/modules/init/bash"#;
    let load = format!(r#"{site}; module use "$site/share/modulefiles"; module load tutti/{VERSION}"#);
    user.work(
        &format!("{load}; {RUN_C}; mpirun -n 4 env ./poisson 31"),
        &["Tutti", "63 points on 2 x 2", "31 points on 2 x 2"],
    );
    user.work(&format!("{load}; mpifort heat.f90 -o heat; mpirun -n 4 ./heat"), &["4 ranks", "ok"]);
    user.work(&format!("{site}; module use modules; module load tutti; tutti info"), &["the site's [software]\n"]);
}

#[test]
#[ignore = "make package-test"]
fn cargo_installs_a_whole_mpi() {
    let user = User::new();
    user.install(&format!(
        r#"{PUBLISH}
        clones=("${{CARGO_HOME:-$HOME/.cargo}}"/git/{{db,checkouts}}/"$(basename "$repository")"-)
        trap 'rm -rf "$repository" build "${{clones[0]}}"* "${{clones[1]}}"*' EXIT
        install() {{ cargo install --git "file://$repository" --root "$PWD/cargo home" --target-dir build "$@"; }}
        # This fails, but only after making the clone.
        install no-such-package || find "${{clones[1]}}"* {BACKDATE}
        install tutti-cli $([ "$PROFILE" != quick ] || echo --debug)"#
    ));
    let work =
        |script: &str, expected: &[&str]| user.work(&format!("PATH=\"$PWD/cargo home/bin:$PATH\"\n{script}"), expected);
    work("XDG_DATA_HOME=/dev/null mpirun --version 2>&1 || true", &["name another place in XDG_DATA_HOME"]);
    // As in a parallel make, several uses come first.
    let first = "seq 4 | xargs -P4 -I{} mpicc --showme:version; ls .local/share/tutti | wc -l; ls .local/share/tutti";
    work(first, &[&format!("Tutti {VERSION}\n1\n{VERSION}-")]);
    work(RUN_C, &["Tutti", "2 x 2 ranks"]);
    work("mpicc --abi=openmpi poisson.c -lm -o poisson; ./poisson 31", &["Tutti", "1 x 1 ranks"]);
}

/// With `COLD`, cargo also builds each crate from its archive.
#[test]
#[ignore = "make package-test"]
fn the_crates_can_be_packaged() {
    User::new().install(
        r#"cd "$CHECKOUT"; cargo package --workspace --locked --allow-dirty $([ "$COLD" ] || echo --no-verify)"#,
    );
}
