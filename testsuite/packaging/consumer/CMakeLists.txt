# A project that uses an installed pinalloc.  EXAMPLES and VERSION are given on the command line.
cmake_minimum_required(VERSION 3.13)
project(consumer C)
include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
endif()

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

if(CMAKE_Fortran_COMPILER)
  add_executable(fortran ${EXAMPLES}/fortran_array.f90)
  target_link_libraries(fortran pinalloc::fortran)
endif()

find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  add_executable(openmp ${EXAMPLES}/openmp_pinned.c)
  target_link_libraries(openmp pinalloc::omp OpenMP::OpenMP_C)
endif()
