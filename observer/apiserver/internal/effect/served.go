package effect

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// clashLasts is how long a clash of names must last to be final.
const clashLasts = time.Second

// A step is one request. It returns what is in the way, or nil.
type step func(context.Context, *wire.Conn) (*cause.Cause, error)

// serving is the wait for one CRD or APIService.
type serving struct {
	scope wire.Scope
	name  string
	// deleted says that the claim allows it to be absent.
	deleted bool
	// declared are the versions that its manifest marks as served.
	declared []string

	definition wire.Definition
	// changedAt is when it was first read at its present version.
	changedAt time.Time
	polls     int
	// steps are those that have yet to pass. Only the first is polled.
	steps    []step
	narrowed *cause.Cause
}

// AwaitServed returns once the replica serves just what the claim's CRD or APIService now says, or never will.
// The evidence is observed or a mismatch.
func AwaitServed(ctx context.Context, r Replica, c tier.Claim) (tier.Evidence, error) {
	s := &serving{scope: wire.Scope{Resource: c.Resolved}, name: c.Name}
	if c.Declared != nil {
		s.declared = c.Declared.Versions
	}
	s.deleted = c.Expect == tier.ExpectDelete || c.Expect == tier.ExpectAny || c.Deleted.Name != ""
	return r.await(ctx, s.poll)
}

// poll takes the steps that pass.
func (s *serving) poll(ctx context.Context, conn *wire.Conn) (tier.Evidence, error) {
	if s.polls++; s.steps == nil || s.polls%rereadEvery == 0 {
		if err := s.read(ctx, conn); err != nil {
			return tier.Evidence{}, err
		}
		if state, why := s.unfit(); why != nil {
			s.steps = nil
			return tier.Evidence{State: state, Cause: why}, nil
		}
		if s.steps == nil {
			s.steps = s.plan()
		}
	}
	for ; len(s.steps) > 0; s.steps = s.steps[1:] {
		why, err := s.steps[0](ctx, conn)
		if status := wire.StatusOf(err); status.Code != 0 && !wire.IsDenied(err) {
			why, err = cause.ServesBadly(wire.Explain(err).Cause), nil
		}
		if why != nil || err != nil {
			return tier.Evidence{State: tier.StateBehind, Cause: why}, err
		}
	}
	return tier.Evidence{State: tier.StateObserved, Narrowed: s.narrowed}, nil
}

func (s *serving) read(ctx context.Context, conn *wire.Conn) error {
	d, err := conn.Definition(ctx, s.scope, s.name)
	if err != nil {
		return err
	}
	if s.changedAt.IsZero() || d.Metadata.Version != s.definition.Metadata.Version {
		s.definition, s.changedAt, s.steps = d, time.Now(), nil
	}
	return nil
}

// unfit says why the definition cannot be served, if it cannot. The state is a mismatch if waiting will not cure that.
func (s *serving) unfit() (tier.State, *cause.Cause) {
	d := s.definition
	lacking := slices.IndexFunc(s.declared, func(version string) bool { return !d.Serves(version) })
	switch {
	case d.Metadata.Version == 0 && !s.deleted:
		return tier.StateMismatch, cause.IsAbsent
	case !d.Metadata.Deleted.IsZero():
		return tier.StateBehind, cause.DefinitionGoing
	case d.Metadata.Version != 0 && lacking >= 0:
		return tier.StateMismatch, cause.VersionLacking(cause.Private(s.declared[lacking]))
	case slices.Equal(d.Spec.Names.All(), d.Status.AcceptedNames.All()):
		return "", nil
	}
	// The condition may be about names that have been changed since, or about a CRD that has just gone.
	c, names := meta.FindStatusCondition(d.Status.Conditions, "NamesAccepted"), d.Spec.Names.All()
	clash := slices.IndexFunc(names, func(name string) bool {
		return c != nil && c.Status == metav1.ConditionFalse && strings.Contains(c.Message, strconv.Quote(name))
	})
	switch {
	case clash < 0:
		return tier.StateBehind, cause.NamesPending
	case time.Since(s.changedAt) < clashLasts:
		return tier.StateBehind, cause.NamesClash(cause.Private(names[clash]))
	}
	return tier.StateMismatch, cause.NamesClash(cause.Private(names[clash]))
}

// plan puts the small requests first, since a step that fails is repeated.
func (s *serving) plan() (steps []step) {
	first, group, _ := strings.Cut(s.name, ".")
	if s.scope.Plural != "customresourcedefinitions" {
		return planForAPIService(group, first, s.definition.Metadata.Version != 0)
	}
	var served []string
	namespaced := s.definition.Spec.Scope == "Namespaced"
	for _, v := range s.definition.Spec.Versions {
		scope := wire.Scope{Resource: tier.Resource{Group: group, Version: v.Name, Plural: first, Namespaced: namespaced}}
		if v.Served {
			served, steps = append(served, v.Name), append(steps, discovers(scope))
		}
		steps = append(steps, s.lists(scope, v.Served))
	}
	return append(steps, aggregates(group, s.definition.Spec.Names, first, served))
}

func discovers(scope wire.Scope) step {
	return func(ctx context.Context, conn *wire.Conn) (*cause.Cause, error) {
		plurals, err := conn.ResourcesOf(ctx, scope.Group, scope.Version)
		if wire.StatusOf(err).Code == http.StatusNotFound || err == nil && !slices.Contains(plurals, scope.Plural) {
			return cause.NotDiscovered(cause.Private(scope.Version)), nil
		}
		return nil, err
	}
}

func (s *serving) lists(scope wire.Scope, served bool) step {
	return func(ctx context.Context, conn *wire.Conn) (*cause.Cause, error) {
		err := conn.Lists(ctx, scope)
		switch code := wire.StatusOf(err).Code; {
		case code == http.StatusForbidden:
			s.narrowed = cause.ServedByDiscovery
			return nil, nil
		case code == http.StatusNotFound && !served:
			return nil, nil
		case err == nil && !served:
			return cause.StillServed(cause.Private(scope.Version)), nil
		}
		return nil, err
	}
}

// aggregates wants the resource under its names in those versions, and in no other.
func aggregates(group string, names wire.Names, plural string, served []string) step {
	return func(ctx context.Context, conn *wire.Conn) (*cause.Cause, error) {
		versions, err := conn.VersionsOf(ctx, group)
		if err != nil {
			return nil, err
		}
		missing := slices.Clone(served)
		for _, v := range versions {
			for _, r := range v.Resources {
				switch {
				case r.Resource != plural:
				case !slices.Contains(served, v.Version):
					return cause.StillServed(cause.Private(v.Version)), nil
				case v.Freshness != discoveryv2.DiscoveryFreshnessStale && hasNames(r, names):
					missing = slices.DeleteFunc(missing, func(name string) bool { return name == v.Version })
				}
			}
		}
		if len(missing) > 0 {
			return cause.NotDiscovered(cause.Private(missing[0])), nil
		}
		return nil, nil
	}
}

func hasNames(r discoveryv2.APIResourceDiscovery, names wire.Names) bool {
	same := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	return r.ResponseKind != nil && r.ResponseKind.Kind == names.Kind && r.SingularResource == names.Singular &&
		same(r.ShortNames, names.ShortNames) && same(r.Categories, names.Categories)
}

// planForAPIService asks for the version's discovery, which the replica passes on to the server behind it.
func planForAPIService(group, version string, served bool) []step {
	wrong := cause.StillServed(cause.Private(version))
	if served {
		wrong = cause.NotDiscovered(cause.Private(version))
	}
	unless := func(found bool, err error) (*cause.Cause, error) {
		if err != nil || found == served {
			return nil, err
		}
		return wrong, nil
	}
	return []step{
		func(ctx context.Context, conn *wire.Conn) (*cause.Cause, error) {
			_, err := conn.ResourcesOf(ctx, group, version)
			if wire.StatusOf(err).Code == http.StatusNotFound {
				return unless(false, nil)
			}
			return unless(true, err)
		},
		func(ctx context.Context, conn *wire.Conn) (*cause.Cause, error) {
			versions, err := conn.VersionsOf(ctx, group)
			return unless(slices.ContainsFunc(versions, func(v discoveryv2.APIVersionDiscovery) bool {
				return v.Version == version && (!served || v.Freshness != discoveryv2.DiscoveryFreshnessStale)
			}), err)
		},
	}
}
