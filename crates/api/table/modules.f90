! The modules of MPI 5.0. Each word between at signs is filled in from Tutti's tables.

module tutti_common
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  private c_int
  logical, parameter :: MPI_SUBARRAYS_SUPPORTED = @SUBARRAYS@, MPI_ASYNC_PROTECTS_NONBLOCKING = @SUBARRAYS@
@INTEGERS@
@TYPES@
  interface MPI_Sizeof
@SIZEOF@
  end interface
  interface
    subroutine MPI_F_sync_reg(buf)
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
      !DEC$ ATTRIBUTES NO_ARG_CHECK :: buf
      !DIR$ IGNORE_TKR buf
      type(*), target :: buf(*)
    end subroutine
    subroutine MPI_Status_f2f08(f_status, f08_status, ierror)
      import
      integer, intent(in) :: f_status(MPI_STATUS_SIZE)
      type(MPI_Status), intent(out) :: f08_status
      integer, optional, intent(out) :: ierror
    end subroutine
    subroutine MPI_Status_f082f(f08_status, f_status, ierror)
      import
      type(MPI_Status), intent(in) :: f08_status
      integer, intent(out) :: f_status(MPI_STATUS_SIZE)
      integer, optional, intent(out) :: ierror
    end subroutine
  end interface
  procedure(MPI_F_sync_reg) :: PMPI_F_sync_reg
  procedure(MPI_Status_f2f08) :: PMPI_Status_f2f08
  procedure(MPI_Status_f082f) :: PMPI_Status_f082f
end module

module tutti_procedures
  use, intrinsic :: iso_c_binding, only: c_ptr
  use tutti_common
  implicit none
  private c_ptr
@PROCEDURES@
end module

module mpi
  use tutti_procedures, &
@RENAMES@
  implicit none
@HANDLES@
end module

module tutti_f08_procedures
  use, intrinsic :: iso_c_binding, only: c_ptr
  use tutti_common
  implicit none
  private c_ptr
  abstract interface
    subroutine MPI_User_function(invec, inoutvec, len, datatype)
      import
      type(c_ptr), value :: invec, inoutvec
      integer :: len
      type(MPI_Datatype) :: datatype
    end subroutine
    subroutine MPI_User_function_c(invec, inoutvec, len, datatype)
      import
      type(c_ptr), value :: invec, inoutvec
      integer(MPI_COUNT_KIND) :: len
      type(MPI_Datatype) :: datatype
    end subroutine
    subroutine MPI_Grequest_query_function(extra_state, status, ierror)
      import
      integer(MPI_ADDRESS_KIND) :: extra_state
      type(MPI_Status) :: status
      integer :: ierror
    end subroutine
    subroutine MPI_Grequest_free_function(extra_state, ierror)
      import
      integer(MPI_ADDRESS_KIND) :: extra_state
      integer :: ierror
    end subroutine
    subroutine MPI_Grequest_cancel_function(extra_state, complete, ierror)
      import
      integer(MPI_ADDRESS_KIND) :: extra_state
      logical :: complete
      integer :: ierror
    end subroutine
    subroutine MPI_Datarep_extent_function(datatype, extent, extra_state, ierror)
      import
      type(MPI_Datatype) :: datatype
      integer(MPI_ADDRESS_KIND) :: extent, extra_state
      integer :: ierror
    end subroutine
    subroutine MPI_Datarep_conversion_function(userbuf, datatype, count, filebuf, position, extra_state, ierror)
      import
      type(c_ptr), value :: userbuf, filebuf
      type(MPI_Datatype) :: datatype
      integer :: count, ierror
      integer(MPI_OFFSET_KIND) :: position
      integer(MPI_ADDRESS_KIND) :: extra_state
    end subroutine
    subroutine MPI_Datarep_conversion_function_c(userbuf, datatype, count, filebuf, position, extra_state, ierror)
      import
      type(c_ptr), value :: userbuf, filebuf
      type(MPI_Datatype) :: datatype
      integer(MPI_COUNT_KIND) :: count
      integer(MPI_OFFSET_KIND) :: position
      integer(MPI_ADDRESS_KIND) :: extra_state
      integer :: ierror
    end subroutine
@HOLDERS_CALLBACKS@
  end interface
@F08_PROCEDURES@
end module

module mpi_f08
  use, intrinsic :: iso_c_binding, only: c_int
  use tutti_f08_procedures, &
@F08_RENAMES@
  implicit none
  private c_int
@F08_HANDLES@
end module

! Programs written for Open MPI look here for the MPIX routines, which the modules above have.
module mpi_ext
end module

module mpi_f08_ext
end module
