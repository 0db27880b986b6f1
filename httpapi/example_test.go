package httpapi_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/observer"
)

// The tier and the monitor are made up. rvobserver serve is this, with real ones.
func ExampleServer() {
	gate, err := observer.New(observer.Config{Tiers: []observer.Tier{newFakeTier()}})
	if err != nil {
		panic(err)
	}
	state := &httpapi.State{Clusters: map[string]httpapi.Cluster{httpapi.DefaultCluster: {Observer: gate, Monitor: new(fakeMonitor)}}}
	server, err := httpapi.New(httpapi.Config{Listen: "127.0.0.1:0", State: func() *httpapi.State { return state }})
	if err != nil {
		panic(err)
	}
	listener, err := server.Listen()
	if err != nil {
		panic(err)
	}
	ctx, shutDown := context.WithCancel(context.Background())
	go func() {
		defer shutDown()
		if response, err := http.Get(server.URL(listener) + "/v1/observe?resourceVersion=42"); err == nil {
			fmt.Println(response.Status, response.Body.Close())
		}
	}()
	fmt.Println(server.Serve(ctx, listener))
	// Output:
	// 200 OK <nil>
	// <nil>
}
