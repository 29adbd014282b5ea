# A project that uses an installed pinalloc.  EXAMPLES and VERSION are given on the command line.
cmake_minimum_required(VERSION 3.13)
project(consumer C)

foreach(unsuitable ${VERSION}.1 999)
  find_package(pinalloc ${unsuitable} QUIET)
  if(pinalloc_FOUND)
    message(FATAL_ERROR "pinalloc ${pinalloc_VERSION} passed for ${unsuitable}")
  endif()
endforeach()
find_package(pinalloc 0.1 REQUIRED)
find_package(pinalloc ${VERSION} EXACT REQUIRED)

add_executable(shared ${EXAMPLES}/demo.c)
target_link_libraries(shared pinalloc::pinalloc)

add_executable(static ${EXAMPLES}/demo.c)
target_link_libraries(static pinalloc::static)

find_package(OpenMP)
if(OpenMP_C_FOUND)
  add_executable(openmp ${EXAMPLES}/openmp_pinned.c)
  target_link_libraries(openmp pinalloc::omp OpenMP::OpenMP_C)
endif()
