"""Some cases of cases.c, timed and printed in the same way, through mpi4py: with buffers, or with pickled objects."""

import statistics
import sys
from array import array
from collections.abc import Callable

from mpi4py import MPI

BATCHES = 5
BATCH_SECONDS = 0.02

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
peer = rank ^ 1 if rank ^ 1 < size else MPI.PROC_NULL
left, right = (rank - 1) % size, (rank + 1) % size

Step = Callable[[int], object]


def with_buffers(length: int) -> dict[str, Step]:
    one = [bytearray(length), bytearray(length)]
    each = [bytearray(length * size), bytearray(length * size)]
    sums = [array("d", bytes(length // 8 * 8)) for _ in range(2)]

    def pingpong(_: int) -> None:
        if rank % 2 == 0:
            world.Send(one[0], peer)
        world.Recv(one[0], peer)
        if rank % 2 == 1:
            world.Send(one[0], peer)

    return {
        "pingpong": pingpong,
        "shift": lambda turn: world.Sendrecv(one[turn & 1], right, 0, one[~turn & 1], left),
        "bcast": lambda turn: world.Bcast(one[0], turn % size),
        "allreduce": lambda turn: world.Allreduce(sums[turn & 1], sums[~turn & 1]),
        "alltoall": lambda turn: world.Alltoall(each[turn & 1], each[~turn & 1]),
    }


def with_objects(length: int) -> dict[str, Step]:
    value = {"data": bytes(length)}
    values = [value] * size

    def pingpong(_: int) -> None:
        if rank % 2 == 0:
            world.send(value, peer)
        world.recv(source=peer)
        if rank % 2 == 1:
            world.send(value, peer)

    return {
        "pingpong": pingpong,
        "shift": lambda _: world.sendrecv(value, right, source=left),
        "bcast": lambda turn: world.bcast(value, turn % size),
        "allreduce": lambda _: world.allreduce(value, lambda first, _: first),
        "alltoall": lambda _: world.alltoall(values),
    }


def batch(step: Step, steps: int) -> float:
    world.Barrier()
    start = MPI.Wtime()
    for turn in range(steps):
        step(turn)
    return float(world.allreduce(MPI.Wtime() - start, MPI.MAX))


def main(form: str, *cases: str) -> None:
    for case in cases:
        name, length = case.split(":")
        step, steps = {"buffers": with_buffers, "objects": with_objects}[form](int(length))[name], 1
        batch(step, 1)
        while batch(step, steps) < BATCH_SECONDS:
            steps *= 2
        seconds = statistics.median(batch(step, steps) for _ in range(BATCHES))
        if rank == 0:
            print(case, 1e6 * seconds / steps / (2 if name == "pingpong" else 1), flush=True)


main(*sys.argv[1:])
