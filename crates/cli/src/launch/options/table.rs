//! Every option of `mpirun`, and every variable that stands for one.

use crate::usage::{Entry, entry};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    Ranks,
    Directory,
    Path,
    Appfile,
    Export,
    ExportList(char),
    SetForAll,
    SetForApp,
    Hosts,
    Hostfile,
    DefaultHostfile,
    DefaultSlots,
    Rankfile,
    Mapper,
    MapBy,
    InRounds,
    RankBy,
    BindTo,
    ReportBindings,
    Method,
    Agent,
    AgentArguments,
    NoTree,
    Input,
    Output,
    Tag,
    Timestamp,
    Label,
    OutputDirectory,
    /// For the output or the errors, by number.
    OutputFile(usize),
    Timeout,
    ProfileFile,
    TraceFile,
    Check,
    FaultTolerance,
    UniverseSize,
    InitialErrhandler,
    /// With this before its name, it is a variable.
    Parameter(&'static str),
    ParameterFiles,
    /// Another option with its values, among which the word for this one's value stands for that value.
    Means(&'static str),
    /// One of `--map-by`'s modifiers, written in the same way.
    Modifies(&'static str),
    Needless,
    /// Its help says what to do instead.
    Refused,
    Help,
    Version,
}

use Flag::*;

macro_rules! same_as {
    ($names:expr, $values:literal, $meaning:literal) => {
        entry(Means($meaning), $names, $values, concat!("The same as `", $meaning, "`."))
    };
}

macro_rules! modifier {
    ($names:expr, $values:literal, $meaning:literal) => {
        entry(Modifies($meaning), $names, $values, concat!("Adds `:", $meaning, "` to `--map-by`."))
    };
}

macro_rules! not_supported {
    () => {
        "Not supported. "
    };
}

/// How the help of such an option starts.
pub const NOT_SUPPORTED: &str = not_supported!();

macro_rules! refused {
    ($names:expr, $advice:literal) => {
        entry(Refused, $names, "", concat!(not_supported!(), $advice))
    };
}

pub const PARAMETER_PREFIXES: [&str; 2] = [tutti_job::settings::restrictions::MCA_PREFIX, "PRTE_MCA_"];

/// How many of the first options `--help` shows.
pub const COMMON: usize = 19;

#[rustfmt::skip]
pub const OPTIONS: &[Entry<Flag>] = &[
    entry(Ranks, &["-n", "-np", "-c"], "N", "Start N ranks of this program. The default is one for each slot, or 1 if there are several programs."),
    entry(Hosts, &["-H", "--host", "--hosts"], "HOST[:SLOTS],...", "Run on these hosts. The default is Slurm's allocation, or this host."),
    entry(Hostfile, &["--hostfile", "--machinefile", "-f"], "FILE", "Run on the hosts that FILE has on its lines."),
    entry(Means("--map-by ppr:N:node"), &["-N", "--npernode"], "N", "Put N ranks on each host."),
    entry(MapBy, &["--map-by"], "HOW", "Deal out ranks by slot, node, LEVEL or ppr:N:LEVEL. A LEVEL is socket, package, numa, l3cache, l2cache, l1cache, core or hwthread. It also takes ppr:N:node, seq, rankfile and pe-list=CORES, and the modifiers :PE=N, :SPAN, :NOLOCAL, :NOOVERSUBSCRIBE, :HWTCPUS, :ORDERED and :FILE=PATH."),
    entry(BindTo, &["--bind-to"], "WHAT", "Bind each rank to its share, to a LEVEL, or to none. The default is share. With core:N, each has N cores."),
    entry(ReportBindings, &["--report-bindings", "--display-map", "--display-devel-map", "--display-diffable-map", "--display-allocation", "--display-devel-allocation"], "", "Say which host and processors each rank has."),
    entry(Rankfile, &["--rankfile", "-rf"], "FILE", "Take each rank's host and cores from FILE."),
    entry(Appfile, &["--app", "-configfile"], "FILE", "Take the programs and their options from FILE."),
    entry(Directory, &["-wdir", "-wd"], "DIR", "Run this program in DIR."),
    entry(Export, &["-x", "--set-env"], "NAME[=VALUE]", "Set a variable for all ranks. A program that has its own `-x` for that name keeps its own value."),
    entry(Parameter(PARAMETER_PREFIXES[0]), &["--mca", "--gmca", "--omca"], "NAME VALUE", "Set one of Open MPI's parameters."),
    entry(Tag, &["--tag-output"], "", "Start each line of output with its rank. The tag is such as `[1,0]<stdout>:`."),
    entry(OutputDirectory, &["--output-filename", "--output-directory"], "DIR", "Also keep each rank's output in files under DIR. They are `1/rank.N/stdout` and `stderr`. DIR may end with :NOCOPY or :NOJOBID."),
    entry(Timeout, &["--timeout"], "SECONDS", "End the job after this long. It says what each rank was doing."),
    entry(Means("--profile-file tutti-profile.html"), &["--profile"], "", "Say where the time in MPI went. It prints a table, and writes the page tutti-profile.html."),
    entry(Check, &["--check"], "", "Look for mistakes that are costly to find. It checks types, buffers in flight, reliance on buffering and leaked handles."),
    entry(FaultTolerance, &["--with-ft"], "ulfm", "Let the other ranks go on when one fails."),
    entry(Version, &["--version", "-V", "-info"], "", "Show the version."),

    entry(Help, &["--help", "-h"], "", "Show the common options, or with `all` after it every one."),
    entry(ProfileFile, &["--profile-file"], "FILE", "As `--profile`, with the page in FILE."),
    same_as!(&["--trace"], "", "--trace-file tutti-trace.json"),
    entry(TraceFile, &["--trace-file"], "FILE", "Write a timeline of every call, which Perfetto opens."),
    entry(Path, &["--path"], "DIRS", "Look for this program in DIRS before PATH."),
    entry(SetForAll, &["-genv"], "NAME VALUE", "Set a variable for all ranks. NAME=VALUE works too."),
    entry(SetForApp, &["-env"], "NAME VALUE", "Set a variable for this program. NAME=VALUE works too."),
    entry(ExportList(','), &["-genvlist", "-envlist"], "NAME,...", "Pass on these variables, along with all others."),
    entry(DefaultHostfile, &["--default-hostfile"], "FILE", "The hosts where no other option, and no allocation, gives any."),
    entry(InRounds, &["-ppn", "-perhost"], "N", "Give each host N ranks in turn, until all are placed."),
    entry(RankBy, &["--rank-by"], "HOW", "Number the ranks by slot, node or fill."),
    same_as!(&["--pernode"], "", "--map-by ppr:1:node"),
    same_as!(&["--npersocket"], "N", "--map-by ppr:N:socket"),
    same_as!(&["--ppr"], "N:LEVEL", "--map-by ppr:N:LEVEL"),
    same_as!(&["--bynode"], "", "--map-by node"),
    same_as!(&["--byslot"], "", "--map-by slot"),
    same_as!(&["--bycore"], "", "--map-by core"),
    modifier!(&["--cpus-per-proc", "--cpus-per-rank"], "N", "pe=N"),
    modifier!(&["--cpu-set", "--cpu-list"], "CORES", "pe-list=CORES"),
    modifier!(&["--use-hwthread-cpus"], "", "hwtcpus"),
    modifier!(&["--nolocal", "-skip-launch-node"], "", "nolocal"),
    modifier!(&["--nooversubscribe"], "", "nooversubscribe"),
    same_as!(&["--bind-to-core"], "", "--bind-to core"),
    same_as!(&["--bind-to-socket"], "", "--bind-to socket"),
    same_as!(&["--display"], "WHAT", "--report-bindings"),
    entry(Method, &["-launcher", "-bootstrap"], "ssh|slurm", "Reach other hosts in this way."),
    entry(Agent, &["-launcher-exec", "-bootstrap-exec"], "COMMAND", "Run this in place of ssh. In an allocation it needs `-launcher ssh`."),
    entry(AgentArguments, &["-bootstrap-exec-args"], "WORDS", "Give ssh these options."),
    same_as!(&["-iface"], "NAME", "-genv HYDRA_IFACE NAME"),
    entry(Input, &["--stdin"], "RANK|none", "Give the input to this rank. The default is 0."),
    entry(Timestamp, &["--timestamp-output"], "", "Start each line of output with the date and time."),
    entry(Output, &["--output"], "HOW,...", "Treat output as Open MPI 5 does. It takes tag, tag-detailed, rank, timestamp, merge-stderr-to-stdout, dir=DIR and file=PATH."),
    same_as!(&["--merge-stderr-to-stdout"], "", "--output merge"),
    entry(Label, &["-prepend-pattern"], "PATTERN", "Start each line of output with this. In a pattern, %r is the rank, %h its host, %p the host's number and %t the job's age in seconds."),
    same_as!(&["-l", "-prepend-rank"], "", "-prepend-pattern '[%r] '"),
    entry(OutputFile(0), &["-outfile-pattern", "-outfile"], "PATTERN", "Write the ranks' output to these files instead."),
    entry(OutputFile(1), &["-errfile-pattern", "-errfile"], "PATTERN", "Write the ranks' errors to these files instead."),
    same_as!(&["--enable-recovery", "-disable-auto-cleanup"], "", "--with-ft ulfm"),
    entry(UniverseSize, &["-usize"], "N", "Set MPI_UNIVERSE_SIZE. SYSTEM and INFINITE leave Tutti's default."),
    entry(InitialErrhandler, &["--initial-errhandler"], "HANDLER", "Start with this error handler: fatal, abort or return."),
    entry(Parameter(PARAMETER_PREFIXES[1]), &["--prtemca"], "NAME VALUE", "Set one of PRRTE's parameters."),
    entry(ParameterFiles, &["--tune", "-am"], "FILE,...", "Read parameters from these files."),
    entry(Needless, &["--oversubscribe", "--allow-run-as-root", "-genvall", "-envall", "--disable-recovery", "-disable-x", "--noprefix", "--novm", "--do-not-resolve", "--hetero-nodes", "-disable-hostname-propagation", "--use-regexp", "--fwd-mpirun-port", "--enable-instant-on-support"], "", "Accepted, but never needed."),
    entry(Needless, &["--quiet", "-q", "--verbose", "-v", "-d", "--debug-devel", "--debug-daemons", "--debug-daemons-file", "--leave-session-attached", "--show-progress", "--get-stack-traces", "--report-state-on-timeout", "--display-topo", "-print-all-exitcodes"], "", "Accepted, but Tutti says no more and no less."),
    entry(Needless, &["--prefix", "--tmpdir", "--personality", "--launch-agent", "-rmk", "-demux", "-topolib", "-localhost", "-memory-alloc-kinds"], "VALUE", "Accepted, with no effect."),
    entry(Needless, &["--pmixmca", "--gpmixmca"], "NAME VALUE", "Accepted, with no effect."),
    refused!(&["--preload-binary", "-s", "--preload-files"], "Copy the files to the hosts first."),
    refused!(&["-genvnone", "-envnone", "--unset-env", "--append-env", "--prepend-env"], "Put `env` before the program."),
    refused!(&["--xterm", "--debug", "--debugger", "-tv", "-enable-x"], "Put the terminal or the debugger before the program."),
    refused!(&["--xml", "--xml-file"], "Use `--tag-output` or `--output-filename`."),
    refused!(&["--ompi-server", "-nameserver"], "Jobs find each other's names with no server."),
    refused!(&["--add-host", "--add-hostfile", "--cartofile", "-cf", "-rankmap", "-order-nodes", "-membind", "-gpus-per-proc"], "Use `-H`, `--rankfile` or `--map-by`."),
    refused!(&["--dvm", "--hnp", "--terminate", "--max-vm-size", "--continuous", "--max-restarts", "--runtime-options", "--do-not-launch", "--report-pid", "--report-uri", "--report-events", "--report-child-jobs-separately", "--output-proctable", "--index-argv-by-rank", "--set-cwd-to-session-dir", "--forward-signals", "--stop-on-exec", "--stop-in-init", "--stop-in-app", "--pset", "-pmi-port", "-hybrid-hosts", "-soft", "-arch"], "Leave it out."),
];

/// Each acts as its flag does, unless the command line has that flag. A name in lower case is that of a parameter, and
/// one with no values is a switch.
#[rustfmt::skip]
pub const VARIABLES: &[Entry<Flag>] = &[
    entry(DefaultHostfile, &["orte_default_hostfile", "prte_default_hostfile", "HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE", "PBS_NODEFILE"], "FILE", "As `--default-hostfile`."),
    entry(DefaultSlots, &["orte_set_default_slots", "prte_set_default_slots"], "N", "The slots of a host that has no count. It may also be cores, hwthreads, numas or sockets."),
    entry(Method, &["plm", "HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP"], "HOW", "As `-launcher`."),
    entry(Agent, &["plm_rsh_agent", "plm_ssh_agent", "orte_rsh_agent", "HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP_EXEC"], "COMMAND", "What is run in place of ssh, unless TUTTI_SSH is set."),
    entry(AgentArguments, &["plm_rsh_args", "plm_ssh_args"], "WORDS", "Options for that command."),
    entry(NoTree, &["plm_rsh_no_tree_spawn", "plm_ssh_no_tree_spawn"], "", "mpirun reaches every host itself."),
    entry(MapBy, &["rmaps_base_mapping_policy", "rmaps_default_mapping_policy"], "HOW", "As `--map-by`."),
    entry(RankBy, &["rmaps_base_ranking_policy", "rmaps_default_ranking_policy"], "HOW", "As `--rank-by`."),
    entry(BindTo, &["hwloc_base_binding_policy", "hwloc_default_binding_policy", "HYDRA_BINDING"], "WHAT", "As `--bind-to`."),
    entry(ReportBindings, &["hwloc_base_report_bindings"], "", "As `--report-bindings`."),
    entry(Modifies("hwtcpus"), &["hwloc_base_use_hwthreads_as_cpus"], "", "As `--use-hwthread-cpus`."),
    entry(Modifies("nolocal"), &["rmaps_base_no_schedule_local"], "", "As `--nolocal`."),
    entry(Mapper, &["rmaps"], "seq", "As `--map-by seq`."),
    entry(Rankfile, &["orte_rankfile", "rmaps_rank_file_path"], "FILE", "As `--rankfile`."),
    entry(Tag, &["orte_tag_output"], "", "As `--tag-output`."),
    entry(ExportList(';'), &["mca_base_env_list"], "NAME[=VALUE];...", "As `-x` for each."),
    entry(FaultTolerance, &["mpi_ft_enable"], "1", "As `--with-ft`."),
    entry(Timeout, &["MPIEXEC_TIMEOUT"], "SECONDS", "As `--timeout`."),
    entry(UniverseSize, &["MPIEXEC_UNIVERSE_SIZE"], "N", "As `-usize`."),
    refused!(&["rmaps_rank_file_physical"], "Give the rankfile logical numbers, as `lstopo` shows them."),
];
