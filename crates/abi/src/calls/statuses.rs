use super::prelude::*;
use crate::abi::CStatus;
use crate::boundary::Value;

pub fn get_count(status: &CStatus, datatype: &Type, count: Out) -> Result<()> {
    let (bytes, size) = (status.bytes(), datatype.datatype.size());
    count.answer(if size == 0 { Some(0) } else { bytes.is_multiple_of(size).then_some(bytes / size) })
}

pub fn get_elements(status: &CStatus, datatype: &Type, count: Out) -> Result<()> {
    count.answer(datatype.datatype.elements_in(status.bytes()))
}

pub fn status_set_elements(status: &mut CStatus, datatype: &Type, count: impl Value) -> Result<()> {
    let count = check::count(Named("count", count.wide()))?;
    let bytes = datatype.datatype.bytes_of(count).filter(|&bytes| bytes <= isize::MAX as usize);
    let bytes =
        bytes.ok_or_else(|| Error::invalid(c::ERR_COUNT, "count", count, "a number that the datatype can hold"))?;
    status.set_private(bytes, status.is_cancelled());
    Ok(())
}

pub fn test_cancelled(status: &CStatus, flag: Out) -> Result<()> {
    flag.answer(status.is_cancelled())
}

pub fn status_set_cancelled(status: &mut CStatus, flag: bool) -> Result<()> {
    status.set_private(status.bytes(), flag);
    Ok(())
}

macro_rules! accessors {
    ($($field:ident: $get:ident, $set:ident;)*) => {$(
        pub fn $get(status: &CStatus, value: Out) -> Result<()> {
            value.answer(status.$field)
        }

        pub fn $set(status: &mut CStatus, value: i64) -> Result<()> {
            status.$field = value as i32;
            Ok(())
        }
    )*};
}

accessors! {
    source: status_get_source, status_set_source;
    tag: status_get_tag, status_set_tag;
    error: status_get_error, status_set_error;
}

/// The three kinds of status are laid out alike.
#[cfg(feature = "vendor")]
pub fn copy_status(from: &CStatus, to: &mut CStatus) -> Result<()> {
    *to = *from;
    Ok(())
}
