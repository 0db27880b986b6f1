package pipeline_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube/kubetest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/pipeline"
)

// The waits themselves are tested on real replicas, in test/integration.
func TestMistakesAreInvalid(t *testing.T) {
	for manifest, want := range map[string]string{"": "holds no object", "kind: Pod\nmetadata: {generateName: a}": "line 1", "cm/a": "gate:"} {
		report, err := pipeline.Gate{}.Applied(t.Context(), []byte(manifest))
		if !errors.Is(err, observer.ErrInvalid) || report.OK || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want it invalid with %q", manifest, err, want)
		}
	}
}

func TestTheExampleRuns(t *testing.T) { kubetest.RunExample(t, ExampleGate) }
