! Handles and attributes that cross to C and back, and a tool in each language.
#define CHECK(holds) if (.not. (holds)) error stop __LINE__
module counts
  integer :: barriers = 0
end module

subroutine MPI_Barrier(comm, ierror)
  use counts
  integer :: comm, ierror
  barriers = barriers + 1
  call PMPI_Barrier(comm, ierror)
end subroutine

program mixed
  use counts
  use mpi
  implicit none
  interface
    integer function sends_seen() bind(C)
    end function
    integer function double_in_c() bind(C)
    end function
    integer function size_in_c(comm) bind(C)
      integer, value :: comm
    end function
    integer(8) function swap_attribute(keyval) bind(C)
      integer, value :: keyval
    end function
  end interface
  integer :: me, e, half, key
  integer(MPI_ADDRESS_KIND) :: value
  logical :: found

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, e)
  call MPI_Comm_split(MPI_COMM_WORLD, me / 2, 0, half, e)
  CHECK(size_in_c(MPI_COMM_WORLD) == 3 .and. size_in_c(half) == 2 - me / 2)
  CHECK(double_in_c() == MPI_DOUBLE)

  call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, key, 0_8, e)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, -2_8**40, e)
  CHECK(swap_attribute(key) == -2_8**40)
  call MPI_Comm_get_attr(MPI_COMM_WORLD, key, value, found, e)
  CHECK(found .and. value == 4660)

  call MPI_Send(me, 1, MPI_INTEGER, MPI_PROC_NULL, 0, half, e)
  call MPI_Barrier(half, e)
  CHECK(barriers == 1 .and. sends_seen() == SENDS_SEEN_BY_C)
  call MPI_Finalize(e)
  if (me == 0) print '(a)', 'ok'
end program
