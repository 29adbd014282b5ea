#!/usr/bin/env bash
# usage.sh - help, the version, and one line with status 2 for every kind of bad command line.
# shellcheck source=lib.sh
source "${abs_top_srcdir:?}/testsuite/tool/lib.sh"

version=$(sed -n 's/^#define PACKAGE_VERSION "\(.*\)"/\1/p' "$build/config.h")
ends 0 "$pinalloc" --version
[[ $output == "pinalloc $version" ]] || fail "the version is not $version"

ends 0 "$pinalloc" --help
matches '^  info ' '^  run ' '^  bench ' '^  selftest '

# The help and the manual name the same options.
options=
for command in info run bench selftest; do
	ends 0 "$pinalloc" "$command" --help
	is_quiet
	expect "Usage: pinalloc $command"
	options+=$(grep -oE '^  --[a-z-]+' <<<"$output")$'\n'
done
diff <(grep -oE -- '--[a-z-]+' <<<"$options --help --version" | sort) \
	<(sed -n '/^## Synopsis/,/^## Description/p' "$source/docs/command.md" |
		grep -oE -- '--[a-z][a-z-]*' | sort) || fail "the help and the manual differ"

refuses()
{
	ends 2 "$pinalloc" "${@:2}"
	complains "$1"
	[[ -z $output ]] || fail "stdout is not empty"
}

refuses "command is missing"
refuses "unknown command 'nonsense'" nonsense
refuses "unknown option '--nonsense'" --nonsense
refuses "'two?lines'" $'two\nlines'
refuses "'--nonsense'" info --nonsense
refuses "'--json=1'" info --json=1
refuses "'extra'" info extra
refuses "program to run is missing" run
refuses "program to run is missing" run --stats --
refuses "'-x'" run -x true
refuses "--max needs a value" run --max
refuses "--max needs a size" run --max lots true
refuses "--max needs a size" run --max -1 true
refuses "--min-size needs a size" run --min-size 99999999999999999999999 true
refuses "--trace needs a file" run --trace '' true
refuses "--omp" run --omp --min-size 1k true
refuses "unknown workload 'nonsense'" bench nonsense
refuses "before the workloads" bench pair --rounds 1
refuses "--device needs a number" bench --device -1
refuses "--size" bench --size 0
refuses "named 'nonsense'" selftest nonsense
refuses "before the names" selftest hold --json
refuses "--time needs seconds" selftest --time 0
for rounds in 0 100 1x ''; do
	refuses "--rounds needs a number" bench --rounds "$rounds"
done
for time in 0 -1 nan inf 1s ''; do
	refuses "--time needs seconds" bench --time "$time"
done

to_full_disk()
{
	"$@" >/dev/full
}

if [[ -w /dev/full ]]; then
	ends 1 to_full_disk "$pinalloc" info
	complains "cannot write"
fi
