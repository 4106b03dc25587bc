! The module mpi_f08: typed handles, optional error codes, every kind of callback, and large counts.
#define CHECK(holds) if (.not. (holds)) error stop __LINE__
module callbacks
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
contains
  subroutine larger(invec, inoutvec, length, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: length
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    CHECK(datatype == MPI_INTEGER)
    call c_f_pointer(invec, left, [length])
    call c_f_pointer(inoutvec, right, [length])
    right = max(left, right)
  end subroutine

  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    type(MPI_Status) :: status
    integer :: ierror
    status%MPI_TAG = int(state)
    call MPI_Status_set_elements(status, MPI_REAL, 3, ierror)
  end subroutine

  subroutine forget(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    state = state + 10
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    if (.not. complete) state = state + 1
    ierror = MPI_SUCCESS
  end subroutine

  subroutine same_extent(datatype, extent, state, ierror)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, state, lower
    integer :: ierror
    CHECK(state == 100)
    call MPI_Type_get_extent(datatype, lower, extent, ierror)
  end subroutine

  subroutine add_on_write(userbuf, datatype, count, filebuf, position, state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    integer, pointer :: native(:), stored(:)
    CHECK(datatype == MPI_INTEGER)
    call c_f_pointer(userbuf, native, [position + count])
    call c_f_pointer(filebuf, stored, [count])
    stored = native(position + 1:) + int(state)
    ierror = MPI_SUCCESS
  end subroutine
end module

program modern
  use callbacks
  implicit none
  integer :: me, n

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, me)
  call MPI_Comm_size(MPI_COMM_WORLD, n)
  call messages
  call reductions_and_attributes
  call generalized_request
  call representation
  call polymorphism(MPI_COMM_SELF)
#if !defined BEFORE_MPI_4 && !defined NO_LARGE_COUNTS
  call large_counts
#endif
  call MPI_Finalize()
  if (me == 0) print '(a)', 'ok'
contains
  subroutine messages
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    type(c_ptr) :: detached
    integer, asynchronous, target :: got, space(500)
    integer :: bytes
    call MPI_Buffer_attach(space, 2000)
    call MPI_Ibsend(me, 1, MPI_INTEGER, mod(me + 1, n), 9, MPI_COMM_WORLD, requests(1))
    call MPI_Irecv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, requests(2))
    CHECK(requests(2) /= MPI_REQUEST_NULL)
    call MPI_Waitall(2, requests, statuses)
#ifndef NO_SYNC_REG
    call MPI_F_sync_reg(got)
#endif
    CHECK(requests(2) == MPI_REQUEST_NULL .and. statuses(2)%MPI_SOURCE == got .and. statuses(2)%MPI_TAG == 9)
    call MPI_Buffer_detach(detached, bytes)
    CHECK(c_associated(detached, c_loc(space)) .and. bytes == 2000)
    call MPI_Sendrecv_replace(got, 1, MPI_INTEGER, 0, 1, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    CHECK(MPI_STATUS_IGNORE%MPI_TAG == 0 .and. MPI_STATUSES_IGNORE(1)%MPI_TAG == 0)
  end subroutine

  subroutine reductions_and_attributes
    type(MPI_Op) :: op
    type(MPI_Comm) :: copy
    integer :: values(2), key, code
    integer(MPI_ADDRESS_KIND) :: value
    logical :: found
    call MPI_Op_create(larger, .true., op)
    values = [me, -me]
    call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INTEGER, op, MPI_COMM_WORLD, code)
    CHECK(all(values == [n - 1, 0]) .and. code == MPI_SUCCESS)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_8)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, -2_8**50)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy)
    call MPI_Comm_get_attr(copy, key, value, found)
    CHECK(found .and. value == -2_8**50)
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found)
    CHECK(found .and. value == huge(0))
  end subroutine

  subroutine generalized_request
    integer(MPI_ADDRESS_KIND), volatile :: state
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    integer :: count
    state = 3
    call MPI_Grequest_start(query, forget, cancel, state, request)
    call MPI_Cancel(request)
    call MPI_Grequest_complete(request)
    call MPI_Wait(request, status)
    call MPI_Get_count(status, MPI_BYTE, count)
    CHECK(status%MPI_TAG == 4 .and. count == 12 .and. state == 14)
  end subroutine

  subroutine representation
    type(MPI_File) :: file
    integer :: back
    call MPI_Register_datarep('plus', MPI_CONVERSION_FN_NULL, add_on_write, same_extent, 100_8)
    call MPI_File_open(MPI_COMM_WORLD, 'numbers  ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    call MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL)
    call MPI_File_set_view(file, 4_8 * me, MPI_INTEGER, MPI_INTEGER, 'plus', MPI_INFO_NULL)
    call MPI_File_write_at(file, 0_8, me, 1, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at(file, 0_8, back, 1, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_close(file)
    CHECK(back == me + 100 .and. file == MPI_FILE_NULL)
  end subroutine

  subroutine polymorphism(anything)
    class(*), intent(in) :: anything
    class(*), allocatable :: copy
    allocate (copy, source=anything)
    CHECK(same_type_as(copy, anything) .and. storage_size(copy) == 32)
    CHECK(transfer(copy, 0) == MPI_COMM_SELF%MPI_VAL)
  end subroutine

#if !defined BEFORE_MPI_4 && !defined NO_LARGE_COUNTS
  subroutine large_counts
    type(MPI_Datatype) :: huge_type
    integer(MPI_COUNT_KIND) :: bytes, counts(n)
    integer(MPI_ADDRESS_KIND) :: offsets(n), i
    integer :: ranks(n)
    call MPI_Type_contiguous(2_8**33, MPI_INTEGER, huge_type)
    call MPI_Type_size(huge_type, bytes)
    CHECK(bytes == 2_8**35)
    counts = 1
    offsets = [(n - i, i = 1, n)]
    call MPI_Allgatherv(me, 1_8, MPI_INTEGER, ranks, counts, offsets, MPI_INTEGER, MPI_COMM_WORLD)
    CHECK(all(ranks == offsets))
  end subroutine
#endif
end program
