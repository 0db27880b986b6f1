package cli

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/text/width"

	"github.com/rvobserver/rvobserver/internal/core/cause"
	"github.com/rvobserver/rvobserver/observer"
)

// redrawEvery is also the time before the first line, so that a quick answer shows none.
const redrawEvery = 200 * time.Millisecond

// showProgress keeps one line on standard error up to date, if that is a terminal.
// update is nil if it is not; stop removes the line.
func showProgress[T any](a *app, describe func(T) string) (update func(T), stop func()) {
	if a.terminalWidth(a.Stderr) == 0 {
		return nil, func() {}
	}
	const clearLine = "\r\x1b[K"
	var status atomic.Pointer[string]
	status.Store(new("waiting for an answer"))
	ctx, cancel := context.WithCancel(context.Background())
	var drawing sync.WaitGroup
	drawing.Go(func() {
		start, erase := time.Now(), ""
		for {
			select {
			case <-ctx.Done():
				fmt.Fprint(a.Stderr, erase)
				return
			case <-time.After(redrawEvery):
				line := fmt.Sprintf("%.1fs: %s", time.Since(start).Seconds(), printable(*status.Load()))
				fmt.Fprint(a.Stderr, clearLine, fit(line, a.terminalWidth(a.Stderr)-1))
				erase = clearLine
			}
		}
	})
	return func(state T) { status.Store(new(describe(state))) }, func() { cancel(); drawing.Wait() }
}

func whoIsAwaited(r observer.Report) string { return r.For(cause.Command).Message }

func progressBar(p observer.DiffProgress) string {
	const cells = 20
	unit := "etcd keys"
	if p.Tier == observer.APIServer {
		unit = "resources"
	}
	total := max(p.Total, p.Done, 1)
	full := int(cells * p.Done / total)
	return fmt.Sprintf("[%s%s] %d of %d %s", strings.Repeat("#", full), strings.Repeat("-", cells-full), p.Done, total, unit)
}

// fit cuts a line to that many columns: one that wraps cannot be redrawn.
func fit(line string, columns int) string {
	for i, r := range line {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns--
		}
		columns--
		if columns < 0 {
			return line[:i]
		}
	}
	return line
}
