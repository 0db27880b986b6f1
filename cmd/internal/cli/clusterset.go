package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/metrics"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/feed"
)

// clusterSet runs the clusters of serve, and swaps them as the settings change.
// Nothing here waits on a member, so a dead cluster delays no other.
type clusterSet struct {
	build   func(config.Settings, string, clusterOptions) (*cluster, error)
	metrics *metrics.Registry
	log     *zap.Logger
	// maxTimeout is the longest that a question can wait. No retired cluster is kept for longer.
	maxTimeout time.Duration
	history    *feed.HistoryBudget

	state   atomic.Pointer[httpapi.State]
	running sync.WaitGroup

	mu sync.Mutex
	// active are the clusters in force, and retired those that may still have questions waiting.
	active, retired []*servedCluster
}

// servedCluster is a cluster with the settings it was built from, and the means to stop it.
type servedCluster struct {
	*cluster
	name   string
	config config.Cluster
	// stopMonitor and stop are nil until it runs; ctx ends with stop.
	stopMonitor, stop context.CancelFunc
	ctx               context.Context
}

// prepare returns the clusters that the settings call for: those in force where nothing
// about them has changed, and otherwise new ones. It changes nothing.
func (cs *clusterSet) prepare(s config.Settings) ([]*servedCluster, error) {
	cs.mu.Lock()
	active := cs.active
	cs.mu.Unlock()
	var next []*servedCluster
	var errs []error
	for _, name := range s.ClusterNames() {
		if c := findByName(active, name); c != nil && reflect.DeepEqual(c.config, s.Clusters[name]) {
			next = append(next, c)
			continue
		}
		built, err := cs.build(s, name, clusterOptions{log: cs.log, history: cs.history})
		if err != nil && name != config.DefaultCluster {
			err = fmt.Errorf("cluster %s: %w", name, err)
		}
		next = append(next, &servedCluster{cluster: built, name: name, config: s.Clusters[name]})
		errs = append(errs, err)
	}
	return next, errors.Join(errs...)
}

func findByName(clusters []*servedCluster, name string) *servedCluster {
	if i := slices.IndexFunc(clusters, func(c *servedCluster) bool { return c.name == name }); i >= 0 {
		return clusters[i]
	}
	return nil
}

// install puts prepared clusters in force.
func (cs *clusterSet) install(s config.Settings, next []*servedCluster) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	state := &httpapi.State{Clusters: map[string]httpapi.Cluster{}, Quorum: s.Quorum, Timeout: s.Timeout}
	for _, c := range next {
		c.monitor.Apply(healthSettings(s))
		if c.stop == nil {
			if old := findByName(cs.active, c.name); old != nil {
				c.observer.Findings().Inherit(old.observer.Findings())
			}
			cs.start(c)
		}
		state.Clusters[c.name] = httpapi.Cluster{Observer: c.observer, Monitor: c.monitor}
	}
	cs.state.Store(state)

	cs.retired = slices.DeleteFunc(cs.retired, func(c *servedCluster) bool { return c.ctx.Err() != nil })
	for _, c := range cs.active {
		if slices.Contains(next, c) {
			continue
		}
		cs.retire(c, cs.metrics.Gate(c.name))
		if findByName(next, c.name) == nil {
			cs.metrics.RemoveCluster(c.name)
			cs.log.Info("cluster removed", zap.String("cluster", c.name))
		}
	}
	cs.active = next
}

func (cs *clusterSet) start(c *servedCluster) {
	c.ctx, c.stop = context.WithCancel(context.Background())
	monitorCtx, stopMonitor := context.WithCancel(c.ctx)
	c.stopMonitor = stopMonitor
	// The tiers outlive the monitor, whose canary needs them to remove its write.
	tiersCtx, stopTiers := context.WithCancel(context.Background())
	cs.running.Go(func() { c.runTiers(tiersCtx) })
	cs.running.Go(func() {
		defer stopTiers()
		c.monitor.Run(monitorCtx)
		<-c.ctx.Done()
	})
	cs.metrics.SetCluster(c.name, c.monitor)
	cs.log.Info("cluster started", zap.String("cluster", c.name))
}

// retire stops a cluster once the questions that were put to it have their answers.
func (cs *clusterSet) retire(c *servedCluster, gate *metrics.Gate) {
	c.stopMonitor()
	cs.retired = append(cs.retired, c)
	cs.running.Go(func() {
		defer c.stop()
		ctx, cancel := context.WithTimeout(c.ctx, cs.maxTimeout)
		defer cancel()
		_ = wait.PollUntilContextCancel(ctx, 250*time.Millisecond, false, func(context.Context) (bool, error) { return gate.Idle(), nil })
	})
}

func (cs *clusterSet) tried() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return !slices.ContainsFunc(cs.active, func(c *servedCluster) bool {
		return slices.ContainsFunc(c.tiers, func(t observer.Tier) bool { return !t.Tried() })
	})
}

// close stops every cluster. It does not wait for a credential plugin that hangs.
func (cs *clusterSet) close() {
	cs.mu.Lock()
	for _, c := range slices.Concat(cs.active, cs.retired) {
		c.stop()
	}
	cs.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if _, ok := await(ctx, 0, func() bool { cs.running.Wait(); return true }); !ok {
		cs.log.Warn("some connections to servers did not close in time")
	}
}

const closeTimeout = 5 * time.Second
