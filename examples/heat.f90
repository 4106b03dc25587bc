! Follows heat along a rod whose ends are kept cold, and checks the result against the exact solution.
!
! Each rank owns a stretch of the rod, and swaps its end points with its neighbours at every step.
program heat
    use, intrinsic :: iso_fortran_env, only: real64
    use mpi_f08
    implicit none
    integer, parameter :: points = 199, steps = 4000
    real(real64), parameter :: pi = acos(-1.0_real64), h = 1.0_real64 / (points + 1), dt = h**2 / 4
    real(real64), allocatable :: x(:), u(:)
    real(real64) :: error
    integer :: rank, ranks, left, right, first, last, i
    type(MPI_Comm) :: rod

    call MPI_Init()
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    if (ranks > points) error stop 'heat: there are more ranks than points'
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.false.], .true., rod)
    call MPI_Comm_rank(rod, rank)
    call MPI_Cart_shift(rod, 0, 1, left, right)

    first = points * rank / ranks + 1
    last = points * (rank + 1) / ranks
    allocate (x, source=[(i * h, i = first, last)])
    ! The point beyond each end of the stretch is a neighbour's, or stays 0 at an end of the rod.
    allocate (u(first - 1:last + 1), source=0.0_real64)
    u(first:last) = sin(pi * x)

    do i = 1, steps
        call MPI_Sendrecv(u(first), 1, MPI_REAL8, left, 0, u(last + 1), 1, MPI_REAL8, right, 0, rod, MPI_STATUS_IGNORE)
        call MPI_Sendrecv(u(last), 1, MPI_REAL8, right, 0, u(first - 1), 1, MPI_REAL8, left, 0, rod, MPI_STATUS_IGNORE)
        u(first:last) = u(first:last) + dt / h**2 * (u(first - 1:last - 1) - 2 * u(first:last) + u(first + 1:last + 1))
    end do

    error = maxval(abs(u(first:last) - exp(-pi**2 * steps * dt) * sin(pi * x)))
    call MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_REAL8, MPI_MAX, rod)
    if (rank == 0) print '(i0, " steps on ", i0, " ranks, largest error", es9.2, ": ", a)', &
        steps, ranks, error, trim(merge('ok   ', 'WRONG', error < h**2))
    call MPI_Comm_free(rod)
    call MPI_Finalize()
    if (.not. error < h**2) stop 1
end program
