! As latency.c, through the module MODULE, or else mpif.h.
program latency
#ifdef MODULE
  use MODULE
#else
  include 'mpif.h'
#endif
  integer, parameter :: trips = 200000
  integer :: rank, trip, e
  real(8) :: value = 0, start = 0
  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  do trip = -trips / 10, trips - 1
    if (trip == 0) start = MPI_Wtime()
    if (rank == 1) call MPI_Recv(value, 1, MPI_REAL8, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    call MPI_Send(value, 1, MPI_REAL8, 1 - rank, 0, MPI_COMM_WORLD, e)
    if (rank == 0) call MPI_Recv(value, 1, MPI_REAL8, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
  end do
  if (rank == 0) print *, (MPI_Wtime() - start) / trips / 2 * 1e6
  call MPI_Finalize(e)
end program
