package wire

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/versioner"
)

const (
	// pageLimit is kubectl's.
	pageLimit = 500
	// A long list costs a replica several times less as protobuf than as JSON. Errors still come as JSON.
	protobufType = "application/vnd.kubernetes.protobuf"
	asMetadata   = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	listAccept   = protobufType + asMetadata + ",application/json" + asMetadata + ",application/json"
)

// Listed is what a list said of itself.
type Listed struct {
	Version versioner.Version
	// Continue leads to the next page, if there is one.
	Continue string
	Bytes    int64
}

// ListCache calls each for every object of the cache as it is, or for those with one name.
// A limit may send a list to etcd, so it has pages only where there is no cache.
func (c *Conn) ListCache(ctx context.Context, s Scope, name string, each func(Metadata)) (Listed, error) {
	if s.Uncached() {
		return c.ListStored(ctx, s, name, each)
	}
	return c.stream(ctx, s.list(name).cached(1), each)
}

// ListIfCached is ListCache for a replica that may have no cache, as with --watch-cache=false. A cache ignores
// the limit of a list from version 0. Without one, or while it is being filled, etcd gives a first page.
// The API does not promise that, so a page is only a reason to ask HasCache.
func (c *Conn) ListIfCached(ctx context.Context, s Scope, each func(Metadata)) (Listed, error) {
	r := s.list("").page("")
	r.query.Set("resourceVersion", "0")
	return c.stream(ctx, r, each)
}

// HasCache asks for a version that will never come. etcd refuses that at once, and a cache first waits 3 s for it.
// So a replica that is merely slow passes for one with a cache, which is the safe side.
func (c *Conn) HasCache(ctx context.Context, s Scope) (bool, error) {
	start := time.Now()
	if _, err := c.Position(ctx, s, math.MaxInt64); err != nil && !StatusOf(err).TooLarge {
		return false, err
	}
	return time.Since(start) > 2*time.Second, nil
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
	r.accept = listAccept
	resp, err := c.open(ctx, r)
	if err != nil {
		return Listed{}, err
	}
	defer resp.Body.Close()
	read := (*listDecoder).readJSON
	if strings.HasPrefix(resp.Header.Get("Content-Type"), protobufType) {
		read = (*listDecoder).readProtobuf
	}
	list := listDecoder{each: each}
	err = read(&list, bufio.NewReader(resp.Body))
	version, _ := versioner.Parse(list.meta.ResourceVersion) // A bad one is zero.
	if err != nil || version == 0 {
		return Listed{}, cause.ListBroke
	}
	// A replica logs errors if the stream is closed before its end.
	_, _ = io.Copy(io.Discard, resp.Body)
	return Listed{Version: version, Continue: list.meta.Continue, Bytes: list.bytes}, nil
}
