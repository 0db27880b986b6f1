package health

import (
	"fmt"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/observer"
)

func TestProbesOfManyResourcesShareOneBudget(t *testing.T) {
	for name, test := range map[string]struct {
		says      observer.State
		perMinute int
	}{
		"that pass":         {"", 60},
		"that time out":     {behind, 60},
		"that fail at once": {diverged, 120},
	} {
		bubble(t, name, func(t *testing.T) {
			var cfg Config
			for i := range 40 {
				cfg.Resources = append(cfg.Resources, fmt.Sprint("r", i))
			}
			f := &fakeTier{t: t, name: observer.APIServer, committed: 10}
			f.monitor = New(cfg, f, f)
			for _, resource := range cfg.Resources {
				f.join("m0", resource)
			}
			say := func(state observer.State) {
				f.change(func() {
					for _, m := range f.members {
						m.says = state
					}
				})
			}
			f.run()
			pass(time.Second)
			if !f.monitor.Status().Healthy {
				t.Error("the first probes have waited for the budget")
			}

			say(test.says)
			pass(time.Minute)
			f.change(func() { f.asked = nil })
			pass(time.Minute)
			probed := map[string]bool{}
			f.change(func() {
				for _, q := range f.asked {
					probed[q.Resource] = true
				}
				if len(f.asked) > test.perMinute+probesAtOnce || len(probed) != 40 {
					t.Errorf("%d probes of %d resources in a minute, want at most %d of all 40", len(f.asked), len(probed), test.perMinute)
				}
			})

			say("")
			if pass(5 * time.Second); !f.monitor.Status().Healthy {
				t.Error("the alarm outlasts the fault")
			}
		})
	}
}
