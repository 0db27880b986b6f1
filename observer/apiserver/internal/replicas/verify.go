package replicas

import (
	"context"
	"slices"
	"time"

	"github.com/rvobserver/rvobserver/internal/count"
	"github.com/rvobserver/rvobserver/observer/apiserver/internal/wire"
)

// clusterTimeout ends a hanging read of kube-system well within goneAfter, so that the next dial shows the replica alive.
const clusterTimeout = 5 * time.Second

// open returns a verified connection: one that speaks HTTP/2, and has said which replica of which cluster it leads to.
func (s *Set) open(ctx context.Context, h *Host) (*Link, error) {
	conn, err := wire.Dial(ctx, s.rest, h.Address)
	if err != nil {
		return nil, err
	}
	l := &Link{Conn: conn}
	if err := s.verify(ctx, h, l); err != nil {
		conn.Close()
		return nil, err
	}
	s.update(func(v *View) bool {
		s.verified = append(s.verified, l)
		s.compareClusters()
		before := v.ClusterUnknown
		v.ClusterUnknown = slices.ContainsFunc(s.verified, func(l *Link) bool { return l.cluster == "" })
		return v.ClusterUnknown != before
	})
	context.AfterFunc(l.Life(), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.verified = slices.DeleteFunc(s.verified, func(other *Link) bool { return other == l })
		s.compareClusters()
	})
	return l, nil
}

func (s *Set) verify(ctx context.Context, h *Host, l *Link) error {
	advertised, err := l.Advertised(ctx)
	if err != nil {
		return err
	}
	l.ID = s.heard(h, advertised, nil)
	streams, err := l.Streams()
	if err != nil {
		return err
	}
	l.Reads, l.Replays = make(chan struct{}, min(max(streams/5, 1), 32)), make(chan struct{}, min(streams/7, 16))
	l.room = (streams - lookupsAtOnce - cap(l.Reads) - cap(l.Replays)) / streamsPerWatch

	// GET /api has passed, so the replica's access rules are loaded and a refusal is meant.
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	l.cluster, err = l.ClusterUID(ctx)
	return err
}

// compareClusters blames the smaller side, with one vote for each replica. The caller holds s.mu.
func (s *Set) compareClusters() {
	ids, sides := make([]string, len(s.verified)), make([]count.Side[string], len(s.verified))
	for i, l := range s.verified {
		ids[i] = l.cluster + " " + l.ID
		sides[i] = count.Side[string]{Shown: l.cluster, Voting: count.Owner(ids, i) == i}
	}
	for i, l := range s.verified {
		against, _ := count.Blame(sides, i)
		l.OtherCluster.Store(len(against) > 0)
	}
}
