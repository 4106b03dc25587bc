! Some cases of cases.c, timed and printed in the same way, through the module MODULE or else mpif.h.
program cases
#ifdef MODULE
  use MODULE
#else
  include 'mpif.h'
#endif
  integer, parameter :: batches = 5
  real(8), parameter :: batch_seconds = 0.02
  real(8), allocatable :: a(:), b(:)
  real(8) :: seconds(batches)
  character(64) :: word, name
  integer :: rank, ranks, peer, bytes, steps, turn = 0, argument, i, e

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  peer = merge(ieor(rank, 1), MPI_PROC_NULL, ieor(rank, 1) < ranks)
  do argument = 1, command_argument_count()
    call get_command_argument(argument, word)
    name = word(:index(word, ':') - 1)
    read (word(index(word, ':') + 1:), *) bytes
    allocate (a(ranks * (bytes / 8 + 1)), b(ranks * (bytes / 8 + 1)), source=0d0)
    steps = 1
    seconds(1) = batch()
    do while (batch() < batch_seconds)
      steps = 2 * steps
    end do
    do i = 1, batches
      seconds(i) = batch()
    end do
    do i = 1, (batches - 1) / 2
      seconds(maxloc(seconds, 1)) = 0
    end do
    if (rank == 0) print '(a, 1x, f0.4)', trim(word), 1e6 * maxval(seconds) / steps / merge(2, 1, name == 'pingpong')
    deallocate (a, b)
  end do
  call MPI_Finalize(e)

contains

  real(8) function batch()
    integer :: step
    call MPI_Barrier(MPI_COMM_WORLD, e)
    batch = MPI_Wtime()
    select case (name)
    case ('pingpong')
      do step = 1, steps
        if (mod(rank, 2) == 0) call MPI_Send(a, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, e)
        call MPI_Recv(a, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
        if (mod(rank, 2) == 1) call MPI_Send(a, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, e)
      end do
    case ('shift')
      do step = 1, steps
        call MPI_Sendrecv(a, bytes, MPI_BYTE, mod(rank + 1, ranks), 0, b, bytes, MPI_BYTE, mod(rank + ranks - 1, ranks), &
                          0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
        call swap
      end do
    case ('bcast')
      do step = 1, steps
        turn = mod(turn + 1, ranks)
        call MPI_Bcast(a, bytes, MPI_BYTE, turn, MPI_COMM_WORLD, e)
      end do
    case ('allreduce')
      do step = 1, steps
        call MPI_Allreduce(a, b, bytes / 8, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, e)
        call swap
      end do
    case ('alltoall')
      do step = 1, steps
        call MPI_Alltoall(a, bytes, MPI_BYTE, b, bytes, MPI_BYTE, MPI_COMM_WORLD, e)
        call swap
      end do
    case default
      error stop 'no case named ' // trim(name)
    end select
    a(1) = MPI_Wtime() - batch
    call MPI_Allreduce(a, b, 1, MPI_REAL8, MPI_MAX, MPI_COMM_WORLD, e)
    batch = b(1)
    a(1) = 0
    b(1) = 0
  end function batch

  subroutine swap
    real(8), allocatable :: t(:)
    call move_alloc(a, t)
    call move_alloc(b, a)
    call move_alloc(t, b)
  end subroutine swap
end program cases
