package proof

import (
	"slices"

	"github.com/rvobserver/rvobserver/versioner"
)

// ByStore groups caches by the etcd that they are stored in, and keeps their order. A kubeconfig does not show
// --etcd-servers-overrides, but a store's revision is at least that of each of its caches. So the cache that is
// least far shares its store with all that have not passed its consistent read, which latest makes.
// A cache that is ahead of etcd comes out as a store of its own.
func ByStore[C comparable](
	caches []C, reached func(C) versioner.Version, latest func(C) (versioner.Version, error),
) (stores [][]C, _ error) {
	for len(caches) > 0 {
		lowest := slices.MinFunc(caches, func(a, b C) int { return reached(a).Compare(reached(b)) })
		revision, err := latest(lowest)
		if err != nil {
			return nil, err
		}
		var same, others []C
		for _, c := range caches {
			if c == lowest || reached(c) <= revision {
				same = append(same, c)
			} else {
				others = append(others, c)
			}
		}
		stores, caches = append(stores, same), others
	}
	return stores, nil
}
