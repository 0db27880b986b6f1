package config

import (
	"context"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// ConfigMap follows the ConfigMap whose settings override all other sources.
type ConfigMap struct {
	source *cache.ListWatch
}

// NewConfigMap prepares to follow a ConfigMap. It asks for that name alone, so a Role can be limited to it.
func NewConfigMap(access *rest.Config, namespace, name string) (*ConfigMap, error) {
	client, err := corev1client.NewForConfig(access)
	if err != nil {
		return nil, err
	}
	byName := fields.OneTermEqualSelector("metadata.name", name)
	return &ConfigMap{source: cache.NewListWatchFromClient(client.RESTClient(), "configmaps", namespace, byName)}, nil
}

// Follow calls changed with the data whenever it differs from the last, starting from none;
// an absent ConfigMap has none. It calls synced once the first reading has been handled,
// and returns when ctx has ended.
func (c *ConfigMap) Follow(ctx context.Context, changed func(map[string]string), synced func()) {
	var last map[string]string
	update := func(data map[string]string) {
		if !maps.Equal(data, last) {
			last = data
			changed(data)
		}
	}
	stored := func(object any) {
		if m, ok := object.(*corev1.ConfigMap); ok {
			update(m.Data)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: c.source,
		ObjectType:    &corev1.ConfigMap{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    stored,
			UpdateFunc: func(_, object any) { stored(object) },
			DeleteFunc: func(any) { update(nil) },
		},
	})
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { informer.RunWithContext(ctx) })
	if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		synced()
	}
}
