#!/usr/bin/env bash
# gate.sh - `pinalloc selftest on-use` passes only what is safe, however fast the driver is.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/on-use/lib.sh"
export PINALLOC_PLUGINS=cuda
selftest=("$pinalloc" selftest)
waits=(FAKE_CUDA_{PIN,UNREGISTER,FREE}_WAITS=1 FAKE_CUDA_WAITS_SHUT_OUT=1)
slow=(FAKE_CUDA_INIT_MS=2000 FAKE_CUDA_CONTEXT_MS=1000)

echo "== each hazard is one on the fake"
ends 0 "${selftest[@]}" --play hazards
lacks unreliable

echo "== what a driver may do"
ends 0 env "${waits[@]}" FAKE_CUDA_LEGACY_FAILS=1 "${selftest[@]}" on-use-hazards
matches '^pass .* on-use-hazards'
ends 0 env FAKE_CUDA_{EARLY_HOST_COPIES,QUERY_SEES_LEGACY}=1 "${selftest[@]}" on-use-hazards
matches '^pass .* on-use-hazards'
ends 0 env FAKE_CUDA_ATTRIBUTE_88=1 "${selftest[@]}" on-use-hazards
matches '^skip .* on-use-hazards .*results agree.*can use pageable'
if setarch --uname-2.6 true; then
	ends 0 env FAKE_CUDA_FORK_MOVES=1 setarch --uname-2.6 "${selftest[@]}" on-use-hazards fork
	matches '^pass .* on-use-hazards' '^pass +cuda +register +fork'
fi

echo "== drivers on which the library is not safe"
ends 1 env FAKE_CUDA_BLIND_EVENTS=1 "${selftest[@]}" on-use
matches '^FAIL .* on-use-hazards .*an idle stream behind a stalled one: a call waited' '^FAIL .* on-use '
ends 1 env FAKE_CUDA_BLIND_EVENTS=1 "${waits[@]}" "${selftest[@]}" on-use-hazards
matches '^FAIL .*copies beside a stalled stream: a call waited'
ends 1 env FAKE_CUDA_{BLIND_EVENTS,UNREGISTER_WAITS,WAITS_SHUT_OUT}=1 "${selftest[@]}" on-use-hazards
matches '^FAIL .*beside a stalled stream: a call waited'

echo "== a driver that is slow to start"
# Only where the library trusts the kernel with a fork can the fake catch it out.
if printf '%s\n' 5.12 "$(uname -r)" | sort -CV && [[ $(uname -r) != *icrosoft* ]]; then
	ends 1 env "${slow[@]}" FAKE_CUDA_FORK_MOVES=1 "${selftest[@]}" on-use
	matches '^FAIL .* on-use-hazards .*a fork: device'
fi
ends 1 env "${slow[@]}" "${selftest[@]}" --time 2.5 on-use
matches '^not judged +cuda +- +start'
lacks hung
ends 1 env "${slow[@]}" "${selftest[@]}" --time 20 --json on-use
expect '"result": "not judged"'
lacks hung '"fail"'
grep -A 1 '"name": "on-use",' <<<"$output" | grep 'not judged' || fail "on-use had no time to pass"
ends 0 env "${slow[@]}" "${selftest[@]}" --time 200 on-use
matches '^pass .* on-use-hazards' '^pass .* on-use *$'
