use tutti_mpi::{ErrorKind, Root, Session, Sum, test};

use crate::{assert_refused, ring};

#[test]
fn derived_communicators_have_their_own_ranks_and_messages() {
    test(4, |world| {
        let (rank, copy) = (world.rank(), world.dup()?);
        copy.send(&[1], rank, 0)?;
        assert_eq!((world.try_probe(rank, 0)?, copy.recv_vec::<i32>(rank, 0)?.0), (None, vec![1]));
        let reversed = world.split(rank / 2, 9 - rank)?;
        assert_eq!((reversed.rank(), reversed.all_reduce_one(rank, Sum)?), (1 - rank % 2, [1, 5][rank / 2]));
        assert_eq!(world.split_by_host()?.group(), world.group());

        let ends = world.group().include([3, 0])?;
        assert_eq!(world.create(&ends)?.map(|comm| comm.rank()), [Some(1), None, None, Some(0)][rank]);
        let middle = world.group().difference(&ends);
        assert_eq!(ends.union(&middle), world.group().include([3, 0, 1, 2])?);
        assert_eq!((ends.intersection(&middle).size(), ends.translate(0, &world.group())), (0, Some(3)));
        assert_refused(world.group().include([1, 1]), ErrorKind::Argument, "listed twice");
        assert_refused(world.split(0, usize::MAX), ErrorKind::Argument, "key is");
        Ok(())
    });
}

#[test]
fn an_intercommunicator_joins_two_sides_of_different_sizes() {
    test(5, |world| {
        let (rank, is_low) = (world.rank(), world.rank() < 2);
        let bridge = world.split(is_low.into(), 0)?.pair_with(world, if is_low { 2 } else { 0 }, 3)?;
        assert_eq!(bridge.remote_group().unwrap().size(), if is_low { 3 } else { 2 });
        assert_eq!(bridge.all_reduce_one(rank, Sum)?, if is_low { 9 } else { 1 });
        let root = [Root::ThisSide, Root::ThisRank].get(rank).copied().unwrap_or(Root::Rank(1));
        let (mut all, mut sum) = ([0; 3], [0]);
        bridge.gather(&[rank], &mut all, root)?;
        bridge.reduce(&[rank], &mut sum, Sum, root)?;
        assert_eq!((all, sum), if rank == 1 { ([2, 3, 4], [9]) } else { Default::default() });
        assert_refused(bridge.scan(&[1], &mut [0], Sum), ErrorKind::Argument, "intracommunicator");
        assert_eq!(bridge.merge(is_low)?.rank(), (rank + 3) % 5);
        Ok(())
    });
}

#[test]
fn a_session_makes_communicators_that_outlive_its_handle() {
    test(3, |world| {
        let session = Session::open()?;
        assert_refused(session.group("mpi://NOBODY"), ErrorKind::Argument, "mpi://WORLD or mpi://SELF");
        assert_eq!(session.group(Session::PROCESS_SETS[1])?.comm("alone")?.size(), 1);
        let pair = session.group("mpi://WORLD")?.include([2, 1])?.comm("pair");
        drop(session);
        match world.rank() {
            0 => assert_refused(pair, ErrorKind::Argument, "only the group's members"),
            rank => assert_eq!(pair?.all_reduce_one(rank, Sum)?, 3),
        }
        Ok(())
    });
}

#[test]
fn a_grid_knows_its_neighbours_and_its_slices() {
    test(6, |world| {
        let (rank, grid) = (world.rank(), world.grid([2, 0], [false, true])?);
        let [row, column] = grid.place();
        assert_eq!((grid.shape(), 3 * row + column, grid.place_of(6)), ([2, 3], rank, None));
        assert_eq!((grid.rank_at([1, -1]), grid.rank_at([2, 0])), (Some(5), None));
        let (above, below) = (rank.checked_sub(3), Some(rank + 3).filter(|&below| below < 6));
        assert_eq!(grid.shift(0, 1)?, (above, below));
        let mut heard = [9; 4];
        grid.neighbor_all_gather(&[rank], &mut heard)?;
        assert_eq!(
            heard,
            [above.unwrap_or(9), below.unwrap_or(9), 3 * row + (column + 2) % 3, 3 * row + (column + 1) % 3]
        );
        assert_eq!(grid.along([1])?.all_reduce_one(rank, Sum)?, [3, 12][row]);
        assert_refused(grid.shift(2, 1), ErrorKind::Argument, "axis is 2");
        assert_refused(grid.along([1, 0]), ErrorKind::Argument, "axes is [1, 0]");
        assert_refused(world.grid([4, 0], [false; 2]), ErrorKind::Argument, "no grid of 6");
        Ok(())
    });
}

#[test]
fn a_graph_carries_a_block_along_each_edge() {
    test(3, |world| {
        let (rank, (next, previous)) = (world.rank(), ring(world));
        let graph = world.graph(&[previous, next], &[next, previous])?;
        assert_eq!((graph.sources(), world.destinations()), (&[Some(previous), Some(next)][..], &[][..]));
        let mut heard = [0; 3];
        graph.neighbor_all_to_all(&[rank, 10 + rank], &mut heard[..2])?;
        assert_eq!(heard, [previous, 10 + next, 0]);
        graph.neighbor_all_to_all_varying(&[rank; 3], &mut heard, &[2, 1], &[2, 1])?;
        assert_eq!(heard, [previous, previous, next]);
        assert_refused(world.graph(&[3], &[]), ErrorKind::Argument, "a source is 3");
        Ok(())
    });
}
