package apiserver

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/proof"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/observer/internal/feed"
)

// A cache outlives a restore of etcd, and once etcd's counter has caught up an audit shows nothing.
// So what a cache says of a version is held against etcd.

// confirmInEtcd returns what a finding about a version comes to, once etcd has been asked too.
func (a *attempt) confirmInEtcd(ctx context.Context, e tier.Evidence) (tier.Evidence, error) {
	switch {
	case e.State == tier.StateExpired && a.claim.Name != "":
		return a.mismatchIfUnwritten(ctx, e)
	case !a.unconfirmed(e):
		return e, nil
	}
	err := a.cache.ConfirmWrite(ctx, a.shown)
	if errors.Is(err, wire.ErrNoPast) {
		return a.confirmByPresent(ctx, e)
	}
	return e, err
}

// unconfirmed reports whether e is a yes about a write that a restore may have lost.
func (a *attempt) unconfirmed(e tier.Evidence) bool {
	if e.State != tier.StateObserved || a.shown.Digest == 0 || a.justRead {
		return false
	}
	return a.watch == nil || !a.cache.Trusts(a.claim.Version)
}

// justRead reports whether the claim's version is what etcd gave a moment ago. Audits cover the time since.
func justRead(c tier.Claim) bool { return time.Since(c.ReadAt) < proof.LongestAuditHold }

// mismatchIfUnwritten keeps a write that etcd has lost from passing for one that is merely old.
func (a *attempt) mismatchIfUnwritten(ctx context.Context, expired tier.Evidence) (tier.Evidence, error) {
	m, err := a.cache.StoredAt(ctx, a.scope, a.claim.Name, a.claim.Version)
	if errors.Is(err, wire.ErrNoPast) {
		return expired, nil
	}
	written := m.Version == a.claim.Version && (a.claim.UID == "" || a.claim.UID == m.UID)
	if written || m.Version == 0 && a.claim.Expect.Accepts(tier.Deleted) {
		return expired, err
	}
	return tier.Evidence{State: tier.StateMismatch, Cause: cause.NotInEtcd(a.claim.Version)}, err
}

// confirmByPresent is for a version that etcd has compacted. The object as it stands must follow from the write.
func (a *attempt) confirmByPresent(ctx context.Context, e tier.Evidence) (_ tier.Evidence, err error) {
	write, reader := a.shown.First(), &anyUser{Cache: a.cache}
	o := proof.Object{Before: a.cursor.Position()}
	o.Scope, o.Name = a.scope.Locate(write.Key)
	if o.Stored, err = reader.Stored(ctx, o.Scope, o.Name); err != nil {
		return e, err
	}
	exists, deleted := o.Stored.Version != 0, write.Type == tier.Deleted
	stands := exists && o.Stored.UID == write.UID
	switch {
	case !deleted && o.Stored.Digest() == write.Digest:
		return e, nil
	case exists && o.Stored.Version <= a.shown.Version, deleted && stands:
		a.cache.MarkAhead()
		return e, wire.ErrAhead
	case deleted:
		return e, nil
	case !exists:
		if o.After, err = a.cursor.Latest(ctx); err != nil {
			return e, err
		}
		a.advance(ctx, o.After)
	}

	switch err := o.Compare(ctx, reader); {
	case err != nil:
		return e, err
	case o.Outcome == proof.Wrong:
		return tier.Evidence{State: tier.StateDiverged, Cause: cause.WrongObject}, nil
	case stands:
		return e, nil
	}
	// An object that a restore has taken is gone without a delete.
	switch found, err := a.showsDelete(ctx, write); {
	case found || err != nil:
		return e, err
	case o.Outcome != proof.Equal:
		return e, wire.Behind(cause.StillCached)
	}
	return tier.Evidence{State: tier.StateExpired, Cause: cause.GoneUntraced(a.shown.Version)}, nil
}

// showsDelete reports whether the cache has had a delete of the object since its write.
func (a *attempt) showsDelete(ctx context.Context, write feed.Change) (bool, error) {
	isIts := func(r feed.Revision) bool { return r.First().Type == tier.Deleted && r.First().UID == write.UID }
	if a.watch != nil && slices.ContainsFunc(a.watch.Since(a.shown.Version), isIts) {
		return true, nil
	}
	scope, name := a.scope.Locate(write.Key)
	return a.cache.ReplayDelete(ctx, scope, name, write.UID, a.shown.Version)
}

// anyUser is a cache whose Stored takes no right to get.
type anyUser struct {
	*proof.Cache
	stored proof.StoredReader
}

func (r *anyUser) Stored(ctx context.Context, s wire.Scope, name string) (m wire.Metadata, err error) {
	err = r.Do(ctx, func(conn *wire.Conn) error {
		m, err = r.stored.Read(ctx, conn, s, name)
		return err
	})
	if errors.Is(err, wire.ErrAhead) {
		r.MarkAhead()
	}
	return m, err
}
