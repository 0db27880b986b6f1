package feed_test

import (
	"fmt"

	"github.com/rvobserver/rvobserver/observer/etcd"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// Two tiers keep at most 64 MiB of recent writes between them.
func ExampleNewHistoryBudget() {
	history := feed.NewHistoryBudget(64 << 20)
	for _, endpoint := range []string{"etcd.east.example:2379", "etcd.west.example:2379"} {
		tier, err := etcd.New(etcd.Config{Endpoints: []string{endpoint}, History: history})
		if err != nil {
			panic(err)
		}
		fmt.Println(tier.Name()) // It contacts nobody until it is Run.
	}
	// Output:
	// etcd
	// etcd
}
