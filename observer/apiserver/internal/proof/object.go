package proof

import (
	"cmp"
	"context"

	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// ObjectReader reads single objects through one replica.
type ObjectReader interface {
	// Cached reads from the cache, and also returns the position at which the cache held the object so.
	Cached(ctx context.Context, s wire.Scope, name string) (wire.Metadata, versioner.Version, error)
	// Stored reads from etcd.
	Stored(ctx context.Context, s wire.Scope, name string) (wire.Metadata, error)
}

// Outcome is how a cache's copy of an object compares with etcd's.
type Outcome int

// The outcomes.
const (
	Rewritten Outcome = iota // the object was written during the comparison, which therefore shows nothing
	Equal                    // the cache holds what etcd does
	Lags                     // it holds something else, and has yet to reach the write
	Wrong                    // it holds something else, although it has passed the write
)

// Object is one comparison of a cached object with etcd's. The caller reads Stored, gives
// the cache as long as it likes to catch up, and then calls Compare.
type Object struct {
	Scope  wire.Scope
	Name   string
	Stored wire.Metadata
	// An absent object has no version to show when it was deleted, so these two stand in for it.
	// etcd had reached Before when Stored was read, and any delete is at or below After.
	Before, After versioner.Version

	// Compare sets the rest.
	Cached   wire.Metadata
	Position versioner.Version
	Outcome  Outcome
}

// Compare reads the cache. It calls the cache wrong only if etcd gave the same before and after that read.
func (o *Object) Compare(ctx context.Context, r ObjectReader) (err error) {
	o.Outcome = Rewritten
	if o.Cached, o.Position, err = r.Cached(ctx, o.Scope, o.Name); err != nil {
		return err
	}
	equal := o.Cached.Digest() == o.Stored.Digest()
	caughtUp := o.Position >= cmp.Or(o.Stored.Version, o.After)
	switch {
	case o.Stored.Version == 0 && o.Cached.Version > o.Before:
		return nil // It may have been made since etcd was read, and be gone again by the next read.
	case equal && caughtUp:
		o.Outcome = Equal
		return nil
	case !equal && !caughtUp:
		o.Outcome = Lags
		return nil
	}
	// A cache that has not caught up may lack an object because it has yet to see it made, so that needs this read too.
	again, err := r.Stored(ctx, o.Scope, o.Name)
	if err != nil || again.Digest() != o.Stored.Digest() {
		return err
	}
	if o.Outcome = Wrong; equal {
		o.Outcome = Equal
	}
	return nil
}
