//! Does the work of a symbolic link to `tutti`, which neither pip nor cargo can install.
//!
//! A shell script would not do: `sh` drops the functions that bash exports, such as `module`, from the ranks' environment.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let tutti = env::current_exe().unwrap_or_default().with_file_name("tutti");
    let mut arguments = env::args_os();
    let name = arguments.next().unwrap_or_default();
    let error = Command::new(&tutti).arg0(&name).args(arguments).exec();
    eprintln!("{}: can't run {}: {error}; install Tutti again", name.display(), tutti.display());
    ExitCode::FAILURE
}
