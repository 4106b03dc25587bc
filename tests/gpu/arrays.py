"""mpi4py with CuPy's arrays, which loads the driver only after MPI has carried a message."""

import importlib

from mpi4py import MPI


def main() -> None:
    world = MPI.COMM_WORLD
    rank, size = world.rank, world.size
    assert world.allreduce(1) == size
    cupy = importlib.import_module("cupy")
    cupy.cuda.Device(rank % cupy.cuda.runtime.getDeviceCount()).use()
    previous = (rank - 1) % size
    for count in (1, 10_000, 3_000_000):
        steps = cupy.arange(count, dtype="f8")
        own, room, everyone = steps + rank, cupy.empty(count), cupy.empty((size, count))
        cupy.cuda.get_current_stream().synchronize()
        world.Sendrecv(own, (rank + 1) % size, recvbuf=room, source=previous)
        assert (room == steps + previous).all()
        world.Iallreduce(own, room).Wait()
        assert (room == size * steps + sum(range(size))).all()
        world.Allgather(own, everyone)
        assert (everyone[previous] == steps + previous).all()
        column = MPI.DOUBLE.Create_vector(count, 1, size).Commit()
        world.Sendrecv([everyone, 1, column], (rank + 1) % size, recvbuf=room, source=previous)
        assert (room == everyone.ravel()[::size]).all()
        column.Free()
    if rank == 0:
        print("ok")


main()
