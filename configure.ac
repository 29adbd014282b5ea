AC_PREREQ([2.69])
AC_INIT([pinalloc], [0.3.0])
AC_CONFIG_SRCDIR([include/pinalloc.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([pinalloc runs on Linux only])])

AC_PROG_CC
AC_PROG_CXX
AC_USE_SYSTEM_EXTENSIONS
: "${AR_FLAGS=cr}" "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_AWK
LT_INIT([pic-only])
PKG_PROG_PKG_CONFIG

dnl PIN_CHECK_PACKAGE(NAME, MODULE, HEADER, FUNCTION, IF-MISSING)
dnl Sets NAME_CFLAGS, NAME_LIBS and the conditional HAVE_NAME.  pkg-config answers for the system's
dnl compiler, and one with a sysroot of its own may see neither the header nor the library.  So the
dnl package counts only if a program that uses FUNCTION compiles and links.
AC_DEFUN([PIN_CHECK_PACKAGE],
  [PKG_CHECK_MODULES([$1], [$2], [pin_have_$1=yes], [pin_have_$1=no])
   AS_IF([test "$pin_have_$1" = yes],
     [AC_MSG_CHECKING([whether a program that uses $3 compiles and links])
      saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
      CPPFLAGS="$CPPFLAGS $$1_CFLAGS" LIBS="$$1_LIBS $LIBS"
      AC_LINK_IFELSE(
        [AC_LANG_PROGRAM([[#include <$3>]], [[void *volatile used = (void *)$4; return !used;]])],
        [], [pin_have_$1=no $1_CFLAGS= $1_LIBS=])
      CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS
      AC_MSG_RESULT([$pin_have_$1])])
   AS_IF([test "$pin_have_$1" = no], [$5])
   AM_CONDITIONAL([HAVE_$1], [test "$pin_have_$1" = yes])])

AC_CHECK_SIZEOF([void *])
AS_IF([test "$ac_cv_sizeof_void_p" != 8], [AC_MSG_ERROR([pinalloc needs a 64-bit target])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARN_FLAGS="-Wall -Wextra -Wshadow -Wundef"
AS_IF([test "$enable_werror" = yes], [WARN_FLAGS="$WARN_FLAGS -Werror"])
AC_SUBST([WARN_FLAGS])

AC_ARG_ENABLE([debug],
  [AS_HELP_STRING([--enable-debug], [check assertions, lock ranks and the whole heap])])
AS_IF([test "$enable_debug" = yes], [pin_debug=1], [pin_debug=0])
AH_VERBATIM([PIN_DEBUG], [/* Whether assertions are checked. */
#ifndef PIN_DEBUG
#undef PIN_DEBUG
#endif])
AC_DEFINE_UNQUOTED([PIN_DEBUG], [$pin_debug])

# The core
AC_SEARCH_LIBS([dlopen], [dl])
AC_CHECK_FUNCS([getcpu strerrordesc_np])
AC_CHECK_HEADERS([numa.h], [],
  [AC_MSG_WARN([numa.h was not found, so memory cannot be placed on one of several NUMA nodes;
install libnuma-dev])])
AC_CHECK_DECL([__GLIBC__], [have_glibc=yes],
  [AC_MSG_NOTICE([the C library is not glibc, so the malloc replacement is left out])])
AM_CONDITIONAL([HAVE_GLIBC], [test "$have_glibc" = yes])
AS_CASE(["$have_glibc-$host_cpu"], [yes-x86_64|yes-aarch64], [have_on_use=yes])
AM_CONDITIONAL([HAVE_ON_USE], [test "$have_on_use" = yes])
AM_CONDITIONAL([BUILD_STATIC], [test "$enable_static" = yes])
dnl clang leaves a sanitizer's symbols for the program to define.
AS_CASE(["$CC $CFLAGS"], [*-fsanitize=*], [], [NO_UNDEFINED=-Wl,-z,defs])
AC_SUBST([NO_UNDEFINED])
AC_CHECK_HEADERS([valgrind/memcheck.h])

# Plugins
AC_DEFINE([PIN_DEFAULT_PLUGINS], ["cuda,hsa,hip"], [What PINALLOC_PLUGINS is when it is not set.])
AC_DEFINE([PIN_DEFAULT_DRIVERS], ["libcuda.so,libhsa-runtime64,libamdhip64"],
  [How the file name of each of those plugins' drivers begins.])
AS_CASE([$host_cpu], [aarch64|powerpc64le],
  [AC_DEFINE([LITTLEENDIAN_CPU], [], [Older HSA headers work this out only on x86.])])
AC_CHECK_HEADERS([hsa/hsa_ext_amd.h], [have_hsa=yes],
  [have_hsa=no
   AC_MSG_WARN([the HSA headers were not found, so the HSA plugin and its tests are left out;
install libhsa-runtime-dev, or add -I/opt/rocm/include to CPPFLAGS])])
AM_CONDITIONAL([HAVE_HSA], [test "$have_hsa" = yes])
AC_MSG_CHECKING([for the headers of AMD's kernel driver])
saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS -I$srcdir/testsuite/fakes/kfd"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <libdrm/amdgpu.h>
#include <linux/kfd_ioctl.h>]], [[return !AMDKFD_IOC_AVAILABLE_MEMORY;]])],
  [have_kfd=yes], [have_kfd=no])
CPPFLAGS=$saved_CPPFLAGS
AC_MSG_RESULT([$have_kfd])
AS_IF([test "$have_kfd" = no],
  [AC_MSG_NOTICE([the tests on the real HSA runtime are left out;
they need libdrm-dev and the headers of Linux 6.0 or later])])
AM_CONDITIONAL([HAVE_KFD], [test "$have_hsa$have_kfd" = yesyes])
PIN_CHECK_PACKAGE([LIBURING], [liburing >= 2.2], [liburing.h], [io_uring_queue_init],
  [AC_MSG_NOTICE([no usable liburing was found, so the io_uring example is left out])])
PIN_CHECK_PACKAGE([LIBIBVERBS], [libibverbs], [infiniband/verbs.h], [ibv_open_device],
  [AC_MSG_NOTICE([no usable libibverbs was found, so the RDMA example and its tests are left out])])

dnl The CUDA plugin needs no toolkit.  Two tests hold it against one, if there is one.
AC_ARG_VAR([CUDA_HOME], [the CUDA toolkit, for tests only [/usr/local/cuda, else /usr]])
pin_cuda_home=${CUDA_HOME:-/usr/local/cuda}
AS_IF([test -z "$CUDA_HOME" && test ! -d "$pin_cuda_home"], [pin_cuda_home=/usr])
AS_IF([test "$pin_cuda_home" != /usr], [CUDA_CPPFLAGS="-idirafter $pin_cuda_home/include"])
AC_MSG_CHECKING([for cuda.h of CUDA 12.8 or later])
saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
AC_COMPILE_IFELSE(
  [AC_LANG_PROGRAM([[#include <cuda.h>]], [[_Static_assert(CUDA_VERSION >= 12080, "");]])],
  [AC_MSG_RESULT([yes])
   AC_DEFINE([HAVE_CUDA_TOOLKIT_H], [1], [Define if tests can include the real cuda.h.])],
  [AC_MSG_RESULT([no])])
CPPFLAGS=$saved_CPPFLAGS
AC_MSG_CHECKING([for the CUDA stub library])
for pin_folder in lib lib64 "lib/$host_cpu-linux-gnu"; do
  AS_IF([test -f "$pin_cuda_home/$pin_folder/stubs/libcuda.so"],
    [CUDA_STUB=$pin_cuda_home/$pin_folder/stubs/libcuda.so])
done
AC_MSG_RESULT([${CUDA_STUB:-no}])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([CUDA_STUB])

# The command, examples and packaging
AS_IF([test "$enable_shared" != yes],
  [AC_MSG_ERROR([the plugins and the drop-in libraries need shared libraries])])
dnl Set in packaging/local.am.  Named here, or Automake takes it for the flags of a target.
AC_SUBST([RELOCATABLE_LDFLAGS])

# Tests
PIN_CHECK_PACKAGE([CHECK], [check >= 0.12], [check.h], [srunner_run_all],
  [AC_MSG_WARN([no usable Check was found; install it for this compiler to run `make check'])])
AS_CASE(["$CC $CFLAGS"], [*-fsanitize=*address*|*-fsanitize=*thread*], [sanitizer_owns_malloc=yes])
AM_CONDITIONAL([SANITIZER_OWNS_MALLOC], [test "$sanitizer_owns_malloc" = yes])
AC_MSG_CHECKING([whether the library can be built for the scheduler])
saved_CFLAGS=$CFLAGS
CFLAGS="$CFLAGS -fsanitize=thread"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM()], [have_scheduler=${have_glibc:-no}], [have_scheduler=no])
CFLAGS=$saved_CFLAGS
AS_CASE(["$CC $CFLAGS"], [*-fsanitize=*], [have_scheduler=no])
AC_MSG_RESULT([$have_scheduler])
AM_CONDITIONAL([HAVE_SCHEDULER], [test "$have_scheduler" = yes])

# Benchmarks
AC_CACHE_CHECK([whether omp.h and libgomp provide omp_alloc], [pin_cv_bench_libgomp],
  [saved_LIBS=$LIBS
   LIBS="-lgomp $LIBS"
   AC_LINK_IFELSE(
     [AC_LANG_PROGRAM([[#include <omp.h>]],
        [[return !omp_alloc(1, omp_init_allocator(omp_default_mem_space, 0, 0));]])],
     [pin_cv_bench_libgomp=yes], [pin_cv_bench_libgomp=no])
   LIBS=$saved_LIBS])
AM_CONDITIONAL([BENCH_LIBGOMP], [test "$pin_cv_bench_libgomp" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
