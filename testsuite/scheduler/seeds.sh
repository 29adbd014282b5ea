#!/usr/bin/env bash
# seeds.sh - a seed replays exactly, and SCHEDULER_SECONDS of seeds from SCHEDULER_SEED on all pass.
set -euo pipefail
scheduler=${abs_top_builddir:?}/testsuite/scheduler/scheduler

if [[ ! -x $scheduler ]]; then
	echo "skipped: the scheduler needs glibc, -fsanitize=thread, and no sanitizer in CFLAGS"
	exit 77
fi

outcomes()
{
	for seed in {1..10}; do
		"$scheduler" "$seed" | grep '^passed'
	done
}

first=$(outcomes)
again=$(export OTHER_ENVIRONMENT=$first; outcomes)
diff <(echo "$first") <(echo "$again")
(($(sort -u <<<"$first" | wc -l) == 10))

"$scheduler" "${SCHEDULER_SEED:-1}" "${SCHEDULER_SECONDS:-4}"
