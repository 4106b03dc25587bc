! mpi_f08's sentinels, its comparison of handles, and its status.
program check
    use mpi_f08
    implicit none
    integer :: rank, ranks, previous, total, received
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: status

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    total = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    if (total /= ranks * (ranks + 1) / 2) error stop 'MPI_IN_PLACE'

    previous = modulo(rank - 1, ranks)
    call MPI_Irecv(received, 1, MPI_INTEGER, previous, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(rank, 1, MPI_INTEGER, modulo(rank + 1, ranks), 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call MPI_F_sync_reg(received)
    if (received /= previous .or. requests(1) /= MPI_REQUEST_NULL) error stop 'requests'

    call MPI_Sendrecv_replace(received, 1, MPI_INTEGER, rank, 7, rank, 7, MPI_COMM_WORLD, status)
    if (status%MPI_TAG /= 7) error stop 'status'
    if (rank == 0) print '(a, i0)', 'OK ranks ', ranks
    call MPI_Finalize()
end program
