// Package pipeline waits, in one call, until a change to a Kubernetes cluster is in effect on every kube-apiserver replica.
// It asks the replicas itself, and needs no service.
package pipeline

import (
	"cmp"
	"context"
	"net/url"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
)

// DefaultTimeout applies to a Gate whose Timeout is zero.
const DefaultTimeout = time.Minute

// Gate says how to reach a cluster. Each call makes connections of its own, and closes them before it returns.
//
// The methods take YAML or JSON with any number of objects, and Applied and Deleted also whatever else
// `rvobserver check latest -f` reads. Their error is that of the report, and is nil only for a yes.
type Gate struct {
	REST *rest.Config
	// Replicas are their URLs. Without any, they are discovered. MinReplicas is how many there are at least.
	Replicas    []string
	MinReplicas int
	// Namespace is that of the namespaced objects that have none.
	Namespace string
	// Quorum is all, unless it is set.
	Quorum  observer.Quorum
	Timeout time.Duration
}

// Applied waits until each object exists and stands on the replicas as it does in etcd, and they serve each CRD and APIService.
// An admission policy may still not be in effect: wait for that with Rejects or Admits.
func (g Gate) Applied(ctx context.Context, manifest []byte) (observer.Report, error) {
	return g.objects(ctx, manifest, observer.ExpectPresent)
}

// Deleted waits until each object is absent, and the replicas no longer serve any CRD or APIService among them.
func (g Gate) Deleted(ctx context.Context, manifest []byte) (observer.Report, error) {
	return g.objects(ctx, manifest, observer.ExpectDelete)
}

// Admits waits until the replicas accept a dry run of each object, with strict field validation. One that exists is tried as an update.
func (g Gate) Admits(ctx context.Context, samples []byte) (observer.Report, error) {
	items, err := input.Samples([]input.File{{Data: samples}}, tier.ExpectAdmitted, g.Namespace, "")
	return g.ask(ctx, input.Request{Items: items}, err)
}

// Rejects waits until a policy or webhook denies a dry run of each object. If because is
// not empty, it waits for any refusal that holds that text instead, a schema's included.
func (g Gate) Rejects(ctx context.Context, samples []byte, because string) (observer.Report, error) {
	items, err := input.Samples([]input.File{{Data: samples}}, tier.ExpectRejected, g.Namespace, because)
	return g.ask(ctx, input.Request{Items: items}, err)
}

func (g Gate) objects(ctx context.Context, manifest []byte, expect observer.Expect) (observer.Report, error) {
	fields := url.Values{"resourceVersion": {"latest"}, "expect": {string(expect)}}
	if g.Namespace != "" {
		fields.Set("namespace", g.Namespace)
	}
	request, err := input.FromManifests([]input.File{{Data: manifest}}, fields)
	return g.ask(ctx, request, err)
}

func (g Gate) ask(ctx context.Context, request input.Request, inputErr error) (observer.Report, error) {
	report := g.answer(ctx, request, inputErr)
	return report, report.Err()
}

func (g Gate) answer(ctx context.Context, request input.Request, inputErr error) observer.Report {
	if inputErr != nil {
		return observer.Refusal(inputErr)
	}
	replicas, err := apiserver.New(apiserver.Config{REST: g.REST, Replicas: g.Replicas, MinReplicas: g.MinReplicas, Direct: true})
	if err != nil {
		return observer.Refusal(tier.Invalidf("gate", "%s", err))
	}
	o, err := observer.New(observer.Config{Tiers: []observer.Tier{replicas}, MinMembers: map[observer.TierName]int{observer.APIServer: g.MinReplicas}})
	if err != nil {
		return observer.Refusal(err)
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { replicas.Run(ctx) })
	request.Quorum.APIServer, request.Timeout = g.Quorum, cmp.Or(g.Timeout, DefaultTimeout)
	return request.Ask(ctx, o)
}
