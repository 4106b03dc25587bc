//! Opening, describing and viewing files (MPI 5.0, sections 15.2, 15.3, 15.5 and 15.6).

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use tutti_datatype::Predefined;
use tutti_engine::file::{self, Mode, View, Whence};

use super::groups::give_group;
use super::prelude::*;
use crate::boundary::RepresentationFunctions;
use crate::raise::Blame;

pub(super) type File = Entry<FileObject>;

/// By direction.
const AGGREGATION_KEYS: [&str; 2] = ["romio_cb_read", "romio_cb_write"];

/// Programs written for ROMIO may name the kind of file system first.
fn path_of(name: &[u8]) -> &Path {
    let kinds = ["ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:", "pvfs2:"];
    Path::new(OsStr::from_bytes(kinds.iter().find_map(|kind| name.strip_prefix(kind.as_bytes())).unwrap_or(name)))
}

fn mode_of(amode: i64) -> Result<Mode> {
    let has = |bits: i64| amode & bits != 0;
    let access = c::MODE_RDONLY | c::MODE_RDWR | c::MODE_WRONLY;
    let others = c::MODE_CREATE
        | c::MODE_EXCL
        | c::MODE_APPEND
        | c::MODE_SEQUENTIAL
        | c::MODE_DELETE_ON_CLOSE
        | c::MODE_UNIQUE_OPEN;
    let expected = if has(!(access | others)) || (amode & access).count_ones() != 1 {
        "one of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY, with any other modes of files"
    } else if has(c::MODE_RDONLY) && has(c::MODE_CREATE | c::MODE_EXCL) {
        "without MPI_MODE_CREATE and MPI_MODE_EXCL when it has MPI_MODE_RDONLY"
    } else if has(c::MODE_RDWR) && has(c::MODE_SEQUENTIAL) {
        "without MPI_MODE_SEQUENTIAL when it has MPI_MODE_RDWR"
    } else {
        return Ok(Mode {
            read: !has(c::MODE_WRONLY),
            write: !has(c::MODE_RDONLY),
            create: has(c::MODE_CREATE),
            exclusive: has(c::MODE_EXCL),
            append: has(c::MODE_APPEND),
            sequential: has(c::MODE_SEQUENTIAL),
            delete_on_close: has(c::MODE_DELETE_ON_CLOSE),
        });
    };
    Err(Error::invalid(c::ERR_AMODE, "amode", amode, expected))
}

/// A hint that makes no sense is ignored, as the standard allows.
fn tuning_hints(hints: Hints) -> file::Hints {
    let number = |key| Info::hint(hints, key).and_then(|text| text.parse().ok()).unwrap_or(0);
    let aggregate = |key| match &*Info::hint(hints, key).or(Info::hint(hints, "collective_buffering"))?.to_lowercase() {
        "enable" => Some(file::Hints::ALWAYS),
        "disable" | "false" => Some(file::Hints::NEVER),
        "automatic" | "true" => Some(file::Hints::WHEN_WORTH_IT),
        _ => None,
    };
    file::Hints {
        chunk: number("cb_buffer_size"),
        aggregators: number("cb_nodes"),
        stripe: number("striping_unit"),
        aggregate: AGGREGATION_KEYS.map(|key| aggregate(key).unwrap_or(0)),
    }
}

pub fn file_open(comm: &Comm, name: &[u8], amode: i64, hints: Hints, out: Out) -> Result<()> {
    out.set(c::FILE_NULL);
    let permissions = Info::hint(hints, "file_perm").and_then(|text| u32::from_str_radix(&text, 8).ok());
    let file = Arc::new(file::File::open(
        comm,
        path_of(name),
        mode_of(amode).inspect_err(|_| file::File::refuse_to_open(comm))?,
        permissions.unwrap_or(0o666),
        tuning_hints(hints),
    )?);
    let byte = check::object::<TypeObject>(Named("", TypeObject::handle_of(Predefined::Byte)))?;
    let view = GivenView {
        displacement: 0,
        etype: byte.hold(),
        filetype: byte.hold(),
        representation: Representation::named(b"native")?,
    };
    out.answer(FileObject::table().insert(|handle| {
        file.comm().set_owner(Blame::File(handle).owner());
        let (session, scope) = (comm.session.clone(), Scope::new(FileObject::default_scope().errhandler()));
        FileObject { file, name: name.into(), amode, session, view: view.into(), split: None.into(), scope }
    })?)
}

/// A file that has failed to close is closed all the same. Its handler hears of that first.
pub fn file_close(handle: Out) -> Result<()> {
    let file = check::object::<FileObject>(handle.named())?;
    let (closed, kept) = (file.close(), file.hold());
    free::<FileObject>(handle)?;
    closed.map_err(|error| Error::from(error).blaming(Blame::Closed(kept)))
}

pub fn file_delete(name: &[u8], _: Hints) -> Result<()> {
    Ok(file::delete(path_of(name))?)
}

pub(super) fn offset_in_file(name: &'static str, offset: i64) -> Result<u64> {
    Ok(check::natural(Named(name, offset))? as u64)
}

pub fn file_set_size(file: &File, size: i64) -> Result<()> {
    Ok(file.set_size(offset_in_file("size", size).inspect_err(|_| file.refuse())?, false)?)
}

pub fn file_preallocate(file: &File, size: i64) -> Result<()> {
    Ok(file.set_size(offset_in_file("size", size).inspect_err(|_| file.refuse())?, true)?)
}

pub fn file_get_size(file: &File, size: Out) -> Result<()> {
    size.answer(file.size()?)
}

pub fn file_get_group(file: &File, group: Out) -> Result<()> {
    give_group(file.comm().group().clone(), &file.session, group)
}

pub fn file_get_amode(file: &File, amode: Out) -> Result<()> {
    amode.answer(file.amode)
}

pub fn file_set_info(file: &File, hints: Hints) -> Result<()> {
    Ok(file.set_hints(tuning_hints(hints))?)
}

pub fn file_get_info(file: &File, info: Out) -> Result<()> {
    let tuning = file.tuning();
    let numbers =
        [("cb_buffer_size", tuning.chunk), ("cb_nodes", tuning.aggregators), ("striping_unit", tuning.stripe)];
    let used: Info = numbers.into_iter().map(|(key, number)| (key, number.to_string())).collect();
    for (key, choice) in AGGREGATION_KEYS.into_iter().zip(tuning.aggregate) {
        used.set(key, ["automatic", "automatic", "enable", "disable"][choice as usize]);
    }
    used.set("collective_buffering", (tuning.aggregate != [file::Hints::NEVER; 2]).to_string());
    used.set_memory_kinds(&file.session);
    if file.name.len() < c::MAX_INFO_VAL as usize {
        used.set("filename", file.name.clone());
    }
    give(used, info)
}

pub fn file_set_view(
    file: &File,
    displacement: i64,
    etype: Named<Handle>,
    filetype: Named<Handle>,
    representation: &[u8],
    hints: Hints,
) -> Result<()> {
    let describe = || {
        let displacement = match displacement {
            c::DISPLACEMENT_CURRENT if file.mode().sequential => file.shared_offset()?,
            _ => offset_in_file("disp", displacement)?,
        };
        let (etype, filetype) = (check::object::<TypeObject>(etype)?, check::object::<TypeObject>(filetype)?);
        etype.datatype.bytes_in(0).and(filetype.datatype.bytes_in(0))?;
        let representation = Representation::named(representation)?;
        let view = View::new(
            displacement,
            &*representation.stored(etype)?,
            representation.stored(filetype)?,
            file.mode().write,
        )?;
        Ok((view, GivenView { displacement, etype: etype.hold(), filetype: filetype.hold(), representation }))
    };
    let (view, given) = describe().inspect_err(|_: &Error| file.refuse())?;
    file.set_view(view, tuning_hints(hints))?;
    let _earlier = std::mem::replace(&mut *file.view.lock(), given);
    Ok(())
}

pub fn file_get_view(file: &File, displacement: Out, etype: Out, filetype: Out, representation: TextOut) -> Result<()> {
    let view = file.view.lock();
    representation.set(&view.representation.name, c::MAX_DATAREP_STRING);
    etype.set(view.etype.share());
    filetype.set(view.filetype.share());
    displacement.answer(view.displacement)
}

pub fn file_get_type_extent(file: &File, datatype: &Type, extent: Out) -> Result<()> {
    let representation = file.view.lock().representation.clone();
    extent.answer(representation.stored(datatype)?.extent())
}

pub fn register_datarep(
    language: Language,
    large: bool,
    name: &[u8],
    read: Address,
    write: Address,
    extent: Address,
    state: Address,
) -> Result<()> {
    if !(1..c::MAX_DATAREP_STRING as usize).contains(&name.len()) {
        return Err(Error::invalid(
            c::ERR_ARG,
            "the length of datarep",
            name.len(),
            "above 0 and below MPI_MAX_DATAREP_STRING",
        ));
    }
    Representation::register(name, RepresentationFunctions::new(language, large, read, write, extent, state)?)
}

pub fn file_get_byte_offset(file: &File, position: i64, offset: Out) -> Result<()> {
    offset.answer(file.file.view().byte_offset(offset_in_file("offset", position)?)?)
}

fn whence_of(whence: i64) -> Result<Whence> {
    let choices = [
        (c::SEEK_SET, "MPI_SEEK_SET", Whence::Start),
        (c::SEEK_CUR, "MPI_SEEK_CUR", Whence::Current),
        (c::SEEK_END, "MPI_SEEK_END", Whence::End),
    ];
    choose("whence", whence, &choices)
}

pub fn file_seek(file: &File, offset: i64, whence: i64) -> Result<()> {
    Ok(file.seek(whence_of(whence)?, offset)?)
}

pub fn file_seek_shared(file: &File, offset: i64, whence: i64) -> Result<()> {
    Ok(file.seek_shared(whence_of(whence).inspect_err(|_| file.refuse())?, offset)?)
}

pub fn file_get_position(file: &File, position: Out) -> Result<()> {
    position.answer(file.position()?)
}

pub fn file_get_position_shared(file: &File, position: Out) -> Result<()> {
    position.answer(file.shared_position()?)
}

pub fn file_set_atomicity(file: &File, flag: bool) -> Result<()> {
    Ok(file.set_atomic(flag)?)
}

pub fn file_get_atomicity(file: &File, flag: Out) -> Result<()> {
    flag.answer(file.is_atomic())
}

pub fn file_sync(file: &File) -> Result<()> {
    Ok(file.sync()?)
}

fn scope_of<'call>(file: Named<Handle>) -> Result<&'call Scope> {
    if file.1 == c::FILE_NULL {
        Ok(FileObject::default_scope())
    } else {
        Ok(check::object::<FileObject>(file)?.scope())
    }
}

pub fn file_set_errhandler(file: Named<Handle>, errhandler: &Entry<Errhandler>) -> Result<()> {
    scope_of(file)?.choose_errhandler(errhandler.hold_for::<FileObject>()?);
    Ok(())
}

pub fn file_get_errhandler(file: Named<Handle>, errhandler: Out) -> Result<()> {
    errhandler.answer(scope_of(file)?.errhandler().share())
}

pub fn file_call_errhandler(file: Named<Handle>, code: i64) -> Result<()> {
    super::errors::call_handler_of(scope_of(file)?, file.1, code)
}
