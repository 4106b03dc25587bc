"""A reduction of Python objects."""

from mpi4py import MPI

world = MPI.COMM_WORLD
assert world.allreduce(world.rank + 1) == world.size * (world.size + 1) // 2
if world.rank == 0:
    print("OK ranks", world.size)
