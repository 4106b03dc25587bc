use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tutti_mpi::{BitAnd, BitOr, BitXor, Commutative, ErrorKind, Max, Min, Product, Sum, test};

use crate::{LONG, Sample, assert_refused, sample};

#[test]
fn each_built_in_operation_computes_what_its_name_says() {
    test(3, |world| {
        let own = [6i8, -3, 7][world.rank()];
        let results = [
            world.all_reduce_one(own, Sum)?,
            world.all_reduce_one(own, Product)?,
            world.all_reduce_one(own, Min)?,
            world.all_reduce_one(own, Max)?,
            world.all_reduce_one(own, BitAnd)?,
            world.all_reduce_one(own, BitOr)?,
            world.all_reduce_one(own, BitXor)?,
        ];
        assert_eq!(results, [10, -126, -3, 7, 6 & -3 & 7, 6 | -3 | 7, 6 ^ -3 ^ 7]);
        assert_eq!(world.all_reduce_one(own as usize, Max)?, -3i8 as usize);
        assert_eq!(world.all_reduce_one(f32::from(own) / 4.0, Sum)?, 2.5);
        Ok(())
    });
}

#[test]
fn a_closure_is_given_the_ranks_in_order_in_every_reduction() {
    // A number's digits, and ten to the power of how many there are.
    let join = |a: (u32, u64), b: (u32, u64)| (a.0 * b.1 as u32 + b.0, a.1 * b.1);
    test(5, move |world| {
        let (rank, prefixes) =
            (world.rank(), [(0, 0), (1, 10), (12, 100), (123, 1000), (1234, 10_000), (12345, 100_000)]);
        for len in [5, 5000] {
            let (own, mut output) = (vec![(rank as u32 + 1, 10); len], vec![(0, 0); len]);
            world.exclusive_scan(&own, &mut output, join)?;
            assert_eq!(output, vec![prefixes[rank]; len]);
            world.scan(&own, &mut output, join)?;
            assert_eq!(output, vec![prefixes[rank + 1]; len]);
            world.reduce(&own, &mut output, join, 2)?;
            assert_eq!(output, vec![prefixes[if rank == 2 { 5 } else { rank + 1 }]; len]);
            world.reduce_scatter(&own, &mut output[..len / 5], join)?;
            assert_eq!(output[..len / 5], vec![prefixes[5]; len / 5]);
            world.all_reduce(&own, &mut output, join)?;
            assert_eq!(output, vec![prefixes[5]; len]);
        }
        Ok(())
    });
}

#[test]
fn a_closure_may_borrow_and_commute() {
    test(4, |world| {
        let (calls, mut data) = (AtomicUsize::new(0), vec![world.rank() as u32; LONG / 4]);
        let count_and_add = |a: u32, b: u32| {
            calls.fetch_add(1, Relaxed);
            a + b
        };
        world.all_reduce_in_place(&mut data, Commutative(count_and_add))?;
        world.scope(|start| start.all_reduce_in_place(&mut data, count_and_add)?.wait())?;
        assert_eq!(data, vec![24; LONG / 4]);
        assert!(world.all_reduce_one(calls.into_inner(), Sum)? >= 6 * LONG / 4);
        Ok(())
    });
}

#[test]
fn equal_blocks_are_gathered_scattered_and_exchanged() {
    test(3, |world| {
        let (rank, whole): (_, Vec<_>) = (world.rank(), (0..6).map(sample).collect());
        let (mut own, mut all) = ([Sample::default(); 2], [Sample::default(); 6]);
        world.scatter(if rank == 1 { &whole } else { &[] }, &mut own, 1)?;
        assert_eq!(own, whole[2 * rank..][..2]);
        world.gather(&own, if rank == 2 { &mut all } else { &mut [] }, 2)?;
        assert_eq!(all[..] == whole, rank == 2);
        world.broadcast(&mut all, 2)?;
        assert_eq!(all[..], whole);
        assert_eq!(world.start().all_gather(own, [Sample::default(); 6])?.wait()?, (own, all));
        let mut column = [0; 3];
        world.all_to_all(&[0, 1, 2].map(|to| 10 * rank + to), &mut column)?;
        assert_eq!(column, [rank, 10 + rank, 20 + rank]);
        Ok(())
    });
}

#[test]
fn blocks_may_vary() {
    test(3, |world| {
        let (rank, counts, whole) = (world.rank(), [0, 1, 2], [1, 2, 2].map(sample));
        let (mut own, mut all) = (vec![Sample::default(); rank], [Sample::default(); 3]);
        world.scatter_varying(&whole, &mut own, &counts, 0)?;
        assert_eq!(own, vec![sample(rank); rank]);
        world.gather_varying(&own, &mut all, if rank == 1 { &counts } else { &[] }, 1)?;
        assert_eq!(all == whole, rank == 1);
        world.all_gather_varying(&own, &mut all, &counts)?;
        assert_eq!(all, whole);
        let request =
            world.start().all_to_all_varying(vec![sample(rank); 3 * rank], [sample(0); 3], &[rank; 3], &counts)?;
        assert_eq!(request.wait()?.1, whole);
        Ok(())
    });
}

#[test]
fn wrong_lengths_and_roots_are_refused() {
    test(2, |world| {
        for (result, words) in [
            (world.all_reduce(&[1, 2], &mut [0], Sum), "the length of output is 1, but must be 2"),
            (world.all_gather(&[1, 2], &mut [0; 3]), "the length of all is 3, but must be 4"),
            (world.all_to_all(&[1; 3], &mut [0; 3]), "the length of input is 3, but must be 4"),
            (world.reduce_scatter(&[1; 3], &mut [0], Sum), "the length of input is 3, but must be 2"),
            (world.all_gather_varying(&[1], &mut [0; 2], &[1]), "the number of counts for all is 1, but must be 2"),
            (world.all_gather_varying(&[1], &mut [0; 2], &[usize::MAX, 3]), "the sum of its counts"),
            (world.all_gather_varying(&[1], &mut [0; 4], &[2, 2]), "the length of own is 1, but must be 2"),
            (world.broadcast(&mut [0], 2), "root is 2"),
            (world.broadcast(&mut [0], tutti_mpi::Root::ThisRank), "no intercommunicator"),
            (world.neighbor_all_gather(&[1], &mut [0]), "topology"),
        ] {
            assert_refused(result, ErrorKind::Argument, words);
        }
        let differing = world.all_reduce_in_place(&mut vec![1; 1 + world.rank()], Sum);
        assert_refused(differing, ErrorKind::Mismatch, "the calls do not match");
        Ok(())
    });
}

#[test]
fn a_collective_call_during_another_is_refused() {
    test(2, |world| {
        let reenter = |a: u8, b: u8| {
            assert_refused(world.barrier(), ErrorKind::Argument, "another collective call");
            a + b
        };
        assert_eq!(world.all_reduce_one(1, reenter)?, 2);
        Ok(())
    });
}
