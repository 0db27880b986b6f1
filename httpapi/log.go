package httpapi

import (
	"bytes"
	"log"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

const (
	linesPerSecond = 2
	linesAtOnce    = 50
)

// throttledLog keeps callers from flooding the log, and says how much it left out.
type throttledLog struct {
	to      *zap.Logger
	limiter *rate.Limiter
	skipped atomic.Int64
}

func newThrottledLog(to *zap.Logger) *throttledLog {
	return &throttledLog{to: to, limiter: rate.NewLimiter(linesPerSecond, linesAtOnce)}
}

// next returns the logger for one line, or nil if that line is one too many.
func (l *throttledLog) next() *zap.Logger {
	if !l.limiter.Allow() {
		l.skipped.Add(1)
		return nil
	}
	if skipped := l.skipped.Swap(0); skipped > 0 {
		return l.to.With(zap.Int64("linesSkipped", skipped))
	}
	return l.to
}

// std is for net/http, which reports failed handshakes and panics.
func (l *throttledLog) std() *log.Logger { return log.New(l, "", 0) }

func (l *throttledLog) Write(line []byte) (int, error) {
	// A TCP health check connects and leaves, which is no news.
	if detail := bytes.TrimSpace(line); !bytes.HasSuffix(detail, []byte(": EOF")) {
		if log := l.next(); log != nil {
			log.Warn("connection failed", zap.ByteString("reason", detail))
		}
	}
	return len(line), nil
}
