package health

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	logged "go.uber.org/zap/zaptest/observer"

	"github.com/rvobserver/rvobserver/observer"
)

func TestLog(t *testing.T) {
	bubble(t, "has one line for each change, however many resources it touches", func(t *testing.T) {
		core, logs := logged.New(zap.InfoLevel)
		f := startFake(t, observer.APIServer, 2, Config{Logger: zap.New(core)})
		f.join("m0", "secrets")
		both := []*fakeMember{f.members[1], f.join("m1", "secrets")}
		pass(time.Minute)
		f.stop(both...)
		pass(time.Minute)
		f.change(func() { f.members = f.members[:1] })
		pass(time.Minute)

		var got []string
		for _, line := range logs.FilterField(zap.String("member", "m1")).All() {
			got = append(got, fmt.Sprint(line.Level, " ", line.Message, " ", line.ContextMap()["state"]))
		}
		want := []string{"info member state changed current", "warn member state changed unreachable", "info member is no longer listed <nil>"}
		if diff := cmp.Diff(want, got); diff != "" || logs.Len() != 4 {
			t.Errorf("%d lines in all; %s", logs.Len(), diff)
		}
	})
	bubble(t, "is not flooded by a member that flaps, and ends on its last state", func(t *testing.T) {
		core, logs := logged.New(zap.InfoLevel)
		f := startFake(t, observer.Etcd, 1, Config{Logger: zap.New(core)})
		for range 300 {
			f.begin(f.members[0], 10)
			pass(time.Second)
			f.stop(f.members[0])
			pass(time.Second)
		}
		pass(logEvery)
		lines := logs.All()
		if last := lines[len(lines)-1].ContextMap(); len(lines) > logBurst+11 || last["state"] != "unreachable" || last["changesNotLogged"] == nil {
			t.Errorf("%d lines in 11 minutes, the last %v", len(lines), last)
		}
	})
}
