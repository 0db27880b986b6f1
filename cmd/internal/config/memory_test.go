package config

import (
	"math"
	"testing"
)

func TestTheDefaultOfMaxWaitingFitsTheMemory(t *testing.T) {
	for _, c := range []struct {
		limit int64
		line  string
		want  int
	}{
		{math.MaxInt64, "", 2000},
		{250 << 20, "", 1600},
		{64 << 20, "", 1000},
		{800 << 20, "--max-waiting=20000", 20000},
	} {
		l := newLoader(t, Serve, c.line)
		l.MemoryLimit = c.limit
		if s, err := l.Resolve(nil, nil); err != nil || s.Service.MaxWaiting != c.want {
			t.Errorf("%+v: got %d, %v", c, s.Service.MaxWaiting, err)
		}
	}
}
