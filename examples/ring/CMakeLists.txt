cmake_minimum_required(VERSION 3.21)
project(ring C)
include(CTest)
find_package(MPI REQUIRED)

set(RANKS 4 CACHE STRING "How many ranks the MPI test starts")

add_library(ring src/ring.c)
target_include_directories(ring PUBLIC src)
target_link_libraries(ring PUBLIC MPI::MPI_C)

foreach(name neighbours token)
  add_executable(test_${name} tests/${name}.c)
  target_link_libraries(test_${name} ring)
endforeach()

add_test(NAME neighbours COMMAND test_neighbours)
add_test(NAME token
  COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${RANKS} ${MPIEXEC_PREFLAGS} $<TARGET_FILE:test_token>)
set_tests_properties(token PROPERTIES PROCESSORS ${RANKS} TIMEOUT 120)
