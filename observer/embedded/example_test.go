package embedded_test

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"

	"github.com/rvobserver/rvobserver/observer/embedded"
)

func ExampleNewClusterObserver() {
	// In a server, these are the stores of one resource, each over its own etcd member.
	members := []rest.Watcher{shows(watch.Added, "42"), shows(watch.Added, "42"), shows(watch.Added, "43")}

	for _, threshold := range []int{2, 3} {
		gate := embedded.NewClusterObserver(storage.APIObjectVersioner{}, members, threshold)
		fmt.Println(gate.ObserveResourceVersion("42", time.Minute))
	}
	// Output:
	// <nil>
	// 2 of 3 members observed version 42, and 3 must:
	// member 2: mismatch: it reached 43 with no write to this resource at that version
}
