"""A collective write to parallel HDF5, then each rank reads all the rows."""

import sys

import h5py
import numpy
from mpi4py import MPI

COLUMNS = int(sys.argv[1])

world = MPI.COMM_WORLD
with h5py.File("rows.h5", "w", driver="mpio", comm=world) as file:
    rows = file.create_dataset("rows", (world.size, COLUMNS), dtype="i8", chunks=(1, COLUMNS // 4))
    with rows.collective:
        rows[world.rank] = numpy.arange(COLUMNS) + COLUMNS * world.rank
with h5py.File("rows.h5", "r", driver="mpio", comm=world) as file:
    assert (file["rows"][:].ravel() == numpy.arange(COLUMNS * world.size)).all()
if world.rank == 0:
    print("OK ranks", world.size)
