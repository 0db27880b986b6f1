package wire

import (
	"context"
	"net/http"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// ErrNoPast says that the store can no longer be read as of a version.
var ErrNoPast error = Behind(cause.NoConsistentRead)

// StoredAt reads an object from etcd as of a version. Like an audit it lists a single name, which no cache
// answers, and takes no right to get. The error is ErrAhead if etcd has not reached that version.
func (c *Conn) StoredAt(ctx context.Context, s Scope, name string, v versioner.Version) (Metadata, error) {
	m, listed, err := c.listOne(ctx, s, name, s.list(name).at(v, "Exact"))
	switch status := StatusOf(err); {
	case status.TooLarge:
		return Metadata{}, ErrAhead
	case status.Code == http.StatusGone:
		return Metadata{}, ErrNoPast
	case status.Outage == cause.Undecryptable: // Its key may have been retired since.
		return Metadata{}, ErrNoPast
	case err == nil && listed != v: // An aggregated API may list the present instead.
		return Metadata{}, ErrNoPast
	}
	return m, err
}
