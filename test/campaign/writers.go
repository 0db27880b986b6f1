package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/test/campaign/judge"
)

const keysEach, objectsEach = 8, 4

// A writer changes keys, or objects, that no other writer touches. Each method returns
// what it attempted, which is nothing if that is sure to have changed nothing.
type writer struct {
	id int
	kv pb.KVClient
	// replica is nil for a writer of keys.
	replica *kube.Replica
	values  *atomic.Uint64
}

// pick favours low numbers, so that some keys are overwritten at once and others stand for long.
func (w writer) pick(random *rand.Rand, prefix string, among int) string {
	n := 0
	for n < among-1 && random.IntN(5) < 2 {
		n++
	}
	return fmt.Sprintf("%sw%d-%d", prefix, w.id, n)
}

func (w writer) write(ctx context.Context, random *rand.Rand) []judge.Write {
	key, roll := w.pick(random, keyPrefix, keysEach), random.IntN(100)
	if w.replica != nil {
		key = w.pick(random, objectPrefix, objectsEach)
	}
	switch {
	case roll < 15:
		return w.delete(ctx, key)
	case w.replica != nil:
		return w.apply(ctx, key)
	case roll < 25:
		return w.put(ctx, key, fmt.Sprintf("%sw%d-second", keyPrefix, w.id))
	}
	return w.put(ctx, key)
}

// put writes all the keys at one revision.
func (w writer) put(ctx context.Context, keys ...string) (writes []judge.Write) {
	var txn pb.TxnRequest
	value := w.values.Add(1)
	for _, key := range keys {
		put := &pb.PutRequest{Key: []byte(key), Value: strconv.AppendUint(nil, value, 10)}
		txn.Success = append(txn.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}})
	}
	response, _ := w.kv.Txn(ctx, &txn)
	for _, key := range keys {
		writes = append(writes, judge.Write{Key: key, Value: value, Version: response.GetHeader().GetRevision()})
	}
	return writes
}

// delete goes to etcd for objects too, since an apiserver does not tell the version of a delete.
func (w writer) delete(ctx context.Context, key string) []judge.Write {
	response, err := w.kv.DeleteRange(ctx, &pb.DeleteRangeRequest{Key: []byte(key)})
	if err == nil && response.Deleted == 0 {
		return nil
	}
	return []judge.Write{{Key: key, Object: w.replica != nil, Delete: true, Version: response.GetHeader().GetRevision()}}
}

// apply updates an object, or else creates it.
func (w writer) apply(ctx context.Context, key string) []judge.Write {
	var stored corev1.ConfigMap
	object := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: strings.TrimPrefix(key, objectPrefix)},
		Data:       map[string]string{"value": strconv.FormatUint(w.values.Add(1), 10)},
	}
	err := configMaps(w.replica, "PUT").Name(object.Name).Body(object).Do(ctx).Into(&stored)
	if apierrors.IsNotFound(err) {
		_ = configMaps(w.replica, "POST").Body(object).Do(ctx).Into(&stored)
	}
	return []judge.Write{{Key: key, Object: true, Version: number(stored.ResourceVersion), UID: string(stored.UID)}}
}
