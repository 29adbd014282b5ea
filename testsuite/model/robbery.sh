#!/usr/bin/env bash
# robbery.sh - have Spin search every state of robbery.pml.  The protocol must hold, and each fault
# that the model can plant must break it.
# shellcheck source=../packaging/lib.sh
source "${abs_top_srcdir:?}/testsuite/packaging/lib.sh"
need spin "${cc[0]}"

# How the verifier reports the model's two assertions.
had_twice='assertion violated +is_cached'
lost='assertion violated +!\(is_cached\)'

# Spin writes a counterexample beside the model, and the sources may be read-only.
cp "$source"/testsuite/model/*.pml .

spin_with()
{
	spin -P"${cc[*]} -E -x c" "$@" robbery.pml
}

# search [-DMACRO...] - leaves the verifier's report in $output.
search()
{
	run spin_with "$@" -a
	run "${cc[@]}" -w -DSAFETY -o pan pan.c
	# Room for a path of 100,000 steps and a table of 2^21 states; no list of unreached lines.
	run ./pan -m100000 -w21 -n
}

must_hold()
{
	search "$@"
	if [[ $output != *"errors: 0"* ]]; then
		spin_with "$@" -t -p | tail -n 200
		fail "the protocol is broken; those are the last steps that lead there"
	fi
	# The verifier reports no errors and exits with 0 even if it ran out of depth or memory.
	expect "Full statespace search"
	! grep -iE 'search not completed|depth too small|out of memory' <<<"$output" ||
		fail "the search was cut short"
}

# must_break PATTERN -DMACRO...
must_break()
{
	search "${@:2}"
	[[ $output =~ $1 ]] || fail "the search did not find the fault"
}

must_hold
must_hold -DSTORES_OVERTAKE
must_break "$had_twice" -DNO_BARRIER
must_break "$had_twice" -DCHECK_BEFORE_STORE
must_break "$had_twice|$lost" -DSTORES_OVERTAKE -DNO_RELEASE # a stale slot can do either harm
must_break "$lost" -DKEEP_ROBBED_COUNT
