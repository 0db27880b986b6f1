package wire

import (
	"context"
	"encoding/json"
	"io"

	"github.com/cespare/xxhash/v2"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// ListDigest sums up the names and versions of a whole scope. Before Kubernetes 1.31, or over
// an old etcd, it is the only way to show that the cache of a quiet resource lacks nothing.
type ListDigest struct {
	Version versioner.Version
	Sum     uint64
}

// StoredDigest makes a consistent list.
func (c *Conn) StoredDigest(ctx context.Context, s Scope) (ListDigest, error) {
	return c.listDigest(ctx, s.list(""))
}

// CachedDigest lists the cache as it is.
func (c *Conn) CachedDigest(ctx context.Context, s Scope) (ListDigest, error) {
	return c.listDigest(ctx, s.list("").cached(1))
}

func (c *Conn) listDigest(ctx context.Context, r request) (ListDigest, error) {
	resp, err := c.open(ctx, r)
	if err != nil {
		return ListDigest{}, err
	}
	defer resp.Body.Close()
	digest, err := readDigest(resp.Body)
	if err != nil || digest.Version == 0 {
		return ListDigest{}, cause.ListBroke
	}
	return digest, nil
}

// readDigest holds one object at a time, however long the list is.
func readDigest(list io.Reader) (c ListDigest, err error) {
	d := json.NewDecoder(list)
	if _, err := d.Token(); err != nil {
		return c, err
	}
	for err == nil && d.More() {
		var field json.Token
		if field, err = d.Token(); err != nil {
			break
		}
		switch field {
		case "metadata":
			var m Metadata
			err = d.Decode(&m)
			c.Version = m.Version
		case "items":
			c.Sum, err = sumItems(d)
		default:
			err = d.Decode(new(json.RawMessage))
		}
	}
	if err == nil {
		_, err = d.Token() // A list that was cut short lacks its closing brace.
	}
	return c, err
}

// sumItems adds, because a cache lists in no fixed order.
func sumItems(d *json.Decoder) (sum uint64, err error) {
	if opening, err := d.Token(); err != nil || opening == nil {
		return 0, err
	}
	for d.More() {
		var o object
		if err := d.Decode(&o); err != nil {
			return 0, err
		}
		sum += feed.Digest(xxhash.Sum64String(ObjectKey(o.Metadata.Namespace, o.Metadata.Name)), o.Metadata.Digest())
	}
	_, err = d.Token()
	return sum, err
}
