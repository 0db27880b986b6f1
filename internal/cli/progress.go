package cli

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/text/width"

	"github.com/rvobserver/rvobserver/internal/cause"
	"github.com/rvobserver/rvobserver/observer"
)

// redrawEvery is also the time before the first line, so that a quick answer shows none.
const redrawEvery = 200 * time.Millisecond

// showProgress keeps one line on standard error up to date, if that is a terminal.
// update is nil if it is not; stop removes the line.
func (a *app) showProgress(timeout time.Duration) (update func(observer.Report), stop func()) {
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
				line := fmt.Sprintf("%.1fs of %v: %s", time.Since(start).Seconds(), timeout, printable(*status.Load()))
				fmt.Fprint(a.Stderr, clearLine, fit(line, a.terminalWidth(a.Stderr)-1))
				erase = clearLine
			}
		}
	})
	return func(r observer.Report) { status.Store(new(r.For(cause.Command).Message)) }, func() { cancel(); drawing.Wait() }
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
