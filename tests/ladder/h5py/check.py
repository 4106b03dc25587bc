"""A collective write to parallel HDF5, then each rank reads all the rows."""

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
with h5py.File("rows.h5", "w", driver="mpio", comm=world) as file:
    rows = file.create_dataset("rows", (world.size, 1000), dtype="i8", chunks=(1, 250))
    with rows.collective:
        rows[world.rank] = numpy.arange(1000) + 1000 * world.rank
with h5py.File("rows.h5", "r", driver="mpio", comm=world) as file:
    assert (file["rows"][:].ravel() == numpy.arange(1000 * world.size)).all()
if world.rank == 0:
    print("OK ranks", world.size)
