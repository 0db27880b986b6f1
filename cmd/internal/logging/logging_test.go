package logging

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"
	"k8s.io/klog/v2"
)

func TestLevelIsLiveAndFloodsAreCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		level := zap.NewAtomicLevelAt(zap.WarnLevel)
		log := New(&out, Console, level)
		log.Info("hidden")
		level.SetLevel(zap.InfoLevel)
		for range 500 {
			log.Info("shown", zap.String("member", "a\nb"))
		}
		if text := out.String(); strings.Contains(text, "hidden") || strings.Count(text, "\n") != 100 {
			t.Errorf("want 100 lines, got:\n%s", text)
		}
	})
}

func TestKlogIsRouted(t *testing.T) {
	var out bytes.Buffer
	RouteLibraries(New(&out, JSON, zap.NewAtomicLevelAt(zap.DebugLevel)))
	klog.V(8).Info("a request, with its headers")
	klog.Background().V(8).Info("a response, with its body")
	klog.Info("watch failed")
	var line struct{ Library, Msg string }
	if err := json.Unmarshal(out.Bytes(), &line); err != nil || line.Library != "kubernetes" || line.Msg != "watch failed" {
		t.Errorf("want that one line, got %v: %s", err, &out)
	}
}
