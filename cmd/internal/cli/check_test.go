package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

func TestCheckAndStatusOnEtcd(t *testing.T) {
	tools.Long(t)
	c := sandboxtest.Start(t, sandbox.Options{TLS: true, Auth: true})
	lagging := sandboxtest.Follower(t, c)
	env := fmt.Sprintf("ETCDCTL_API=3 ETCDCTL_ENDPOINTS=%s ETCDCTL_CACERT=%s ETCDCTL_CERT=%s ETCDCTL_KEY=%s RVOBSERVER_TIMEOUT=30 ",
		sandboxtest.Leader(t, c).Addr, c.CA.File, c.Root.Cert.CertFile, c.Root.Cert.KeyFile)
	written := fmt.Sprint(sandboxtest.Put(t, c, "/app/a", "1"))

	run(t, env+"check "+written+" --etcd-key /app/a").expect(t, exitOK, "m0", "m1", "m2", "observed: ")
	run(t, env+"check "+written+" --etcd-key /app/b").expect(t, exitMismatch, "mismatch: ")
	addr := c.Member(0).Addr
	run(t, "check latest --timeout 30 --endpoints http://"+addr).expect(t, exitUnavailable, "; "+addr+": speaks TLS")
	run(t, env+"check latest --hash").expect(t, exitOK)
	run(t, env+"check latest --stopping m1").expect(t, exitOK, "stopping", "observed: safe to stop m1; latest (", "on 2 of 3 etcd members (2 needed)")
	run(t, env+"check latest --stopping m1 --stopping m2").expect(t, exitUnavailable, "unavailable: do not stop m1 and m2; ")
	run(t, env+"check latest --min-members etcd=4 --timeout 4").expect(t, exitNotYet)
	new(invocation).run(t.Context(), `{"header":{"revision":`+written+`}}`, env+"check -f -").expect(t, exitOK, "VERSION  EXPECT")
	if r := run(t, env+"check --canary -o json").expect(t, exitOK).report(t); !r.OK {
		t.Errorf("got %+v", r)
	}
	var status health.Status
	sandboxtest.Must(t, json.Unmarshal([]byte(run(t, env+"status -o json").expect(t, exitOK).stdout.String()), &status))
	if len(status.Tiers) != 1 || status.Tiers[0].Current != 3 {
		t.Errorf("got %+v", status)
	}

	lagging.Hold()
	written = fmt.Sprint(sandboxtest.Put(t, c, "/app/a", "2"))
	if r := run(t, env+"check "+written+" --timeout 4 -o json").expect(t, exitNotYet).report(t); r.OK || !strings.Contains(r.Message, lagging.Name) {
		t.Errorf("got %+v", r)
	}
	if quiet := run(t, env+"RVOBSERVER_QUORUM=majority check -q "+written).expect(t, exitOK); quiet.stdout.String()+quiet.stderr.String() != "" {
		t.Errorf("-q printed %s%s", &quiet.stdout, &quiet.stderr)
	}
	run(t, env+"status --timeout 4 --max-lag 500ms").expect(t, exitNotYet, "unhealthy: "+lagging.Name+" is behind: ", "2 of 3 etcd members current")
}
