package main

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
)

// Plain keys and the storage keys of objects.
const keyPrefix, objectPrefix = "/campaign/", "/registry/configmaps/" + namespace + "/"

// dial makes a connection that never repeats a call, and fails it at once while the member is down.
func dial(m *sandbox.Member) *grpc.ClientConn {
	const pause = 20 * time.Millisecond
	conn, err := grpc.NewClient("passthrough:///"+m.Addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(1<<20),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: pause, Multiplier: 1, MaxDelay: pause}, MinConnectTimeout: patience,
		}))
	if err != nil {
		panic(err) // nothing is dialled yet, so only the options above can be wrong
	}
	return conn
}

// configMaps begins a request that is sent only once.
func configMaps(r *kube.Replica, verb string) *rest.Request {
	return r.Client.CoreV1().RESTClient().Verb(verb).Namespace(namespace).Resource("configmaps").
		SetHeader("Accept", runtime.ContentTypeProtobuf).MaxRetries(0)
}

// cached lists the objects from a replica's cache, once that has reached a version.
func cached(ctx context.Context, r *kube.Replica, version int64) (list corev1.ConfigMapList, err error) {
	err = configMaps(r, "GET").Param("resourceVersion", strconv.FormatInt(version, 10)).
		Param("resourceVersionMatch", "NotOlderThan").Do(ctx).Into(&list)
	return list, err
}

// number is zero for anything but a number.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
