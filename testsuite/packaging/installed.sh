# shellcheck shell=bash
# installed.sh - checks of an installed tree, for from-tarball.sh and from-git.sh.
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
need pkg-config cmake readelf
need_memlock
unset PINALLOC_PLUGIN_PATH LD_LIBRARY_PATH CFLAGS LDFLAGS MAKEFLAGS MAKELEVEL

examples=$source/examples
tree=$work/moved/elsewhere
locked="The kernel confirms it"
on_fake_cuda=(env PINALLOC_PLUGINS=cuda LD_LIBRARY_PATH="$fakes")

# install_from SOURCE [OPTION...] - build in this folder, as fast as possible, and install.
install_from()
{
	run "$1/configure" --quiet --prefix="$work/prefix" --disable-dependency-tracking CFLAGS=-O0 "${@:2}"
	run make -j"$(nproc)" install
}

check_pkg_config()
{
	local flags cflags
	read -ra flags < <(pkg-config --cflags --libs pinalloc)
	flags+=("-Wl,-rpath,$(pkg-config --variable=libdir pinalloc)")

	run "${cc[@]}" -o demo "$examples/demo.c" "${flags[@]}"
	run ./demo
	expect "$locked" "pinalloc $(pkg-config --modversion pinalloc)"
	run "${on_fake_cuda[@]}" ./demo
	expect "Pinned by: the cuda driver"

	run "${cxx[@]}" -std=c++17 -o vector "$examples/vector.cpp" "${flags[@]}"
	run ./vector

	read -ra cflags < <(pkg-config --cflags pinalloc)
	run "${cc[@]}" -o late_load "$source/testsuite/packaging/late_load.c" "${cflags[@]}" -pthread -ldl
	run ./late_load "$1/libpinalloc.so.0"
}

check_other_languages()
{
	local flags nvcc=${CUDA_HOME:-/usr/local/cuda}/bin/nvcc
	read -ra flags < <(pkg-config --cflags --libs pinalloc)

	if hash gfortran 2>/dev/null; then
		run gfortran "$(pkg-config --variable=fortran pinalloc)" "$examples/fortran_array.f90" "${flags[@]}"
		run env LD_LIBRARY_PATH="$1" ./a.out
		expect "pinned: T, sum 16384"
		run cmake/fortran
		expect "pinned: T, sum 16384"
	else
		echo "skipped in part: gfortran is not installed"
	fi
	if [[ -x $nvcc ]]; then
		run "$nvcc" -std=c++17 "$examples/cuda_resource.cu" "${flags[@]}" -Xlinker "$fakes/libcuda.so.1"
		run "${on_fake_cuda[@]}" LD_LIBRARY_PATH="$1:$fakes" ./a.out
		expect "sum 300000"
	else
		echo "skipped in part: there is no $nvcc"
	fi
}

expect_static()
{
	run readelf -d "$1"
	[[ $output != *libpinalloc* ]] || fail "$1 needs the shared library"
	run "$1"
	expect "$locked"
}

check_static()
{
	local flags
	read -ra flags < <(pkg-config --static --cflags --libs pinalloc)
	run "${cc[@]}" -o static "$examples/demo.c" "${flags[@]/#-lpinalloc/-l:libpinalloc.a}"
	expect_static ./static
	# No library lies beside the plugins, so after a move it has to be told where they are.
	run "${on_fake_cuda[@]}" PINALLOC_PLUGIN_PATH="$(pkg-config --variable=plugindir pinalloc)" ./static
	expect "Pinned by: the cuda driver"
}

check_cmake()
{
	run cmake -S "$source/testsuite/packaging/consumer" -B cmake -DCMAKE_PREFIX_PATH="$tree" \
		-DEXAMPLES="$examples" -DVERSION="$(pkg-config --modversion pinalloc)"
	run cmake --build cmake
	run cmake/shared
	expect "$locked"
	expect_static cmake/static
	[[ -e cmake/openmp ]] || return 0
	run cmake/openmp
	[[ $output =~ "locked by the kernel "[0-9]{4} ]] || fail "pinalloc::omp pinned nothing"
}

# The command and the drop-in libraries must find each other in the moved tree.
check_front_ends()
{
	local file
	for file in "$tree/bin/pinalloc" "$1"/libpinalloc-{omp,preload,on-use}.so; do
		run ldd "$file"
		expect "libpinalloc.so.0 => $tree/"
	done
	run "${on_fake_cuda[@]}" "$tree/bin/pinalloc" info
	expect cuda provider
	run "$tree/bin/pinalloc" run -- cat /proc/self/maps
	expect "$1/libpinalloc-preload.so"
	run "$tree/bin/pinalloc" run --omp -- cat /proc/self/maps
	expect "$1/libpinalloc-omp.so"

	local flags
	read -ra flags < <(pkg-config --libs pinalloc-omp)
	run "${cc[@]}" -o linked -x c - -Wl,--as-needed "${flags[@]}" <<<'int main(void) { return 0; }'
	run readelf -d linked
	expect libpinalloc-omp.so
}

# With no program at all within reach, as on a machine that has only a copy of the tree.
check_selftest()
{
	run env -i PATH=/nonexistent LD_LIBRARY_PATH="$fakes" PINALLOC_PLUGINS=cuda \
		"$tree/bin/pinalloc" selftest
	expect "pass  mlock  mlock     pinned" "pass  cuda   register  hold" \
		"pass  cuda   driver    reset" " 0 failed"
}

# check_moved_tree LIBDIR - move the installation, delete $work/source and use what is left.
check_moved_tree()
{
	cd "$work" || exit
	mkdir moved
	mv prefix "$tree"
	rm -rf source
	export PKG_CONFIG_LIBDIR=$tree/$1/pkgconfig

	run find "$tree" -type f
	expect man1/pinalloc.1 man3/pin_alloc.3 man7/pinalloc.7 include/pinalloc-plugin.h
	! grep -rIl "$work" "$tree" || fail "those files name the old place"

	check_pkg_config "$tree/$1"
	check_static
	check_cmake
	check_other_languages "$tree/$1"
	check_front_ends "$tree/$1"
	check_selftest
}
