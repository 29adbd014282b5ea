#!/usr/bin/env bash
# selftest.sh - `pinalloc selftest` passes what is sound, says what it skips, and keeps text as text.
# shellcheck source=selftest-lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/selftest-lib.sh"
need python3

mlock_checks=(-/start mlock/{blocks,pinned,hold,register,segment,fork})
cuda_checks=(blocks pinned to-device from-device other-device hold register segment fork capture reset context)

echo "== no device"
ends 0 with_fakes FAKE_CUDA_DEVICES=0 "${selftest[@]}"
is_quiet
ended pass mlock "${mlock_checks[@]}"
matches '^skip +cuda +- +start .*NO_DEVICE' 'observations of CUDA were skipped' 'No device was checked'
# A default plugin need not be installed, but one that was asked for must be.
ends 0 env -u PINALLOC_PLUGINS PINALLOC_PLUGIN_PATH="$work" "${selftest[@]}" start
matches '^skip +cuda +- +start +it is not installed' '^skip +hsa ' '^skip +hip '
ends 1 env PINALLOC_PLUGINS=' cuda ,none,' PINALLOC_PLUGIN_PATH="$work" "${selftest[@]}" start
matches '^FAIL +cuda +- +start +cannot load plugin'
ends 2 env PINALLOC_PLUGINS="$(echo {a..q} | tr ' ' ,)" "${selftest[@]}"
complains "more than 16"

if can_limit_memlock; then
	for limit in 8388608 1048576; do
		with_memlock $limit true 2>/dev/null || continue
		(($(getconf PAGESIZE) * 64 <= limit)) || continue
		ends 0 with_memlock $limit "${selftest[@]}"
		is_quiet
		ended pass mlock "${mlock_checks[@]}"
	done
	# A driver needs no memlock limit, and a forked child does without.
	ends 0 with_memlock 0 env LD_LIBRARY_PATH="$fakes:$LD_LIBRARY_PATH" PINALLOC_PLUGINS=cuda \
		"${selftest[@]}" pinned fork
	matches '^skip +mlock +mlock +pinned +the memlock limit of 0 B'
	ended pass cuda -/start {register,driver}/{pinned,fork}
fi

echo "== a sound driver, whatever the settings"
ends 0 with_fakes FAKE_CUDA_DEVICES=2 PINALLOC_MAX=1k PINALLOC_METHOD=driver \
	PINALLOC_ALLOCATOR=pinned=false "${selftest[@]}" "${cuda_checks[@]}"
is_quiet
ended pass cuda -/start "${cuda_checks[@]/#/register/}" "${cuda_checks[@]/#/driver/}"
lacks "No device"

echo "== what a driver may lawfully do"
ends 0 with_fakes FAKE_CUDA_{DONTFORK,SURVIVE_RESET,REUSE_HANDLES,WHOLE_PAGES}=1 \
	FAKE_CUDA_ATTRIBUTE_91=0 "${selftest[@]}" pinned register fork reset context
ended pass cuda -/start {register,driver}/{pinned,register,fork,reset,context}
ends 0 with_fakes FAKE_CUDA_{NO_REGISTRATION_IDS,ATTRIBUTE_100}=1 "${selftest[@]}" pinned register reset
ended pass cuda -/start {register,driver}/{pinned,register,reset}
ends 0 with_fakes FAKE_CUDA_ATTRIBUTE_99=0 "${selftest[@]}" hold register other-device
ended pass cuda -/start driver/hold
matches '^skip +cuda +driver +register +the plugin cannot register' 'only one device'
ends 0 with_fakes FAKE_CUDA_DEVICES=2 FAKE_CUDA_ATTRIBUTE_20_0=3 "${selftest[@]}" pinned other-device
matches '^pass +cuda +- +start .*device 1' 'no second device can be used'
ends 0 with_quirks QUIRK=synchronous "${selftest[@]}" hold green-context
ended pass cuda -/start {register,driver}/{hold,green-context}

echo "== a driver that is slow to start changes no result"
results()
{
	awk '$1 !~ /-time$|^init-malloc$/ { print $1, $2, ($1 ~ /^(pass|skip)$/ ? $3 " " $4 : "") }' \
		<<<"$output"
}

ends 0 with_quirks FAKE_CUDA_LOG=fresh "${selftest[@]}"
fresh=$(results)
ends 0 with_quirks FAKE_CUDA_LOG=shared QUIRKY_START_MS=200 "${selftest[@]}" --time 30
diff <(echo "$fresh") <(results) || fail "sharing processes has changed the results"
(($(grep -c ^cuInit shared) * 2 < $(grep -c ^cuInit fresh))) || fail "no process was shared"

echo "== a stranger's plugin"
stranger=PINALLOC_PLUGINS=$mocks/stranger.so
ends 0 env "$stranger" STRANGER=provides "${selftest[@]}"
ended pass card -/start {register,driver}/{blocks,register,segment,fork}
matches '^skip +card +driver +pinned +.*does not know this plugin' '^skip +card +driver +hold +.*does not know'
ends 0 env "$stranger" STRANGER=registers "${selftest[@]}"
ended pass card -/start mlock/{blocks,pinned,register,segment,fork}
ends 0 env "$stranger" STRANGER=nothing "${selftest[@]}"
ended pass card -/start
ends 0 with_fakes "PINALLOC_PLUGINS=cuda,$mocks/stranger.so" STRANGER=provides "${selftest[@]}" together
ended pass all -/together

echo "== text from a driver or a user"
name=$'a"b\\c\e[2J\n\xc2\x9bd\xff\x9b \xc3\xa9'
hostile=(QUIRKY_NAME="$name" PINALLOC_PLUGINS=$'cuda,./\e[2J"')
ends 1 with_quirks "${hostile[@]}" "${selftest[@]}" pinned
expect $'a"b\\c?[2J???d?? \xc3\xa9'
! LC_ALL=C grep -q $'[\e\x9b]' <<<"$output$errors" || fail "a control character came through"
ends 1 with_quirks "${hostile[@]}" "${selftest[@]}" --json pinned other-device alloc-mapping
printf '%s\n' "$output" >report.json
python3 - "$source/docs/command.md" <<-'PYTHON' || fail "the JSON is wrong"
	import json, sys
	report = json.load(open("report.json", encoding="utf-8"))
	assert report["plugins"][0]["device"].startswith('a"b\\c\x1b[2J\n\x9bd\ufffd\ufffd \xe9')
	results = [check["result"] for check in report["checks"]]
	assert [report[key] for key in ("passed", "failed", "skipped")] == [5, 1, 3]
	assert [results.count(result) for result in ("pass", "fail", "skip")] == [5, 1, 3]
	assert [(o["name"], o["answer"]) for o in report["observations"]] == [("alloc-mapping", "shared")]
	manual = open(sys.argv[1], encoding="utf-8").read().split("### JSON")[1]
	for part in report, report["plugins"][0], report["checks"][0], report["observations"][0]:
	    assert all(f"`{key}`" in manual for key in part), part
PYTHON

echo "== the manual has every name"
ends 0 "${selftest[@]}" --json
while read -r name; do
	grep -qF "\`$name\`" "$source/docs/command.md" || fail "the manual lacks $name"
done < <(sed -n 's/.*"name": "\(.*\)",/\1/p' <<<"$output")
