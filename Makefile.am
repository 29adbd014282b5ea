# One non-recursive Makefile.  Each folder's local.am adds to the lists below.
ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -include config.h -I$(srcdir)/include -I$(srcdir)/src
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(WARN_FLAGS) \
	-Wstrict-prototypes -Wmissing-prototypes
AM_CXXFLAGS = -std=c++17 -pthread $(WARN_FLAGS)

# The static library is position-independent too, so libtool need not compile each file twice.
%.lo: AM_LIBTOOLFLAGS = --tag=disable-static

include_HEADERS = include/pinalloc.h include/pinalloc.hpp include/pinalloc-cuda.hpp \
	include/pinalloc-plugin.h
lib_LTLIBRARIES =
pkglib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LIBRARIES =
check_LTLIBRARIES =
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = quickstart

include src/local.am
include src/preload/local.am
include src/on-use/local.am
include src/omp/local.am
include src/tool/local.am
include plugins/local.am
include bindings/local.am
include examples/local.am
include bench/local.am
include docs/local.am
include packaging/local.am
include testsuite/local.am

.PHONY: test-programs all-programs
test-programs: $(check_LTLIBRARIES) $(check_PROGRAMS)
all-programs: all-am test-programs $(EXTRA_PROGRAMS)
