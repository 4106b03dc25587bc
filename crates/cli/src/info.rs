//! `tutti info`.

use std::fmt::Write;

use anyhow::{Error, Result};
use tutti_job::settings::{Setting, Settings};
use tutti_job::topology::{Level, Topology, usable_cores};
use tutti_job::{Abi, Installation};

use crate::VERSION;

pub fn report() -> Result<String> {
    let settings = Settings::read(std::env::vars_os()).map_err(Error::msg)?;
    let installation = Installation::of_this_program()?;
    let mut text = format!("{VERSION}, in {}\n\nABIs\n", installation.prefix.display());
    for abi in Abi::ALL {
        let default = if abi == installation.default_abi() { " (default)" } else { "" };
        writeln!(text, "  {}{default}: {}", abi.name(), abi.sonames().join(", "))?;
    }
    let topology = Topology::of_this_process();
    let counts = Level::ALL.map(|level| format!("{} {}", topology.count(level), level.name()));
    writeln!(text, "\nProcessors\n  {}; {} usable at once\n\nSettings", counts.join(", "), usable_cores())?;
    for setting in Setting::ALL {
        let declaration = setting.declaration();
        let (value, default) = (settings.show(setting), declaration.values.show(declaration.default));
        writeln!(text, "  {}={value}\n      {}", declaration.variable, declaration.help)?;
        writeln!(text, "      Values: {}. Default: {default}.", declaration.values)?;
    }
    Ok(text)
}
