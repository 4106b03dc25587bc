/* A distributed transform in two dimensions, forward and then back. */
#include <fftw3-mpi.h>
#include <math.h>

enum { SIDE = 128 };

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    fftw_mpi_init();
    ptrdiff_t rows, first_row;
    fftw_complex *grid = fftw_alloc_complex(fftw_mpi_local_size_2d(SIDE, SIDE, MPI_COMM_WORLD, &rows, &first_row));
    fftw_plan forward = fftw_mpi_plan_dft_2d(SIDE, SIDE, grid, grid, MPI_COMM_WORLD, FFTW_FORWARD, FFTW_MEASURE);
    fftw_plan back = fftw_mpi_plan_dft_2d(SIDE, SIDE, grid, grid, MPI_COMM_WORLD, FFTW_BACKWARD, FFTW_MEASURE);
    for (ptrdiff_t i = 0; i < rows * SIDE; i++) {
        grid[i][0] = sin(i + first_row * SIDE);
        grid[i][1] = 0;
    }
    fftw_execute(forward);
    fftw_execute(back);

    int wrong = 0, ranks;
    for (ptrdiff_t i = 0; i < rows * SIDE; i++)
        wrong += !(fabs(grid[i][0] / (SIDE * SIDE) - sin(i + first_row * SIDE)) < 1e-12);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (first_row == 0) printf("%s ranks %d\n", wrong ? "FAIL" : "OK", ranks);
    MPI_Finalize();
    return wrong != 0;
}
