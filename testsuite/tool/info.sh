#!/usr/bin/env bash
# info.sh - `pinalloc info` against the kernel's files, the fake drivers and lowered limits.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
need python3

# info [WRAPPER...] - leaves the text in $output, and the JSON in a file for holds().
info()
{
	ends 0 "$@" "$pinalloc" info --json
	printf '%s\n' "$output" >info.json
	ends 0 "$@" "$pinalloc" info
}

# holds EXPRESSION... - each is true in Python, with the keys of the JSON as variables.
holds()
{
	python3 - "$@" <<-'PYTHON' || fail "the JSON is wrong"
		import json, sys
		report = json.load(open("info.json", encoding="utf-8"))
		for claim in sys.argv[1:]:
		    assert eval(claim, report), claim
	PYTHON
}

echo "== the machine"
need_memlock
info
is_quiet
matches '^  method +mlock$' '^  allocation +1 MiB is pinned; the kernel locked 1'
if grep -q ^VmLck: /proc/self/status; then
	lacks gVisor
	holds 'not limits["mlock_nominal"]'
fi
total=$(awk '$1 == "MemTotal:" { print $2 }' /proc/meminfo)
holds 'method == "mlock" and conflict is None and plugins == devices == []' \
	'allocation["pinned"] and allocation["kernel_locked"] >= allocation["size"] > 0' \
	"limits['memory'] == $total * 1024" '0 < pinnable <= limits["budget"] < limits["memory"]'
if [[ -d /sys/devices/system/node/node0 ]]; then
	holds "nodes[0]['node'] == 0 and nodes[0]['cpus'] == '$(</sys/devices/system/node/node0/cpulist)'"
	# Some servers deal their CPUs out to the nodes in turn, which makes for a long list.
	if can_preload; then
		cpus=$(seq -s , 0 2 510)
		ends 0 env LD_PRELOAD="$mocks/pretend.so" TEST_CPUS="$cpus" "$pinalloc" info
		matches "; CPUs $cpus\$"
		ends 0 env LD_PRELOAD="$mocks/pretend.so" TEST_CPUS=$'\n' "$pinalloc" info
		matches '; CPUs none$'
	fi
fi
if [[ -r /sys/kernel/mm/transparent_hugepage/enabled ]]; then
	holds "f\"[{huge_pages['transparent']}]\" in '$(</sys/kernel/mm/transparent_hugepage/enabled)'"
fi
while read -r key; do
	grep -q "\`$key\`" "$source/docs/command.md" || fail "the manual lacks the key $key"
done < <(sed -n 's/^ *"\([a-z_]*\)":.*/\1/p' info.json)

echo "== limits and remedies"
info env PINALLOC_MAX=512k
matches 'can pin +up to 512 KiB, because of the budget' 'raise or unset PINALLOC_MAX'
holds 'limited_by == "budget" and pinnable == limits["budget"] == 512 << 10' 'allocation["pinned"]'
info env PINALLOC_ALLOCATOR=pinned=false
expect "NOT pinned"
holds 'allocation["state"] == "pageable" and not allocation["pinned"]'
if can_limit_memlock; then
	info with_memlock 262144
	matches 'can pin +up to 256 KiB, because of the memlock limit' '^  shell +sudo prlimit' \
		'^  systemd +LimitMEMLOCK=infinity' '^  Docker +.*--ulimit memlock=-1' \
		'^  Slurm ' 'PropagateResourceLimitsExcept=MEMLOCK'
	holds 'limited_by == "memlock" and pinnable == limits["memlock"] == 256 << 10' \
		'allocation["pinned"] and not limits["memlock_lifted"]' \
		'[remedy["where"] for remedy in remedies] == ["shell", "systemd", "Docker", "Slurm"]'
	info with_memlock 0:1048576
	matches 'memlock +0 B \(hard limit 1 MiB\)' 'allocation +failed: .*memlock' '^  Docker '
	holds 'pinnable == 0 and not allocation["pinned"] and "memlock" in allocation["error"]'
	info with_memlock 0 env LD_LIBRARY_PATH="$fakes:$LD_LIBRARY_PATH" PINALLOC_PLUGINS=cuda
	lacks Docker
	holds 'allocation["pinned"] and limited_by != "memlock"'
	info with_memlock 262144 env LD_LIBRARY_PATH="$fakes:$LD_LIBRARY_PATH" PINALLOC_PLUGINS=cuda \
		FAKE_CUDA_ATTRIBUTE_100=1
	matches 'can pin +up to 256 KiB, because of the memlock limit' '^  Docker '
fi

echo "== plugins and devices"
info with_fakes FAKE_CUDA_DEVICES=2 FAKE_CUDA_ATTRIBUTE_134_1=0
matches '^  cuda +provider' '^  1 +cuda 1: .*near node 0' 'method +register, through cuda' \
	'is pinned; known to cuda$'
holds '[(p["name"], p["role"], p["reason"]) for p in plugins] == [("cuda", "provider", None)]' \
	'[d["ordinal"] for d in devices] == [0, 1] and devices[1]["node"] == 0' \
	'allocation["state"] == "device" and allocation["plugins"] == ["cuda"]'
info with_fakes FAKE_CUDA_ATTRIBUTE_134=-2 FAKE_CUDA_BLANK_BUS_ID=1
matches '^  0 +cuda 0: .*, node unknown$'
holds 'devices[0]["node"] is None'
info with_fakes PINALLOC_METHOD=driver
holds 'method == "driver"'
info with_fakes FAKE_CUDA_DEVICES=0
matches '^  cuda +skipped: .+' 'method +mlock'
info with_fakes FAKE_CUDA_FAIL=cuMemHostRegister_v2:1+ PINALLOC_METHOD=register
matches 'allocation +failed: .*cuMemHostRegister' 'can pin +up to 0 B, because of the failure'
holds 'limited_by == "failure" and pinnable == 0 and remedies == []'
info env PINALLOC_ALLOCATOR=pool_size=4k
holds '"pool_size" in allocation["error"] and limited_by != "failure"'
info env PINALLOC_PLUGINS=$'/no/"such"\\plugin\t\xff.so'
expect "broken: "
holds 'plugins[0]["role"] == "broken"' '"/no/\"such\"\\plugin\t\ufffd.so" in plugins[0]["reason"]'

echo "== conflicts"
info with_fakes PINALLOC_PLUGINS=cuda,cuda
expect "Conflict" "two plugins are named cuda"
holds 'limited_by == "conflict" and pinnable == 0 and not allocation["pinned"]'
if [[ -e $fakes/libhsa-runtime64.so.1 ]]; then
	info with_fakes PINALLOC_PLUGINS=hsa,cuda FAKE_CUDA_ATTRIBUTE_99=0
	expect "Conflict" PINALLOC_PLUGINS=cuda,hsa
	holds '"PINALLOC_PLUGINS=cuda,hsa" in conflict and plugins[1]["role"] == "conflict"'
	info with_fakes PINALLOC_PLUGINS=cuda,hsa FAKE_CUDA_ATTRIBUTE_99=0
	holds '[p["role"] for p in plugins] == ["provider", "registers"] and conflict is None' \
		'allocation["plugins"] == ["cuda", "hsa"]'
else
	echo "skipped in part: the HSA plugin was not built"
fi
