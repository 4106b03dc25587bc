//! Manual pages, in the macros of man(7).

use tutti_job::settings::Setting;
use tutti_job::settings::restrictions::{RESTRICTIONS, Restriction};

use super::{Face, faces, plain};
use crate::VERSION;
use crate::launch::options::table::VARIABLES;
use crate::usage::{Entry, entry};
use crate::wrapper::Language;

pub struct Section {
    title: &'static str,
    text: &'static str,
    /// Terms, each with its meaning.
    list: Vec<(String, String)>,
}

fn listed(entries: &[Entry<()>]) -> Vec<(String, String)> {
    entries.iter().map(|entry| (entry.synopsis(usize::MAX), entry.help.into())).collect()
}

pub fn restrictions() -> Vec<Entry<()>> {
    let describe = |(restriction, names)| {
        let (values, help) = match restriction {
            Restriction::Transports => (
                "[^]NAME,...",
                "The transports to use, or not to. `sm` and `vader` are shared memory, `tcp` is TCP, and `openib`, `ofi` and `uct` are RDMA through libfabric.",
            ),
            Restriction::Layers => (
                "[^]NAME,...",
                "Without `ob1`, the transports above don't count. With `ucx`, RDMA stays in use despite `^openib`.",
            ),
            Restriction::OnlyInterfaces => ("NAME|SUBNET,...", "The only interfaces that TCP may use."),
            Restriction::NotInterfaces => ("NAME|SUBNET,...", "Interfaces that TCP may not use."),
            Restriction::NotFamily => ("4|6", "The version of IP that TCP may not use."),
            Restriction::Ports => ("", "Can't be obeyed, so a job that would use TCP between hosts stops."),
            Restriction::RdmaDevices => ("", "Can't be obeyed, so a job that would use RDMA between hosts stops."),
        };
        entry((), names, values, help)
    };
    RESTRICTIONS.map(describe).into()
}

/// Those of each of the [`faces`].
pub fn sections() -> [Vec<Section>; 3] {
    let section = |title, text, list| Section { title, text, list };
    let [launcher, wrappers, tutti] = faces().map(|face| listed(&face.options));
    let compiler = |language: Language| {
        (language.variables().join(", "), format!("In place of `{}`.", language.default_compiler()))
    };
    let setting = |setting: Setting| {
        let declaration = setting.declaration();
        let default = Some(declaration.values.show(declaration.default)).filter(|default| !default.is_empty());
        let default = default.map_or(String::new(), |default| format!(" The default is {default}."));
        (declaration.variable.into(), format!("{} It takes {}.{default}", declaration.help, declaration.values))
    };
    [
        vec![
            section(
                "DESCRIPTION",
                "Starts the ranks of a job on their hosts, carries their input and output, and ends the job as one. Each program gets Tutti's library, whether it was built for Tutti, Open MPI or MPICH. Several programs with a colon between them form one job. The ranks inherit the whole environment.",
                Vec::new(),
            ),
            section("OPTIONS", "They are those of Open MPI and of Hydra. Each takes one dash or two.", launcher),
            section(
                "ENVIRONMENT",
                "An option outranks these. A name in lower case is one of Open MPI's parameters: give it with `--mca`, as a variable that starts with OMPI_MCA_, or in ~/.openmpi/mca-params.conf. Other parameters are accepted, with no effect. Tutti's own settings are in tutti(1).",
                listed(&plain(VARIABLES)),
            ),
            section(
                "RESTRICTIONS",
                "These hold under any launcher, and narrow what Tutti's own settings allow.",
                listed(&restrictions()),
            ),
            section(
                "EXIT STATUS",
                "That of the first rank to fail, or 128 plus its signal. A missing program gives 127, one that can't be run 126, and the time limit 110.",
                Vec::new(),
            ),
        ],
        vec![
            section(
                "DESCRIPTION",
                "Runs the system's C, C++ or Fortran compiler with Tutti's flags added. The names that end in _abi always build for the standard ABI.",
                Vec::new(),
            ),
            section("OPTIONS", "Each takes one dash or two. All others are the compiler's.", wrappers),
            section(
                "ENVIRONMENT",
                "In each row, the first that is set names the compiler.",
                [Language::C, Language::Cxx, Language::Fortran].map(compiler).into(),
            ),
        ],
        vec![
            section("COMMANDS", "Compile with mpicc(1), and start jobs with mpirun(1).", tutti),
            section(
                "ENVIRONMENT",
                "These are the settings of the library and of mpirun.",
                Setting::ALL.map(setting).into(),
            ),
        ],
    ]
}

/// What stands between backticks is set in bold.
fn roff(text: &str) -> String {
    let escaped = text
        .replace('\\', r"\e")
        .replace('-', r"\-")
        .replace('\'', r"\(aq")
        .replace('^', r"\(ha")
        .replace('~', r"\(ti");
    let fonts = [r"\fR", r"\fB"].into_iter().cycle();
    fonts.zip(escaped.split('`')).flat_map(|(font, run)| [font, run]).collect()
}

pub fn page(face: &Face, sections: &[Section]) -> String {
    let (name, names) = (face.names[0], face.names.join(", "));
    let mut page = format!(".TH {} 1 \"\" \"{VERSION}\" \"Tutti\"\n.ad l\n.nh\n", name.to_uppercase());
    page += &format!(".SH NAME\n{names} \\- {}\n.SH SYNOPSIS\n.B {name}\n{}\n", face.summary, roff(face.synopsis));
    for Section { title, text, list } in sections {
        page += &format!(".SH {title}\n{}\n", roff(text));
        page.extend(
            list.iter().map(|(term, meaning)| format!(".TP\n{}\n{}\n", roff(&format!("`{term}`")), roff(meaning))),
        );
    }
    let others: Vec<_> =
        faces().iter().filter(|other| other.names[0] != name).map(|other| format!("`{}`(1)", other.names[0])).collect();
    page + &format!(".SH SEE ALSO\n{}\n", roff(&others.join(", ")))
}
