# shellcheck shell=bash disable=SC2034 # The tests use the variables.
# lib.sh - what the packaging tests share.  They run in an empty folder, $work, with no settings.
set -euo pipefail

source=${abs_top_srcdir:?} build=${abs_top_builddir:?} fakes=$abs_top_builddir/testsuite/fakes/.libs
read -ra cc <<<"${CC:-cc}"
read -ra cxx <<<"${CXX:-c++}"

work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
cd "$work"
unset "${!PINALLOC_@}"
export PINALLOC_PLUGINS=none PINALLOC_PLUGIN_PATH=$build/plugins/.libs

fail()
{
	echo "failed: $*" >&2
	exit 1
}

skip()
{
	echo "skipped: $*"
	exit 77
}

need()
{
	local tool
	for tool; do
		hash "$tool" 2>/dev/null || skip "$tool is not installed"
	done
}

# run COMMAND... - it must succeed; what it printed is left in $output.
run()
{
	local status=0
	output=$("$@" 2>&1) || status=$?
	printf '$ %s\n%s\n' "$*" "$output"
	((status == 0)) || fail "that ended with status $status"
}

# expect TEXT... - the last command has printed each of these.
expect()
{
	local text
	for text; do
		[[ $output == *"$text"* ]] || fail "the output lacks \"$text\""
	done
}

# The examples lock up to 2 MiB.
need_memlock()
{
	local limit
	limit=$(ulimit -l)
	[[ $limit == unlimited ]] || ((EUID == 0 || limit >= 4096)) ||
		skip "this needs a memlock limit of 4 MiB"
}
