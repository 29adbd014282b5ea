#!/bin/bash
# programs.sh - real programs must give the same output and status with the malloc replacement
# as without it, under each limit.
set -u -o pipefail

library=${abs_top_builddir:?}/.libs/libpinalloc-preload.so
export sources=${abs_top_srcdir:?}/testsuite/preload/programs LC_ALL=C
failures=0

skip() {
	echo "skipped: $*"
	exit 77
}

fail() {
	echo "FAIL: $*"
	failures=$((failures + 1))
}

machine_of() {
	od -An -j18 -N2 -tx1 "$1"
}

[[ -e $library ]] || skip "the malloc replacement was not built"
[[ $(machine_of "$library") == "$(machine_of "$BASH")" ]] ||
	skip "the library is for another architecture than this machine's programs"
! grep -qE '__(asan|tsan)_init' "$library" || skip "a sanitizer owns malloc"

unset "${!PINALLOC_@}"
work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 1

# What glibc builds on realloc must lead to the realloc of a program that has its own.
if ${CC:?} -D_GNU_SOURCE -fno-builtin -o own-malloc "$sources/own-malloc.c" -ldl; then
	LD_PRELOAD=$library ./own-malloc 2>own-malloc.log || fail "own-malloc ended with status $?"
	grep -q 'comes before ours' own-malloc.log || fail "no warning that own-malloc is not pinned"
else
	fail "own-malloc does not compile"
fi

if $CC -fno-builtin -o resolver "$sources/resolver.c"; then
	LD_PRELOAD=$library ./resolver || fail "resolver ended with status $?"
else
	fail "resolver does not compile"
fi

# Each of these is named after the program that it needs, and starts in an empty folder.
run_bash() {
	local -A seen
	local number
	for number in {1..2000}; do seen[$((number * number % 997))]+=x; done
	echo "${#seen[@]}"
	tac ../numbers | sed 's/0/zero/g' | awk '{ n[substr($0, 1, 3)]++ } END { for (k in n) print k, n[k] }' |
		sort | cksum
	grep -c absent ../numbers
	echo "status $?"
}

run_sort() {
	sort --parallel=2 -S 48M -r ../numbers | cksum
}

run_xz() {
	xz -T2 -1 --block-size=1MiB <../numbers | tee packed | xz -T2 -d | cksum && cksum packed
}

run_python3() {
	python3 "$sources/workers.py"
}

run_git() {
	export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
	export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.org,DATE='1000000000 +0000'}
	unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
	git init -q && head -n 50000 ../numbers >file && git add file && git commit -qm first &&
		sed -i '/77/d' file && git commit -qam second && git repack -qad &&
		git log -p | cksum && git fsck --no-progress && git rev-parse HEAD
}

run_sqlite3() {
	sqlite3 :memory: "create table t as with recursive n(i) as
		(select 1 union all select i + 1 from n where i < 100000)
		select i, printf('%0100d', i * 7919 % 10007) as text from n;
		create index by_text on t(text);
		select count(distinct text), length(group_concat(text)) from t;"
}

run_g++() {
	g++ -O1 -S -o - "$sources/words.cpp" | cksum
}

# Debian's loads its modules with RTLD_DEEPBIND.
run_php() {
	php "$sources/words.php" ../numbers
}

run_openmp() {
	openmp
}

# Runs a command under the named limit.  CAP_IPC_LOCK would hide the memlock limit.
limited() (
	local limit=$1 unprivileged=()
	shift
	case $limit in
	memlock=*)
		ulimit -l "${limit#*=}" || exit
		((EUID != 0)) || unprivileged=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock)
		;;
	address-space=*) ulimit -v "${limit#*=}" || exit ;;
	esac
	exec "${unprivileged[@]}" "$@"
)

# Leaves standard output in $3.out and standard error in $3.err.
attempt() (
	local program=$1 limit=$2 result=$work/$3
	shift 3
	rm -rf scratch && mkdir scratch && cd scratch || exit
	limited "$limit" timeout 100 env "$@" bash -o pipefail -c \
		"$(declare -f "run_$program"); run_$program" >"$result.out" 2>"$result.err"
)

# Our warnings are the only difference allowed, and a memlock limit of 0 must bring one.
compare() {
	local program=$1 limit=$2
	if ! attempt "$program" "$limit" with LD_PRELOAD="$library"; then
		if attempt "$program" "$limit" plain; then
			fail "$program, $limit: $(<with.err)"
		else
			echo "skipped: $program, $limit: it does not run there at all"
		fi
	elif ! diff expected.out with.out || ! diff expected.err <(grep -v '^pinalloc: ' with.err); then
		fail "$program, $limit: the output differs"
	elif [[ $limit == memlock=0 ]] && ! grep -q 'ulimit -l' with.err; then
		fail "$program, $limit: no warning"
	else
		echo "ok: $program, $limit"
	fi
}

status_of_small_program() {
	LD_PRELOAD=$library awk -v field="$1:" '$1 == field { print $2 }' /proc/self/status
}

locks_of_small_program() {
	LD_PRELOAD=$library awk '$1 == "VmFlags:" && / lo/ { n++ } END { print n + 0 }' /proc/self/smaps
}

check_footprint() {
	local output
	[[ $(status_of_small_program Threads) == 1 ]] || fail "a thread was started"
	[[ $(LD_PRELOAD=$library find /proc/self/fd) == "$(find /proc/self/fd)" ]] ||
		fail "a descriptor is left open"
	[[ $(ulimit -l) == 0 ]] || (($(locks_of_small_program) > 0)) || fail "nothing is locked"
	# With an argument, true sets up its locale and so allocates.  Passing the limit would warn.
	if limited memlock=252 true; then
		output=$(limited memlock=252 env LC_ALL=C.UTF-8 LD_PRELOAD="$library" /bin/true --version 2>&1)
		[[ $output != *pinalloc:* ]] || fail "/bin/true needs 256 KiB or more: $output"
	fi
}

check_footprint

limits=()
for limit in none memlock=8192 memlock=0 address-space=262144; do
	if limited "$limit" true; then
		limits+=("$limit")
	else
		echo "skipped: $limit: cannot set that limit"
	fi
done

seq 1 7 3000000 >numbers
mkdir bin
gcc -O1 -fopenmp -o bin/openmp "$sources/openmp.c"
# A version manager's wrapper would start dozens of other programs.
ln -s "$(python3 -c 'import sys; print(sys.executable)')" bin/python3
PATH=$work/bin:$PATH

for program in bash sort xz python3 git sqlite3 g++ php openmp; do
	if ! command -v "$program" >/dev/null; then
		echo "skipped: $program is not available"
	elif ! attempt "$program" none expected; then
		fail "$program fails even without the library: $(<expected.err)"
	else
		for limit in "${limits[@]}"; do compare "$program" "$limit"; done
	fi
done
((failures == 0))
