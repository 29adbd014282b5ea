#!/usr/bin/env bash
# selftest-faults.sh - each broken rule fails the check that is there for it, and no bystander.
# shellcheck source=selftest-lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/selftest-lib.sh"

# finds SETTING 'CHECKS TO RUN' REASON METHOD/CHECK... - exactly those fail, each for that reason.
finds()
{
	local names check
	read -ra names <<<"$2"
	ends 1 with_quirks FAKE_CUDA_DEVICES=2 "$1" "${selftest[@]}" "${names[@]}"
	ended FAIL cuda "${@:4}"
	ended FAIL mlock
	for check in "${@:4}"; do
		matches "^FAIL +cuda +${check%/*} +${check#*/} +.*($3)"
	done
}

echo "== pinning"
finds QUIRK=pageable 'blocks pinned' 'not pinned$' driver/pinned
finds QUIRK=ignores-registration 'pinned register' 'not pinned$' register/pinned {register,driver}/register
finds QUIRK=ignores-registration segment 'not pinned$' {register,driver}/segment
finds QUIRK=registers-half pinned 'not pinned' register/pinned
finds QUIRK=registers-in-two pinned "as one range" register/pinned
finds QUIRK=never-forgets 'pinned register' 'still pinned' register/pinned {register,driver}/register
finds QUIRK=other-address 'blocks pinned' pin_device_pointer {register,driver}/pinned
finds FAKE_CUDA_FAIL=cuMemHostAlloc:1+ blocks 'pin_alloc failed' driver/blocks
finds FAKE_CUDA_FAIL=cuMemFreeHost:1+ blocks 'could not give back' driver/blocks
finds FAKE_CUDA_FAIL=cuDevicePrimaryCtxRetain:1+ pinned cuDevicePrimaryCtxRetain -/start

echo "== copies"
finds QUIRK=short-to-device 'to-device from-device' 'byte 0 of 1 is wrong' {register,driver}/to-device
finds QUIRK=short-from-device 'to-device from-device' 'byte 0 of 1 is wrong' {register,driver}/from-device
finds QUIRK=returns-before-copy from-device synchronous {register,driver}/from-device
finds QUIRK=one-device-only 'other-device register' 'is wrong' {register,driver}/other-device

echo "== holds and capture"
finds QUIRK=event-done-early 'hold register' 'the hold ended while' {register,driver}/hold
finds QUIRK=green-refuses 'blocks green-context' 'pin_alloc failed' {register,driver}/green-context
finds QUIRK=record-waits '--time 10 hold' 'waited for the stalled stream' {register,driver}/hold
finds QUIRK=never-relaxes 'hold capture' CAPTURE {register,driver}/capture
finds QUIRK=hides-capture 'hold capture' 'cuEventQuery' {register,driver}/capture

echo "== fork, reset and the end of a context"
finds QUIRK=hides-from-child 'fork register' 'child crashed' {register,driver}/fork
finds QUIRK=wipes-in-child fork 'no private copy' {register,driver}/fork
finds QUIRK=stale-after-fork 'fork register' 'is wrong' {register,driver}/fork
finds QUIRK=reset-wipes 'reset context' 'should have survived' register/reset
finds QUIRK=destroy-wipes 'reset context' 'should have survived' register/context

echo "== a stranger's plugin"
stranger=PINALLOC_PLUGINS=$mocks/stranger.so
ends 1 env "$stranger" STRANGER=refuses "${selftest[@]}" blocks
matches '^FAIL +card +mlock +blocks +plugin card failed to register'
output=$errors expect "on strike"
ends 1 env "$stranger" STRANGER=unlocks "${selftest[@]}" blocks pinned
ended FAIL card mlock/pinned
expect "the kernel says"
ends 1 with_fakes "PINALLOC_PLUGINS=cuda,$mocks/stranger.so" STRANGER=only-provides \
	"${selftest[@]}" together
matches '^FAIL +all +- +together .*conflict'

echo "== a crash or an exit, which leaves no core file"
ulimit -c "$(ulimit -Hc)"
finds QUIRKY_CRASH=cuLaunchHostFunc 'hold register' 'crashed: Segm' {register,driver}/hold
finds QUIRKY_CRASH=cuInit hold 'crashed: Segm' -/start
finds QUIRKY_EXIT=cuLaunchHostFunc 'hold register' 'ended early' {register,driver}/hold
! compgen -G 'core*' || fail "there is a core file"
# Checks that share a process: the blame goes to the right one, and the next has a new process.
ends 1 with_quirks QUIRKY_CRASH=cuLaunchHostFunc QUIRKY_START_MS=500 \
	"${selftest[@]}" --time 12 blocks pinned hold register fork
ended FAIL cuda {register,driver}/hold
ended pass cuda -/start {register,driver}/{blocks,pinned,register,fork}

echo "== a hang, which leaves no process"
mark=SELFTEST_MARK=$work

has_survivors()
{
	grep -qsxzF -- "$mark" /proc/[0-9]*/environ
}

finds QUIRKY_HANG=cuLaunchHostFunc '--time 9 hold register' 'hung: killed' {register,driver}/hold
began=$SECONDS
ends 1 with_quirks "$mark" QUIRKY_HANG=cuMemHost "${selftest[@]}" --time 6
((SECONDS - began <= 9)) || fail "it has overrun its time"
ended pass cuda -/start
ended pass mlock -/start mlock/{blocks,pinned,hold,register,segment,fork}
matches '^FAIL +cuda +register +blocks +hung'
! has_survivors || fail "a process has survived"
ends 1 with_quirks "${selftest[@]}" --time 0.000001 start
matches '^not judged +cuda +- +start +the time ran out'

echo "== a driver at work dies with the command"
env "$mark" LD_LIBRARY_PATH="$work/quirky:$LD_LIBRARY_PATH" QUIRKY_FAKE="$fakes/libcuda.so.1" \
	PINALLOC_PLUGINS=cuda QUIRKY_HANG=cuDeviceGetCount QUIRKY_NAME=$'started\nand more' \
	"${selftest[@]}" start 2>said &
until grep -qs started said; do
	kill -0 $! || fail "the command has ended too soon"
	sleep 0.05
done
has_survivors || fail "its processes cannot be seen"
kill $!
wait $! || true
for _ in {1..50}; do
	has_survivors || exit 0
	sleep 0.1
done
fail "a process has survived"
