use super::prelude::*;

fn check_key(key: &[u8]) -> Result<&[u8]> {
    if key.is_empty() || key.len() as i64 >= c::MAX_INFO_KEY {
        return Err(Error::invalid(
            c::ERR_INFO_KEY,
            "the length of key",
            key.len(),
            "above 0 and below MPI_MAX_INFO_KEY",
        ));
    }
    Ok(key)
}

pub fn info_create(info: Out) -> Result<()> {
    give(Info::default(), info)
}

pub fn info_create_env(argc: i64, argv: Address, info: Out) -> Result<()> {
    give(environment_info(argv.strings(check::natural(Named("argc", argc))?)), info)
}

pub fn info_dup(info: &Info, copy: Out) -> Result<()> {
    give(info.clone(), copy)
}

pub fn info_free(info: Out) -> Result<()> {
    free::<Info>(info)
}

pub fn info_set(info: &Info, key: &[u8], value: &[u8]) -> Result<()> {
    if value.len() as i64 >= c::MAX_INFO_VAL {
        return Err(Error::invalid(c::ERR_INFO_VALUE, "the length of value", value.len(), "below MPI_MAX_INFO_VAL"));
    }
    info.set(check_key(key)?, value);
    Ok(())
}

pub fn info_delete(info: &Info, key: &[u8]) -> Result<()> {
    let removed = info.entries().shift_remove(check_key(key)?);
    removed.map(drop).ok_or_else(|| Error::new(c::ERR_INFO_NOKEY, format_args!("there is no key {}", quoted(key))))
}

/// Gives the key's value to `report` if it has one, and sets `flag` to whether it has.
fn look_up(info: &Info, key: &[u8], flag: Out, report: impl FnOnce(&Vec<u8>)) -> Result<()> {
    flag.answer(info.get(check_key(key)?).inspect(report).is_some())
}

pub fn info_get(info: &Info, key: &[u8], longest: usize, value: TextOut, flag: Out) -> Result<()> {
    look_up(info, key, flag, |found| _ = value.set(found, longest as i64 + 1))
}

pub fn info_get_string(info: &Info, key: &[u8], length: Out, value: TextOut, flag: Out) -> Result<()> {
    check::natural(Named("buflen", length.get()))?;
    look_up(info, key, flag, |found| value.set_sized(found, length))
}

pub fn info_get_valuelen(info: &Info, key: &[u8], length: Out, flag: Out) -> Result<()> {
    look_up(info, key, flag, |found| length.set(found.len()))
}

pub fn info_get_nkeys(info: &Info, count: Out) -> Result<()> {
    count.answer(info.entries().len())
}

pub fn info_get_nthkey(info: &Info, index: usize, key: TextOut) -> Result<()> {
    let entries = info.entries();
    let missing =
        || Error::invalid(c::ERR_ARG, "n", index, format_args!("below the number of keys, which is {}", entries.len()));
    key.set(entries.get_index(index).ok_or_else(missing)?.0, c::MAX_INFO_KEY);
    Ok(())
}
