"""Solves a Laplacian on a line by conjugate gradients, and compares with the known solution."""

import sys

from petsc4py import PETSc

POINTS = int(sys.argv[1])

matrix = PETSc.Mat().createAIJ([POINTS, POINTS], nnz=(3, 2))
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, POINTS)):
        matrix[row, column] = 2 if column == row else -1
matrix.assemble()

solution, right_side = matrix.createVecs()
ones = solution.duplicate()
ones.set(1)
matrix.mult(ones, right_side)

solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.setTolerances(rtol=1e-12, max_it=POINTS)
solver.solve(right_side, solution)
assert (solution - ones).norm() < 1e-10 * POINTS
PETSc.Sys.Print("OK ranks", PETSc.COMM_WORLD.size)
