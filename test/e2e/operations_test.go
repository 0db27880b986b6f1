//go:build e2e && linux

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// TestUpgrade comes first, since it needs a cluster of the old release, and leaves one that the others can use.
func TestUpgrade(t *testing.T) {
	if !lan.running() || cp1.release(t) != *oldRelease {
		create(t, *oldRelease)
	}
	awaitHosts(t)
	for _, host := range hosts {
		host.installRelease(t, *newRelease)
	}
	startWriter(t)
	follow(t, recipe(t, "upgrade apply"))

	var turns [2]turn
	var upgrades sync.WaitGroup
	for i, line := range strings.SplitN(recipe(t, "upgrade node"), "\n", len(turns)) {
		upgrades.Go(func() {
			if _, code := operate(t, line, &turns[i]); code != 0 {
				t.Errorf("exit %d from %s", code, line)
			}
		})
	}
	upgrades.Wait()
	if a, b := turns[0], turns[1]; !a.end.Before(b.start) && !b.end.Before(a.start) {
		t.Errorf("the upgrades did not take turns: %v", turns)
	}
	follow(t, recipe(t, "restart kubelet"))
	for _, host := range hosts {
		kubelet := cp1.must(t, "kubectl get node "+string(host)+" -o jsonpath={.status.nodeInfo.kubeletVersion}")
		if replica := host.release(t); replica != *newRelease || kubelet != "v"+*newRelease {
			t.Errorf("%s runs kube-apiserver %s and kubelet %s", host, replica, kubelet)
		}
	}
	wantSound(t)
}

// A turn is the time for which kubeadm prints.
type turn struct{ start, end time.Time }

func (u *turn) Write(output []byte) (int, error) {
	if bytes.Contains(output, []byte("[upgrade")) {
		if u.end = time.Now(); u.start.IsZero() {
			u.start = u.end
		}
	}
	return len(output), nil
}

// restart finds the script's block, and not the one that calls it in a function.
const restart = "\ndeploy/upgrade/rolling-restart.sh"

func TestRestart(t *testing.T) {
	cluster(t)
	startWriter(t)
	const processes = "pgrep -x etcd; pgrep -x kube-apiserver"
	before := map[machine][]string{}
	for _, host := range hosts {
		before[host] = strings.Fields(host.must(t, processes))
	}
	follow(t, recipe(t, restart))
	for _, host := range hosts {
		if now := strings.Fields(host.must(t, processes)); now[0] == before[host][0] || now[1] == before[host][1] {
			t.Errorf("%s has the processes %v, and had %v", host, now, before[host])
		}
	}
	wantSound(t)
}

// TestReboot has two hosts do at once what a reboot daemon and a unit would.
func TestReboot(t *testing.T) {
	cluster(t)
	startWriter(t)
	reboot, atBoot := recipe(t, "systemctl reboot"), recipe(t, `unlock "$(hostname)"`)
	cp2.must(t, atBoot)
	t.Run("together", func(t *testing.T) {
		for _, host := range []machine{cp2, cp3} {
			t.Run(string(host), func(t *testing.T) {
				t.Parallel()
				host.must(t, "touch /run/not-rebooted")
				if _, code := host.try(reboot, t.Output()); code != 0 && code != connectionLost {
					t.Fatalf("exit %d", code)
				}
				host.await(t, "test ! -e /run/not-rebooted")
				if _, code := host.try(atBoot, t.Output()); code != 0 {
					t.Fatalf("exit %d", code)
				}
			})
		}
	})
	wantSound(t)
}

func TestLockLeftBehind(t *testing.T) {
	cluster(t)
	startWriter(t)
	const hook = "deploy/upgrade/kubeadm-hook.sh"
	refused(t, "rvobserver lock cp2 -- sh -c '"+hook+" stop etcd cp2; exit 9'", "exit code 9")
	cp2.await(t, "! pgrep -x etcd")
	if output, _ := operate(t, "rvobserver status --timeout 10s"); !strings.Contains(output, "root@cp1") {
		t.Error("the status does not say who took the lock")
	}
	refused(t, "rvobserver lock cp3 --timeout 15s", "cp2")
	refused(t, "rvobserver unlock cp2 --timeout 15s", "cp2")
	follow(t, hook+" start etcd cp2")
	follow(t, recipe(t, "unlock cp2"))
	wantSound(t)

	follow(t, "rvobserver lock cp2")
	refused(t, "rvobserver check latest --stopping cp3 --timeout 15s", "do not stop.*lock")
	follow(t, "rvobserver unlock cp2 --force")
	wantSound(t)
}

// TestDependentReplicas has every replica use the etcd member of cp2.
func TestDependentReplicas(t *testing.T) {
	cluster(t)
	startWriter(t)
	useEtcd := func(host machine, address string) {
		flag := "--etcd-servers=https://" + address + ":2379"
		// sed -i would show the kubelet a second manifest for a moment.
		host.must(t, fmt.Sprintf(`cd /etc/kubernetes; sed 's|--etcd-servers=.*|%s|' manifests/kube-apiserver.yaml >edited
			mv edited manifests/kube-apiserver.yaml`, flag))
		host.await(t, "pgrep -a kube-apiserver | grep -F -- "+flag)
	}
	useEtcd(cp1, "192.0.2.2")
	awaitHosts(t)
	useEtcd(cp3, "192.0.2.2")

	// This draws out the seconds for which the mirror pod still has the old flags.
	cp3.must(t, "pkill -STOP -x kubelet")
	awaitHosts(t)
	refused(t, "rvobserver check latest --stopping cp2 --timeout 20s", "(?s)do not stop.*mirror pods|mirror pods.*do not stop")
	cp3.must(t, "pkill -CONT -x kubelet")

	refused(t, "rvobserver lock cp2", "(?s)do not stop.*only way to etcd.*too few|too few.*do not stop.*only way to etcd")
	follow(t, "rvobserver check latest --stopping cp3 --timeout 2m")
	for _, host := range []machine{cp1, cp3} {
		useEtcd(host, "127.0.0.1")
		awaitHosts(t)
	}
	follow(t, "rvobserver check latest --stopping cp2 --timeout 2m")
}

func TestDeadHostIsReplaced(t *testing.T) {
	cluster(t)
	startWriter(t)
	cp3.powerOff()
	judge := func() {
		follow(t, "rvobserver check latest --stopping cp3 --timeout 2m")
		refused(t, "rvobserver check latest --stopping cp2 --timeout 15s", "do not stop")
	}
	judge()
	cp1.await(t, "addresses=$(kubectl get endpointslice kubernetes); [[ $addresses != *192.0.2.3* ]]")
	judge()
	refused(t, "rvobserver lock cp2 --timeout 15s", "do not stop")

	follow(t, recipe(t, "member remove"))
	joinAnew(t)
}

func TestShrink(t *testing.T) {
	cluster(t)
	startWriter(t)
	follow(t, recipe(t, "kubeadm reset"))
	follow(t, "rvobserver status --timeout 2m")
	refused(t, "rvobserver check latest --stopping cp2", "do not stop.*too few")
	joinAnew(t)
}

// joinAnew puts a new machine in the place of cp3.
func joinAnew(t *testing.T) {
	t.Helper()
	cp3.install(t, cp1.release(t), cp1.must(t, "cat "+keysFile))
	follow(t, recipe(t, "--print-join-command"))
	wantSound(t)
}

func TestKeyRotation(t *testing.T) {
	cluster(t)
	startWriter(t)
	current, next := regexp.MustCompile(`\{name.*?}`).FindString(cp1.must(t, "cat "+keysFile)), newKey()
	cp1.write(t, "read.yaml", encryptionConfig(current, next))
	cp1.write(t, "write.yaml", encryptionConfig(next, current))
	cp1.must(t, "kubectl delete secret rotated --ignore-not-found; kubectl create secret generic rotated --from-literal a=b")

	follow(t, recipe(t, "use read.yaml"))
	key := cp1.must(t, etcdctl+` get /registry/secrets/default/rotated | grep -ao 'secretbox:v1:[^:]*' | cut -d: -f3`)
	if !strings.Contains(next, key) {
		t.Errorf("the Secret is encrypted with %s", key)
	}
	wantSound(t)
}

const etcdctl = "pki=/etc/kubernetes/pki/etcd; etcdctl --cacert $pki/ca.crt --cert $pki/server.crt --key $pki/server.key"

func TestRestore(t *testing.T) {
	cluster(t)
	startWriter(t).outage = true
	loseWrite(t)
	follow(t, recipe(t, "snapshot restore"))
	follow(t, recipe(t, "etcd.old"))
	awaitHosts(t)
	follow(t, recipe(t, restart))
	for _, host := range hosts {
		if host.cachesLostWrite() {
			t.Errorf("%s still has the lost write", host)
		}
	}
	wantSound(t)
}

// TestRestoreWithoutBump leaves every replica's cache wrong.
func TestRestoreWithoutBump(t *testing.T) {
	cluster(t)
	startWriter(t).outage = true
	loseWrite(t)
	cp1.must(t, regexp.MustCompile(`--bump-revision \d+ --mark-compacted`).ReplaceAllString(recipe(t, "snapshot restore"), ""))
	// The page's way can take so long that the replicas fail their liveness probes, and restart with sound caches.
	for _, step := range []string{"pkill -STOP -x etcd", "cd /var/lib; mv etcd etcd.old; mv etcd.new etcd; pkill -KILL -x etcd"} {
		for _, host := range hosts {
			host.must(t, step)
		}
	}
	awaitHosts(t)
	for _, host := range hosts {
		if !host.cachesLostWrite() {
			t.Fatalf("the cache of %s has mended itself, so this shows nothing", host)
		}
		refused(t, "rvobserver check latest --timeout 2m", "diverged")
		follow(t, strings.Replace(recipe(t, restart), "cp1 cp2 cp3", string(host), 1))
	}
	for _, host := range hosts { // Their caches are wrong too.
		host.must(t, "systemctl restart kubelet; pkill 'kube-(control|schedule)' || true")
	}
	wantSound(t)
}

// loseWrite gives each host a snapshot, and then writes the ConfigMap lost.
func loseWrite(t *testing.T) {
	t.Helper()
	cp1.must(t, etcdctl+` snapshot save snapshot.db
		for host in cp2 cp3; do ssh $host cp /dev/stdin snapshot.db <snapshot.db; done
		kubectl create configmap lost`)
	for _, host := range hosts {
		host.must(t, "rm -rf /var/lib/etcd.old")
		host.await(t, cachedLostWrite)
	}
}

const cachedLostWrite = "kubectl --server https://$(hostname):6443 get --raw '/api/v1/namespaces/default/configmaps/lost?resourceVersion=0'"

func (m machine) cachesLostWrite() bool {
	_, code := m.try(cachedLostWrite, io.Discard)
	return code == 0
}
