//! Every setting, declared once. Each is an environment variable, an `MPI_T` control variable and a row of
//! `tutti info`.

pub mod restrictions;

use std::ffi::OsString;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use self::restrictions::Restrictions;
use crate::roster::{JOB_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE};
use crate::spawn::PARENT_VARIABLE;
use crate::{MAX_RANKS, suggestion};

/// The values that a setting takes. All but text are held as numbers.
#[derive(Clone, Copy, Debug)]
pub enum Values {
    /// Up to this many, written with an optional K, M or G.
    Bytes(u64),
    /// Up to this many.
    Microseconds(u64),
    /// Up to this many.
    Seconds(u64),
    /// Up to this many.
    Processes(u64),
    /// Any text, of which this is the description. It starts empty, and only the environment sets it.
    Text(&'static str),
    /// One of these words, held as its index.
    Choice(&'static [&'static str]),
}

#[derive(Debug)]
pub struct Declaration {
    pub variable: &'static str,
    pub values: Values,
    pub default: u64,
    /// Whether all ranks must have the same value.
    pub collective: bool,
    pub help: &'static str,
}

macro_rules! settings {
    ($($name:ident $variable:literal $values:expr, $default:expr, $collective:literal, $help:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Setting { $(#[doc = $help] $name),* }

        impl Setting {
            pub const ALL: [Self; [$($variable),*].len()] = [$(Self::$name),*];

            pub const fn declaration(self) -> &'static Declaration {
                use Values::*;
                match self {
                    $(Self::$name => &Declaration {
                        variable: $variable, values: $values, default: $default, collective: $collective, help: $help,
                    }),*
                }
            }
        }
    };
}

settings! {
    EagerLimit "TUTTI_EAGER_LIMIT" Bytes(1 << 30), 128 << 10, false,
        "How much of a message is sent before its receive is posted. A send no longer than this doesn't wait for one.";
    UnexpectedBudget "TUTTI_UNEXPECTED_BUDGET" Bytes(1 << 40), 64 << 20, false,
        "How much a rank holds of messages that it has not asked for yet, before it makes their senders wait.";
    SleepAfter "TUTTI_SLEEP_AFTER" Microseconds(3_600_000_000), 2000, false,
        "How long a waiting rank polls before it sleeps, for each rank that shares its core.";
    Algorithm "TUTTI_ALGORITHM" Choice(ALGORITHMS), 0, true,
        "The algorithm for every collective call that it applies to.";
    Rules "TUTTI_RULES" Text("the path of a file"), 0, true,
        "Rules for choosing collective algorithms, as `tutti tune` writes them. They come before Tutti's own.";
    Reproducible "TUTTI_REPRODUCIBLE" Choice(&["off", "on"]), 0, true,
        "Whether a reduction gives the same bits wherever its ranks are placed.";
    Transport "TUTTI_TRANSPORT" Choice(&["auto", "shm", "tcp", "ofi", "shm+tcp"]), 0, true,
        "How ranks reach each other. With auto: shared memory on a host, and between hosts libfabric if it has RDMA, or TCP.";
    Gpu "TUTTI_GPU" Choice(&["staged", "pinned", "kernels", "ipc"]), 0, true,
        "How data in GPU memory may travel. Each choice adds to those before it, and none has yet run on a real GPU.";
    Interfaces "TUTTI_INTERFACES" Text("names and subnets, such as ib0,10.1.0.0/16"), 0, false,
        "The only network interfaces that TCP may use.";
    HostTimeout "TUTTI_HOST_TIMEOUT" Seconds(86_400), 30, false,
        "How long a host may stay silent before the job is ended. With 0, for ever.";
    Ssh "TUTTI_SSH" Text("a command and its options"), 0, false,
        "What mpirun runs in place of ssh or srun to reach another host. It is given the host and a shell command.";
    FaultTolerance "TUTTI_FAULT_TOLERANCE" Choice(&["off", "ulfm"]), 0, true,
        "Whether a job goes on when a rank fails. `mpirun --with-ft ulfm` sets it.";
    Deadlock "TUTTI_DEADLOCK" Choice(&["end", "report"]), 0, false,
        "Whether a proven deadlock ends the job, or leaves it for a debugger.";
    Check "TUTTI_CHECK" Choice(&["off", "on"]), 0, true,
        "Whether calls are checked for mistakes that are costly to find. `mpirun --check` sets it.";
    InitialErrhandler "TUTTI_INITIAL_ERRHANDLER" Choice(INITIAL_ERRHANDLERS), 0, false,
        "The error handler that MPI_COMM_WORLD, MPI_COMM_SELF and a spawned job's parent start with.";
    UniverseSize "TUTTI_UNIVERSE_SIZE" Processes(MAX_RANKS as u64), 0, false,
        "What MPI_UNIVERSE_SIZE tells a program that spawns. With 0, the number of cores. It is never less than the job's size.";
    ConnectTimeout "TUTTI_CONNECT_TIMEOUT" Seconds(86_400), 600, false,
        "How long MPI_Comm_connect waits to be accepted, unless it has the hint `timeout`. With 0, for ever.";
    Names "TUTTI_NAMES" Text("the path of a directory"), 0, false,
        "Where MPI_Publish_name keeps names, in place of ~/.local/state/tutti/names.";
    Redirect "TUTTI_REDIRECT" Choice(&["auto", "always", "never"]), 0, false,
        "When LD_AUDIT is used to replace a program's MPI library. With auto: unless the program is seen not to need it.";
}

/// The words for [`Setting::Algorithm`].
pub const ALGORITHMS: &[&str] =
    &["auto", "direct", "tree", "doubling", "halving", "split", "chain", "leaders", "lanes", "flat"];

pub const INITIAL_ERRHANDLERS: &[&str] = &["mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"];

/// Variables with our prefix that the launcher sets, or that only the compiler wrappers read.
const OTHER_VARIABLES: [&str; 8] = [
    crate::record::VARIABLE,
    JOB_VARIABLE,
    PARENT_VARIABLE,
    RANK_VARIABLE,
    SIZE_VARIABLE,
    "TUTTI_CC",
    "TUTTI_CXX",
    "TUTTI_FC",
];

const MULTIPLES: [(char, u32); 3] = [('G', 30), ('M', 20), ('K', 10)];

impl Values {
    pub fn parse(self, text: &str) -> Option<u64> {
        let text = text.trim().to_ascii_uppercase();
        let value = match self {
            Self::Choice(words) => words.iter().position(|word| word.eq_ignore_ascii_case(&text))? as u64,
            Self::Microseconds(_) | Self::Seconds(_) | Self::Processes(_) => text.parse().ok()?,
            Self::Text(_) => 0,
            Self::Bytes(_) => {
                let scaled = MULTIPLES.iter().find_map(|&(suffix, shift)| Some((text.strip_suffix(suffix)?, shift)));
                let (digits, shift) = scaled.unwrap_or((&text, 0));
                digits.parse::<u64>().ok()?.checked_mul(1 << shift)?
            }
        };
        self.allows(value).then_some(value)
    }

    pub fn allows(self, value: u64) -> bool {
        match self {
            Self::Bytes(most) | Self::Microseconds(most) | Self::Seconds(most) | Self::Processes(most) => value <= most,
            Self::Text(_) => value == 0,
            Self::Choice(words) => value < words.len() as u64,
        }
    }

    /// The text that parses to `value`.
    pub fn show(self, value: u64) -> String {
        match (self, MULTIPLES.iter().find(|(_, shift)| value > 0 && value.trailing_zeros() >= *shift)) {
            (Self::Choice(words), _) => words[value as usize].into(),
            (Self::Text(_), _) => String::new(),
            (Self::Bytes(_), Some((suffix, shift))) => format!("{}{suffix}", value >> shift),
            _ => value.to_string(),
        }
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bytes(most) => write!(f, "bytes, such as 4096 or 64K, up to {}", self.show(most)),
            Self::Microseconds(most) => write!(f, "microseconds, up to {most}"),
            Self::Seconds(most) => write!(f, "seconds, up to {most}"),
            Self::Processes(most) => write!(f, "a number of processes, up to {most}"),
            Self::Text(description) => f.write_str(description),
            Self::Choice(words) => write!(f, "one of {}", words.join(", ")),
        }
    }
}

/// The value of every setting. A tool may change one while the program runs.
#[derive(Debug)]
pub struct Settings {
    numbers: [AtomicU64; Setting::ALL.len()],
    texts: [String; Setting::ALL.len()],
}

impl Default for Settings {
    fn default() -> Self {
        Self { numbers: Setting::ALL.map(|setting| setting.declaration().default.into()), texts: Default::default() }
    }
}

impl Settings {
    /// Reads the `TUTTI_*` variables among `environment`, and the [`restrictions`]. The error is a sentence for the user.
    pub fn read(environment: impl IntoIterator<Item = (OsString, OsString)>) -> Result<Self, String> {
        let (mut settings, mut restrictions) = (Self::default(), Restrictions::default());
        for (name, text) in environment {
            if name.as_encoded_bytes().starts_with(b"TUTTI_") {
                settings.assign(&name.to_string_lossy(), &text.to_string_lossy())?;
            } else {
                restrictions.note(name.as_encoded_bytes(), || text.to_string_lossy().into());
            }
        }
        restrictions.apply(&mut settings).map(|()| settings)
    }

    fn assign(&mut self, name: &str, text: &str) -> Result<(), String> {
        let variables = Setting::ALL.map(|setting| setting.declaration().variable);
        let Some(index) = variables.iter().position(|&variable| variable == name) else {
            if OTHER_VARIABLES.contains(&name) {
                return Ok(());
            }
            let hint = suggestion(name, variables.into_iter().chain(OTHER_VARIABLES));
            return Err(format!("{name} is not one of the settings that `tutti info` lists{hint}"));
        };
        let values = Setting::ALL[index].declaration().values;
        let value = values.parse(text).ok_or_else(|| {
            let words = if let Values::Choice(words) = values { words } else { &[] };
            format!("{name} is {text:?}, but must be {values}{}", suggestion(text, words.iter().copied()))
        })?;
        self.set(Setting::ALL[index], value);
        self.texts[index] = text.trim().into();
        Ok(())
    }

    #[inline(always)]
    pub fn get(&self, setting: Setting) -> u64 {
        self.numbers[setting as usize].load(Relaxed)
    }

    /// The value as a user would write it.
    pub fn show(&self, setting: Setting) -> String {
        match setting.declaration().values {
            Values::Text(_) => self.texts[setting as usize].clone(),
            values => values.show(self.get(setting)),
        }
    }

    /// A setting in seconds, of which 0 means for ever.
    pub fn time_limit(&self, setting: Setting) -> Option<Duration> {
        Some(Duration::from_secs(self.get(setting))).filter(|limit| !limit.is_zero())
    }

    /// # Panics
    /// If the setting doesn't take `value`.
    pub fn set(&self, setting: Setting, value: u64) {
        assert!(setting.declaration().values.allows(value));
        self.numbers[setting as usize].store(value, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, text: &str) -> Result<Settings, String> {
        Settings::read([(name.into(), text.into()), ("PATH".into(), "/bin".into())])
    }

    #[test]
    fn values_may_have_suffixes_any_case_and_stray_space() {
        assert_eq!(read("TUTTI_EAGER_LIMIT", " 64k\r").unwrap().get(Setting::EagerLimit), 65536);
        assert_eq!(read("TUTTI_ALGORITHM", "Tree").unwrap().get(Setting::Algorithm), 2);
    }

    #[test]
    fn every_default_reads_back_as_shown() {
        for declaration in Setting::ALL.map(Setting::declaration) {
            let values = declaration.values;
            assert_eq!(values.parse(&values.show(declaration.default)), Some(declaration.default));
        }
    }

    #[test]
    fn mistakes_name_the_nearest_right_word() {
        assert!(read("TUTTI_EAGERLIMT", "1").unwrap_err().ends_with("did you mean TUTTI_EAGER_LIMIT?"));
        assert!(read("TUTTI_ALGORITHM", "dubling").unwrap_err().ends_with("did you mean doubling?"));
        assert!(read("TUTTI_EAGER_LIMIT", "99999999999G").unwrap_err().contains("up to 1G"));
    }
}
