//! Compares each of our headers with MPICH 5's or Open MPI 5's for the same ABI: every constant, type and prototype.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tutti_api::{Api, Value, callbacks};
use tutti_job::{Abi, Installation};

use super::Tally;
use crate::{Run, packages, work_directory};

const TYPES: &str = "Aint Count Offset Status Comm Datatype Errhandler File Group Info Message Op Request Session Win \
    T_enum T_cvar_handle T_pvar_handle T_pvar_session T_event_instance T_event_registration T_cb_safety T_source_order";
const NEWER_TYPES: [&str; 4] = ["T_event_instance", "T_event_registration", "T_cb_safety", "T_source_order"];
const GUARDS: [&str; 5] =
    ["MPI_FILE_DEFINED", "MPI_OFFSET_TYPEDEF", "MPI_INCLUDED", "MPI_H_ABI", "MPI_PROTO_H_INCLUDED"];
const FIELDS: [&str; 3] = ["MPI_SOURCE", "MPI_TAG", "MPI_ERROR"];

pub fn run(tutti: &Installation, tally: &mut Tally) -> Result<()> {
    for abi in Abi::ALL {
        let (mut api, ours) = (Api::new(abi), tutti.headers(abi).join("mpi.h"));
        let theirs = match abi {
            Abi::Standard => packages::mpich()?.join("include/mpi_abi.h"),
            Abi::Mpich => packages::mpich()?.join("include/mpi.h"),
            Abi::OpenMpi => packages::open_mpi()?.join("include/mpi.h"),
        };
        let (mut our_names, their_names) = (names(&ours)?, names(&theirs)?);
        if abi == Abi::OpenMpi {
            // It has MPI 3.1 and parts of 4.0, so only what it has can be compared.
            our_names.retain(|name| their_names.contains(name));
            let has = |name: &str| their_names.contains(name) && !name.ends_with("VERSION");
            api.constants.retain(|constant| has(&constant.c_name()));
        }
        let mut judge = |what: &str, name: &str, problem: Option<String>| {
            let area = format!("{} {what}", abi.name());
            match tally.exemption(name).filter(|_| problem.is_some()) {
                Some(verdict) => {
                    tally.add(&area, verdict, 1);
                    Ok(())
                }
                None => tally.judge(&area, name, problem.is_none(), &problem.unwrap_or_default()),
            }
        };

        let (our_facts, their_facts) = (facts(&api, &ours, tutti)?, facts(&api, &theirs, tutti)?);
        for (fact, their_fact) in our_facts.lines().zip(their_facts.lines()) {
            let problem = (fact != their_fact).then(|| format!("ours: {fact}\ntheirs: {their_fact}\n"));
            judge("constants and types", fact.split(' ').next().unwrap_or(fact), problem)?;
        }

        // C allows a declaration to be repeated only with the same type.
        let functions = ["", "P"].into_iter().flat_map(|prefix| api.symbols.iter().map(move |symbol| (prefix, symbol)));
        let is_comparable = |name: String| abi != Abi::OpenMpi || their_names.contains(&name);
        let functions = functions
            .filter(|(_, symbol)| is_comparable(symbol.c_name()))
            .map(|(prefix, symbol)| (&*symbol.name, api.prototype(symbol, prefix) + "\n"));
        let callbacks = callbacks().filter(|(name, _)| is_comparable(format!("MPI_{name}")));
        let declarations: Vec<_> = functions.chain(callbacks.map(|(name, text)| (name as &str, text))).collect();
        let repeated: String = declarations
            .iter()
            .map(|(name, text)| format!("#undef MPI_{name}\n#undef PMPI_{name}\n#line 1 \"{name}\"\n{text}"))
            .collect();
        let errors =
            String::from_utf8_lossy(&compiler(&theirs, &repeated)?.args(["-fsyntax-only", "-w"]).output()?.stderr)
                .into_owned();
        for (name, _) in &declarations {
            let problem = errors.lines().find(|line| line.starts_with(&format!("{name}:1:")) && line.contains("error"));
            judge("prototypes", &format!("MPI_{name}"), problem.map(String::from))?;
        }

        for name in our_names.union(&their_names) {
            let lacking =
                [(&our_names, "our"), (&their_names, "their")].into_iter().find(|(names, _)| !names.contains(name));
            judge("names", name, lacking.map(|(_, whose)| format!("{whose} header lacks it")))?;
        }
    }
    Ok(())
}

/// A command that compiles `program` after `header`.
fn compiler(header: &Path, program: &str) -> Result<Command> {
    let file = work_directory("conformance/headers")?.join("program.c");
    fs::write(&file, program)?;
    let mut cc = Command::new("cc");
    cc.arg("-DOMPI_OMIT_MPI1_COMPAT_DECLS=0")
        .arg("-I")
        .arg(header.with_file_name(""))
        .arg("-include")
        .arg(header)
        .arg(file);
    Ok(cc)
}

/// A line for each constant, with its value and size, and for each type, with its size and alignment.
fn facts(api: &Api, header: &Path, tutti: &Installation) -> Result<String> {
    let line = |name: &str, first: String, second: String| {
        format!("printf(\"{name} %lld %zu\\n\", (long long)({first}), {second});\n")
    };
    // The standard ABI's header has no vendor's extensions.
    let is_shared = |name: &str| api.abi != Abi::Standard || !name.starts_with("MPIX_");
    let constants = api.constants.iter().filter(|constant| is_shared(&constant.c_name())).map(|constant| {
        let name = constant.c_name();
        let value = if let Value::Function(symbol) | Value::Object(symbol, _) = constant.value {
            format!("(void *){name} == (void *)&{symbol}")
        } else {
            format!("(intptr_t){name}")
        };
        // An offset is widened wherever it is passed.
        let narrowest = if constant.c_type == "MPI_Offset" { "0L" } else { &name };
        line(&name, value, format!("sizeof(1 ? {name} : {narrowest})"))
    });
    let types = TYPES
        .split_whitespace()
        .filter(|name| api.abi != Abi::OpenMpi || !NEWER_TYPES.contains(name))
        .map(|name| format!("MPI_{name}"))
        .map(|name| line(&name, format!("_Alignof({name})"), format!("sizeof({name})")));
    let fields = FIELDS.map(|field| {
        line(field, format!("offsetof(MPI_Status, {field})"), format!("sizeof((MPI_Status){{0}}.{field})"))
    });
    let body: String = constants.chain(types).chain(fields).collect();
    let program = work_directory("conformance/headers")?.join("program");
    let mut cc = compiler(
        header,
        &format!("#include <stddef.h>\n#include <stdint.h>\n#include <stdio.h>\nint main(void) {{\n{body}}}\n"),
    )?;
    cc.arg("-w").arg(tutti.libraries().join(api.abi.sonames()[0])).arg("-o").arg(&program).run()?;
    Command::new(program).env("LD_LIBRARY_PATH", tutti.libraries()).read()
}

/// Every name with MPI's prefix that a header defines or declares.
fn names(header: &Path) -> Result<BTreeSet<String>> {
    let text = compiler(header, "")?.args(["-E", "-dD", "-P", "-DTUTTI_STRICT_ABI"]).read()?;
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let is_integer = |word: &str| ["INT8_T", "INT16_T", "INT32_T", "INT64_T"].iter().any(|end| word.ends_with(end));
    // MPICH numbers every function for its tools, as in MPI_SEND_T.
    let is_plumbing = |word: &str| {
        word.starts_with("MPI_ABI_") || GUARDS.contains(&word) || word.ends_with("_T") && !is_integer(word)
    };
    Ok(words.filter(|word| word.starts_with("MPI_") && !is_plumbing(word)).map(String::from).collect())
}
