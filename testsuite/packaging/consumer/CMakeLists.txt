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
