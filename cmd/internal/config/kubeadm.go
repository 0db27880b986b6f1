package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/rvobserver/rvobserver/internal/core/tier"
)

// kubeadm's folder, and the files in it.
const (
	kubeadmFolder     = "/etc/kubernetes"
	apiserverManifest = "manifests/kube-apiserver.yaml"
	// parkedManifest is where deploy/upgrade/kubeadm-hook.sh keeps that while the replica is stopped.
	parkedManifest    = "kube-apiserver.yaml.parked"
	adminKubeconfig   = "admin.conf"
	kubeletKubeconfig = "kubelet.conf"
)

// withKubeadm adds, if values turn kubeadm on, the settings of the node that no other source gives.
func (l *Loader) withKubeadm(values layer, p *problems) layer {
	asked, ok := values["kubeadm"]
	if !ok {
		return values
	}
	dir := kubeadmFolderOf(l.textOf(l.options["kubeadm"], asked))
	if dir == "" {
		return values
	}
	node, err := l.kubeadmLayer(dir)
	if err != nil {
		p.addf("%s: %v", asked.origin, err)
		return values
	}
	for _, name := range slices.Sorted(maps.Keys(node)) {
		if _, given := values[name]; !given {
			if err := l.checkNodeValue(l.options[name], node[name]); err != nil {
				p.addf("%s: %v, or give --%s", asked.origin, err, name)
			}
		}
	}
	return merge(node, values)
}

// kubeadmFolderOf returns the folder that a value of the setting stands for, or "" if it is off.
func kubeadmFolderOf(text string) string {
	switch on, isSwitch := parseSwitch(text); {
	case !isSwitch:
		return text
	case on:
		return kubeadmFolder
	}
	return ""
}

// kubeadmLayer reads each folder once. To stop a static pod one moves its manifest away,
// and serve must still be able to apply other changes meanwhile.
func (l *Loader) kubeadmLayer(dir string) (layer, error) {
	if node, ok := l.nodes[dir]; ok {
		return node, nil
	}
	file := filepath.Join(dir, apiserverManifest)
	manifest, err := readSmall(l.open, file)
	if errors.Is(err, fs.ErrNotExist) {
		file = filepath.Join(dir, parkedManifest)
		manifest, err = readSmall(l.open, file)
	}
	if err != nil {
		return nil, l.explainNoManifest(dir, err)
	}
	pod, err := parseStaticPod(manifest)
	if err != nil {
		return nil, fmt.Errorf("%s %w", file, err)
	}
	node := layer{"kubeconfig": {texts: []string{filepath.Join(dir, adminKubeconfig)}, source: fromKubeadm, origin: dir}}
	for flag, texts := range pod.flags {
		name := apiserverFlags()[flag]
		if last := texts[len(texts)-1]; l.options[name].Shape == pathShape && last != "" && !hasVariable(last) {
			texts = []string{relocate(pod.onHost(last), dir)}
		}
		// To kube-apiserver an empty list of overrides means none.
		if name != "etcd-servers-overrides" || strings.Join(texts, "") != "" {
			node[name] = value{texts: texts, source: fromKubeadm, origin: file + ": --" + flag}
		}
	}
	l.nodes[dir], l.etcdServers[dir] = node, []tier.EtcdServers{pod.etcdServers}
	return node, nil
}

// relocate takes dir for a copy or a mount of kubeadm's folder, so that this machine's own keys are never used in its place.
func relocate(file, dir string) string {
	if rest, ok := strings.CutPrefix(file, kubeadmFolder+"/"); ok {
		return filepath.Join(dir, rest)
	}
	return file
}

// hasVariable reports whether the kubelet would replace a part of the argument.
func hasVariable(text string) bool { return strings.Contains(text, "$(") }

// checkNodeValue finds what would otherwise fail later, in words that do not mention kubeadm.
func (l *Loader) checkNodeValue(o Option, v value) error {
	text := l.textOf(o, v)
	if hasVariable(text) {
		return fmt.Errorf("%s holds a $(VARIABLE) of the container: write its value there", v.origin)
	}
	if o.Shape != pathShape || text == "" {
		return nil
	}
	f, err := l.open(text)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return needsRoot(text)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is missing: restore it", text)
	case err != nil:
		return err
	}
	return f.Close()
}

func needsRoot(file string) error {
	return fmt.Errorf("no permission to read %s, which kubeadm keeps for root: use sudo", file)
}

// explainNoManifest tells by the other files of the folder what kind of machine this is.
func (l *Loader) explainNoManifest(dir string, err error) error {
	lacks := func(name string) bool {
		f, err := l.open(filepath.Join(dir, name))
		if err == nil {
			f.Close()
		}
		return errors.Is(err, fs.ErrNotExist)
	}
	file := filepath.Join(dir, apiserverManifest)
	switch {
	case errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%s is not a folder: want the one that holds %s and %s", dir, apiserverManifest, adminKubeconfig)
	case lacks("."):
		return fmt.Errorf("there is no folder %s: run this on a control-plane node that kubeadm set up, or name its folder with --kubeadm=DIR", dir)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission):
		return err
	case lacks(adminKubeconfig) && !lacks(kubeletKubeconfig):
		return fmt.Errorf("%s is a worker node's, with a %s and no %s: run this on a control-plane node", dir, kubeletKubeconfig, adminKubeconfig)
	case errors.Is(err, fs.ErrPermission):
		return needsRoot(file)
	case !lacks(adminKubeconfig):
		return fmt.Errorf("%s is missing, as it is while this node's kube-apiserver is stopped: put it back, park it as %s, or run this on another control-plane node",
			file, filepath.Join(dir, parkedManifest))
	}
	return fmt.Errorf("%s holds neither %s nor %s: want the folder of a control-plane node that kubeadm set up", dir, apiserverManifest, adminKubeconfig)
}
