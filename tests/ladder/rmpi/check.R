# R's objects and vectors, through Rmpi. Its communicator 0 is MPI_COMM_WORLD.
library(Rmpi)
rank <- mpi.comm.rank(0)
ranks <- mpi.comm.size(0)
stopifnot(identical(mpi.bcast.Robj(if (rank == 0) mtcars, rank = 0, comm = 0), mtcars) || rank == 0)
stopifnot(mpi.allreduce(rank + 1, type = 2, op = "sum", comm = 0) == sum(1:ranks))
stopifnot(identical(mpi.allgather.Robj(letters[rank + 1], comm = 0), letters[1:ranks]))
if (rank == 0) cat(sprintf("OK ranks %d\n", ranks))
mpi.quit()
