package proof

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/rvobserver/rvobserver/internal/core/async"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
	"github.com/rvobserver/rvobserver/versioner"
)

// StoredReader reads the objects of one resource from etcd through one replica, also for a user who may list and
// not get. Its zero value is ready.
type StoredReader struct {
	mayNotGet atomic.Bool
	revision  async.Shared[struct{}, versioner.Version]
}

// Read returns the object as it stands. Its errors include those of wire.Conn.StoredAt.
func (r *StoredReader) Read(ctx context.Context, conn *wire.Conn, s wire.Scope, name string) (wire.Metadata, error) {
	if !r.mayNotGet.Load() {
		m, err := conn.Stored(ctx, s, name)
		if wire.StatusOf(err).Code != http.StatusForbidden {
			return m, err
		}
		r.mayNotGet.Store(true)
	}
	now, err := r.revision.Do(ctx, conn.Life(), struct{}{}, func(ctx context.Context) (versioner.Version, error) {
		return conn.Latest(ctx, s)
	})
	if err != nil {
		return wire.Metadata{}, err
	}
	return conn.StoredAt(ctx, s, name, now)
}
