use super::table::VARIABLES;
use super::*;

fn plan(line: &str) -> Result<Plan> {
    match parse(&words::shell_words(line, "")?)? {
        Request::Launch(plan) => Ok(*plan),
        _ => bail!("nothing to launch"),
    }
}

/// With `{}` standing for a file that has `text`.
fn plan_with_file(line: &str, text: &str) -> Result<Plan> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    plan(&line.replace("{}", &file.path().to_string_lossy()))
}

fn app(ranks: Option<usize>, directory: Option<&str>, words: &[&str]) -> App {
    App { ranks, directory: directory.map(Into::into), words: words.iter().map(Into::into).collect(), ..App::default() }
}

#[test]
fn options_end_at_the_program_and_start_again_after_a_colon() {
    let plan = plan("--np=2 -x A=b=c -wdir /w a -n 9 : -bind-to NONE -- -b : -n3 c").unwrap();
    assert_eq!(
        plan.apps,
        [app(Some(2), Some("/w"), &["a", "-n", "9"]), app(None, None, &["-b"]), app(Some(3), None, &["c"])]
    );
    assert_eq!(plan.variables.last(), Some(&("A".into(), "b=c".into())));
}

#[test]
fn no_name_is_listed_twice_and_the_short_help_fits_a_screen() {
    for table in [OPTIONS, VARIABLES] {
        let mut seen = std::collections::HashSet::new();
        usage::names(table).for_each(|name| assert!(seen.insert(usage::undashed(name)), "{name}"));
    }
    let help = help(false);
    assert!(help.lines().count() < 24 && help.lines().all(|line| line.len() <= 80), "{help}");
}

#[test]
fn older_options_and_parameters_mean_what_the_newer_options_do() {
    for (older, newer) in [
        ("-npernode 2", "--map-by ppr:2:node"),
        ("--pernode", "-N 1"),
        ("-npersocket 3 -bind-to-core", "--map-by ppr:3:package --bind-to core:overload-allowed"),
        ("--ppr 2:numa", "--map-by ppr:2:NUMA"),
        ("-bynode -nolocal -cpus-per-rank 2", "--map-by node:NOLOCAL:PE=2"),
        ("-byslot -nooversubscribe -use-hwthread-cpus", "--map-by slot:NOOVERSUBSCRIBE,HWTCPUS"),
        ("-bycore --cpu-set 0,2-3", "--map-by core --map-by pe-list=0,2-3"),
        ("-bind-to core:4", "--map-by :pe=4 --bind-to core"),
        ("-map-by core:2 -bind-to L3", "--map-by core:pe=2:oversub --bind-to l3cache"),
        ("--display map,bind", "--report-bindings"),
        ("-merge-stderr-to-stdout -l", "--output merge-stderr-to-stdout -prepend-pattern '[%r] '"),
        ("-disable-auto-cleanup", "--with-ft mpi"),
        ("-genv A=1 -iface ib0 -usize 9", "-x A=1 -x HYDRA_IFACE=ib0 -x TUTTI_UNIVERSE_SIZE=9"),
        ("--initial-errhandler return", "-initial-errhandler MPI_ERRORS_RETURN"),
    ] {
        let [older, newer] = [older, newer].map(|options| format!("{:?}", plan(&format!("{options} a")).unwrap()));
        assert_eq!(older, newer);
        assert_ne!(older, format!("{:?}", plan("a").unwrap()));
    }
    let placement = |options: &str| plan(&format!("{options} a")).unwrap().placement;
    assert_eq!(placement("--prtemca hwloc_default_binding_policy none"), placement("--bind-to none"));
    assert_eq!(placement("--mca rmaps_base_mapping_policy socket --bynode"), placement("--map-by node"));
}

#[test]
fn an_appfile_reads_alike_however_it_was_saved() {
    let clean = "# ours\n-x A=1\n-n 2 a 'b c' d#e # f\n\n-wdir /own -host h2 g : -n 1 h :\n";
    let saved = format!("\u{feff}{}", clean.replace("-n ", " -n\t").replace('\n', " \r\n").trim_end());
    for text in [clean, &saved, &clean.replace('\n', "\r")] {
        let plan = plan_with_file("-wdir /all -H h1 --app {}", text).unwrap();
        let all = Some("/all");
        assert_eq!(
            plan.apps,
            [app(Some(2), all, &["a", "b c", "d#e"]), app(None, Some("/own"), &["g"]), app(Some(1), all, &["h"])]
        );
        assert_eq!(plan.hosts.iter().flat_map(|hosts| hosts.0.0.keys()).collect::<Vec<_>>(), ["h1", "h2", "h1"]);
    }
}

#[test]
fn the_command_line_outranks_a_file_of_parameters() {
    let text = "btl = \"self,tcp\" # ours\n-mca plm_rsh_args '-p 22' -x A=1\nplm_rsh_agent=rsh\n";
    let plan = plan_with_file("--tune {} --mca plm_rsh_agent other a", text).unwrap();
    assert_eq!((plan.access.command.as_deref(), &*plan.access.arguments), (Some("other"), "-p 22"));
    for (name, value) in [("OMPI_MCA_btl", "self,tcp"), ("A", "1")] {
        assert!(plan.variables.contains(&(name.into(), value.into())), "{name}");
    }
}

#[test]
fn mistakes_name_the_value_and_what_to_try() {
    for (line, text, expected) in [
        ("-n 0 a", "", "-n is \"0\": it must be a number from 1 to 16777216"),
        ("-n", "", "-n must be followed by N"),
        ("-n 2 a :", "", "there is no program"),
        ("-wdri /w a", "", "did you mean -wdir?"),
        ("--tag-ouptut a", "", "did you mean --tag-output?"),
        ("--oversubscribe=no a", "", "--oversubscribe takes no value"),
        ("--preload-binary a", "", "Not supported. Copy the files"),
        ("-x =1 a", "", "must be NAME or NAME=VALUE"),
        ("--map-by sockt a", "", "did you mean socket?"),
        ("--map-by seq a", "", "needs a file"),
        ("-npernode two a", "", "-npernode is \"two\": \"two\" is not a count"),
        ("-H a:x b", "", "-H is \"a:x\": the slots are \"x\""),
        ("--mca btl ^tcp --mca btl self a", "", "--mca btl is both \"^tcp\" and \"self\""),
        ("--mca btl=self a b", "", "can't be the name of a parameter"),
        ("-prepend-pattern %z a", "", "%z is not one of"),
        ("--app {} a", "b", "give no program beside it"),
        ("--app {}", "a\n-np x b", "line 2: -np is \"x\""),
        ("--app {}", "a 'b", "line 1: a quote is not closed"),
        ("--app {}", "--app more", "only the command line may have"),
        ("--app {}", &"a\n".repeat(70_000), "line 65537: an appfile may have at most 65536 programs"),
        ("--app /dev/zero", "", "is longer than 64 MiB"),
        ("--app {}", "-x A=\0 a", "has a null byte"),
        ("--tune {} a", "btl self", "line 1: it must be NAME = VALUE"),
    ] {
        let message = format!("{:#}", plan_with_file(line, text).unwrap_err());
        assert!(message.contains(expected), "{line}: {message}");
    }
}
