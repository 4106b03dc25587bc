! The module mpi: strings, attributes, special addresses, arrays of handles, windows and spawning.
#define CHECK(holds) if (.not. (holds)) error stop __LINE__
module callbacks
  use mpi
  implicit none
  integer :: deleted = 0, handled = 0
contains
  subroutine add_state(comm, keyval, state, old, new, copies, ierror)
    integer :: comm, keyval, ierror
    integer(MPI_ADDRESS_KIND) :: state, old, new
    logical :: copies
    CHECK(comm == MPI_COMM_WORLD .and. keyval /= MPI_KEYVAL_INVALID)
    new = old + state
    copies = .true.
    ierror = MPI_SUCCESS
  end subroutine

  subroutine count_deletion(comm, keyval, value, state, ierror)
    integer :: comm, keyval, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    CHECK(keyval /= MPI_KEYVAL_INVALID .and. value == 2_8**40 + merge(0_8, state, comm == MPI_COMM_WORLD))
    deleted = deleted + 1
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_error(comm, code)
    integer :: comm, code
    CHECK(comm == MPI_COMM_SELF)
    handled = code
  end subroutine
end module

program integers
  use, intrinsic :: iso_c_binding
  use callbacks
  implicit none
  integer :: me, n, e, parent

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, e)
  call MPI_Comm_size(MPI_COMM_WORLD, n, e)
  call MPI_Comm_get_parent(parent, e)
  if (parent == MPI_COMM_NULL) then
    call strings
    call attributes_and_handlers
    call addresses
    call registers
    call arrays_of_handles
    call windows
    call spawn
    if (me == 0) print '(a)', 'ok'
  else
    call tell_arguments
  end if
  call MPI_Finalize(e)
contains
  subroutine strings
    integer :: info, length
    character(8) :: text
    logical :: found
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  key ', ' a value  ', e)
    call MPI_Info_get_valuelen(info, 'key', length, found, e)
    CHECK(found .and. length == 7)
    call MPI_Info_get(info, 'key', 3, text, found, e)
    CHECK(text == 'a v')
    call MPI_Info_get(info, 'other', 8, text, found, e)
    CHECK(.not. found .and. text == 'a v')
    call MPI_Info_get_nthkey(info, 0, text, e)
    CHECK(text == 'key')
#ifndef BEFORE_MPI_4
    length = 0
    call MPI_Info_get_string(info, 'key', length, text, found, e)
    CHECK(length == 7 .and. text == 'key')
    call MPI_Info_get_string(info, 'key', length, text, found, e)
    CHECK(length == 7 .and. text == 'a value')
#endif
    call MPI_Info_free(info, e)
  end subroutine

  subroutine attributes_and_handlers
    integer :: key, copy, handler
    integer(MPI_ADDRESS_KIND) :: value
    logical :: found
    call MPI_Comm_create_keyval(add_state, count_deletion, key, 7_8, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 2_8**40, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Comm_get_attr(copy, key, value, found, e)
    CHECK(found .and. value == 2_8**40 + 7)
    call MPI_Comm_free(copy, e)
    CHECK(deleted == 1)
    call MPI_Comm_create_errhandler(note_error, handler, e)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, e)
    call MPI_Bcast(value, 1, MPI_BYTE, 1, MPI_COMM_SELF, e)
    CHECK(handled == MPI_ERR_ROOT .and. e == MPI_ERR_ROOT)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL, e)
  end subroutine

  subroutine addresses
    integer, volatile :: number
    real(8), volatile :: fraction
    integer(MPI_ADDRESS_KIND) :: places(2)
    integer :: both, bytes
    number = me
    fraction = me / 2d0
    call MPI_Get_address(number, places(1), e)
    call MPI_Get_address(fraction, places(2), e)
    CHECK(MPI_Aint_add(places(1), MPI_Aint_diff(places(2), places(1))) == places(2))
    call MPI_Type_create_struct(2, [1, 1], places, [MPI_INTEGER, MPI_REAL8], both, e)
    call MPI_Type_commit(both, e)
    call MPI_Bcast(MPI_BOTTOM, 1, both, 1, MPI_COMM_WORLD, e)
    CHECK(number == 1 .and. fraction == 0.5)
    call MPI_Sizeof(fraction, bytes, e)
    CHECK(bytes == 8)
  end subroutine

  ! Old programs don't say that a buffer is asynchronous.
  subroutine registers
    integer :: got, request, before
    got = -1
    call MPI_Irecv(got, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, e)
    before = got
    call MPI_Send(me, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    CHECK(got - before == me + 1)
  end subroutine

  subroutine arrays_of_handles
    integer :: ring, i, requests(40), types(n), sent(n), received(n), counts(n), offsets(n), sources, targets
    logical :: weighted
    do i = 1, 40
      call MPI_Ibarrier(MPI_COMM_WORLD, requests(i), e)
    end do
    call MPI_Waitall(40, requests, MPI_STATUSES_IGNORE, e)
    CHECK(all(requests == MPI_REQUEST_NULL))
    types = MPI_INTEGER
    counts = 1
    offsets = [(4 * i, i = 0, n - 1)]
    received = me
    call MPI_Alltoallw(MPI_IN_PLACE, counts, offsets, types(1:0), received, counts, offsets, types, MPI_COMM_WORLD, e)
    CHECK(all(received == offsets / 4))
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [mod(me + 1, n)], MPI_UNWEIGHTED, 1, [mod(me + n - 1, n)], &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., ring, e)
    call MPI_Dist_graph_neighbors_count(ring, sources, targets, weighted, e)
    CHECK(sources == 1 .and. .not. weighted)
    sent = me
    call MPI_Neighbor_alltoallw(sent, counts, [0_8], types, received, counts, [0_8], types, ring, e)
    CHECK(received(1) == mod(me + 1, n))
  end subroutine

  subroutine windows
    type(c_ptr) :: base
    integer, pointer, asynchronous :: own(:)
    integer(MPI_ADDRESS_KIND) :: value
    integer :: win
    logical :: found
    call MPI_Win_allocate(8_8, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, e)
    call c_f_pointer(base, own, [2])
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, e)
    CHECK(value == 8)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, e)
    CHECK(value == transfer(base, value))
    call MPI_Win_fence(0, win, e)
    call MPI_Put(me, 1, MPI_INTEGER, mod(me + 1, n), 1_8, 1, MPI_INTEGER, win, e)
    call MPI_Win_fence(0, win, e)
    CHECK(own(2) == mod(me + n - 1, n))
    call MPI_Win_free(win, e)
  end subroutine

  subroutine spawn
    character(4096) :: commands(2)
    character(6) :: arguments(2, 3), heard(2)
    integer :: children
    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    arguments = reshape([character(6) :: 'a', ' b c', 'd', ' ', ' ', ' '], [2, 3])
    if (me /= 0) arguments = 'unused'
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, MPI_COMM_WORLD, &
                                 children, MPI_ERRCODES_IGNORE, e)
    call MPI_Allgather(heard, 0, MPI_CHARACTER, heard, 6, MPI_CHARACTER, children, e)
    CHECK(heard(1) == 'a+d' .and. heard(2) == 'b c+')
    call MPI_Comm_disconnect(children, e)
  end subroutine

  subroutine tell_arguments
    character(6) :: first, second
    call get_command_argument(1, first)
    call get_command_argument(2, second)
    first = trim(first) // '+' // second
    call MPI_Allgather(first, 6, MPI_CHARACTER, second, 0, MPI_CHARACTER, parent, e)
    call MPI_Comm_disconnect(parent, e)
  end subroutine
end program
