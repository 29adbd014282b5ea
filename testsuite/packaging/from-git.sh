#!/usr/bin/env bash
# from-git.sh - a clone of the last commit by its URL, built in tree, installs a movable tree.
source "${abs_top_srcdir:?}/testsuite/packaging/installed.sh"
need git autoreconf
[[ -e $source/.git ]] || skip "the source is not a git checkout"

run git clone --quiet --depth=1 "file://$source" source
cd source
run autoreconf --install
install_from .
run git status --porcelain
[[ -z $output ]] || fail "git does not ignore what the build made"
check_moved_tree lib
