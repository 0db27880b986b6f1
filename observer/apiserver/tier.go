package apiserver

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rvobserver/rvobserver/observer"
)

// Tier is the replicas of one cluster. It is an observer.Tier, Resolver and Reader.
type Tier struct {
	cfg  Config
	crew crew
	// seed is the kubeconfig's server. It is nil when the replicas were named.
	seed      *host
	favourite atomic.Pointer[host]
	catalog   catalog
	// otherStores are those of Config.Overrides.
	otherStores []string
	// swept is when old canaries were last looked for, in Unix seconds.
	swept atomic.Int64

	mu       sync.Mutex
	replicas []*replica
	// listing is how the last read of the EndpointSlice went; StateObserved is success.
	listing  observer.Evidence
	standing []*standing
	watches  map[scope]*watch
	// queue holds the scopes that wait for room among the watches.
	queue map[scope]ticket
	// confined holds the resources that we may not read in all namespaces at once.
	confined map[observer.Resource]bool
	// unlabelled is set once a replica has refused to show which cluster it is of.
	unlabelled bool
	// changed ends the rosters that have no watch of their own, and room those that wait for something.
	changed, room chan struct{}
}

// Name returns observer.APIServer.
func (t *Tier) Name() observer.TierName { return observer.APIServer }

// Run keeps the connections until ctx ends, and returns once they are closed. Call it once.
func (t *Tier) Run(ctx context.Context) {
	if t.seed != nil {
		t.crew.start(t.followList)
	}
	for _, s := range t.standing {
		t.crew.start(func(ctx context.Context) { t.keepStanding(ctx, s) })
	}
	t.crew.start(t.tidyWatches)
	t.crew.run(ctx)
}

// announce makes every question start over. It needs t.mu.
func (t *Tier) announce() {
	renew(&t.changed)
	renew(&t.room)
	for _, w := range t.watches {
		renew(&w.changed)
	}
}

// Members lists the replicas, and starts to watch the question's resource if that is new.
func (t *Tier) Members(q observer.Question) (observer.Roster, error) {
	switch {
	case q.Resource == "" && len(t.standing) == 0:
		return observer.Roster{}, observer.Invalidf("resource", "apiservers have one cache for each resource: "+
			"say which with --resource (resource=configmaps), or ask etcd alone with --tier etcd (tier=etcd)")
	case q.Resource != "" && q.Resolved.Plural == "":
		return observer.Roster{}, fmt.Errorf("the resource %.80q was not resolved", q.Resource)
	}
	claim, err := t.withVersion(q.Claim)
	if err != nil {
		return observer.Roster{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()

	stopping := len(q.Stopping) > 0
	roster := observer.Roster{Changed: t.room, Open: t.seed != nil, Resource: q.Resolved.String(), Note: t.note()}
	switch {
	case len(t.replicas) == 0:
		roster.Unknown, roster.Changed = "the replicas are not known", t.changed
		roster.Members = []observer.Member{placeholder{t.seedIdentity(), t.listing}}
		return roster, nil
	case stopping && slices.ContainsFunc(t.replicas, func(r *replica) bool { return !r.tried }):
		// A stopping replica is never asked, so only its roll call shows its other addresses.
		roster.Unknown = "the replicas have not all said who they are"
		return roster, nil
	case q.Resource != "" && claim.Resolved.Version == "":
		roster.Unknown, roster.Members = "no replica has listed that resource", t.standIns()
		return roster, nil
	}
	watches, wait, err := t.watchesFor(claim)
	if err != nil || wait != "" {
		roster.Unknown = wait
		return roster, err
	}

	t.seat(&roster, watches, stopping)
	roster.Unknown = t.survivorInDoubt(q.Stopping)
	return roster, nil
}

// seat fills a roster with the replicas of the watches. It needs t.mu.
func (t *Tier) seat(roster *observer.Roster, watches []*watch, stopping bool) {
	roster.Changed = watches[0].changed
	// With discovery, a duplicate leaves the total. Replicas can share an advertised address without
	// being one, so there an id comes with a yes alone: nobody leaves the total without the write.
	roster.Discovered = t.seed != nil && !stopping
	labels, goals := make([]string, len(watches)), make([]goal, len(watches))
	for i, w := range watches {
		labels[i] = w.label
	}
	roster.Resource = strings.Join(labels, ",")
	roster.Members = make([]observer.Member, len(t.replicas))
	for i, r := range t.replicas {
		identity := r.identity()
		if roster.Discovered {
			identity.ID = ""
		} else if stopping && identity.ID == "" {
			identity.ID = r.name()
		}
		parts := make(allOrAny, len(watches))
		for j, w := range watches {
			parts[j] = &member{identity: identity, cell: w.cellOf(r), goal: &goals[j], stopping: stopping}
		}
		if roster.Members[i] = parts; len(parts) == 1 {
			roster.Members[i] = parts[0]
		}
	}
}

// standIns say what each replica's roll call showed. They need t.mu.
func (t *Tier) standIns() (members []observer.Member) {
	for _, r := range t.replicas {
		var why observer.Evidence
		if r.fault != nil {
			why = evidenceOf(r.fault)
		} else if r.tried {
			why.State = observer.StateBehind
		}
		members = append(members, placeholder{r.identity(), why})
	}
	return members
}

func (t *Tier) note() string {
	var notes []string
	if len(t.replicas) > 0 && t.seed != nil && t.listing.State != observer.StateObserved {
		notes = append(notes, "the list of replicas could not be read again")
	}
	if len(t.replicas) > 1 && t.unlabelled {
		notes = append(notes, "replicas were not tested for being of one cluster, which takes get on the namespace kube-system")
	}
	return strings.Join(notes, "; ")
}

func (t *Tier) noteUnlabelled() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.unlabelled {
		t.unlabelled = true
		t.announce()
	}
}

// identity needs t.mu.
func (r *replica) identity() observer.Identity {
	return observer.Identity{Name: r.name(), ID: r.id, Endpoint: r.url.String(), Voting: true, Aliases: []string{r.id}}
}

func (t *Tier) seedIdentity() observer.Identity {
	return observer.Identity{Name: t.seed.name(), Endpoint: t.seed.url.String(), Voting: true}
}

// placeholder stands for replicas that are not known, and says why.
type placeholder struct {
	identity observer.Identity
	why      observer.Evidence
}

func (p placeholder) Describe() observer.Identity { return p.identity }

func (p placeholder) Observe(_ context.Context, _ observer.Claim, report func(observer.Evidence)) {
	report(p.why)
}
