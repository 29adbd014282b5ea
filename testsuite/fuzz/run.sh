#!/usr/bin/env bash
# run.sh FUZZER TARGET SECONDS - fuzz one target.  Its corpus and findings stay beside the fuzzer.
set -euo pipefail

fuzzer=$1 target=$2 seconds=$3
source=$(dirname "$0")/../..
folder=$(dirname "$fuzzer")/$target

count=0
mkdir -p "$folder/corpus"
sed -n "s/^$target\t//p" "$source/testsuite/fuzz/seeds.txt" | while IFS= read -r seed; do
	count=$((count + 1))
	printf %s "$seed" >"$folder/corpus/seed-$count"
done
# The words that the parsers know.
grep -ohE '"[a-z_]+"' "$source"/src/{base/{settings,text},api/traits,omp/environment}.c |
	sort -u >"$folder/words"

if ! PIN_FUZZ_TARGET=$target "$fuzzer" -max_total_time="$seconds" -max_len=5000 -timeout=60 \
	-dict="$folder/words" -artifact_prefix="$folder/" "$folder/corpus" 2>"$folder/log"; then
	tail -n 60 "$folder/log"
	exit 1
fi
echo "$target: $(grep DONE "$folder/log")"
