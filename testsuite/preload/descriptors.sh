#!/usr/bin/env bash
# descriptors.sh - warnings, the summary and the trace harm no script, and say who speaks.
# shellcheck source=../tool/lib.sh disable=SC2016 # The scripts expand their own variables.
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
can_preload || exit 77
need_memlock
need flock
mib=1048576
run=("$pinalloc" run)

echo "== no descriptor is kept"
ends 0 bash -c 'ls /proc/$$/fd; :'
before=$output
ends 0 "${run[@]}" --stats --trace trace -- bash -c 'ls /proc/$$/fd; :'
[[ $output == "$before" ]] || fail "the program has other descriptors"
ends 0 "${run[@]}" --stats --trace trace -- bash -c \
	'exec 100>data; flock 100; echo kept >&100; ! flock -n data true'
[[ $(<data) == kept ]] || fail "descriptor 100 lost its data"
mkfifo gate
output=$(timeout 20 "${run[@]}" --stats -- bash -c '(read -r <gate; :) >/dev/null 2>&1 &' 2>&1 | timeout 20 cat) ||
	fail "a daemon keeps the pipe open"
echo >gate

echo "== a broken pipe does not kill"
exec {broken}> >(:)
wait $!
"${run[@]}" --stats --max 0 -- "$plain" $mib 2>&"$broken" || fail "that ended with status $?"

echo "== the summary"
output=$("${run[@]}" --stats -- cat /dev/null 2>&1)
expect "summary of cat" # which closes stderr in an exit handler
ends 0 "${run[@]}" --stats -- bash -c \
	'"$0" 100; (:); "$0" 2000000; PINALLOC_MAX=0 "$0" 100; x=$(echo); :' "$plain"
[[ $(grep -o 'summary of [a-z]*' <<<"$errors" | xargs) == "summary of plain summary of plain summary of bash" ]] ||
	fail "other processes than the program and two of its children have printed one"
output=$("${run[@]}" --stats -- sh -c 'true; true' 2>&1)
expect "summary of sh" # which may end by _exit
ends 0 "${run[@]}" -- env -u PINALLOC_MAIN_PID PINALLOC_STATS=1 bash -c '"$0" 100; "$0" 100; :' "$plain"
[[ $(grep -o 'summary of [a-z]*' <<<"$errors" | xargs) == "summary of bash" ]] ||
	fail "with LD_PRELOAD alone, small children have printed one"

echo "== the trace"
ends 0 prlimit --fsize=2000 "${run[@]}" --trace small -- "$subject" threads 2
complains "the trace ends here"
[[ $(tail -n 1 small) == ']}' ]] || fail "the trace is not whole"
ends 0 timeout 20 "${run[@]}" --trace gate -- true
complains "not a regular file"
echo precious >log
ends 0 "${run[@]}" --trace log -- true
complains "something other than a trace"
[[ $(<log) == precious ]] || fail "the log was overwritten"
# shellcheck disable=SC2094 # That is the point.
"${run[@]}" --trace own -- echo output >own 2>/dev/null
[[ $(<own) == output ]] || fail "the program's output was overwritten"
parent=$("${run[@]}" --trace family -- bash -c \
	'echo $$; (while kill -0 $$ 2>/dev/null; do sleep 0.05; done; exec "$0" 100 >/dev/null) &' "$plain")
grep -q "\"pid\":$parent," family || fail "a child that outlived it overwrote its parent's trace"

echo "== ranks"
for launcher in SLURM_PROCID=7 'SLURM_PROCID=1 OMPI_COMM_WORLD_RANK=7' PMI_RANK=7 \
	'SLURM_PROCID=1 LOCAL_RANK=3 RANK=7'; do
	read -ra variables <<<"$launcher"
	ends 0 env "${variables[@]}" "${run[@]}" --stats --max 0 --trace 'rank-%r' -- "$plain" $mib
	output=$errors expect "pinalloc: rank 7: cannot pin" "pinalloc: rank 7: summary of plain"
	rm rank-7
done
ends 0 env RANK=captain SLURM_PROCID=../x "${run[@]}" --stats --trace 'rank-%r' -- true
output=$errors expect "pinalloc: summary of true"
rm rank-0

echo "== info"
ends 0 env PINALLOC_ALLOCATOR=pool_size=1,fallback=abort_fb "$pinalloc" info
expect pool_size
