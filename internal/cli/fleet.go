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

	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/config"
	"github.com/rvobserver/rvobserver/metrics"
)

// fleet runs the clusters of serve, and swaps them as the settings change.
// Nothing here waits on a member, so a dead cluster delays no other.
type fleet struct {
	build   func(config.Settings, string, purpose) (*cluster, error)
	metrics *metrics.Registry
	log     *zap.Logger
	// linger is the longest that a question can wait.
	linger time.Duration

	state   atomic.Pointer[httpapi.State]
	running sync.WaitGroup

	mu sync.Mutex
	// tenants are the clusters in force, and retired those that may still have questions waiting.
	tenants, retired []*tenant
}

// tenant is a cluster of the fleet.
type tenant struct {
	*cluster
	name   string
	config config.Cluster
	// stopMonitor and stop are nil until it runs; life ends with stop.
	stopMonitor, stop context.CancelFunc
	life              context.Context
}

// prepare returns the clusters that the settings call for: those in force where nothing
// about them has changed, and otherwise new ones. It changes nothing.
func (f *fleet) prepare(s config.Settings) ([]*tenant, error) {
	f.mu.Lock()
	inForce := f.tenants
	f.mu.Unlock()
	var next []*tenant
	var errs []error
	for _, name := range s.ClusterNames() {
		if t := named(inForce, name); t != nil && reflect.DeepEqual(t.config, s.Clusters[name]) {
			next = append(next, t)
			continue
		}
		c, err := f.build(s, name, purpose{log: f.log})
		if err != nil && name != config.DefaultCluster {
			err = fmt.Errorf("cluster %s: %w", name, err)
		}
		next, errs = append(next, &tenant{cluster: c, name: name, config: s.Clusters[name]}), append(errs, err)
	}
	return next, errors.Join(errs...)
}

func named(tenants []*tenant, name string) *tenant {
	if i := slices.IndexFunc(tenants, func(t *tenant) bool { return t.name == name }); i >= 0 {
		return tenants[i]
	}
	return nil
}

// install puts prepared clusters in force.
func (f *fleet) install(s config.Settings, next []*tenant) {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := &httpapi.State{Clusters: map[string]httpapi.Cluster{}, Quorum: s.Quorum, Timeout: s.Timeout}
	for _, t := range next {
		t.monitor.Apply(healthSettings(s))
		if t.stop == nil {
			f.start(t)
		}
		state.Clusters[t.name] = httpapi.Cluster{Observer: t.observer, Monitor: t.monitor}
	}
	f.state.Store(state)

	f.retired = slices.DeleteFunc(f.retired, func(t *tenant) bool { return t.life.Err() != nil })
	for _, t := range f.tenants {
		if slices.Contains(next, t) {
			continue
		}
		f.retire(t, f.metrics.Gate(t.name))
		if named(next, t.name) == nil {
			f.metrics.RemoveCluster(t.name)
			f.log.Info("cluster removed", zap.String("cluster", t.name))
		}
	}
	f.tenants = next
}

func (f *fleet) start(t *tenant) {
	t.life, t.stop = context.WithCancel(context.Background())
	watching, stopMonitor := context.WithCancel(t.life)
	t.stopMonitor = stopMonitor
	// The tiers outlive the monitor, whose canary needs them to remove its write.
	connected, disconnect := context.WithCancel(context.Background())
	f.running.Go(func() { t.runTiers(connected) })
	f.running.Go(func() {
		defer disconnect()
		t.monitor.Run(watching, t.observer, t.healthTiers()...)
		<-t.life.Done()
	})
	f.metrics.SetCluster(t.name, t.monitor)
	f.log.Info("cluster started", zap.String("cluster", t.name))
}

// retire stops a cluster once the questions that were put to it have their answers.
func (f *fleet) retire(t *tenant, gate *metrics.Gate) {
	t.stopMonitor()
	f.retired = append(f.retired, t)
	f.running.Go(func() {
		defer t.stop()
		ctx, cancel := context.WithTimeout(t.life, f.linger)
		defer cancel()
		_ = wait.PollUntilContextCancel(ctx, 250*time.Millisecond, false, func(context.Context) (bool, error) { return gate.Idle(), nil })
	})
}

func (f *fleet) tried() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !slices.ContainsFunc(f.tenants, func(t *tenant) bool {
		return slices.ContainsFunc(t.tiers, func(t tier) bool { return !t.Tried() })
	})
}

// close stops every cluster. It does not wait for a credential plugin that hangs.
func (f *fleet) close() {
	f.mu.Lock()
	for _, t := range slices.Concat(f.tenants, f.retired) {
		t.stop()
	}
	f.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if _, ok := await(ctx, 0, func() bool { f.running.Wait(); return true }); !ok {
		f.log.Warn("some connections to members did not close in time")
	}
}

const closeTimeout = 5 * time.Second
