#!/usr/bin/env bash
# analyse.sh [FILE...] - run clang's thread-safety analysis on those files, or on all that are built
# into a library or a plugin.  It starts in a build folder, and CLANG names the compiler.
set -euo pipefail
source=$(cd "$(dirname "$0")/../.." && pwd)
flags=(-std=gnu11 -DPIN_DEBUG=1 -include config.h -I"$source"/{include,src,plugins} -DPIN_PLUGIN_DIR='""')

hash "${CLANG:?}"

# An older one would pass anything.
if ! "$CLANG" "${flags[@]}" -E -include base/guarded.h - <<<'PIN_LOCKABLE' | grep capability >/dev/null; then
	echo "$CLANG does not see the annotations: that takes clang 23 or later" >&2
	exit 2
fi

(($#)) || set -- "$source"/src/*/*.c "$source"/plugins/*/*.c
"$CLANG" "${flags[@]}" -fsyntax-only -Werror -Wthread-safety{,-beta,-pointer} "$@"
