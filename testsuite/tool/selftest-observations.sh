#!/usr/bin/env bash
# selftest-observations.sh - each answer follows what the driver does, and none is a failure.
# shellcheck source=selftest-lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/selftest-lib.sh"

# sees 'SETTING...' OBSERVATION=ANSWER... - an answer is an extended regular expression.
sees()
{
	local settings pair
	read -ra settings <<<"$1"
	shift
	ends 0 with_quirks "${settings[@]}" "${selftest[@]}" --time "${seconds:-55}" "${@%%=*}"
	for pair; do
		matches "^${pair%%=*} +(${pair#*=}) "
	done
}

echo "== the fake as it is"
sees '' init-without-device=100 init-threads=no node-attribute=accepted node-in-sysfs=absent \
	alloc-small-packed=no alloc-{small,large}-contents=dirty alloc-large-alignment=less \
	alloc-{mapping,over-fork}=shared alloc-follows-policy='yes|no|skipped' \
	copy-across-allocations=skipped register-{anonymous,tmpfs}=accepted \
	register-hugetlb='accepted|skipped' registration-id=unique \
	interior-device-pointer=offset-kept unmap-while-registered=stale \
	{register-hsa-memory,hsa-locks-cuda-memory}=skipped {alloc,register,free,unregister}-waits=no register-over-fork=copied \
	register-after-fork=current \
	null-stream=legacy capture-{alloc,free,register,unregister}=unsafe second-context=accepted \
	reset-allocation=unmapped reset-registration=unpinned reset-private-context=kept \
	alloc-in-green-context=accepted alloc-at-exit=mapped

# The fake knows a disk by its device number, which an overlay lacks.
if (($(stat -c %d "${TMPDIR:-/tmp}") >> 8 & 0xfff)); then
	sees '' register-disk-file=refused
fi

echo "== the other answers"
sees "LD_LIBRARY_PATH=$fakes:$LD_LIBRARY_PATH" init-without-device=0 init-threads=no \
	alloc-in-green-context=skipped
sees 'QUIRK=busy QUIRKY_START_MS=100' init-threads=yes 'init-time=(0\.[1-9]|[1-9]\.)[0-9]* s'
if can_preload; then
	sees QUIRK=busy 'init-malloc=yes .* 1(\.0)? MiB'
	# The loader allocates the fake's thread-local storage.
	sees '' 'init-malloc=no|yes .* [0-9]+ B'
fi
sees QUIRK=packed alloc-small-packed=yes alloc-{small,large}-contents=zeroed \
	alloc-large-alignment=page alloc-mapping=private alloc-over-fork=copied \
	copy-across-allocations=refused reset-allocation=unpinned
sees QUIRK=pageable copy-across-allocations=accepted reset-private-context=unpinned
sees "$(echo FAKE_CUDA_{DONTFORK,SURVIVE_RESET,BASE_POINTERS_ONLY,SHUTDOWN_AT_EXIT,SHUTDOWN_UNMAPS}=1)" \
	alloc-over-fork=absent reset-{allocation,registration}=kept interior-device-pointer=refused \
	alloc-at-exit=unmapped
sees 'FAKE_CUDA_ATTRIBUTE_134=-2 FAKE_CUDA_ATTRIBUTE_99=0' node-attribute=refused \
	register-{anonymous,tmpfs}=refused register-{hugetlb,disk-file}='refused|skipped' \
	{reset-registration,capture-register}=skipped
sees FAKE_CUDA_FAIL=cuCtxCreate_v2:1 second-context=refused reset-private-context=unknown
sees FAKE_CUDA_NO_REGISTRATION_IDS=1 registration-id=none
sees QUIRK=reset-wipes reset-registration=changed
sees QUIRK=green-refuses alloc-in-green-context=refused
sees QUIRK=synchronous {alloc,register,free,unregister}-waits=yes
sees QUIRK=hides-from-child register-over-fork=absent
sees QUIRK=wipes-in-child register-over-fork=wiped
sees FAKE_CUDA_FORK_MOVES=1 register-after-fork=stale
sees QUIRK=per-thread null-stream=per-thread
sees QUIRK=always-relaxed capture-{alloc,free,register,unregister}=safe
sees QUIRK=never-relaxes capture-alloc=never-safe
sees QUIRK=ignores-registration unmap-while-registered=forgotten

echo "== a crash or a hang is an answer too"
sees QUIRKY_CRASH=cuMemHostUnregister {register-anonymous,unregister-waits}=crash alloc-mapping=shared
seconds=8 sees QUIRKY_HANG=cuMemFreeHost free-waits=hang null-stream=legacy
