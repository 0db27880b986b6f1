package demo

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/link"
)

// Terminal styles.
const (
	bold  = "1"
	green = "1;32"
	red   = "1;31"
	cyan  = "36"
)

// screen lays the story out.
type screen struct {
	out    io.Writer
	colour bool
	// pace is the pause before each step.
	pace  time.Duration
	steps int
}

func (s *screen) paint(style, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (s *screen) title(text string) { fmt.Fprintf(s.out, "\n%s\n\n", s.paint(bold, text)) }

func (s *screen) step(ctx context.Context, text string) {
	_ = link.Sleep(ctx, s.pace) // if it is cut short, so is the step
	s.steps++
	s.title(fmt.Sprintf("%d. %s", s.steps, text))
}

func (s *screen) say(format string, args ...any) {
	s.indent("   ", fmt.Sprintf(format, args...))
}

func (s *screen) indent(margin, text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(s.out, strings.TrimRight(margin+line, " \n"))
	}
}

func (s *screen) command(args []string) {
	wrap := strings.NewReplacer(" --kubeconfig", " \\\n    --kubeconfig", " --apiservers", " \\\n    --apiservers")
	s.indent("     ", "\n"+s.paint(cyan, "$ rvobserver "+wrap.Replace(strings.Join(args, " "))))
}

// answer shows what check or diff printed, whose last line starts with the verdict.
func (s *screen) answer(a answer) {
	style := red
	if a.exit == 0 {
		style = green
	}
	s.indent("     ", a.table+s.paint(style, string(a.verdict))+": "+a.message)
}
