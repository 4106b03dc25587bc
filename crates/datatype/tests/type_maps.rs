//! Random datatypes against the standard's definition: a plain list of (named type, offset).

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tutti_datatype::{
    Buffer, Datatype, Distribution, Error, MAX_DEPTH, Order, Predefined, Sequence, Share, Slab, Stride,
};

/// A datatype beside its type map, written out.
#[derive(Clone, Debug)]
struct Case {
    datatype: Arc<Datatype>,
    map: Naive,
}

#[derive(Clone, Debug, Default)]
struct Naive {
    /// Offset and size.
    values: Vec<(isize, usize)>,
    bounds: Option<(isize, isize)>,
    marked: bool,
}

impl Naive {
    fn extent(&self) -> isize {
        self.bounds.map_or(0, |(lower, upper)| upper - lower)
    }

    fn join<'a>(copies: impl IntoIterator<Item = (isize, &'a Self)>) -> Self {
        let copies: Vec<_> = copies.into_iter().collect();
        let marked = copies.iter().any(|(_, map)| map.marked);
        let bounds = copies.iter().filter(|(_, map)| map.marked == marked);
        Self {
            values: copies.iter().flat_map(|(at, map)| map.values.iter().map(move |v| (at + v.0, v.1))).collect(),
            bounds: bounds
                .filter_map(|(at, map)| map.bounds.map(|(lower, upper)| (at + lower, at + upper)))
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
            marked,
        }
    }

    fn block(&self, count: usize, at: isize) -> impl Iterator<Item = (isize, &Self)> {
        (0..count as isize).map(move |i| (at + i * self.extent(), self))
    }

    fn resized(self, lower: isize, extent: isize) -> Self {
        Self { bounds: Some((lower, lower + extent)), marked: true, ..self }
    }

    /// The entries of an array whose indices all satisfy `keep(dimension, index)`.
    fn array(&self, sizes: &[usize], order: Order, keep: impl Fn(usize, usize) -> bool) -> Self {
        let mut fastest_first: Vec<_> = sizes.iter().copied().enumerate().collect();
        if order == Order::C {
            fastest_first.reverse();
        }
        let total = sizes.iter().product();
        let kept = |&(mut entry): &usize| {
            fastest_first.iter().all(|&(dimension, size)| {
                let index = entry % size;
                entry /= size;
                keep(dimension, index)
            })
        };
        let entries = (0..total).filter(kept).map(|entry| (entry as isize * self.extent(), self));
        Self::join(entries).resized(0, total as isize * self.extent())
    }
}

fn named() -> impl Strategy<Value = Case> {
    use Predefined::*;
    prop::sample::select(&[Byte, Short, Int, Double, LongDouble]).prop_map(|name| Case {
        datatype: Datatype::predefined(name).clone(),
        map: Naive { values: vec![(0, name.size())], bounds: Some((0, name.size() as isize)), marked: false },
    })
}

fn derived(inner: BoxedStrategy<Case>) -> impl Strategy<Value = Case> {
    let case = |datatype: Result<_, Error>, map| Case { datatype: datatype.unwrap(), map };
    let order = || prop::sample::select(&[Order::C, Order::Fortran]);
    prop_oneof![
        (0..20usize, inner.clone())
            .prop_map(move |(n, of)| case(Datatype::contiguous(n, &of.datatype), Naive::join(of.map.block(n, 0)))),
        (0..24usize, 0..4usize, -70..70isize, inner.clone()).prop_map(move |(n, block, stride, of)| {
            let map = Naive::join((0..n as isize).flat_map(|i| of.map.block(block, i * stride)));
            case(Datatype::vector(n, block, stride, &of.datatype), map)
        }),
        (
            prop_oneof![vec((0..4usize, -99..99isize), 0..20), Just((0..19).map(|i| (1, 40 * i)).collect())],
            inner.clone()
        )
            .prop_map(move |(blocks, of)| {
                let map = Naive::join(blocks.iter().flat_map(|&(n, at)| of.map.block(n, at)));
                case(Datatype::indexed(blocks, &of.datatype), map)
            }),
        vec((0..3usize, -99..99isize, inner.clone()), 0..5).prop_map(move |blocks| {
            let mut map = Naive::join(blocks.iter().flat_map(|(n, at, of)| of.map.block(*n, *at)));
            if let (Some((lower, upper)), false) = (&mut map.bounds, map.marked) {
                let alignment = map.values.iter().map(|value| value.1).max().unwrap();
                *upper = *lower + ((*upper - *lower) as usize).next_multiple_of(alignment) as isize;
            }
            case(Datatype::structure(blocks.iter().map(|(n, at, of)| (*n, *at, &of.datatype))), map)
        }),
        (-9..9isize, -20..70isize, inner.clone()).prop_map(move |(lower, extent, of)| {
            case(Datatype::resized(lower, extent, &of.datatype), of.map.resized(lower, extent))
        }),
        (vec((0..3usize, 0..4usize, 1..3usize), 1..4), order(), inner.clone()).prop_map(move |(dims, order, of)| {
            let slabs: Vec<_> =
                dims.iter().map(|&(start, length, pad)| Slab { size: start + length + pad, length, start }).collect();
            let sizes: Vec<_> = slabs.iter().map(|slab| slab.size).collect();
            let map =
                of.map.array(&sizes, order, |d, i| (slabs[d].start..slabs[d].start + slabs[d].length).contains(&i));
            case(Datatype::subarray(&slabs, order, &of.datatype), map)
        }),
        (vec((1..9usize, 1..4usize, 0..4usize), 1..3), 0..9usize, order(), inner).prop_map(
            move |(dims, rank, order, of)| {
                let distribution =
                    |cycle| if cycle == 0 { Distribution::Block(None) } else { Distribution::Cyclic(Some(cycle)) };
                let shares: Vec<_> = dims
                    .iter()
                    .map(|&(size, processes, cycle)| Share { size, processes, distribution: distribution(cycle) })
                    .collect();
                let beyond = |d: usize| dims[d..].iter().map(|dim| dim.1).product::<usize>();
                let (rank, sizes) = (rank % beyond(0), dims.iter().map(|dim| dim.0).collect::<Vec<_>>());
                let map = of.map.array(&sizes, order, |d, i| {
                    let (size, processes, cycle) = dims[d];
                    let block = if cycle == 0 { size.div_ceil(processes) } else { cycle };
                    i / block % processes == rank / beyond(d + 1) % processes
                });
                case(Datatype::darray(beyond(0), rank, &shares, order, &of.datatype), map)
            }
        ),
    ]
}

fn cases() -> impl Strategy<Value = Case> {
    named().prop_recursive(3, 12, 3, derived)
}

fn view(bytes: &mut [u8]) -> Buffer {
    // SAFETY: every test drops its views before their bytes.
    unsafe { Buffer::from_bytes(bytes.as_mut_ptr(), bytes.len()) }
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn bounds_and_counts_follow_the_type_map(Case { datatype, map } in cases(), cut in 0..300usize) {
        let size = map.values.iter().map(|value| value.1).sum();
        prop_assert_eq!(datatype.size(), size);
        prop_assert_eq!((datatype.lower_bound(), datatype.extent()), (map.bounds.map_or(0, |b| b.0), map.extent()));
        let lowest = map.values.iter().map(|value| value.0).min().unwrap_or(0);
        let highest = map.values.iter().map(|value| value.0 + value.1 as isize).max().unwrap_or(0);
        prop_assert_eq!((datatype.true_lower_bound(), datatype.true_extent()), (lowest, highest - lowest));

        let ends: Vec<usize> = (0..=cut).map(|n| map.values.iter().cycle().take(n).map(|value| value.1).sum()).collect();
        prop_assert_eq!(datatype.elements_in(cut), ends.iter().position(|&end| end == cut));
        prop_assert_eq!(datatype.bytes_of(cut), (size > 0 || cut == 0).then(|| ends[cut]));
    }

    #[test]
    fn any_range_packs_and_unpacks_as_the_type_map_says(
        Case { datatype, map } in cases(), count in 0..40usize, piece in 1..3000usize,
    ) {
        let count = count.min(20_000 / datatype.size().max(1) + 1);
        let all = Naive::join(map.block(count, 0));
        let places: Vec<isize> = all.values.iter().flat_map(|&(at, size)| at..at + size as isize).collect();
        let origin = -places.iter().min().unwrap_or(&0);
        let span = (places.iter().max().unwrap_or(&0) + origin + 1) as usize;
        let items = |memory: &mut [u8]| {
            // SAFETY: `memory` covers every place, and outlives the view.
            unsafe { Buffer::from_items(memory.as_mut_ptr().wrapping_offset(origin), count, &datatype) }.unwrap()
        };
        datatype.commit();

        let mut memory: Vec<u8> = (0..span).map(|at| (at % 251) as u8).collect();
        let (mut packed, mut unpacked, mut copied) = (vec![0; places.len()], vec![255; span], vec![255; span]);
        let (source, target) = (items(&mut memory), items(&mut unpacked));
        for (index, part) in packed.chunks_mut(piece).enumerate() {
            source.read(index * piece, &view(part));
            target.slice(index * piece, part.len()).write_bytes(0, part);
        }
        items(&mut copied).write(0, &source);

        let mut expected = vec![255; span];
        places.iter().for_each(|at| expected[(at + origin) as usize] = memory[(at + origin) as usize]);
        prop_assert_eq!(packed, places.iter().map(|at| memory[(at + origin) as usize]).collect::<Vec<_>>());
        prop_assert_eq!(&unpacked, &expected);
        prop_assert_eq!(&copied, &expected);
    }

    #[test]
    fn strides_spell_out_any_range_of_the_type_map(
        Case { datatype, map } in cases(), ends in [0..4000usize, 0..4000], bounds in [-200..3000isize, -200..3000],
    ) {
        datatype.commit();
        let count = 20.min(4000 / datatype.size().max(1) + 1);
        let bytes = |values: &[(isize, usize)]| values.iter().flat_map(|&(at, size)| at..at + size as isize).collect::<Vec<_>>();
        let spell = |strides: &[Stride]| {
            bytes(&strides.iter().flat_map(|stride| stride.offsets().map(|at| (at, stride.len))).collect::<Vec<_>>())
        };
        let places = bytes(&Naive::join(map.block(count, 0)).values);
        let is_ascending = places.is_sorted_by(|a, b| a < b);
        prop_assert!(places.is_empty() || is_ascending == (datatype.sequences([count]) == [Sequence::Ascending]));

        let [a, b] = ends.map(|end| end % (places.len() + 1));
        let (range, bounds) = (a.min(b)..a.max(b), bounds[0]..bounds[1]);
        let strides = datatype.strides(0, range.clone(), usize::MAX);
        prop_assert_eq!(&spell(&strides), &places[range.clone()]);
        prop_assert_eq!(&Stride::decode(&Stride::encode(&strides)), &strides);
        prop_assert!(places[range.clone()].starts_with(&spell(&datatype.strides(0, range.clone(), 2))));
        let inside: Vec<_> = places[range.clone()].iter().copied().filter(|at| bounds.contains(at)).collect();
        prop_assert!(!is_ascending || spell(&Stride::clip(&strides, bounds)) == inside);

        let Some(span) = Stride::span_of(&strides) else { return Ok(()) };
        let mut memory: Vec<u8> = span.clone().map(|at| at as u8).collect();
        let selected = view(&mut memory).select(span.start, &strides).unwrap().to_vec();
        prop_assert_eq!(selected, places[range].iter().map(|&at| at as u8).collect::<Vec<_>>());
        prop_assert!(view(&mut memory[1..]).select(span.start, &strides).is_none());
        prop_assert!(view(&mut memory).select(span.start + 1, &strides).is_none());
    }
}

#[test]
fn columns_of_any_length_and_direction_are_packed_in_order() {
    for (count, stride) in (1..14).flat_map(|count| [(count, 19), (count, -16), (count, 0)]) {
        let column = Datatype::vector(count, 1, stride, Datatype::predefined(Predefined::Double)).unwrap();
        column.commit();
        let mut memory: Vec<u8> = (0..=255).cycle().take(512).collect();
        let packed = view(&mut memory).items(256, 1, &column).unwrap().to_vec();
        let expected = (0..count as isize).flat_map(|item| (0..8).map(move |byte| (item * stride + byte) as u8));
        assert_eq!(packed, expected.collect::<Vec<_>>());
    }
}

#[test]
fn nesting_works_up_to_the_limit_and_is_refused_beyond() {
    let byte = Datatype::predefined(Predefined::Byte);
    let wrap = |inner: &_, depth: usize| Datatype::structure([(1, 0, inner), (1, 2 * depth as isize, byte)]);
    let body = move || {
        let deepest = (1..=MAX_DEPTH).fold(byte.clone(), |inner, depth| wrap(&inner, depth).unwrap());
        assert_eq!(Datatype::contiguous(1, &deepest).unwrap_err(), Error::TooDeep);
        deepest.commit();
        let mut memory: Vec<u8> = (0..=2 * MAX_DEPTH).map(|at| at as u8).collect();
        // SAFETY: one item spans `memory`.
        let packed = unsafe { Buffer::from_items(memory.as_mut_ptr(), 1, &deepest) }.unwrap().to_vec();
        assert!(packed.iter().eq(memory.iter().step_by(2)));
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(body).unwrap().join().unwrap();
}

#[test]
fn sizes_beyond_the_address_space_are_refused() {
    let huge = Datatype::contiguous(1 << 40, Datatype::predefined(Predefined::Double)).unwrap();
    assert_eq!(Datatype::contiguous(1 << 30, &huge).unwrap_err(), Error::TooLarge);
    assert_eq!(Datatype::vector(3, 1, isize::MAX / 2, &huge).unwrap_err(), Error::TooLarge);
}

#[test]
fn external32_is_big_endian_with_the_standard_sizes() {
    let long = Datatype::predefined(Predefined::Long);
    let mut native = [(-2i64).to_le_bytes(), 258i64.to_le_bytes()].concat();
    let external = long.to_external(&view(&mut native)).unwrap();
    assert_eq!(external, [255, 255, 255, 254, 0, 0, 1, 2]);
    let mut back = vec![0; 16];
    long.read_external(&external, &view(&mut back)).unwrap();
    assert_eq!(back, native);

    let refused = long.to_external(&view(&mut (1i64 << 31).to_le_bytes()));
    assert_eq!(refused, Err(Error::Unrepresentable { value: 1 << 31, bytes: 4 }));
}
