//! Communicators whose ranks have neighbours. Ranks are never reordered.

use std::array;
use std::ops::Deref;

use tutti_engine::topology::{self, Edge, balanced_dimensions};

use crate::comm::checked_rank;
use crate::error::{Attempt, Problem};
use crate::{Comm, Result};

/// A communicator whose ranks fill a grid with `D` axes, the last varying fastest.
///
/// ```
/// tutti_mpi::test(6, |world| {
///     let grid = world.grid([0, 0], [true, false])?;
///     assert_eq!(grid.shape(), [3, 2]);
///     let (above, below) = grid.shift(0, 1)?;
///     let mut row_above = [0];
///     grid.send_recv(&[grid.place()[0]], below, &mut row_above, above, 0)?;
///     assert_eq!(row_above[0], (grid.place()[0] + 2) % 3);
///     Ok(())
/// });
/// ```
#[derive(Clone, Debug)]
pub struct Grid<const D: usize>(Comm);

impl Comm {
    /// Lays all the ranks out in a grid. Each 0 in `shape` is chosen so that the sizes are as close as they can be, and an axis
    /// that `wraps` has no edge.
    #[track_caller]
    pub fn grid<const D: usize>(&self, mut shape: [usize; D], wraps: [bool; D]) -> Result<Grid<D>> {
        let make = || {
            balanced_dimensions(self.size(), &mut shape)?;
            let grid = topology::Grid { dimensions: shape.into_iter().zip(wraps).collect() };
            Ok(self.raw.create_grid(grid)?.expect("every rank has a place"))
        };
        self.derive("Comm::grid", make).map(Grid)
    }

    /// The same ranks, of which this one hears from `sources` and sends to `destinations` in the neighbourhood collectives:
    /// `MPI_Dist_graph_create_adjacent`.
    #[track_caller]
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        self.derive("Comm::graph", || {
            let (own, checked) = (self.rank(), |name, rank| checked_rank(self.raw.group(), name, rank));
            let incoming =
                sources.iter().map(|&rank| Ok(Edge { from: checked("a source", rank)?, to: own, weight: 0 }));
            let outgoing =
                destinations.iter().map(|&rank| Ok(Edge { from: own, to: checked("a destination", rank)?, weight: 0 }));
            let (incoming, outgoing) = (incoming.collect::<Attempt<Vec<_>>>()?, outgoing.collect::<Attempt<Vec<_>>>()?);
            Ok(self.raw.create_adjacent(&incoming, &outgoing, false)?.expect("every rank has a place"))
        })
    }

    /// Whom this rank hears from in a neighbourhood collective. A grid has two for each axis, the lower first. Beyond its
    /// edge there is `None`, whose block is left as it is.
    pub fn sources(&self) -> &[Option<usize>] {
        self.raw.topology().map_or(&[], |topology| &topology.sources)
    }

    /// Whom this rank sends to in a neighbourhood collective.
    pub fn destinations(&self) -> &[Option<usize>] {
        self.raw.topology().map_or(&[], |topology| &topology.destinations)
    }
}

impl<const D: usize> Grid<D> {
    fn cells(&self) -> &topology::Grid {
        self.raw.grid().expect("it was made with one")
    }

    /// The ranks along each axis.
    pub fn shape(&self) -> [usize; D] {
        array::from_fn(|axis| self.cells().dimensions[axis].0)
    }

    /// This rank's coordinates.
    pub fn place(&self) -> [usize; D] {
        self.place_of(self.rank()).expect("it is a member")
    }

    /// The coordinates of `rank`, if there is one.
    pub fn place_of(&self, rank: usize) -> Option<[usize; D]> {
        self.cells().coordinates(rank).try_into().ok().filter(|_| rank < self.size())
    }

    /// The rank at `place`, unless that is beyond an edge.
    pub fn rank_at(&self, place: [isize; D]) -> Option<usize> {
        self.cells().rank_at(place.map(|at| at as i64)).ok()
    }

    /// The source and the destination when every rank sends `by` places along `axis`.
    #[track_caller]
    pub fn shift(&self, axis: usize, by: i32) -> Result<(Option<usize>, Option<usize>)> {
        self.session.runtime.call("Grid::shift", || {
            let shifted = |by| self.cells().shift(self.rank(), axis, by);
            let beyond = || Problem::invalid("axis", axis, format_args!("below {D}"));
            (axis < D).then(|| (shifted(-i64::from(by)), shifted(by.into()))).ok_or_else(beyond)
        })
    }

    /// The slice of the grid through this rank along those `axes`, such as its row or its plane. It is collective.
    #[track_caller]
    pub fn along<const K: usize>(&self, axes: [usize; K]) -> Result<Grid<K>> {
        let make = || {
            if !axes.is_sorted_by(|a, b| a < b) || axes.last() >= Some(&D) {
                return Err(Problem::invalid("axes", axes, format_args!("ascending, and below {D}")));
            }
            let kept: [_; D] = array::from_fn(|axis| axes.contains(&axis));
            Ok(self.raw.sub_grid(&kept)?.expect("every rank is in a slice"))
        };
        self.derive("Grid::along", make).map(Grid)
    }
}

impl<const D: usize> Deref for Grid<D> {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.0
    }
}
