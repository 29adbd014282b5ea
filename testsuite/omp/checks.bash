# shellcheck shell=bash
# checks.bash - build OpenMP programs with one compiler and run them on one runtime, with
# libpinalloc-omp both preloaded and linked first.  Sourced by the scripts beside it.
set -euo pipefail

sources=${abs_top_srcdir:?}/testsuite/omp
libraries=${abs_top_builddir:?}/.libs
library=$libraries/libpinalloc-omp.so
fakes=$abs_top_builddir/testsuite/fakes/.libs
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

unset "${!OMP_@}" "${!GOMP_@}" "${!KMP_@}" "${!PINALLOC_@}"
export PINALLOC_PLUGINS=none OMP_WAIT_POLICY=passive
export LD_LIBRARY_PATH=$work:$libraries:$fakes${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
ulimit -c 0

flags=(-O1 -g -Wall -Wextra -Wno-unused-command-line-argument -fopenmp -L"$work" -L"$libraries")
preload=$library
runtime=

skip() {
	echo "skipped: $*"
	exit 77
}

fail() {
	echo "FAILED: $*"
	exit 1
}

# use_runtime VARIABLE SONAME: take the runtime from the folder that VARIABLE names.
use_runtime() {
	local folder=${!1:-}

	[ -n "$folder" ] || skip "$1 does not name a folder with another $2"
	for runtime in "$folder/$2"*; do
		break
	done
	[ -f "$runtime" ] || fail "there is no $2 in $folder"
	ln -s "$runtime" "$2"
}

# A library that was built with AddressSanitizer needs that runtime loaded ahead of it.
follow_sanitizers() {
	local needed

	needed=$(ldd "$library")
	case $needed in
	*libtsan*) skip "ThreadSanitizer cannot see how an OpenMP runtime synchronises" ;;
	*libasan*)
		[ "$cc" = gcc ] || skip "the library was built with the sanitizers of GCC"
		flags+=("-fsanitize=address,undefined")
		# The runtime passes impossible sizes on to malloc, which must refuse them as usual.
		export ASAN_OPTIONS=allocator_may_return_null=1:${ASAN_OPTIONS:-}
		preload=$(awk '/libasan/ { print $3 }' <<<"$needed"):$library
		;;
	*) [[ ${CFLAGS:-} != *-fsanitize=* ]] || skip "the sanitizer's runtime is not a library" ;;
	esac
}

use_compilers() {
	cc=$1 cxx=$2
	[ -f "$library" ] || skip "no shared libraries were built"
	command -v "$cc" >/dev/null || skip "$cc is not installed"
	[ "$(${CC:-cc} -dumpmachine | cut -d- -f1)" = "$("$cc" -dumpmachine | cut -d- -f1)" ] ||
		skip "the library was built for another machine"
	[[ $(ulimit -l) = unlimited || $(ulimit -l) -ge 8192 ]] ||
		skip "needs a memlock limit of 8 MiB"
	follow_sanitizers
	"$cc" "${flags[@]}" -fPIC -c "$sources/locked.c"
	"$cc" "${flags[@]}" "$sources/plain.c" locked.o -o probe ||
		skip "$cc has no OpenMP runtime with the allocators of OpenMP 5.1"
	[[ -z $runtime || $(ldd probe) = *"$work/lib"* ]] || fail "$runtime is not the one in use"
}

# build NAME COMPILER SOURCE [ARGUMENTS]: NAME knows nothing of the library, NAME-linked does.
build() {
	local name=$1 compiler=$2 source=$3

	shift 3
	"$compiler" "${flags[@]}" -c "$source" -o "$name.o" "$@"
	link "$name" "$compiler" "$name.o" locked.o
}

link() {
	local name=$1 compiler=$2

	shift 2
	"$compiler" "${flags[@]}" "$@" -o "$name"
	"$compiler" "${flags[@]}" -Wl,--no-as-needed -lpinalloc-omp "$@" -o "$name-linked"
}

# expect OUTPUT COMMAND...: what the command prints on stderr is left in the file "errors".
expect() {
	local wanted=$1 got

	shift
	got=$("$@" 2>errors) || fail "$* ended with status $?: $got $(cat errors)"
	[ "$got" = "$wanted" ] || fail "${OMP_ALLOCATOR:-} $*: \"$got\" is not \"$wanted\" $(cat errors)"
}

expect_message() {
	grep -q "^pinalloc: .*$1" errors || fail "no message with \"$1\" in: $(cat errors)"
}

preloaded() {
	LD_PRELOAD=$preload "$@"
}

# expect_both OUTPUT NAME: in both ways of using the library.
expect_both() {
	expect "$1" preloaded "./$2"
	expect "$1" "./$2-linked"
}

expect_quietly() {
	expect_both "$@"
	! grep '^pinalloc: ' errors || fail "$2 was not expected to warn"
}

check_suite() {
	local compile_flags link_flags part objects=()

	read -ra compile_flags <<<"${CHECK_CFLAGS:-}"
	read -ra link_flags <<<"${CHECK_LIBS:--lcheck}"
	# libsupport.a counts its lines in the way of GCC, whichever compiler links it.
	[[ ${LDFLAGS:-} != *--coverage* ]] || link_flags+=("$(gcc -print-file-name=libgcov.a)")
	for part in suite routines directives traits fallback devices; do
		"$cc" "${flags[@]}" "${compile_flags[@]}" -c "$sources/$part.c" \
			-I"$sources/.." -I"$abs_top_srcdir/include"
		objects+=("$part.o")
	done
	link suite "$cc" "${objects[@]}" "$abs_top_builddir/testsuite/.libs/libsupport.a" \
		-lpinalloc "${link_flags[@]}" -ldl
	preloaded ./suite
	./suite-linked
}

check_unpinned() {
	local value wanted

	build unpinned "$cc" "$sources/unpinned.c"
	wanted=$(./unpinned 2>/dev/null)
	expect_quietly "$wanted" unpinned
	for value in omp_low_lat_mem_alloc omp_default_mem_space:alignment=64,pinned=false; do
		wanted=$(OMP_ALLOCATOR=$value ./unpinned 2>/dev/null)
		OMP_ALLOCATOR=$value expect_quietly "$wanted" unpinned
	done
}

# expect_default SMALL LARGE VALUE: what small and large blocks are under OMP_ALLOCATOR=VALUE.
expect_default() {
	OMP_ALLOCATOR=$3 expect_quietly "$1 $1 $1 pageable $1 $2" defaults
}

check_environment() {
	local space=omp_default_mem_space gnu=ompx_gnu_pinned_mem_alloc
	local unpinned="pageable pageable pageable pageable pageable pageable"

	build defaults "$cc" "$sources/defaults.c"
	expect_quietly "$unpinned" defaults
	expect_default locked locked $space:pinned=true
	expect_default locked locked $gnu
	expect_default aligned locked $space:pinned=true,alignment=2048
	expect_default aligned locked " OMP_DEFAULT_MEM_SPACE : Alignment = 2 KiB , Pinned = TRUE "
	expect_default locked null $space:access=all,pinned=true,fallback=null_fb,pool_size=9000
	expect_default pageable locked $space:pool_size=9000,fallback=allocator_fb,fb_data=$gnu
	expect_default locked pageable \
		$space:pool_size=9000,fallback=allocator_fb,pinned=true,fb_data=omp_default_mem_alloc

	OMP_ALLOCATOR=$space:pool_size=9000,pinned=true \
		expect_both "locked locked locked pageable locked pageable" defaults
	expect_message pool_size
	OMP_ALLOCATOR=$space:pinned=true,alignment=3 expect_both "$unpinned" defaults
	expect_message "OMP_ALLOCATOR cannot be honoured"
	OMP_ALLOCATOR=no_such_space:pinned=true expect_both "$unpinned" defaults
	expect_message no_such_space
	# The runtime decides: libgomp drops the whole value, and libomp only the unknown trait.
	local verdict=$unpinned
	[[ $cc != *clang* ]] || verdict="locked locked locked pageable locked locked"
	OMP_ALLOCATOR=$space:pinned=true,no_such_key=1 expect_both "$verdict" defaults
	expect_message no_such_key
}

check_loading() {
	local plain_flags=("${flags[@]/-fopenmp/-pthread}") scope

	"$cc" "${plain_flags[@]}" "$sources/loader.c" -o loader -ldl
	"$cc" "${flags[@]}" -fPIC -c "$sources/plain.c"
	link module.so "$cc" -shared plain.o locked.o
	expect "" preloaded ./loader
	[ ! -s errors ] || fail "a program without OpenMP got a message: $(cat errors)"
	for scope in local global; do
		expect $'locked\nlocked' preloaded ./loader $scope ./module.so
		expect $'locked\nlocked' ./loader $scope ./module.so-linked
	done
	"$cc" "${flags[@]}" -fPIC -shared "$sources/constructor.c" -o constructor.so -Wl,-z,now,-z,nodelete
	PINALLOC_PLUGINS=cuda expect $'served\nserved' preloaded timeout 25 ./loader local ./constructor.so
	"$cc" "${plain_flags[@]}" "$sources/child-exit.c" -o child-exit -pthread
	[[ $preload != "$library" ]] || expect exited preloaded ./child-exit
	"$cc" "${flags[@]}" -fPIC -shared "$sources/direct.c" -o direct.so -ldl
	expect $'freed\nfreed' preloaded ./loader local ./direct.so
	"$cc" "${flags[@]}" -fPIC -shared "$sources/deep.c" locked.o -o deep.so -ldl
	"$cc" "${flags[@]}" "$sources/deep.c" locked.o -o deep -ldl
	# A sanitizer refuses RTLD_DEEPBIND.
	[[ $preload != "$library" ]] || expect locked preloaded ./deep
	"$cc" "${flags[@]}" "$sources/late-plugin.c" -o late-plugin -ldl -Wl,-z,lazy
	[[ $preload != "$library" ]] ||
		OMP_ALLOCATOR=omp_default_mem_space:pinned=true expect freed ./late-plugin
}

check_pkg_config() {
	local libs needed

	read -ra libs <<<"$(PKG_CONFIG_PATH=$abs_top_builddir/packaging pkg-config --libs pinalloc-omp)"
	"$cc" "${flags[@]}" -Wl,--as-needed "${libs[@]}" plain.o locked.o -o as-needed
	expect locked ./as-needed
	needed=$(readelf -d as-needed)
	[[ $needed =~ libpinalloc-omp\.so.*libg?omp\.so ]] || fail "a library was dropped: $needed"
}

check_example() {
	local output

	"$cc" "${flags[@]}" "$abs_top_srcdir/examples/openmp_pinned.c" -o example
	output=$(preloaded ./example)
	[[ $output =~ ^"sum 8589869056; array 1024 KiB; locked by the kernel "([0-9]+) &&
		${BASH_REMATCH[1]} -ge 1024 ]] || fail "the example printed: $output"
}

# With malloc replaced as well, the runtime's own blocks lie in pinalloc's regions.
check_with_malloc() {
	local malloc=$libraries/libpinalloc-preload.so

	[[ -f $malloc && $preload = "$library" ]] || return 0
	expect locked env LD_PRELOAD="$malloc:$library" ./probe
	expect locked env LD_PRELOAD="$library:$malloc" ./probe
	expect "$(LD_PRELOAD=$malloc ./unpinned 2>/dev/null)" env LD_PRELOAD="$malloc:$library" ./unpinned
}

check_c_and_cxx() {
	check_suite
	check_unpinned
	check_environment
	check_loading
	check_pkg_config
	check_example
	check_with_malloc
	if command -v "$cxx" >/dev/null; then
		build containers "$cxx" "$sources/containers.cpp" -std=c++17
		expect_quietly locked containers
	else
		echo "skipped: C++: $cxx is not installed"
	fi
}

check_fortran() {
	if ! command -v gfortran >/dev/null; then
		echo "skipped: Fortran: gfortran is not installed"
		return
	fi
	build arrays gfortran "$sources/arrays.f90"
	expect_quietly locked arrays
	build arrays-8 gfortran "$sources/arrays.f90" -fdefault-integer-8
	expect_quietly locked arrays-8
}

expect_abort() {
	! "${@:2}" 2>errors || fail "${*:2} did not abort"
	expect_message "$1"
}

# without RUNTIME...: run the program "no-runtime" where these cannot be loaded.
without() {
	local folder

	folder=$(mktemp -d -p "$work")
	(cd "$folder" && touch "$@")
	LD_LIBRARY_PATH=$folder:$LD_LIBRARY_PATH ./no-runtime
}

# A program that was linked without a runtime gets the first installed one that loads.
check_installed_runtime() {
	local gnu=(libgomp.so.1) llvm=(libomp.so.5 libomp.so libiomp5.so)

	"$cc" "${flags[@]/-fopenmp/-pthread}" plain.o locked.o -lpinalloc-omp -o no-runtime
	if [ "$cc" = gcc ]; then
		expect locked without "${llvm[@]}"
	else
		expect locked without "${gnu[@]}"
	fi
	expect_abort "no OpenMP runtime" without "${gnu[@]}" "${llvm[@]}"
}

# For libgomp, whose memory comes from malloc.
check_shortage() {
	if [[ $preload != "$library" ]]; then
		echo "skipped: a failing malloc: a sanitizer owns it"
		return
	fi
	build shortage "$cc" "$sources/shortage.c" -fno-builtin
	expect good preloaded ./shortage create
	expect_message "out of memory"
	expect good preloaded ./shortage move
	expect_abort "cannot create ompx_gnu_pinned_mem_alloc" preloaded ./shortage predefined
	# Only some runtimes have high-bandwidth memory.
	[ "$(preloaded ./shortage space 2>errors)" = good ] || expect_message "no such allocator"
}

# libomp also has GCC's entry points.
check_gcc_objects() {
	if ! g++ -O1 -fopenmp -std=c++17 -c "$sources/containers.cpp" -o by-gcc.o; then
		echo "skipped: GCC's objects on libomp: g++ cannot compile them"
		return
	fi
	link by-gcc "$cxx" by-gcc.o locked.o
	expect_quietly locked by-gcc
}

# As in Python, where each package brings the runtime of its own compiler.
check_two_runtimes() {
	local line="pageable locked pageable" wanted

	if ! command -v "$cxx" >/dev/null ||
		! g++ -fopenmp -fPIC -shared "$sources/clause.cpp" locked.o -o gnu.so; then
		echo "skipped: two runtimes: needs g++ and $cxx"
		return
	fi
	"$cxx" "${flags[@]}" -fPIC -shared "$sources/clause.cpp" locked.o -o llvm.so
	wanted=$(printf '%s\n' "$line" "$line" "$line" "$line")
	expect "$wanted" preloaded ./loader local ./gnu.so ./llvm.so
	expect "$wanted" preloaded ./loader local ./llvm.so ./gnu.so
	"$cc" "${flags[@]}" -fPIC -shared "$sources/kmpc.c" locked.o -o kmpc.so
	wanted=$(printf '%s\n' "$line" "$line" "pageable locked" "pageable locked")
	expect "$wanted" preloaded ./loader local ./gnu.so ./kmpc.so
}
