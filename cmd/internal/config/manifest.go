package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/rvobserver/rvobserver/internal/core/staticpod"
	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// apiserverFlags pairs each flag of kube-apiserver that says how to reach etcd with the setting that it fills in.
func apiserverFlags() map[string]string {
	return map[string]string{
		"etcd-servers": "endpoints", "etcd-cafile": "cacert", "etcd-certfile": "cert", "etcd-keyfile": "key",
		"etcd-prefix": "etcd-prefix", "etcd-servers-overrides": "etcd-servers-overrides",
	}
}

// staticPod is what kube-apiserver's manifest says about etcd.
type staticPod struct {
	// flags holds the values given to each of apiserverFlags, in order.
	flags map[string][]string
	// mounts maps a path in the container to the path on the host.
	mounts      map[string]string
	etcdServers tier.EtcdServers
}

func parseStaticPod(manifest []byte) (staticPod, error) {
	var pod corev1.Pod
	if err := yaml.Unmarshal(manifest, &pod); err != nil {
		return staticPod{}, fmt.Errorf("is not a Pod's manifest: %s", explainSyntax(manifest, err))
	}
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "kube-apiserver" })
	if i < 0 {
		return staticPod{}, errors.New("has no container named kube-apiserver")
	}
	container := pod.Spec.Containers[i]
	args := slices.Concat(container.Command, container.Args)
	flags, err := staticpod.Flags(args, slices.Collect(maps.Keys(apiserverFlags()))...)
	if err != nil {
		return staticPod{}, fmt.Errorf("has a bad argument for kube-apiserver: %w", err)
	}
	if len(flags["etcd-servers"]) == 0 {
		return staticPod{}, errors.New("has no --etcd-servers among the arguments of kube-apiserver")
	}
	mounts := map[string]string{}
	for _, mount := range container.VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if volume.Name == mount.Name && volume.HostPath != nil {
				mounts[filepath.Clean(mount.MountPath)] = filepath.Join(volume.HostPath.Path, mount.SubPath)
			}
		}
	}
	return staticPod{flags: flags, mounts: mounts, etcdServers: staticpod.EtcdServers(args, "")}, nil
}

// onHost returns where the host keeps a file of the container.
func (s staticPod) onHost(file string) string {
	file = filepath.Join("/", file)
	for mount := file; mount != "/"; mount = filepath.Dir(mount) {
		if host, ok := s.mounts[mount]; ok {
			return filepath.Join(host, strings.TrimPrefix(file, mount))
		}
	}
	return file
}
