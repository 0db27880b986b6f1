package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"strconv"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

// pageLimit is kubectl's.
const pageLimit = 500

// Listed is what a list said of itself.
type Listed struct {
	Version versioner.Version `json:"resourceVersion"`
	// Continue leads to the next page, if there is one.
	Continue string `json:"continue"`
	Bytes    int64  `json:"-"`
}

// ListCache calls each for every object of the cache as it is, or for those with one name.
// A limit may send a list to etcd, so it has pages only where there is no cache.
func (c *Conn) ListCache(ctx context.Context, s Scope, name string, each func(Metadata)) (Listed, error) {
	if s.Uncached() {
		return c.ListStored(ctx, s, name, each)
	}
	return c.stream(ctx, s.list(name).cached(1), each)
}

// ListStored is a consistent list. It has pages, since etcd builds each reply whole, values and all.
func (c *Conn) ListStored(ctx context.Context, s Scope, name string, each func(Metadata)) (all Listed, _ error) {
	for {
		page, err := c.stream(ctx, s.list(name).page(all.Continue), each)
		all = Listed{Version: cmp.Or(all.Version, page.Version), Continue: page.Continue, Bytes: all.Bytes + page.Bytes}
		if err != nil || all.Continue == "" {
			return all, err
		}
	}
}

// ListPage lists the page that a Listed.Continue leads to, or else the first: as of a version, or consistently if
// that is zero. It is meant for etcd, but from Kubernetes 1.31 a replica may answer it from its cache.
func (c *Conn) ListPage(ctx context.Context, s Scope, at versioner.Version, next string, each func(Metadata)) (Listed, error) {
	r := s.list("").page(next)
	if next == "" && at != 0 {
		r = r.at(at, "Exact")
	}
	return c.stream(ctx, r, each)
}

func (r request) page(next string) request {
	r.query.Set("limit", strconv.Itoa(pageLimit))
	if next != "" {
		r.query.Set("continue", next)
	}
	return r
}

// stream holds one object at a time, however long the list is.
func (c *Conn) stream(ctx context.Context, r request, each func(Metadata)) (Listed, error) {
	resp, err := c.open(ctx, r)
	if err != nil {
		return Listed{}, err
	}
	defer resp.Body.Close()
	listed, err := readList(resp.Body, each)
	if err != nil || listed.Version == 0 {
		return Listed{}, cause.ListBroke
	}
	// A replica logs errors if the stream is closed before its end.
	_, _ = io.Copy(io.Discard, resp.Body)
	return listed, nil
}

func readList(list io.Reader, each func(Metadata)) (l Listed, err error) {
	d := json.NewDecoder(list)
	if _, err := d.Token(); err != nil {
		return l, err
	}
	for err == nil && d.More() {
		var field json.Token
		if field, err = d.Token(); err != nil {
			break
		}
		switch field {
		case "metadata":
			err = d.Decode(&l)
		case "items":
			err = readItems(d, each)
		default:
			err = d.Decode(new(json.RawMessage))
		}
	}
	if err == nil {
		_, err = d.Token() // A list that was cut short lacks its closing brace.
	}
	l.Bytes = d.InputOffset()
	return l, err
}

func readItems(d *json.Decoder, each func(Metadata)) error {
	if opening, err := d.Token(); err != nil || opening == nil {
		return err
	}
	for d.More() {
		var o object
		if err := d.Decode(&o); err != nil {
			return err
		}
		each(o.Metadata)
	}
	_, err := d.Token()
	return err
}
