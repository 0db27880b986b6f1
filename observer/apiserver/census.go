package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rvobserver/rvobserver/observer/feed"
	"github.com/rvobserver/rvobserver/versioner"
)

// After a list from etcd, the next waits as long as it took, but not so long that its question times out.
const longestCensusRest = 500 * time.Millisecond

// census sums up the names and versions of a whole scope. Before Kubernetes 1.31, or over
// an old etcd, it is the only way to show that the cache of a quiet resource lacks nothing.
type census struct {
	version versioner.Version
	sum     uint64
}

// storedCounter returns the read of a consistent census, for one Shared.
func (src *source) storedCounter() func(context.Context) (census, error) {
	var notBefore time.Time
	return func(ctx context.Context) (census, error) {
		feed.Pause(ctx, time.Until(notBefore))
		start := time.Now()
		defer func() { notBefore = time.Now().Add(min(time.Since(start), longestCensusRest)) }()
		return src.count(ctx, src.cell.watch.list(""))
	}
}

// cachedCounter returns the read of the cache's census, for one Shared. It lists again only if the cache has moved.
func (src *source) cachedCounter() func(context.Context) (census, error) {
	var last census
	return func(ctx context.Context) (census, error) {
		position, err := src.version(ctx, src.probe().cached(1))
		if err == nil && position != last.version {
			last, err = src.count(ctx, src.cell.watch.list("").cached(1))
		}
		return last, err
	}
}

func (src *source) count(ctx context.Context, r request) (census, error) {
	resp, err := src.conn.open(ctx, r)
	if err != nil {
		return census{}, err
	}
	defer resp.Body.Close()
	c, err := readCensus(resp.Body)
	if err != nil || c.version == 0 {
		return census{}, errors.New("its list broke off")
	}
	return c, nil
}

// readCensus holds one object at a time, however long the list is.
func readCensus(list io.Reader) (c census, err error) {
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
			var m metadata
			err = d.Decode(&m)
			c.version = m.Version
		case "items":
			c.sum, err = sumItems(d)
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
		sum += feed.Digest(xxhash.Sum64String(objectKey(o.Metadata.Namespace, o.Metadata.Name)), o.Metadata.digest())
	}
	_, err = d.Token()
	return sum, err
}
