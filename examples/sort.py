"""Sorts random numbers that are spread over the ranks, by sample sort, and checks the result."""

import bisect
import random
import sys

from mpi4py import MPI

NUMBERS_PER_RANK = 100_000


def sample_sort(comm: MPI.Intracomm, numbers: list[int]) -> list[int]:
    """Returns this rank's part of the whole in order. Rank 0 has the smallest numbers."""
    numbers, ranks = sorted(numbers), comm.size
    own_samples = [numbers[len(numbers) * i // ranks] for i in range(ranks)]
    samples = sorted(sample for theirs in comm.allgather(own_samples) for sample in theirs)
    cuts = [0, *(bisect.bisect(numbers, pivot) for pivot in samples[ranks::ranks]), len(numbers)]
    runs = comm.alltoall([numbers[cuts[i] : cuts[i + 1]] for i in range(ranks)])
    return sorted(number for run in runs for number in run)


def main() -> int:
    world = MPI.COMM_WORLD
    numbers = random.Random(world.rank).choices(range(10**9), k=NUMBERS_PER_RANK)
    part = sample_sort(world, numbers)

    ends = [end for theirs in world.allgather(part[:1] + part[-1:]) for end in theirs]
    is_right = ends == sorted(ends) and world.allreduce(sum(part) - sum(numbers)) == 0
    count = world.allreduce(len(part))
    if world.rank == 0:
        library = " ".join(MPI.Get_library_version().split())
        print(f"{library}\n{count} numbers on {world.size} ranks: {'ok' if is_right else 'WRONG'}")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
