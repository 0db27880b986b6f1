package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/observer"
)

const (
	// kube-system exists as soon as a replica is ready.
	namespace     = metav1.NamespaceSystem
	configMapName = "shop"
)

func (d *demo) kubernetes(ctx context.Context) (err error) {
	if _, err := tools.Find("kube-apiserver"); errors.Is(err, tools.ErrMissing) {
		d.say("\nAfter `make tools`, which installs kube-apiserver, the demo also catches a stale replica.")
		return nil
	}
	d.step(ctx, "Kubernetes: a replica serves stale reads while its /readyz passes")
	d.say("Starting two real kube-apiservers on that etcd.")
	if d.kube, err = kube.Start(ctx, kube.Options{Etcd: d.etcd.Endpoints(), Replicas: 2}); err != nil {
		return err
	}
	stale := d.kube.Replicas[1]
	version, err := d.writePastStaleReplica(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(stale.Ready(ctx), readCache(ctx, stale, "0", oldPrice)); err != nil {
		return err
	}
	d.say("The replica at %s stops hearing etcd's watches.", stale.Addr)
	d.say("Through the other one we change a ConfigMap's price to %s. That is resourceVersion %s.", newPrice, version)
	d.say("The stale replica still says %s from its cache, and its /readyz says ok.", oldPrice)
	d.say("The command needs no service: here it asks both tiers by itself.")
	question := append([]string{"check", version, "--resource", "cm", "-n", namespace, "--name", configMapName}, d.bothTiers()...)
	if err := d.checkNo(ctx, question, stale.Addr); err != nil {
		return err
	}

	d.step(ctx, "The replica catches up, and the gate opens")
	d.say("Again the question waits, and one second in the watches flow.")
	if err := d.checkWhile(ctx, append(question, "--timeout", longWait), stale.ReleaseWatches, outcome{observer.VerdictObserved, "2 of 2 replicas"}); err != nil {
		return err
	}
	if err := readCache(ctx, stale, "0", newPrice); err != nil {
		return err
	}
	d.say("\nAnd that replica's cache now says %s.", newPrice)
	return nil
}

// writePastStaleReplica leaves the old price in the second replica's cache, and returns the new one's version.
func (d *demo) writePastStaleReplica(ctx context.Context) (version string, err error) {
	configMaps, stale := d.kube.Replicas[0].Client.CoreV1().ConfigMaps(namespace), d.kube.Replicas[1]
	shop := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: configMapName}, Data: map[string]string{"price": oldPrice}}
	if shop, err = configMaps.Create(ctx, shop, metav1.CreateOptions{}); err != nil {
		return "", err
	}
	if err := readCache(ctx, stale, shop.ResourceVersion, oldPrice); err != nil {
		return "", err
	}
	stale.HoldWatches()
	shop.Data["price"] = newPrice
	if shop, err = configMaps.Update(ctx, shop, metav1.UpdateOptions{}); err != nil {
		return "", err
	}
	return shop.ResourceVersion, nil
}

// readCache reads as an informer does, and fails unless it finds the price.
func readCache(ctx context.Context, r *kube.Replica, notOlderThan, want string) error {
	list, err := r.Client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=" + configMapName, ResourceVersion: notOlderThan, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	})
	if err == nil && (len(list.Items) != 1 || list.Items[0].Data["price"] != want) {
		err = fmt.Errorf("expected to read %s on %s, but got %v", want, r.Addr, list.Items)
	}
	return err
}

// bothTiers are the flags that lead to the members and the replicas.
func (d *demo) bothTiers() []string {
	return []string{
		"--endpoints", d.etcd.Member(0).ClientURL,
		"--kubeconfig", d.kube.Replicas[0].Kubeconfig(kube.Admin),
		"--apiservers", strings.Join(d.kube.URLs(), ","),
	}
}
