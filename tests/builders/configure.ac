AC_INIT([hello], [1])
AC_PROG_CC
AX_MPI([], [AC_MSG_ERROR([no MPI for C])])
AC_LANG([C++])
AC_PROG_CXX
AX_MPI([], [AC_MSG_ERROR([no MPI for C++])])
AC_LANG([Fortran])
AC_PROG_FC
AX_MPI([], [AC_MSG_ERROR([no MPI for Fortran])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
