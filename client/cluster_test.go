package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rvobserver/rvobserver/client"
	"github.com/rvobserver/rvobserver/httpapi"
	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/observer/apiserver"
)

// startService runs the real service over the replicas until the test ends.
func startService(t *testing.T, cluster *kube.Cluster) *client.Client {
	tier, err := apiserver.New(apiserver.Config{REST: cluster.Replicas[0].Config(kube.Admin), Replicas: cluster.URLs()})
	check(t, err)
	gate, err := observer.New(observer.Config{Tiers: []observer.Tier{tier}})
	check(t, err)
	state := &httpapi.State{Timeout: sandboxtest.Patience, Clusters: map[string]httpapi.Cluster{
		httpapi.DefaultCluster: {Observer: gate, Monitor: health.New(health.Config{Cluster: httpapi.DefaultCluster}, gate, tier)},
	}}
	server, err := httpapi.New(httpapi.Config{Listen: "127.0.0.1:0", State: func() *httpapi.State { return state }})
	check(t, err)
	listener, err := server.Listen()
	check(t, err)

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { tier.Run(t.Context()) })
	running.Go(func() {
		if err := server.Serve(t.Context(), listener); err != nil {
			t.Error(err)
		}
	})
	return connect(t, client.Config{Server: server.URL(listener)})
}

// program writes through one replica, and reads from another's cache.
type program struct {
	*kubernetes.Clientset
	writes    *client.Recorder
	reader    *kube.Replica
	namespace string
}

// sees lists the ConfigMaps in the reader's cache, as "name=step".
func (p program) sees(t *testing.T) string {
	list, err := p.reader.Client.CoreV1().ConfigMaps(p.namespace).List(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	check(t, err)
	var seen []string
	for _, item := range list.Items {
		seen = append(seen, item.Name+"="+item.Data["step"])
	}
	return strings.Join(seen, " ")
}

type step struct {
	name string
	// leaves is what a current reader sees afterwards.
	leaves string
	write  func(context.Context) error
}

func (p program) steps() []step {
	maps := p.CoreV1().ConfigMaps(p.namespace)
	create := func(value string, finalizers ...string) func(context.Context) error {
		return func(ctx context.Context) error {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", Finalizers: finalizers}, Data: map[string]string{"step": value}}
			_, err := maps.Create(ctx, object, metav1.CreateOptions{})
			return err
		}
	}
	patch := func(ctx context.Context, text string) error {
		_, err := maps.Patch(ctx, "a", types.MergePatchType, []byte(text), metav1.PatchOptions{})
		return err
	}
	remove := func(ctx context.Context) error { return maps.Delete(ctx, "a", metav1.DeleteOptions{}) }
	return []step{
		{"create", "a=1", create("1")},
		{"patch large enough to be compressed", "a=2", func(ctx context.Context) error {
			return patch(ctx, `{"data":{"step":"2","filler":"`+strings.Repeat("x", 150<<10)+`"}}`)
		}},
		{"delete", "", remove},
		{"create with a finalizer", "a=3", create("3", "example.com/hold")},
		{"delete, then patch", "a=4", func(ctx context.Context) error { return errors.Join(remove(ctx), patch(ctx, `{"data":{"step":"4"}}`)) }},
		{"remove the last finalizer", "", func(ctx context.Context) error { return patch(ctx, `{"metadata":{"finalizers":null}}`) }},
		{"create again", "a=5", create("5")},
		{"delete the collection", "", func(ctx context.Context) error {
			return maps.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
		}},
	}
}

func TestAProgramThatWaitsIsNeverStale(t *testing.T) {
	tools.Need(t, "kube-apiserver")
	etcd := sandboxtest.Start(t, sandbox.Options{Size: 1})
	cluster := kubetest.Start(t, kube.Options{Etcd: etcd.Endpoints(), Replicas: 2})
	gate, writer, reader := startService(t, cluster), cluster.Replicas[0], cluster.Replicas[1]

	for format, contentType := range map[string]string{"json": runtime.ContentTypeJSON, "protobuf": runtime.ContentTypeProtobuf} {
		config := writer.Config(kube.Admin)
		config.ContentType = contentType
		p := program{writes: client.NewRecorder(gate, observer.Question{}), reader: reader, namespace: format}
		p.Clientset = kubernetes.NewForConfigOrDie(p.writes.Wrap(config))
		_, err := p.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: format}}, metav1.CreateOptions{})
		check(t, err)
		check(t, p.writes.Wait(t.Context()))

		t.Run(format+", held", func(t *testing.T) { p.runHeld(t) })
		t.Run(format+", delayed", func(t *testing.T) {
			reader.Etcd.Delay(50 * time.Millisecond)
			defer reader.Etcd.Delay(0)
			for _, step := range p.steps() {
				check(t, step.write(t.Context()))
				p.waitAndRead(t, step)
			}
		})
		t.Run(format+", questions", func(t *testing.T) { testQuestions(t, config, format) })
	}
}

// runHeld makes sure that the reader is stale after each write, and that Wait does not pass until it is current.
func (p program) runHeld(t *testing.T) {
	defer p.reader.ReleaseWatches()
	for _, step := range p.steps() {
		p.reader.HoldWatches()
		check(t, step.write(t.Context()))
		if p.sees(t) == step.leaves {
			t.Fatalf("%s: the reader is not stale without the wait", step.name)
		}
		brief, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
		err := p.writes.Wait(brief)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("%s: while the reader is stale, Wait returned %v", step.name, err)
		}
		p.reader.ReleaseWatches()
		p.waitAndRead(t, step)
	}
}

func (p program) waitAndRead(t *testing.T, after step) {
	t.Helper()
	if err := p.writes.Wait(t.Context()); err != nil {
		t.Fatalf("%s: %v", after.name, err)
	}
	if got := p.sees(t); got != after.leaves {
		t.Fatalf("%s: after the wait the reader sees %q, want %q", after.name, got, after.leaves)
	}
}

// testQuestions shows that the real server's answers are understood: "latest" would hide it if they were not.
func testQuestions(t *testing.T, config *rest.Config, namespace string) {
	b := newBench(t)
	clientset := kubernetes.NewForConfigOrDie(b.Wrap(config))

	large := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string][]byte{"filler": make([]byte, 150<<10)}}
	secret, err := clientset.CoreV1().Secrets(namespace).Create(t.Context(), large, metav1.CreateOptions{})
	check(t, err)
	b.wantAsked(nil, fmt.Sprintf("%s secrets %s a", secret.ResourceVersion, namespace))

	check(t, clientset.CoreV1().Secrets(namespace).Delete(t.Context(), "a", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	_, err = clientset.CoreV1().Secrets(namespace).Update(t.Context(), secret, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	check(t, err)
	b.wantAsked(nil, "")

	deleted := fmt.Sprintf("latest secrets %s; latest secrets %[1]s a delete", namespace)
	check(t, clientset.CoreV1().Secrets(namespace).Delete(t.Context(), "a", metav1.DeleteOptions{}))
	b.wantAsked(nil, deleted)
	_, err = clientset.CoreV1().Secrets(namespace).Create(t.Context(), large, metav1.CreateOptions{})
	check(t, err)
	b.Reset()
	check(t, clientset.CoreV1().Secrets(namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	b.wantAsked(nil, deleted)

	template := &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"a": "a"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}},
	}
	controllers := clientset.CoreV1().ReplicationControllers(namespace)
	_, err = controllers.Create(t.Context(), &corev1.ReplicationController{ObjectMeta: large.ObjectMeta, Spec: corev1.ReplicationControllerSpec{Template: template}}, metav1.CreateOptions{})
	check(t, err)
	b.Reset()
	scale, err := controllers.GetScale(t.Context(), "a", metav1.GetOptions{})
	check(t, err)
	scale.Spec.Replicas++
	scale, err = controllers.UpdateScale(t.Context(), "a", scale, metav1.UpdateOptions{})
	check(t, err)
	b.wantAsked(nil, fmt.Sprintf("%s replicationcontrollers %s a", scale.ResourceVersion, namespace))
}
