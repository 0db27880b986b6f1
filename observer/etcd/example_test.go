package etcd_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/etcd"
	"github.com/rvobserver/rvobserver/versioner"
)

// Gate a write on every member, and compare their keys. The sandbox stands in for your cluster and your own client.
func Example() {
	cluster, err := sandbox.Start(context.Background(), sandbox.Options{})
	if err != nil {
		panic(err)
	}
	defer cluster.Close()

	tier, err := etcd.New(etcd.Config{Endpoints: cluster.Endpoints()[:1]})
	if err != nil {
		panic(err)
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	running.Go(func() { tier.Run(ctx) })

	gate, err := observer.New(observer.Config{Tiers: []observer.Tier{tier}})
	if err != nil {
		panic(err)
	}
	revision, err := cluster.Put(ctx, "/app/flag", "on")
	if err != nil {
		panic(err)
	}
	report := gate.Observe(ctx, observer.Question{
		Claim:   observer.Claim{Version: versioner.Version(revision), Key: "/app/flag"},
		Timeout: time.Minute,
	})
	fmt.Println(report.OK, report.Message)

	diff := gate.Diff(ctx, observer.DiffOptions{Prefix: "/app/", Rate: observer.DefaultDiffRate, Limit: 100})
	fmt.Println(diff.Verdict, len(diff.Differences))
	// Output:
	// true version 2 on 3 of 3 etcd members
	// equal 0
}
