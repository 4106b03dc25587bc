use tutti_datatype::Buffer;

use super::prelude::*;
use crate::boundary::{Items, Value};

/// The next `len` bytes of a packing buffer of `size`. The position moves past them.
fn advance(memory: Address, size: impl Value, position: Out, len: usize) -> Result<Buffer> {
    let (size, at) =
        (check::natural(Named("the buffer's size", size.wide()))?, check::natural(Named("position", position.get()))?);
    if at > size || len > size - at {
        let text = format!("{len} bytes at position {at} go past the buffer's {size}; size it with MPI_Pack_size");
        return Err(Error::new(c::ERR_TRUNCATE, text));
    }
    let part = memory.bytes(if len == 0 { 0 } else { size })?.slice(if len == 0 { 0 } else { at }, len);
    position.set(at + len);
    Ok(part)
}

fn copy(source: &Buffer, target: &Buffer) -> Result<()> {
    target.write(0, source);
    Ok(source.confirm().and(target.confirm())?)
}

pub fn pack(items: Items, memory: Address, size: usize, position: Out, _: &Comm) -> Result<()> {
    let items = items.buffer()?;
    copy(&items, &advance(memory, size, position, items.len())?)
}

pub fn unpack(memory: Address, size: usize, position: Out, items: Items, _: &Comm) -> Result<()> {
    let items = items.buffer()?;
    copy(&advance(memory, size, position, items.len())?, &items)
}

fn bytes_for(count: usize, each: usize) -> Result<usize> {
    Ok(count.checked_mul(each).filter(|&bytes| bytes <= isize::MAX as usize).ok_or(tutti_datatype::Error::TooLarge)?)
}

pub fn pack_size(count: usize, datatype: &Type, _: &Comm, size: Out) -> Result<()> {
    size.answer(bytes_for(count, datatype.datatype.size())?)
}

fn check_representation(name: &[u8]) -> Result<()> {
    if name == b"external32" {
        return Ok(());
    }
    Err(Error::invalid(c::ERR_UNSUPPORTED_DATAREP, "datarep", quoted(name), "\"external32\""))
}

pub fn pack_external(representation: &[u8], items: Items, memory: Address, size: i64, position: Out) -> Result<()> {
    check_representation(representation)?;
    let external = items.typed.datatype()?.to_external(&items.buffer()?)?;
    let room = advance(memory, size, position, external.len())?;
    room.write_bytes(0, &external);
    Ok(room.confirm()?)
}

pub fn unpack_external(representation: &[u8], memory: Address, size: i64, position: Out, items: Items) -> Result<()> {
    check_representation(representation)?;
    let (datatype, buffer) = (items.typed.datatype()?, items.buffer()?);
    let external = advance(memory, size, position, bytes_for(items.count()?, datatype.external_size())?)?;
    datatype.read_external(&external.to_vec(), &buffer)?;
    Ok(external.confirm()?)
}

pub fn pack_external_size(representation: &[u8], count: usize, datatype: &Type, size: Out) -> Result<()> {
    check_representation(representation)?;
    size.answer(bytes_for(count, datatype.datatype.external_size())?)
}
