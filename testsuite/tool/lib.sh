# shellcheck shell=bash disable=SC2034 # The tests use the variables.
# lib.sh - what the tests of the command, the summary and the trace share.

# shellcheck source=../packaging/lib.sh
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"

# The program itself, without libtool's script, which would be preloaded and traced too.
export LD_LIBRARY_PATH=$build/.libs
pinalloc=$build/.libs/pinalloc
subject=$build/testsuite/tool/subject
plain=$build/testsuite/tool/plain
mocks=$build/testsuite/tool/.libs

# ends STATUS COMMAND... - what it printed is left in $output and $errors.
ends()
{
	local wanted=$1 status=0
	shift
	output=$("$@" 2>"$work/stderr") || status=$?
	errors=$(<"$work/stderr")
	printf '$ %s\n%s\n%s\n' "$*" "$output" "$errors"
	((status == wanted)) || fail "that ended with status $status, not $wanted"
}

# complains TEXT... - the last command printed one line to stderr, with each of these.
complains()
{
	[[ $errors == "pinalloc: "* && $errors != *$'\n'* ]] || fail "stderr is not one line of ours"
	output=$errors expect "$@"
}

is_quiet()
{
	[[ -z $errors ]] || fail "stderr is not empty"
}

# matches PATTERN... - each extended regular expression matches a line of $output.
matches()
{
	local pattern
	for pattern; do
		grep -Eq -- "$pattern" <<<"$output" || fail "no line matches \"$pattern\""
	done
}

lacks()
{
	[[ $output != *"$1"* ]] || fail "the output has \"$1\""
}

# with_fakes [NAME=VALUE...] COMMAND... - on the fake CUDA driver, and no other.
with_fakes()
{
	env LD_LIBRARY_PATH="$fakes:$LD_LIBRARY_PATH" PINALLOC_PLUGINS=cuda "$@"
}

# with_memlock BYTES COMMAND... - also for root, whose CAP_IPC_LOCK would hide the limit.
with_memlock()
{
	local drop=()
	((EUID != 0)) || drop=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock)
	prlimit --memlock="$1" "${drop[@]}" "${@:2}"
}

can_limit_memlock()
{
	with_memlock 1048576 true 2>/dev/null && return
	echo "skipped in part: cannot run under a memlock limit of 1 MiB"
	return 1
}

can_preload()
{
	[[ "${CFLAGS-} ${LDFLAGS-}" != *-fsanitize=* ]] && return
	echo "skipped in part: a sanitizer owns malloc"
	return 1
}
