//! Makes an installation as `make install` does, and lists its files for `src/main.rs` to embed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    for input in ["crates", "xtask", "packaging/modulefile", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../../{input}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let prefix = out.join("installation");
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    install(&prefix, &out)?;

    let (mut files, mut hasher) = (String::new(), DefaultHasher::new());
    list(&prefix, &prefix, &mut files, &mut hasher)?;
    println!("cargo::rustc-env=TUTTI_BUILD={}-{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
    fs::write(out.join("files.rs"), format!("&[\n{files}]"))
}

fn install(prefix: &Path, out: &Path) -> io::Result<()> {
    // The cargo that runs us holds the lock of its own target directory.
    let shared = env::var_os("CARGO_TARGET_DIR").and_then(|directory| fs::canonicalize(directory).ok());
    let out = out.canonicalize()?;
    let target = shared.filter(|shared| !out.starts_with(shared)).unwrap_or(out.join("target"));
    let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets it"));
    cargo.args(["xtask", "install"]).arg(prefix).current_dir("../..");
    cargo.env("CARGO_TARGET_DIR", &target).env("CARGO_BUILD_BUILD_DIR", &target);
    if env::var_os("PROFILE").is_some_and(|profile| profile == "debug") {
        cargo.env("PROFILE", "quick");
    }
    // Under clippy, this would lint the workspace in place of using what is built.
    let status = cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("{cargo:?} ended with {status}"))) }
}

/// Adds a line of Rust to `files` for each under `directory`, and hashes them.
fn list(prefix: &Path, directory: &Path, files: &mut String, hasher: &mut DefaultHasher) -> io::Result<()> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let name = path.strip_prefix(prefix).expect("it was found there");
        name.hash(hasher);
        if let Ok(target) = fs::read_link(&path) {
            *files += &format!("({name:?}, Link({target:?})),\n");
        } else if path.is_dir() {
            *files += &format!("({name:?}, Directory),\n");
            list(prefix, &path, files, hasher)?;
        } else {
            fs::read(&path)?.hash(hasher);
            let mode = if path.metadata()?.permissions().mode() & 0o100 == 0 { "0o666" } else { "0o777" };
            *files += &format!("({name:?}, File {{ mode: {mode}, bytes: include_bytes!({path:?}) }}),\n");
        }
    }
    Ok(())
}
