project('hello', 'c', 'cpp', 'fortran')

foreach language, file : {'c': 'hello.c', 'cpp': 'hello.cpp', 'fortran': 'hello.f90'}
  executable(language, file, dependencies: dependency('mpi', language: language))
endforeach
