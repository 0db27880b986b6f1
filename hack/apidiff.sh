#!/usr/bin/env bash
# Fails if the exported API of the working tree is incompatible with that of a commit. `make apidiff` runs it.
set -euo pipefail
cd "$(dirname "$0")/.."

release=${1:?usage: hack/apidiff.sh COMMIT}
if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
	echo "This checkout lacks the commit $release. If it is shallow, run: git fetch --unshallow" >&2
	exit 1
fi
apidiff=$PWD/.tools/bin/apidiff module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# apidiff ignores internal packages by itself. These folders are no API either.
git archive "$release" | tar -x -C "$work"
rm -rf "$work"/{cmd,hack,test}
(cd "$work" && "$apidiff" -m -w released.api "$module")

# apidiff exits 0 whatever it finds.
changes=$("$apidiff" -m -incompatible "$work/released.api" "$module" 2> >(grep -v '^Ignoring internal package' >&2))
if [ -n "$changes" ]; then
	printf 'These changes break users of %s:\n%s\n' "$release" "$changes" >&2
	exit 1
fi
echo "The exported API is compatible with $release."
