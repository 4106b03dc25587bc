"""One rank of a job in several languages. polyglot.rs describes it."""

import struct
import sys

from mpi4py import MPI

LAYOUT = struct.Struct("B2di4x")
BODY = MPI.Datatype.Create_struct([1, 2, 1], [0, 8, 24], [MPI.UINT8_T, MPI.DOUBLE, MPI.INT]).Commit()


def body(rank: int) -> bytes:
    return LAYOUT.pack(rank, rank / 2, -1, rank + 1)


def first_with_highest_id(left: MPI.buffer, right: MPI.buffer, _: MPI.Datatype) -> None:
    a, b = (struct.unpack_from("B2di", side) for side in (left, right))
    struct.pack_into("B2di", right, 0, *a[:3], max(a[3], b[3]))


FIRST = MPI.Op.Create(first_with_highest_id, commute=False)


def exercise(comm: MPI.Intracomm) -> None:
    rank, size = comm.rank, comm.size
    following, previous, everyone = (rank + 1) % size, (rank - 1) % size, b"".join(map(body, range(size)))
    total, most = bytearray(struct.pack("i", rank)), bytearray(struct.pack("d", rank))
    comm.Allreduce(MPI.IN_PLACE, [total, MPI.INT], MPI.SUM)
    comm.Iallreduce(MPI.IN_PLACE, [most, MPI.DOUBLE], MPI.MAX).Wait()
    assert (total, most) == (struct.pack("i", sum(range(size))), struct.pack("d", size - 1))

    own, one = [body(rank), BODY], bytearray(LAYOUT.size)
    gathered, stored = bytearray(len(everyone)), bytearray(len(everyone))
    comm.Allgather(own, [gathered, BODY])
    comm.Sendrecv(own, following, 5, [one, BODY], MPI.ANY_SOURCE, 5)
    assert (gathered, one) == (everyone, body(previous))
    comm.Allreduce(own, [one, BODY], FIRST)
    assert LAYOUT.unpack(one) == (0, 0, -1, size)

    window = MPI.Win.Allocate(2 * LAYOUT.size, LAYOUT.size, comm=comm)
    window.Fence()
    window.Put(own, following, (1, 1, BODY))
    window.Fence()
    assert bytes(window.tomemory())[LAYOUT.size :] == body(previous)
    window.Free()

    file = MPI.File.Open(comm, "bodies", MPI.MODE_RDWR | MPI.MODE_CREATE)
    file.Write_at_all(21 * rank, own)
    file.Sync()
    file.Read_at_all(0, [stored, BODY])
    assert stored == everyone
    file.Close()


def exercise_derived(world: MPI.Intracomm) -> None:
    exercise(world)
    exercise(world.Dup())
    exercise(world.Split(0, world.size - world.rank))
    exercise(world.Split_type(MPI.COMM_TYPE_SHARED))
    exercise(world.Create_cart(MPI.Compute_dims(world.size, 2), [True, True]))
    members = bytearray(struct.pack("i", 1))
    world.Split(world.rank % 2).Allreduce(MPI.IN_PLACE, [members, MPI.INT], MPI.SUM)
    assert members == struct.pack("i", len(range(world.rank % 2, world.size, 2)))


exercise_derived(MPI.COMM_WORLD)
session = MPI.Session.Init()
exercise(MPI.Intracomm.Create_from_group(session.Create_group("mpi://WORLD"), "polyglot"))
session.Finalize()
bridge = MPI.COMM_WORLD.Spawn(sys.argv[1], maxprocs=2)
exercise_derived(bridge.Merge(high=False))
bridge.Disconnect()
print("Python")
