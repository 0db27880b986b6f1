#!/bin/sh
# gotestsum runs this after the tests. With SANDBOX_NO_SKIP=1 it fails the run for a skip of any kind.
if [ "${SANDBOX_NO_SKIP:-}" = 1 ] && [ "$TESTS_SKIPPED" != 0 ]; then
	echo "SANDBOX_NO_SKIP=1 allows no skip, and there were $TESTS_SKIPPED." >&2
	exit 1
fi
