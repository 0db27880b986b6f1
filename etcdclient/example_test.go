package etcdclient_test

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/etcdclient"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/observer"
)

// Wait for a client's own writes, and then read from any member. The sandbox stands in for your cluster.
func ExampleRecorder() {
	cluster, err := sandbox.Start(context.Background(), sandbox.Options{})
	if err != nil {
		panic(err)
	}
	defer cluster.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	cfg := clientv3.Config{Endpoints: cluster.Endpoints()}
	client, err := clientv3.New(cfg)
	if err != nil {
		panic(err)
	}
	defer client.Close()
	tier, err := etcdclient.NewTier(cfg)
	if err != nil {
		panic(err)
	}
	go tier.Run(ctx)
	gate, err := observer.New(observer.Config{Tiers: []observer.Tier{tier}})
	if err != nil {
		panic(err)
	}

	kv := etcdclient.NewRecorder(client, gate, observer.Question{Timeout: time.Minute})
	if _, err := kv.Put(ctx, "/app/flag", "on"); err != nil {
		panic(err)
	}
	if err := kv.Wait(ctx); err != nil {
		panic(err)
	}
	read, err := kv.Get(ctx, "/app/flag", clientv3.WithSerializable())
	if err != nil {
		panic(err)
	}
	fmt.Println(string(read.Kvs[0].Value))
	// Output: on
}
