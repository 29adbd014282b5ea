# shellcheck shell=bash
# lib.sh - what the stages share.  A stage starts in the top folder, with its name in $stage and
# the console on descriptor 3, and may run beside any other.
set -euo pipefail

top=$PWD
ci_dir=$top/build-ci
results=$ci_dir/results
base_tree=$ci_dir/trees/base
main_tree=$top/build-quickstart
# shellcheck disable=SC2034 # The stages use it.
jobs=$(nproc)

# The newer OpenMP runtimes.  Their tests skip if setup had no way to fetch them.
[[ ! -d $ci_dir/libgomp/lib ]] || export LIBGOMP_DIR=$ci_dir/libgomp/lib
[[ ! -d $ci_dir/libomp/lib ]] || export LIBOMP_DIR=$ci_dir/libomp/lib

# LLVM 19, with its offload library.
[[ ! -d $ci_dir/llvm ]] || export LLVM_DIR=$ci_dir/llvm/usr/lib/llvm-19

# The newer ROCr, with HIP.  Only the stage `rocm' points the suites at it, but LLVM needs it.
[[ ! -d $ci_dir/rocm/lib ]] || export ROCM_DIR=$ci_dir/rocm/lib

# NVIDIA's own driver library, for what it does without a device.
[[ ! -e $ci_dir/cuda/cuda-compat/libcuda.so.1 ]] ||
	export TEST_LIBCUDA=$ci_dir/cuda/cuda-compat/libcuda.so.1

# NVIDIA's clients of it, and the header that goes with it.
if [[ -x $ci_dir/bindings/bin/python ]]; then
	export TEST_CUDA_PYTHON=$ci_dir/bindings/bin/python TEST_CUDART=$ci_dir/bindings/lib/libcudart.so.13
	export TEST_CUDA_H=$ci_dir/bindings/targets/x86_64-linux/include/cuda.h
fi

[[ ! -d $ci_dir/ucx ]] || export TEST_UCX=$ci_dir/ucx
[[ ! -d $ci_dir/ucx-old ]] || export TEST_OLD_UCX=$ci_dir/ucx-old

# Newer compilers and libraries for the bindings.
[[ ! -x $ci_dir/fortran/bin/gfortran ]] || export TEST_FORTRAN="$ci_dir/fortran/bin/gfortran flang-new-19"
[[ ! -x $ci_dir/numpy2/bin/python ]] || export TEST_PYTHON=$ci_dir/numpy2/bin/python
[[ ! -d $ci_dir/free-threaded ]] || export TEST_FREE_THREADED=$ci_dir/free-threaded/bin/python
[[ ! -d $ci_dir/cccl ]] || export TEST_CCCL=$ci_dir/cccl/targets/x86_64-linux/include/cccl

# record PASS|FAIL|SKIP NAME LOG
record()
{
	printf '%s\t%s\t%s\n' "$1" "${stage:?}/$2" "$3" >>"$results"
	echo "$1 $stage/$2" >&3
}

# step NAME COMMAND... - run a command as one result, and return its status.  77 means skipped.
step()
{
	local log=$ci_dir/logs/$stage-$1.log status=0
	"${@:2}" >"$log" 2>&1 3>&- 9>&- || status=$?
	case $status in
	0) record PASS "$1" "$log" ;;
	77) record SKIP "$1" "$log"; status=0 ;;
	*) record FAIL "$1" "$log" ;;
	esac
	return "$status"
}

# test_step NAME TREE COMMAND... - run a command that runs Automake tests in TREE.  Each test is a
# result.  The command is one only if it fails without a failed test, or runs none.
test_step()
{
	local log=$ci_dir/logs/$stage-$1.log status=0 failed=0 count=0 trs name result
	find "$2" -name '*.trs' -delete 2>/dev/null || true
	"${@:3}" >"$log" 2>&1 3>&- 9>&- || status=$?
	while read -r trs; do
		name=${trs#"$2"/}
		result=$(sed -n 's/^:global-test-result: //p' "$trs")
		[[ $result == PASS || $result == SKIP ]] || { result=FAIL; failed=1; }
		record "$result" "${name%.trs}" "${trs%.trs}.log"
		count=$((count + 1))
	done < <(find "$2" -name '*.trs' | sort)
	((failed == 0)) || return 1
	((status == 0 && count > 0)) || { record FAIL "$1" "$log"; return 1; }
}

# configure_tree TREE [OPTION...] - configure a build folder.  With the default compiler it
# starts from the answers that setup cached, less the flags that they were found with.
configure_tree()
{
	mkdir -p "$1"
	[[ $1 == "$base_tree" || " ${*:2}" =~ \ (CC|--host)= ]] ||
		grep -v ^ac_cv_env_ "$base_tree/config.cache" >"$1/config.cache"
	(cd "$1" && "$top/configure" --config-cache --enable-werror --disable-dependency-tracking "${@:2}")
}

# Waits until no other stage uses $main_tree, and keeps it until this one ends.
lock_main_tree()
{
	exec 9>"$ci_dir/main-tree.lock"
	flock 9
}

# For a stage that needs $main_tree built, whether or not the stage `check' has run.
use_main_tree()
{
	lock_main_tree
	./quickstart build --enable-werror
	cd "$main_tree"
}

# sources PATTERN... - the project's files that match, committed or not.
sources()
{
	git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
		[[ ! -f $file ]] || echo "$file"
	done
}

# from_conda FILE PACKAGE... - fetch what Debian lacks, or has only in an older release.
from_conda()
{
	[[ ! -e $1 ]] || return 0
	if ! hash micromamba 2>/dev/null; then
		echo "micromamba is not installed, so what needs $2 is skipped"
		return 77
	fi
	micromamba create -y -q -p "$ci_dir/$(cut -d/ -f1 <<<"${1#"$ci_dir"/}")" -c conda-forge "${@:2}" || return
	# The libgomp package leaves the link for its soname to another package.
	[[ -e $1 ]] || ln -s "$(basename "$1").0.0" "$1"
	[[ -e $1 ]]
}

# check_torch FOLDER - test the package with the PyTorch in that folder of $ci_dir.
check_torch()
{
	[[ -x $ci_dir/$1/bin/pytest ]] || { echo "there is no $1: the disk is too small, or micromamba is missing"; return 77; }
	make -j"$jobs" check-torch TORCH_PYTHON="$ci_dir/$1/bin/python"
}

# Runs make with a clang that understands the annotations of locks.
with_new_clang()
{
	[[ -x $ci_dir/clang/bin/clang-23 ]] || { echo "setup could not fetch clang 23"; return 77; }
	"$@" CLANG="$ci_dir/clang/bin/clang-23"
}

# Runs a command with an ordinary user's memlock limit, which root would otherwise ignore.
with_ordinary_memlock()
{
	local drop=()
	((EUID != 0)) || drop=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock)
	prlimit --memlock=$((8 << 20)) "${drop[@]}" "$@"
}
