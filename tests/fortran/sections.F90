! Array sections with gaps, in calls that outlast their statement. Each is compared with Fortran's own assignment.
#define CHECK(holds) if (.not. (holds)) error stop __LINE__
module through_mpi
contains
  subroutine broadcast_row(row)
    use mpi
    integer, asynchronous :: row(:)
    integer :: request, e
    call MPI_Ibcast(row, size(row), MPI_INTEGER, 0, MPI_COMM_WORLD, request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
  end subroutine
end module

program sections
  use mpi_f08
  use through_mpi
  implicit none
  type particle
    real(8) :: mass
    integer :: id
  end type
  integer, asynchronous :: a(60, 50, 40), b(60, 50, 40)
  integer :: model(60, 50, 40), own(60, 50, 40), me, n, next, prev, i, code, position
  type(particle), target, asynchronous :: particles(10)
  integer, pointer, asynchronous :: ids(:)
  type(MPI_Request) :: r(2)
  type(MPI_Datatype) :: every_third
  type(MPI_File) :: file
  type(MPI_Win) :: win

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, me)
  call MPI_Comm_size(MPI_COMM_WORLD, n)
  CHECK(MPI_SUBARRAYS_SUPPORTED)
  next = mod(me + 1, n)
  prev = mod(me + n - 1, n)
  own = reshape([(i, i = 1, size(a))], shape(a))
  a = own + me

  call reset
  call MPI_Irecv(b(60:2:-2, :, 2:40:2), 30000, MPI_INTEGER, prev, 0, MPI_COMM_WORLD, r(1))
  call MPI_Isend(a(11:40, 50:1:-1, :20), 30000, MPI_INTEGER, next, 0, MPI_COMM_WORLD, r(2))
  model(60:2:-2, :, 2:40:2) = own(11:40, 50:1:-1, :20) + prev
  call compare(2)

  ! A datatype with gaps of its own, and fewer items than the section has.
  call reset
  call MPI_Type_vector(4, 1, 3, MPI_INTEGER, every_third)
  call MPI_Type_commit(every_third)
  call MPI_Irecv(b(1, :, 1), 1, every_third, prev, 0, MPI_COMM_WORLD, r(1))
  call MPI_Isend(a(2, 3, :), 4, MPI_INTEGER, next, 0, MPI_COMM_WORLD, r(2))
  model(1, 1:10:3, 1) = own(2, 3, :4) + prev
  call compare(2)

  call reset
  call MPI_Iallreduce(a(1, :, :), b(2, :, :), 2000, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, r(1))
  call MPI_Iallgatherv(a(5, 5, 5), 1, MPI_INTEGER, b(3, :, 1), [(1, i = 1, n)], [(2 * i, i = 1, n)], MPI_INTEGER, &
                       MPI_COMM_WORLD, r(2))
  model(2, :, :) = own(1, :, :) + n - 1
  model(3, 3:2 * n + 1:2, 1) = [(own(5, 5, 5) + i, i = 0, n - 1)]
  call compare(2)

  ! A persistent request reads the section at each start.
  call MPI_Recv_init(b(7, :, 7), 50, MPI_INTEGER, prev, 0, MPI_COMM_WORLD, r(1))
  call MPI_Send_init(a(8, :, 8), 50, MPI_INTEGER, next, 0, MPI_COMM_WORLD, r(2))
  do i = 1, 2
    a(8, :, 8) = -i
    call MPI_Startall(2, r)
    model(7, :, 7) = -i
    call compare(2)
  end do
  a = own + me

#ifndef ONLY_PLAIN_SECTIONS
  b(9, :, 9) = me + 5
  call broadcast_row(b(9, :, 9))
  CHECK(all(b(9, :, 9) == 5))

  particles = particle(1.5, me + 1)
  ids => particles%id
  call MPI_Iallreduce(MPI_IN_PLACE, ids, 10, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, r(1))
  call MPI_Wait(r(1), MPI_STATUS_IGNORE)
  CHECK(all(particles%id == n * (n + 1) / 2) .and. all(particles%mass == 1.5))

  call MPI_Irecv(particles(::3)%mass, 4, MPI_REAL8, prev, 0, MPI_COMM_WORLD, r(1))
  call MPI_Send([1d0, 2d0, 3d0, 4d0], 4, MPI_REAL8, next, 0, MPI_COMM_WORLD)
  call MPI_Wait(r(1), MPI_STATUS_IGNORE)
  CHECK(all(particles(:4)%mass == [1.0, 1.5, 1.5, 2.0]))
#endif

  call reset
  call MPI_File_open(MPI_COMM_WORLD, 'rows', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
  call MPI_File_iwrite_at_all(file, 200_8 * me, a(4, :, 4), 50, MPI_INTEGER, r(1))
  call MPI_Wait(r(1), MPI_STATUS_IGNORE)
  call MPI_File_iread_at(file, 200_8 * me, b(5, 50:1:-1, 5), 50, MPI_INTEGER, r(1))
  model(5, 50:1:-1, 5) = a(4, :, 4)
  call compare(1)
  call MPI_File_close(file)

  call MPI_Win_create(a, 240_8, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
  call MPI_Win_fence(0, win)
  call MPI_Get(b(6, :, 6), 50, MPI_INTEGER, prev, 0_8, 50, MPI_INTEGER, win)
  call MPI_Win_fence(0, win)
  call MPI_Win_free(win)
  model(6, :, 6) = own(:50, 1, 1) + prev
  position = 4
  call MPI_Pack(a(1, 1:3, 1), 3, MPI_INTEGER, b(10, :, 10), 200, position, MPI_COMM_WORLD)
  model(10, 2:4, 10) = a(1, 1:3, 1)
  call compare(0)

  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
  call MPI_Irecv(b(1, :, 1), 51, MPI_INTEGER, prev, 0, MPI_COMM_WORLD, r(1), code)
  CHECK(code == MPI_ERR_BUFFER)
  call MPI_Buffer_attach(b(1, :, :), 8000, code)
  CHECK(code == MPI_ERR_BUFFER)
  call MPI_Finalize()
  if (me == 0) print '(a)', 'ok'
contains
  subroutine reset
    b = 0
    model = 0
  end subroutine

  subroutine compare(requests)
    integer, intent(in) :: requests
    call MPI_Waitall(requests, r, MPI_STATUSES_IGNORE)
    CHECK(all(b == model))
  end subroutine
end program
