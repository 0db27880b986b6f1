package config

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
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
	mounts map[string]string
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
	flags, err := etcdFlags(slices.Concat(container.Command, container.Args))
	if err != nil {
		return staticPod{}, err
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
	return staticPod{flags: flags, mounts: mounts}, nil
}

// etcdFlags reads a command line with kube-apiserver's own parser, which also takes _ for -.
func etcdFlags(args []string) (map[string][]string, error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	for name := range apiserverFlags() {
		set.String(name, "", "")
	}
	values := map[string][]string{}
	err := set.ParseAll(args, func(f *pflag.Flag, text string) error {
		values[f.Name] = append(values[f.Name], text)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("has a bad argument for kube-apiserver: %w", err)
	}
	return values, nil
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
