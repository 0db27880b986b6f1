package apiserver

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/applied"
	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// storedPatience is how long the test for a missed event waits for etcd.
const storedPatience = time.Second

// currentForObject compares one object in the cache with etcd. Its evidence is empty if it must be called again.
func (a *attempt) currentForObject(ctx context.Context) (tier.Evidence, versioner.Version, error) {
	a.awaiting(cause.NoConsistentRead)
	before := a.cursor.Position()
	stored, e, err := a.readStored(ctx)
	if err != nil || e.State == tier.StateMismatch {
		return e, forever, err
	}
	o := proof.Object{Scope: a.scope, Name: a.claim.Name, Stored: stored, Before: before}
	if err := a.awaitObject(ctx, &o); err != nil {
		return e, 0, err
	}
	a.stored = lastWrite{stored.Version, stored.Version, false}
	if stored.Version == 0 {
		a.stored = lastWrite{before + 1, o.After, true}
	}
	if err := o.Compare(ctx, a.cache); err != nil {
		return e, 0, err
	}
	a.cursor.Saw(o.Position)
	switch absent := stored.Version == 0; {
	case o.Outcome == proof.Wrong:
		return tier.Evidence{State: tier.StateDiverged, Cause: cause.WrongObject}, forever, nil
	case o.Outcome == proof.Equal && absent:
		e.Basis, e.Cause = tier.ByState, cause.IsAbsent
		return e, max(o.Position, o.After), nil
	case o.Outcome == proof.Equal:
		e.Basis = tier.ByState
	case o.Outcome == proof.Lags && absent:
		a.behind(cause.StillCached)
		return tier.Evidence{}, 0, a.cursor.AwaitPosition(ctx, o.Position+1)
	case absent:
		return tier.Evidence{}, 0, nil
	}
	// Even if the object has been written again, the cache has passed the write that etcd showed.
	return e, o.Position, nil
}

// awaitObject lets the cache reach the write that left the object as etcd has it.
func (a *attempt) awaitObject(ctx context.Context, o *proof.Object) (err error) {
	if v := o.Stored.Version; v != 0 {
		a.join(v)
		return a.awaitPosition(ctx, v)
	}
	// There may never have been such a write, so a quiet cache is not waited for long.
	if o.After, err = a.cursor.Latest(ctx); err == nil {
		a.join(o.After)
		a.advance(ctx, o.After)
	}
	return err
}

// missedWrite reports whether the claim's version is etcd's of the named object, and the cache has passed it without
// the write. Without the right to get the object, or an answer in time, it reports false.
func (a *attempt) missedWrite(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, storedPatience)
	defer cancel()
	stored, err := a.cache.Stored(ctx, a.scope, a.claim.Name)
	if err != nil || stored.Version != a.claim.Version {
		return false
	}
	o := proof.Object{Scope: a.scope, Name: a.claim.Name, Stored: stored}
	return o.Compare(ctx, a.cache) == nil && o.Outcome == proof.Wrong
}

// readStored reads the object of a claim of latest from etcd. The evidence is a mismatch if the object is
// not what the claim expects, and otherwise what a cache that holds it will have shown.
func (a *attempt) readStored(ctx context.Context) (stored wire.Metadata, e tier.Evidence, err error) {
	var namespace wire.Metadata
	var namespaceErr error
	var reading sync.WaitGroup
	// An object shows that its namespace is being deleted only once its own turn has come.
	inNamespace := a.claim.Expect == tier.ExpectPresent && a.scope.Namespace != ""
	if inNamespace {
		reading.Go(func() { namespace, namespaceErr = a.cache.Namespace(ctx, a.scope.Namespace) })
	}
	var why *cause.Cause
	err = a.cache.Do(ctx, func(conn *wire.Conn) (err error) {
		var lastApplied string
		if stored, lastApplied, err = conn.Applied(ctx, a.scope, a.claim.Name); err != nil {
			return err
		}
		if why = mismatchOf(stored, a.claim); why == nil && a.manifest().Differs(lastApplied) {
			why, err = a.compareWithManifest(ctx, conn)
		}
		return err
	})
	reading.Wait()

	if inNamespace && why == cause.IsAbsent && namespaceErr == nil && namespace.Version == 0 {
		why = cause.NoSuchNamespace
	}
	e = byPosition()
	if wire.StatusOf(namespaceErr).Code == http.StatusForbidden {
		e.Narrowed, namespaceErr = cause.NamespaceUnread(a.scope.Namespace), nil
	}
	if !namespace.Deleted.IsZero() {
		why = cause.NamespaceGoing(cause.Private(a.scope.Namespace))
	}
	if why != nil {
		e = tier.Evidence{State: tier.StateMismatch, Cause: why}
	}
	return stored, e, cmp.Or(err, namespaceErr)
}

// manifest is empty unless the object must be what a manifest says.
func (a *attempt) manifest() applied.Digest {
	if a.claim.Declared == nil || a.claim.Expect != tier.ExpectPresent {
		return nil
	}
	return a.claim.Declared.Values
}

func (a *attempt) compareWithManifest(ctx context.Context, conn *wire.Conn) (*cause.Cause, error) {
	whole, err := conn.Whole(ctx, a.scope, a.claim.Name)
	switch {
	case err != nil:
		return nil, err
	case whole == nil:
		return cause.IsAbsent, nil
	}
	if lacks, err := a.manifest().Lacks(whole); err != nil {
		return nil, cause.NotAPIServer
	} else if lacks {
		return cause.OtherManifest, nil
	}
	return nil, nil
}

// mismatchOf says why the object that etcd holds is not what a claim of latest expects.
func mismatchOf(stored wire.Metadata, c tier.Claim) *cause.Cause {
	same, going := c.UID == "" || c.UID == stored.UID, !stored.Deleted.IsZero()
	switch {
	case stored.Version == 0 && c.Expect == tier.ExpectPresent:
		return cause.IsAbsent
	case stored.Version == 0, c.Expect == tier.ExpectDelete && !same:
		return nil
	case !same:
		return cause.NameReused
	case c.Expect == tier.ExpectPresent && going:
		return cause.ObjectGoing
	case c.Expect == tier.ExpectDelete && going:
		return cause.Terminating
	case c.Expect == tier.ExpectDelete:
		return cause.ObjectStands
	}
	return nil
}
