package health

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	etcdProbeEvery, replicaProbeEvery = time.Second, 2 * time.Second
	// Replicas may have to list a whole resource, so a slow yes is asked for less often.
	replicaProbeRest, replicaProbeEveryAtMost = 10, 10 * time.Second
	// Of all the resources that pass, one is probed in routineEvery. Of those that keep failing, probesAtOnce are at a time.
	routineEvery, probesAtOnce = time.Second, 4
)

// probeBudget bounds the probes of the replicas, however many resources there are and however many of them fail.
type probeBudget struct {
	routine *async.Pacer
	slots   chan struct{}
}

func newProbeBudget() probeBudget {
	return probeBudget{async.NewPacer(routineEvery), make(chan struct{}, probesAtOnce)}
}

// keepProbing probes each resource that q stands for at its own pace, and follows which those are.
func (m *Monitor) keepProbing(ctx context.Context, q observer.Question) {
	start := time.Now()
	passed := m.probeAll(ctx, q)
	if q.Tier == observer.Etcd {
		for async.Pause(ctx, etcdProbeEvery-time.Since(start)) {
			start = time.Now()
			m.probe(ctx, q, probeID{q.Tier, q.Resource, q.Resource})
		}
		return
	}

	var running sync.WaitGroup
	defer running.Wait()
	stops := map[string]context.CancelFunc{}
	for {
		resources := m.expand(ctx, q)
		for _, resource := range resources {
			if stops[resource] == nil {
				one, ok := q, passed[resource]
				one.Resource = resource
				ctx, stop := context.WithCancel(ctx)
				stops[resource] = stop
				running.Go(func() { m.keepProbingReplicas(ctx, one, probeID{q.Tier, q.Resource, resource}, ok) })
			}
		}
		for resource := range passed {
			if stops[resource] == nil {
				m.note(probeID{q.Tier, q.Resource, resource}, notes{})
			}
		}
		passed = nil
		for resource, stop := range stops {
			if !slices.Contains(resources, resource) {
				stop()
				delete(stops, resource)
			}
		}
		if !async.Pause(ctx, replicaProbeEvery) {
			return
		}
	}
}

// keepProbingReplicas lets a resource that has failed skip the routine queue, so that its alarm ends with the fault.
// The first retry waits for nothing, or those that keep failing would turn a passing fault of another into an alarm.
func (m *Monitor) keepProbingReplicas(ctx context.Context, q observer.Question, id probeID, passed bool) {
	defer m.note(id, notes{})
	var took time.Duration
	probe := func() bool {
		start := time.Now()
		passed := m.probe(ctx, q, id)
		if took = time.Since(start); !passed {
			async.Pause(ctx, replicaProbeEvery-took)
		}
		return passed
	}
	for ctx.Err() == nil {
		if passed {
			every := min(max(replicaProbeEvery, replicaProbeRest*took), replicaProbeEveryAtMost)
			if !async.Pause(ctx, every-took-routineEvery) || m.budget.routine.Wait(ctx) != nil {
				return
			}
			if passed = probe(); !passed {
				passed = probe()
			}
			continue
		}
		select {
		case m.budget.slots <- struct{}{}:
			passed = probe()
			<-m.budget.slots
		case <-ctx.Done():
		}
	}
}
