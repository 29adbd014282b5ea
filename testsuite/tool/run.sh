#!/usr/bin/env bash
# run.sh - `pinalloc run` pins the program's heap and is otherwise invisible.
# shellcheck disable=SC2016 source=lib.sh # The programs expand their own variables.
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"
can_preload || exit 77
need_memlock
libraries=$(realpath "$build/.libs")

prints()
{
	[[ $output == "$1" ]] || fail "the output is not \"$1\""
}

echo "== the options take effect"
ends 0 "$plain" 100 200000
prints $'100 pageable\n200000 pageable'
ends 0 "$pinalloc" run -- "$plain" 100 200000
prints $'100 locked\n200000 locked'
is_quiet
ends 0 "$pinalloc" run --min-size '64 KiB' "$plain" 100 200000
prints $'100 pageable\n200000 locked'
ends 0 "$pinalloc" run --max=1M "$plain" 100 2000000
prints $'100 locked\n2000000 pageable'
ends 0 "$pinalloc" run --max 1M --strict "$plain" 100 2000000
prints $'100 locked\n2000000 refused'
ends 0 "$pinalloc" run --stats "$plain" 100
output=$errors expect "pinalloc: " peak

echo "== a relative trace stays where it was asked for"
mkdir elsewhere 100% 100%pinned
ends 0 env -C 100% "$pinalloc" run --trace 'trace-%p.json' \
	sh -c 'echo $$; cd ../elsewhere; exec "$0" 100' "$plain"
[[ -s 100%/trace-${output%%$'\n'*}.json && -z $(ls elsewhere) ]] || fail "the trace is misplaced"
ends 0 env -C 100%pinned "$pinalloc" run --trace trace.json "$plain" 100
[[ -s 100%pinned/trace.json ]] || fail "the folder's name was taken for a pattern"

echo "== LD_PRELOAD"
ends 0 "$pinalloc" run printenv LD_PRELOAD
prints "$libraries/libpinalloc-preload.so"
ends 0 env LD_PRELOAD='libm.so.6 libdl.so.2' "$pinalloc" run printenv LD_PRELOAD
prints "$libraries/libpinalloc-preload.so:libm.so.6 libdl.so.2"
ends 0 "$pinalloc" run --omp sh -c 'echo "$LD_PRELOAD"; "$0" 100' "$plain"
prints "$libraries/libpinalloc-omp.so"$'\n100 pageable'
is_quiet
ends 0 "$pinalloc" run --omp --on-use --min-size 2M printenv LD_PRELOAD
prints "$libraries/libpinalloc-on-use.so:$libraries/libpinalloc-omp.so"
ends 0 "$pinalloc" run "$pinalloc" run "$plain" 100
prints '100 locked'

echo "== arguments, input, status and signals"
ends 0 "$pinalloc" run printf '[%s]' 'a b' '' --stats -- '$HOME;*' $'\n'
prints $'[a b][][--stats][--][$HOME;*][\n]'
is_quiet
ends 0 "$pinalloc" run cat <<<"some input"
prints "some input"
ends 42 "$pinalloc" run sh -c 'exit 42'
ends $((128 + $(kill -l TERM))) "$pinalloc" run sh -c 'kill -TERM $$'
mkfifo ready
"$pinalloc" run sh -c 'trap "exit 9" USR1; echo >ready; while :; do sleep 0.05; done' &
read -r <ready
kill -USR1 $!
wait $! && fail "the signal did not arrive"
(($? == 9)) || fail "the program's handler did not run"

ends 127 "$pinalloc" run no-such-program
complains no-such-program "No such file"
touch not-executable
ends 126 "$pinalloc" run ./not-executable
complains not-executable "Permission denied"
printf '#!%s\n' "$work/endless" >endless
chmod +x endless
ends 126 "$pinalloc" run ./endless
complains endless "Too many levels"

echo "== programs out of reach"
cp "$plain" privileged
if chmod u+s privileged 2>/dev/null; then
	ends 0 "$pinalloc" run ./privileged 100
	complains privileged setuid
	chmod u-s,g+xs privileged
	[[ ! -g privileged ]] || { ends 0 "$pinalloc" run ./privileged 100 && complains setgid; }
fi
if "${cc[@]}" -static -o elsewhere/static "$source/testsuite/tool/plain.c"; then
	ends 0 env PATH="/no/such/folder:$work/elsewhere" "$pinalloc" run static 100
	prints '100 pageable'
	complains "$work/elsewhere/static" "statically linked"
	printf '#! %s 100\n' "$work/elsewhere/static" >script
	chmod +x script
	ends 0 "$pinalloc" run ./script
	complains "$work/elsewhere/static" "statically linked"
else
	echo "skipped in part: there is no static C library"
fi
ends 0 env LD_PRELOAD="$mocks/pretend.so" "$pinalloc" run "$plain"
complains "$plain has file capabilities"

# run_script LINE - a script that begins so must run.  If the kernel refuses it, execvp calls sh.
run_script()
{
	printf '%s\necho fine\n' "$1" >script
	chmod +x script
	ends 0 "$pinalloc" run ./script
	prints fine
}

# A program that cannot be read gets the benefit of the doubt.  Root must give up reading everything.
install -m 111 "$plain" unreadable
drop=()
((EUID != 0)) || drop=(setpriv --bounding-set '-dac_override,-dac_read_search')
if ! "${drop[@]}" true || "${drop[@]}" cat unreadable >/dev/null 2>&1; then
	echo "skipped in part: no file is unreadable to this user"
else
	ends 0 "${drop[@]}" "$pinalloc" run ./unreadable 100
	prints '100 locked'
	is_quiet
fi

cp "$plain" foreign
printf '\0\0' | dd of=foreign bs=1 seek=18 conv=notrunc status=none # e_machine
run_script "#!$work/foreign"
complains "$work/foreign is built for another architecture"
run_script '#!/bin/sh'
is_quiet
run_script '# neither ELF nor a script to the kernel'
is_quiet
loader=$(ldd "$plain" | awk '$1 ~ "^/.*/ld" { print $1 }')
ends 0 "$pinalloc" run "$loader" "$plain" 100
prints '100 locked'
is_quiet

echo "== the libraries are those beside the libpinalloc.so in use"
for folder in moved 'with space'; do
	mkdir "$folder"
	cp -P "$libraries"/libpinalloc.so* "$libraries"/libpinalloc-preload.so* "$folder"
	ends 0 env LD_LIBRARY_PATH="$folder" "$pinalloc" run \
		sh -c 'cd /; "$0" 100; cat /proc/self/maps' "$plain"
	expect '100 locked' "$work/$folder/libpinalloc-preload.so"
	is_quiet
done
ends 125 env LD_LIBRARY_PATH=moved "$pinalloc" run --omp true
complains "$work/moved/libpinalloc-omp.so"
