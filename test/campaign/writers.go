package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

const (
	// keyPrefix is that of the plain keys.
	keyPrefix             = "/campaign/"
	keysEach, objectsEach = 8, 3
)

// An attempt is a write, and for an object what the replica returned.
type attempt struct {
	judge.Write
	printed []byte
}

// A writer changes keys and objects that no other writer touches. Each method returns
// what it attempted, which is nothing if that is sure to have changed nothing.
type writer struct {
	id int
	kv pb.KVClient
	// plane has its replica, under the same id.
	plane  *plane
	values *atomic.Uint64
}

// pick favours low numbers, so that some names are overwritten at once and others stand for long.
func (w writer) pick(random *rand.Rand, among int) string {
	n := 0
	for n < among-1 && random.IntN(5) < 2 {
		n++
	}
	return fmt.Sprintf("w%d-%d", w.id, n)
}

func (w writer) changeKey(ctx context.Context, random *rand.Rand, _ int) []attempt {
	switch key, roll := keyPrefix+w.pick(random, keysEach), random.IntN(100); {
	case roll < 15:
		return w.delete(ctx, key, "")
	case roll < 25:
		return w.put(ctx, key, fmt.Sprintf("%sw%d-second", keyPrefix, w.id))
	default:
		return w.put(ctx, key)
	}
}

// changeObject takes the resources in turn, so that none is quiet for long.
func (w writer) changeObject(ctx context.Context, random *rand.Rand, turn int) []attempt {
	res, name := resources[turn%len(resources)], w.pick(random, objectsEach)
	if random.IntN(100) < 15 {
		return w.delete(ctx, res.key(name), res.name)
	}
	return w.apply(ctx, res, name)
}

// put writes all the keys at one revision.
func (w writer) put(ctx context.Context, keys ...string) (writes []attempt) {
	var txn pb.TxnRequest
	value := w.values.Add(1)
	for _, key := range keys {
		put := &pb.PutRequest{Key: []byte(key), Value: strconv.AppendUint(nil, value, 10)}
		txn.Success = append(txn.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}})
	}
	response, _ := w.kv.Txn(ctx, &txn)
	for _, key := range keys {
		writes = append(writes, attempt{Write: judge.Write{Key: key, Value: value, Version: response.GetHeader().GetRevision()}})
	}
	return writes
}

// delete goes to etcd for objects too, since an apiserver does not tell the version of a delete.
func (w writer) delete(ctx context.Context, key, resource string) []attempt {
	response, err := w.kv.DeleteRange(ctx, &pb.DeleteRangeRequest{Key: []byte(key)})
	if err == nil && response.Deleted == 0 {
		return nil
	}
	return []attempt{{Write: judge.Write{Key: key, Resource: resource, Delete: true, Version: response.GetHeader().GetRevision()}}}
}

func (w writer) apply(ctx context.Context, res resource, name string) []attempt {
	printed, err := res.apply(ctx, w.plane.replicas()[w.id], name, w.values.Add(1))
	if apierrors.IsNotFound(err) {
		return nil // the replica does not serve the resource
	}
	var stored metav1.PartialObjectMetadata
	if err == nil {
		_ = json.Unmarshal(printed, &stored) // without a version, the write counts as unacknowledged
	}
	return []attempt{{judge.Write{Key: res.key(name), Resource: res.name, Version: number(stored.ResourceVersion), UID: string(stored.UID)}, printed}}
}

func acknowledged(writes []attempt) bool { return len(writes) > 0 && writes[0].Version != 0 }

func mustBeAcknowledged(writes []attempt) error {
	if !acknowledged(writes) {
		return errors.New("the write was not acknowledged")
	}
	return nil
}
