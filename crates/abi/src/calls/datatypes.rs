//! Building, describing and decoding derived datatypes.

use super::prelude::*;
use crate::boundary::Value;

fn follow(recipe: Recipe) -> Result<TypeObject> {
    let parts: Vec<_> = recipe.datatypes.iter().map(|part| part.datatype.clone()).collect();
    Ok(TypeObject { datatype: recipe.build(&parts)?, recipe, labels: Labels::default() })
}

fn create(recipe: Recipe, old: &Type, newtype: Out) -> Result<()> {
    give(follow(recipe.datatypes([old]))?, newtype)
}

pub fn type_contiguous(large: bool, count: usize, old: &Type, newtype: Out) -> Result<()> {
    create(Recipe::new(c::COMBINER_CONTIGUOUS, large).counts([count as i64]), old, newtype)
}

pub fn type_vector(large: bool, count: usize, block: usize, stride: i64, old: &Type, newtype: Out) -> Result<()> {
    create(Recipe::new(c::COMBINER_VECTOR, large).counts([count as i64, block as i64, stride]), old, newtype)
}

pub fn type_create_hvector(
    large: bool,
    count: usize,
    block: usize,
    stride: i64,
    old: &Type,
    newtype: Out,
) -> Result<()> {
    create(
        Recipe::new(c::COMBINER_HVECTOR, large).counts([count as i64, block as i64]).addresses([stride]),
        old,
        newtype,
    )
}

/// The entries, none of which may be negative.
fn naturals(array: Array) -> Result<impl Iterator<Item = i64>> {
    (0..array.len()).try_for_each(|index| array.natural(index, c::ERR_ARG).map(drop)).map(|()| array.iter())
}

fn with_lengths(combiner: i64, large: bool, lengths: Array) -> Result<Recipe> {
    Ok(Recipe::new(combiner, large).counts([lengths.len() as i64]).counts(naturals(lengths)?))
}

pub fn type_indexed(large: bool, lengths: Array, displacements: Array, old: &Type, newtype: Out) -> Result<()> {
    create(with_lengths(c::COMBINER_INDEXED, large, lengths)?.counts(displacements.iter()), old, newtype)
}

pub fn type_create_hindexed(large: bool, lengths: Array, displacements: Array, old: &Type, newtype: Out) -> Result<()> {
    create(with_lengths(c::COMBINER_HINDEXED, large, lengths)?.addresses(displacements.iter()), old, newtype)
}

pub fn type_create_indexed_block(
    large: bool,
    length: usize,
    displacements: Array,
    old: &Type,
    newtype: Out,
) -> Result<()> {
    let recipe = Recipe::new(c::COMBINER_INDEXED_BLOCK, large).counts([displacements.len() as i64, length as i64]);
    create(recipe.counts(displacements.iter()), old, newtype)
}

pub fn type_create_hindexed_block(
    large: bool,
    length: usize,
    displacements: Array,
    old: &Type,
    newtype: Out,
) -> Result<()> {
    let recipe = Recipe::new(c::COMBINER_HINDEXED_BLOCK, large).counts([displacements.len() as i64, length as i64]);
    create(recipe.addresses(displacements.iter()), old, newtype)
}

pub fn type_create_struct(large: bool, lengths: Array, displacements: Array, types: Array, newtype: Out) -> Result<()> {
    let types = (0..types.len()).map(|index| check::object(types.handle(index))).collect::<Result<Vec<&Type>>>()?;
    let recipe = with_lengths(c::COMBINER_STRUCT, large, lengths)?.addresses(displacements.iter());
    give(follow(recipe.datatypes(types))?, newtype)
}

fn check_order(order: i64) -> Result<[i64; 1]> {
    choose("order", order, &[(c::ORDER_C, "MPI_ORDER_C", [order]), (c::ORDER_FORTRAN, "MPI_ORDER_FORTRAN", [order])])
}

pub fn type_create_subarray(
    large: bool,
    sizes: Array,
    lengths: Array,
    starts: Array,
    order: i64,
    old: &Type,
    newtype: Out,
) -> Result<()> {
    let recipe = Recipe::new(c::COMBINER_SUBARRAY, large).integers([sizes.len() as i64]);
    let recipe = recipe.counts(naturals(sizes)?.chain(naturals(lengths)?).chain(naturals(starts)?));
    create(recipe.integers(check_order(order)?), old, newtype)
}

pub fn type_create_darray(
    large: bool,
    size: usize,
    rank: usize,
    sizes: Array,
    kinds: Array,
    blocks: Array,
    grid: Array,
    order: i64,
    old: &Type,
    newtype: Out,
) -> Result<()> {
    if rank >= size {
        return Err(Error::invalid(c::ERR_RANK, "rank", rank, format_args!("below size, which is {size}")));
    }
    for index in 0..sizes.len() {
        match kinds.get(index) {
            c::DISTRIBUTE_NONE => {}
            c::DISTRIBUTE_BLOCK | c::DISTRIBUTE_CYCLIC if blocks.get(index) == c::DISTRIBUTE_DFLT_DARG => {}
            c::DISTRIBUTE_BLOCK | c::DISTRIBUTE_CYCLIC => _ = blocks.natural(index, c::ERR_ARG)?,
            _ => return Err(kinds.invalid(c::ERR_ARG, index, "one of the MPI_DISTRIBUTE constants")),
        }
    }
    let recipe = Recipe::new(c::COMBINER_DARRAY, large).integers([size, rank, sizes.len()].map(Value::wide));
    let recipe = recipe.counts(naturals(sizes)?).integers(kinds.iter().chain(blocks.iter()).chain(naturals(grid)?));
    create(recipe.integers(check_order(order)?), old, newtype)
}

pub fn type_create_resized(large: bool, old: &Type, lower: i64, extent: i64, newtype: Out) -> Result<()> {
    create(Recipe::new(c::COMBINER_RESIZED, large).addresses([lower, extent]), old, newtype)
}

pub fn type_dup(old: &Type, newtype: Out) -> Result<()> {
    let copy = follow(Recipe::new(c::COMBINER_DUP, false).datatypes([old]))?;
    if old.datatype.is_committed() {
        copy.datatype.commit();
    }
    give(TypeObject { labels: old.labels.duplicate(old.handle())?, ..copy }, newtype)
}

pub fn type_commit(datatype: Out) -> Result<()> {
    check::object::<TypeObject>(datatype.named())?.datatype.commit();
    Ok(())
}

pub fn type_free(datatype: Out) -> Result<()> {
    let entry = check::object::<TypeObject>(datatype.named())?;
    if entry.is_last_owned() {
        entry.labels.delete_all(entry.handle())?;
    }
    free::<TypeObject>(datatype)
}

pub fn type_size(datatype: &Type, size: Out) -> Result<()> {
    size.answer(datatype.datatype.size())
}

pub fn type_get_extent(datatype: &Type, lower: Out, extent: Out) -> Result<()> {
    lower.set(datatype.datatype.lower_bound());
    extent.answer(datatype.datatype.extent())
}

pub fn type_get_true_extent(datatype: &Type, lower: Out, extent: Out) -> Result<()> {
    lower.set(datatype.datatype.true_lower_bound());
    extent.answer(datatype.datatype.true_extent())
}

pub fn type_extent(datatype: &Type, extent: Out) -> Result<()> {
    extent.answer(datatype.datatype.extent())
}

pub fn type_lb(datatype: &Type, lower: Out) -> Result<()> {
    lower.answer(datatype.datatype.lower_bound())
}

pub fn type_ub(datatype: &Type, upper: Out) -> Result<()> {
    upper.answer(datatype.datatype.lower_bound() + datatype.datatype.extent())
}

pub fn get_address(location: Address, address: Out) -> Result<()> {
    address.answer(location.value())
}

pub fn aint_add(base: i64, displacement: i64) -> i64 {
    base.wrapping_add(displacement)
}

pub fn aint_diff(first: i64, second: i64) -> i64 {
    first.wrapping_sub(second)
}

/// The recipe, for the decoding calls that have no place for large counts.
fn small_recipe(datatype: &Type) -> Result<&Recipe> {
    if datatype.recipe.is_large {
        return Err(Error::new(
            c::ERR_TYPE,
            "the datatype was made with large counts; use the _c form of this function",
        ));
    }
    Ok(&datatype.recipe)
}

pub fn type_get_envelope(datatype: &Type, integers: Out, addresses: Out, datatypes: Out, combiner: Out) -> Result<()> {
    small_recipe(datatype)?;
    type_get_envelope_c(datatype, integers, addresses, Out::IGNORED, datatypes, combiner)
}

pub fn type_get_envelope_c(
    datatype: &Type,
    integers: Out,
    addresses: Out,
    large_counts: Out,
    datatypes: Out,
    combiner: Out,
) -> Result<()> {
    let recipe = &datatype.recipe;
    integers.set(recipe.integers.len());
    addresses.set(recipe.addresses.len());
    large_counts.set(recipe.large_counts.len());
    datatypes.set(recipe.datatypes.len());
    combiner.answer(recipe.combiner)
}

pub fn type_get_contents(datatype: &Type, integers: Array, addresses: Array, datatypes: Array) -> Result<()> {
    small_recipe(datatype)?;
    type_get_contents_c(datatype, integers, addresses, Out::IGNORED.as_array(), datatypes)
}

pub fn type_get_contents_c(
    datatype: &Type,
    integers: Array,
    addresses: Array,
    large_counts: Array,
    datatypes: Array,
) -> Result<()> {
    let recipe = &datatype.recipe;
    if let Some(name) = datatype.name() {
        return Err(Error::invalid(c::ERR_TYPE, "datatype", name.name(), "a derived type; see MPI_Type_get_envelope"));
    }
    integers.fill_all(recipe.integers.iter().copied())?;
    addresses.fill_all(recipe.addresses.iter().copied())?;
    large_counts.fill_all(recipe.large_counts.iter().copied())?;
    datatypes.fill_all(recipe.datatypes.iter().map(|part| part.share()))
}
