! What old programs do through mpif.h, in fixed form.
      program legacy
      implicit none
      include 'mpif.h'
      integer me, n, ierr, i, next, prev, which, key, copy, value, op
      integer requests(2), statuses(MPI_STATUS_SIZE, 2), indices(2)
      integer status(MPI_STATUS_SIZE), pair, length, space(1000), sum
      double precision x(2), y(2)
      character*20 name
      logical found
      external larger

      call MPI_Init(ierr)
      call MPI_Comm_rank(MPI_COMM_WORLD, me, ierr)
      call MPI_Comm_size(MPI_COMM_WORLD, n, ierr)
      next = mod(me + 1, n)
      prev = mod(me + n - 1, n)

      x(1) = me
      x(2) = -me
      requests(1) = MPI_REQUEST_NULL
      call MPI_Irecv(y, 2, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 5,
     &    MPI_COMM_WORLD, requests(2), ierr)
      call MPI_Send(x, 2, MPI_DOUBLE_PRECISION, next, 5,
     &    MPI_COMM_WORLD, ierr)
      call MPI_Waitany(2, requests, which, status, ierr)
      call check(which .eq. 2 .and. y(2) .eq. -prev, 1)
      call check(requests(2) .eq. MPI_REQUEST_NULL, 2)
      call check(status(MPI_SOURCE) .eq. prev, 3)
      call MPI_Get_count(status, MPI_BYTE, length, ierr)
      call check(length .eq. 16 .and. status(MPI_TAG) .eq. 5, 4)
      call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE, ierr)
      call check(which .eq. MPI_UNDEFINED, 5)

      call MPI_Buffer_attach(space, 4000, ierr)
      call MPI_Irecv(value, 1, MPI_INTEGER, prev, 6, MPI_COMM_WORLD,
     &    requests(2), ierr)
      call MPI_Bsend(me, 1, MPI_INTEGER, next, 6, MPI_COMM_WORLD, ierr)
      call MPI_Waitsome(2, requests, i, indices, statuses, ierr)
      call check(i .eq. 1 .and. indices(1) .eq. 2, 6)
      call check(statuses(MPI_TAG, 1) .eq. 6, 7)
      indices(1) = 77
      call MPI_Buffer_detach(indices, length, ierr)
      call check(indices(1) .eq. 77 .and. length .eq. 4000, 8)

      sum = me
      call MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_INTEGER, MPI_SUM,
     &    MPI_COMM_WORLD, ierr)
      call check(sum .eq. n * (n - 1) / 2, 9)
      call MPI_Op_create(larger, .true., op, ierr)
      call MPI_Allreduce(me, sum, 1, MPI_INTEGER, op, MPI_COMM_WORLD,
     &    ierr)
      call check(sum .eq. n - 1, 10)
      call MPI_Op_free(op, ierr)
      call check(op .eq. MPI_OP_NULL, 11)

      call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0,
     &    ierr)
      call MPI_Attr_put(MPI_COMM_WORLD, key, -42, ierr)
      call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierr)
      call MPI_Attr_get(copy, key, value, found, ierr)
      call check(found .and. value .eq. -42, 12)
      call MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierr)
      call check(found .and. value .ge. 32767, 13)

      call MPI_Comm_set_name(copy, ' indented   ', ierr)
      name = 'xxxxxxxxxxxxxxxxxxxx'
      call MPI_Comm_get_name(copy, name, length, ierr)
      call check(name .eq. ' indented' .and. length .eq. 9, 14)
      call MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN, ierr)
      call MPI_Send(x, 1, MPI_REAL, n, 0, copy, ierr)
      call check(ierr .eq. MPI_ERR_RANK, 15)
      call MPI_Comm_free(copy, ierr)

      call MPI_Type_contiguous(2, MPI_REAL8, pair, ierr)
      call MPI_Type_size(pair, length, ierr)
      x(1) = MPI_Wtime()
      call check(length .eq. 16 .and. MPI_Wtime() .ge. x(1), 16)
      call MPI_Address(y(1), indices(1), ierr)
      call MPI_Address(y(2), indices(2), ierr)
      call check(indices(2) - indices(1) .eq. 8, 17)
      call MPI_Type_struct(2, [1, 1], [4, 24], [MPI_REAL, MPI_UB], pair,
     &    ierr)
      call MPI_Type_extent(pair, length, ierr)
      call check(length .eq. 20, 18)
      call MPI_Finalize(ierr)
      if (me .eq. 0) print '(a)', 'ok'
      end

      subroutine larger(in, inout, length, datatype)
      implicit none
      include 'mpif.h'
      integer length, datatype, in(length), inout(length)
      call check(datatype .eq. MPI_INTEGER, 100)
      inout = max(in, inout)
      end

      subroutine check(holds, number)
      logical holds
      integer number
      if (holds) return
      print *, 'check failed:', number
      stop 1
      end
