package kube

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/rvobserver/rvobserver/internal/sandbox/child"
)

var errExited = errors.New("it exited")

// Start runs a stopped replica and waits until it is ready. The context bounds only that wait.
// A replica's Start, Stop, Kill and Restart must not overlap.
func (r *Replica) Start(ctx context.Context) error {
	if r.process != nil {
		return fmt.Errorf("kube-apiserver %s already runs", r.Addr)
	}
	var err error
	if r.process, err = child.Start(r.logFile(), r.command[0], slices.Concat(r.command[1:], r.Flags)...); err != nil {
		return err
	}
	if err := r.waitUntilUsable(ctx); err != nil {
		r.Kill()
		return fmt.Errorf("kube-apiserver %s did not start: %w; its log ends:\n%s", r.Addr, err, r.LogTail())
	}
	return nil
}

func (r *Replica) waitUntilUsable(ctx context.Context) error {
	for {
		err := r.Ready(ctx)
		if err == nil {
			// The last of the system namespaces to be made; /readyz does not wait for them.
			if err = r.get(ctx, "/api/v1/namespaces/default"); err == nil {
				return nil
			}
		}
		select {
		case <-r.process.Exited():
			return errExited
		case <-ctx.Done():
			return fmt.Errorf("%w, after %w", ctx.Err(), err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Ready returns nil if the replica's /readyz passes.
func (r *Replica) Ready(ctx context.Context) error { return r.get(ctx, "/readyz") }

func (r *Replica) get(ctx context.Context, path string) error {
	return r.Client.RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error()
}

// Stop ends the replica in order, as an upgrade would, and waits for it. It does nothing to a stopped one.
func (r *Replica) Stop() { r.end((*child.Process).Stop) }

// Drain begins Stop, and does not wait. The replica serves on for its --shutdown-delay-duration.
func (r *Replica) Drain() { r.process.Terminate() }

// Wait ends Drain. It sends no second signal, which would end the replica at once.
func (r *Replica) Wait() { r.end(func(p *child.Process) { <-p.Exited() }) }

// Kill is Stop without warning, as in a crash.
func (r *Replica) Kill() { r.end((*child.Process).Kill) }

// Restart is Stop, then Start on the same port.
func (r *Replica) Restart(ctx context.Context) error {
	r.Stop()
	return r.Start(ctx)
}

func (r *Replica) end(how func(*child.Process)) {
	if r.process == nil {
		return
	}
	utilnet.CloseIdleConnectionsFor(r.http.Transport)
	how(r.process)
	r.process = nil
}

// LogTail returns the last lines that the replica logged.
func (r *Replica) LogTail() string {
	log, err := os.ReadFile(r.logFile())
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}

func (r *Replica) logFile() string { return filepath.Join(r.dir, "kube-apiserver.log") }
