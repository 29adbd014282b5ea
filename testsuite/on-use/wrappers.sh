#!/usr/bin/env bash
# wrappers.sh - with any one wrapper taken out, the program of the differential test notices.
#
# A synchronous copy and the start of a context only earn gains, so the summary counts as output.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/on-use/lib.sh"

# Not called, as a real driver could not be trusted with them.  Each has the handler of one that is.
untried='^cuCtxCreate$|^cuStream(Begin|End)(Capture|Recapture)To'
# These share a handler that matters only in a race, which behaviour.sh sets up.
untried+='|Launch|Wait|AddCallback|BatchMemOp'

play_without()
{
	timeout 60 env LEFT_OUT="$1" PINALLOC_STATS=1 LD_PRELOAD="$build/testsuite/on-use/.libs/left-out.so" \
		"$pinalloc" selftest --play 0 2>&1 | grep -Ev 'summary of|bytes:|calls:'
}

is_missed()
{
	! play_without "$1" | cmp -s - expected || echo "$1"
}

export -f play_without is_missed
export build pinalloc
play_without none >expected
[[ $(is_missed none) == none ]] || fail "two runs differ, so a difference proves nothing"
mapfile -t names < <(nm -D --defined-only "$library" | awk '$3 ~ /^cu[A-Z]/ { print $3 }' |
	grep -Ev "$untried")
((${#names[@]} > 100)) || fail "the library's exports could not be read"
# shellcheck disable=SC2016 # The inner shell expands it.
missed=$(printf '%s\n' "${names[@]}" | xargs -n 1 -P "$(nproc)" bash -c 'is_missed "$0"')
[[ -z $missed ]] || fail "nothing changes without: $missed"
echo "each of ${#names[@]} wrappers is needed"
