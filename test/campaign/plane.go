package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/link"
	"github.com/rvobserver/rvobserver/internal/sandbox/netns"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// A route is how the gate finds the replicas. On each, its kubeconfig leads to haproxy. Without one, there are no replicas.
type route string

const (
	// discovered replicas list their own addresses, and the balancer drops one that is not ready.
	discovered route = "discovered"
	// balanced replicas all give the balancer's address, as a provider's do.
	balanced route = "balanced"
	// namespaced is balanced, and asked by an account with rights in one namespace.
	namespaced route = "namespaced"
)

var routes = []route{discovered, balanced, namespaced}

const (
	// frontHost is the balancer's. Those below it are for replicas.
	frontHost = 100
	// drainFor is how long a replica serves on after SIGTERM.
	drainFor = 4 * time.Second
	// leaseLapses is how long after its end a replica behind a balancer may be taken for one that is out of rotation.
	leaseLapses = 27 * time.Second
)

// A plane is the replicas of a round. It records when each serves.
type plane struct {
	route route
	// nodes says that each replica's host has a Node, as under kubeadm.
	nodes    bool
	cluster  *kube.Cluster
	balancer *kube.Balancer
	etcd     *sandbox.Cluster
	rec      *recorder
	// retired is when a replica last ended for good.
	retired time.Time

	mu sync.Mutex
	// current holds the replica that writes through each intact member.
	current [intactMembers]*kube.Replica
	serving map[*kube.Replica]judge.Voter
	// names has what the gate calls each replica's newest process, and hostnames leads back from every such name.
	names, hostnames map[string]string
}

// startPlane needs a network namespace. Its caller closes the cluster, if there is one, also after an error.
func startPlane(ctx context.Context, r round, etcd *sandbox.Cluster, rec *recorder) (p *plane, err error) {
	p = &plane{
		route: r.route, nodes: r.route == discovered && r.seed%2 == 0, etcd: etcd, rec: rec,
		serving: map[*kube.Replica]judge.Voter{}, names: map[string]string{}, hostnames: map[string]string{},
	}
	// Peer proxying stays off: with it, a replica of 1.34 can panic while its peer is down or starting.
	options := kube.Options{
		Etcd: etcd.Endpoints()[:intactMembers], Replicas: intactMembers, Hostnames: true,
		Flags: []string{"--shutdown-delay-duration=" + drainFor.String()},
	}
	for host := 1; host < frontHost; host++ {
		options.Hosts = append(options.Hosts, netns.Host(host))
	}
	if r.route != discovered {
		options.Flags = append(options.Flags, "--advertise-address="+netns.Host(frontHost))
	}
	if p.cluster, err = kube.Start(ctx, options); err != nil {
		return p, err
	}
	copy(p.current[:], p.cluster.Replicas)
	_, port, _ := net.SplitHostPort(p.current[0].Addr)
	front := kube.BalancerOptions{Addr: net.JoinHostPort(netns.Host(frontHost), port)}
	if p.balancer, err = p.cluster.StartBalancer(ctx, front); err != nil {
		return p, err
	}
	for _, replica := range p.current {
		if err := errors.Join(p.began(ctx, replica, 0), p.addNode(ctx, replica)); err != nil {
			return p, err
		}
	}
	if err := createNamespace(ctx, p.current[0]); err != nil {
		return p, err
	}
	return p, errors.Join(defineWidgets(ctx, p.replicas()), p.settle(ctx))
}

// createNamespace also gives Alice the rights to read it, and no others.
func createNamespace(ctx context.Context, r *kube.Replica) error {
	name, all := metav1.ObjectMeta{Name: namespace}, []string{"*"}
	_, err := r.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: name}, metav1.CreateOptions{})
	_, roleErr := r.Client.RbacV1().Roles(namespace).Create(ctx, &rbacv1.Role{
		ObjectMeta: name, Rules: []rbacv1.PolicyRule{{APIGroups: all, Resources: all, Verbs: []string{"get", "list", "watch"}}},
	}, metav1.CreateOptions{})
	_, bindingErr := r.Client.RbacV1().RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: namespace},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: string(kube.Alice)}},
	}, metav1.CreateOptions{})
	return errors.Join(err, roleErr, bindingErr)
}

func (p *plane) kubeconfig() string {
	if p.route == namespaced {
		return p.balancer.Kubeconfig(kube.Alice)
	}
	return p.balancer.Kubeconfig(kube.Admin)
}

// replicas returns the current ones. A round without a plane has none.
func (p *plane) replicas() []*kube.Replica {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.current[:])
}

// comparable reports whether the gate can compare replicas, and has a status of them. An account with one namespace cannot.
func (p *plane) comparable() bool { return p != nil && p.route != namespaced }

// memberOf returns the index of the etcd member that a replica uses.
func (p *plane) memberOf(r *kube.Replica) int {
	return slices.Index(p.cluster.Replicas, r) % intactMembers
}

func (p *plane) start(ctx context.Context, r *kube.Replica) error {
	launched := p.rec.now()
	if err := r.Start(ctx); err != nil {
		return err
	}
	return p.began(ctx, r, launched)
}

var startTime = regexp.MustCompile(`(?m)^process_start_time_seconds (.*)$`)

// began records that a replica serves, and learns what the gate calls it.
func (p *plane) began(ctx context.Context, r *kube.Replica, launched time.Duration) error {
	voter := judge.Voter{
		Span: judge.Span{Start: p.rec.now(), End: math.MaxInt64}, Ran: judge.Span{Start: launched},
		Tier: judge.APIServer, Name: r.Hostname, Uses: p.etcd.Member(p.memberOf(r)).Name,
	}
	metrics, err := r.Client.RESTClient().Get().AbsPath("/metrics/slis").DoRaw(ctx)
	found := startTime.FindSubmatch(metrics)
	if found == nil {
		return errors.Join(fmt.Errorf("%s does not say when it started", r.Hostname), err)
	}
	seconds, err := strconv.ParseFloat(string(found[1]), 64)
	name := r.Addr
	if p.route != discovered {
		name = p.balancer.Addr + "@" + time.UnixMilli(int64(math.Round(seconds*1000))).UTC().Format("2006-01-02T15:04:05.00Z")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serving[r], p.names[r.Hostname], p.hostnames[name] = voter, name, r.Hostname
	return err
}

func (p *plane) kill(r *kube.Replica) { p.end(r, r.Kill) }

// drain sends SIGTERM. The replica serves on until stop has returned, or for drainFor.
func (p *plane) drain(r *kube.Replica) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	voter := p.serving[r]
	voter.End = p.rec.now() + drainFor
	p.serving[r] = voter
	r.Drain()
	return func() { p.end(r, r.Wait) }
}

func (p *plane) end(r *kube.Replica, how func()) {
	p.mu.Lock()
	voter, serves := p.serving[r]
	delete(p.serving, r)
	p.mu.Unlock()
	if voter.End == math.MaxInt64 {
		voter.End = p.rec.now()
	}
	how()
	if voter.Ran.End = p.rec.now(); serves {
		voter.End = min(voter.End, voter.Ran.End)
		note(p.rec, &p.rec.history.Voters, voter)
	}
}

// promote makes a successor the one that is written through, in place of the replica with the same etcd member.
func (p *plane) promote(ctx context.Context, r *kube.Replica) error {
	p.mu.Lock()
	p.current[p.memberOf(r)] = r
	p.mu.Unlock()
	return errors.Join(p.balancer.PutBack(ctx, r), p.addNode(ctx, r))
}

// retire is for a replica that has ended for good. succeeded says that its successor began only after that.
func (p *plane) retire(ctx context.Context, r *kube.Replica, succeeded bool) error {
	p.retired = time.Now()
	err, client := p.balancer.TakeOut(ctx, r), p.replicas()[0].Client
	// Replicas that began together are not each other's successors, and one successor accounts for one Lease.
	succeeded = succeeded && p.rec.now() > 2*leaseLapses && len(p.cluster.Replicas) == intactMembers+1
	switch {
	case p.nodes:
		return errors.Join(err, client.CoreV1().Nodes().Delete(ctx, r.Hostname, metav1.DeleteOptions{}))
	case p.route == discovered && !succeeded:
		// Once its address is compacted, nothing shows that it is gone. The gate's message says to do this.
		its := metav1.ListOptions{LabelSelector: corev1.LabelHostname + "=" + r.Hostname}
		return errors.Join(err, client.CoordinationV1().Leases(metav1.NamespaceSystem).DeleteCollection(ctx, metav1.DeleteOptions{}, its))
	}
	return err
}

func (p *plane) addNode(ctx context.Context, r *kube.Replica) error {
	if !p.nodes {
		return nil
	}
	return r.CreateNodes(ctx, r)
}

// failHealthCheck takes a replica out of rotation until the next settle, if it can still be read at an address of its own.
func (p *plane) failHealthCheck(ctx context.Context, r *kube.Replica) error {
	if p.route != discovered {
		return nil
	}
	return p.balancer.TakeOut(ctx, r)
}

// settle returns once the cluster's own records show which replicas there are.
func (p *plane) settle(ctx context.Context) error {
	replicas := p.replicas()
	for _, r := range replicas {
		if err := p.balancer.PutBack(ctx, r); err != nil {
			return err
		}
	}
	switch p.route {
	case discovered:
		return until(ctx, "the list is wrong", func(ctx context.Context) error { return replicas[0].Lists(ctx, replicas...) })
	case balanced:
		return link.Sleep(ctx, time.Until(p.retired.Add(leaseLapses)))
	}
	return nil
}

// gateName returns what the gate calls a server, and ownName is the reverse.
func (p *plane) gateName(name string) string {
	if p == nil {
		return name
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return cmp.Or(p.names[name], name)
}

func (p *plane) ownName(name string) string {
	if p == nil {
		return name
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	address, _, _ := strings.Cut(name, "@")
	return cmp.Or(p.hostnames[name], p.hostnames[address], name)
}
