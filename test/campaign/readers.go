package main

import (
	"context"
	"math"
	"slices"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

// readers make the local reads that follow each yes. A read takes in every key, so
// one per member or cache is in flight, and it serves all the answers that came before it began.
type readers struct {
	rec     *recorder
	running sync.WaitGroup

	mu sync.RWMutex
	// wanted has room for one signal per source.
	wanted map[source]chan struct{}
}

// A source is an etcd member, or a replica's cache of one resource.
type source struct{ name, resource string }

type localRead func(context.Context) (position int64, items []judge.Item)

func newReaders(rec *recorder, s *servers) *readers {
	r := &readers{rec: rec, wanted: map[source]chan struct{}{}}
	always := judge.Span{End: math.MaxInt64}
	for _, m := range s.etcd.Members() {
		r.addMember(m)
		note(rec, &rec.history.Voters, judge.Voter{Span: always, Tier: judge.Etcd, Name: m.Name})
	}
	for _, replica := range s.plane.replicas() {
		r.addReplica(replica)
	}
	return r
}

func (r *readers) addReplica(replica *kube.Replica) {
	for _, res := range resources {
		r.add(source{replica.Hostname, res.name}, judge.APIServer, readCache(replica, res), func() {})
	}
}

func (r *readers) addMember(m *sandbox.Member) {
	conn := dial(m)
	conn.Connect()
	r.add(source{name: m.Name}, judge.Etcd, readStore(pb.NewKVClient(conn)), func() { _ = conn.Close() })
}

func (r *readers) add(of source, tier judge.Tier, read localRead, done func()) {
	wanted := make(chan struct{}, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted[of] = wanted
	r.running.Go(func() {
		defer done()
		var last []judge.Item
		for range wanted {
			ctx, cancel := context.WithTimeout(context.Background(), judge.Patient)
			start := r.rec.now()
			position, items := read(ctx)
			cancel()
			if !slices.Equal(items, last) {
				last = items // equal reads share their memory
			}
			note(r.rec, &r.rec.history.Reads, judge.Read{Span: r.rec.since(start), Member: of.name, Tier: tier, Resource: of.resource, Position: position, Items: last})
		}
	})
}

// follow has reads begin after the call: of the members that a yes counted, and of every replica that it is about.
func (r *readers) follow(q judge.Question) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for of, wanted := range r.wanted {
		isCache := of.resource != "" && q.Tier != judge.Etcd && (q.Resource == "" || q.Resource == of.resource)
		if !isCache && !slices.Contains(q.Counted, of.name) {
			continue
		}
		select {
		case wanted <- struct{}{}:
		default:
		}
	}
}

// remove ends the reads of a server, after those that are still wanted.
func (r *readers) remove(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for of, wanted := range r.wanted {
		if of.name == name {
			close(wanted)
			delete(r.wanted, of)
		}
	}
}

func (r *readers) stop() {
	for of := range r.wanted {
		r.remove(of.name)
	}
	r.running.Wait()
}

func readStore(kv pb.KVClient) localRead {
	under := func(prefix string) *pb.RequestOp {
		return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{
			Key: []byte(prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix)), Serializable: true, KeysOnly: prefix != keyPrefix,
		}}}
	}
	request := &pb.TxnRequest{Success: []*pb.RequestOp{under(keyPrefix)}}
	for _, res := range resources {
		request.Success = append(request.Success, under(res.key("")))
	}
	return func(ctx context.Context) (position int64, items []judge.Item) {
		response, err := kv.Txn(ctx, request)
		if err != nil {
			return 0, nil
		}
		for _, part := range response.Responses {
			// The revision that the range was read at; the transaction's own header may be newer.
			position = part.GetResponseRange().GetHeader().GetRevision()
			for _, found := range part.GetResponseRange().GetKvs() {
				items = append(items, judge.Item{Key: string(found.Key), Version: found.ModRevision, Value: uint64(number(string(found.Value)))})
			}
		}
		return position, items
	}
}

func readCache(replica *kube.Replica, res resource) localRead {
	return func(ctx context.Context) (position int64, items []judge.Item) {
		list, err := res.cached(ctx, replica, 1)
		if err != nil {
			return 0, nil
		}
		for _, found := range list.Items {
			items = append(items, judge.Item{Key: res.key(found.Name), Version: number(found.ResourceVersion)})
		}
		return number(list.ResourceVersion), items
	}
}
