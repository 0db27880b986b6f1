// Package logging builds the service's logger, and takes charge of what the libraries log.
package logging

import (
	"io"
	"time"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"
)

// Format is how log lines are written.
type Format string

// The formats.
const (
	JSON    Format = "json"
	Console Format = "console"
)

// New returns a logger whose level follows level. Of lines with one message it
// keeps the first hundred of each second, and then one in a thousand.
func New(w io.Writer, format Format, level zap.AtomicLevel) *zap.Logger {
	fields := zap.NewProductionEncoderConfig()
	fields.EncodeTime = zapcore.ISO8601TimeEncoder
	fields.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(fields)
	if format == Console {
		fields.EncodeLevel = zapcore.CapitalLevelEncoder
		encoder = zapcore.NewConsoleEncoder(fields)
	}
	core := zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(w)), level)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 100, 1000))
}

// RouteLibraries sends the lines of the Kubernetes libraries to log, and drops gRPC's,
// which repeat at every dial what the feeds report once. It changes the whole
// process, so it must be called before any of those libraries is at work.
func RouteLibraries(log *zap.Logger) {
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
	// klog keeps its own verbosity of 0, so that no level makes it print requests.
	// It repeats itself for each caller whose delegated review fails, so its lines are sampled harder.
	sampled := zap.WrapCore(func(core zapcore.Core) zapcore.Core { return zapcore.NewSamplerWithOptions(core, time.Minute, 5, 0) })
	klog.SetLogger(zapr.NewLogger(log.With(zap.String("library", "kubernetes")).WithOptions(sampled)))
}
