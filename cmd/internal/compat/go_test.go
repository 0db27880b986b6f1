package compat

import (
	"context"
	"net/url"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	restclient "k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/client"
	"github.com/rvobserver/rvobserver/etcdclient"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
	"github.com/rvobserver/rvobserver/observer/embedded"
	"github.com/rvobserver/rvobserver/observer/etcd"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/pipeline"
)

// The functions here use the Go names as the released manual shows them. They are compiled, and never run.

func _(ctx context.Context, access *restclient.Config) []error {
	history := feed.NewHistoryBudget(1 << 20)
	members, err1 := etcd.New(etcd.Config{Endpoints: []string{"127.0.0.1:2379"}, Direct: true, History: history})
	replicas, err2 := apiserver.New(apiserver.Config{REST: access, Direct: true, History: history})
	go members.Run(ctx)
	go replicas.Run(ctx)
	gate, err3 := observer.New(observer.Config{Tiers: []observer.Tier{members, replicas}})

	report := gate.Observe(ctx, observer.Question{Claim: observer.Claim{Version: 42, Key: "/app/config"}, Timeout: time.Second, Served: true})
	_ = append(report.Warnings, report.Tiers[0].Members[0].Reason)

	diff := gate.Diff(ctx, observer.DiffOptions{Prefix: "/app/", Rate: observer.DefaultDiffRate, Limit: 100})
	_ = string(diff.Differences[0].Kind) + string(diff.Differences[0].Key)
	return []error{
		err1, err2, err3, report.Err(), diff.Err(),
		observer.ErrTimeout, observer.ErrDiverged, observer.ErrMismatch, observer.ErrExpired, observer.ErrInvalid, observer.ErrUnavailable,
	}
}

func _(ctx context.Context, access *restclient.Config) []error {
	gate, err1 := client.New(client.Config{Server: "https://rvobserver.example", TokenFile: "token", CAFile: "ca.crt"})
	_, err2 := gate.Observe(ctx, observer.Question{})
	_, err3 := gate.ObserveFields(ctx, url.Values{})
	_, err4 := gate.ObserveInput(ctx, []byte("42"), url.Values{})
	status, err5 := (*client.Client).Status(gate, ctx)
	_ = status.Healthy

	writes := client.NewRecorder(gate, observer.Question{})
	_ = restclient.CopyConfig(writes.Wrap(access))
	(*client.Recorder).Reset(writes)
	return []error{
		err1, err2, err3, err4, err5, writes.Wait(ctx),
		client.ErrUnauthorized, client.ErrForbidden, client.ErrTooLarge, client.ErrTooManyRequests,
	}
}

func _(ctx context.Context, cfg clientv3.Config, c *clientv3.Client, gate *observer.Observer) []error {
	tier, err1 := etcdclient.NewTier(cfg)
	go tier.Run(ctx)
	_ = []observer.Tier{tier}
	settings, err2 := etcdclient.TierConfig(cfg)
	settings.WatchPrefix = "/app/"
	_, err3 := etcd.New(settings)

	kv := etcdclient.NewRecorder(c, gate, observer.Question{})
	_ = clientv3.KV(kv)
	kv.Reset()
	return []error{err1, err2, err3, kv.Wait(ctx)}
}

func _(ctx context.Context, access *restclient.Config, manifest []byte) (observer.Report, error) {
	gate := pipeline.Gate{REST: access, Namespace: "shop"}
	_ = []func(context.Context, []byte) (observer.Report, error){gate.Applied, gate.Deleted, gate.Admits}
	return gate.Rejects(ctx, manifest, "needs an owner")
}

func _(watchers []rest.Watcher) error {
	return embedded.NewClusterObserver(storage.APIObjectVersioner{}, watchers, 1).ObserveResourceVersion("42", 5*time.Second)
}
