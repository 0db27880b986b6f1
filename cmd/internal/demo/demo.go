// Package demo starts a real cluster on loopback, breaks it, and shows what rvobserver says.
// It fails unless every step gives the verdict that it announces.
package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/term"

	"github.com/rvobserver/rvobserver/cmd/internal/logging"
	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
)

const (
	// readingTime lets a person keep up with the steps.
	readingTime     = 1500 * time.Millisecond
	exitInterrupted = 130
)

// Main runs the command line of this process, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A closed pipe, as after head, must not end the process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	logging.RouteLibraries(zap.NewNop())

	screen := &screen{out: os.Stdout}
	if term.IsTerminal(int(os.Stdout.Fd())) {
		screen.pace, screen.colour = readingTime, os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return execute(ctx, os.Args[1:], screen, os.Stderr)
}

func execute(ctx context.Context, args []string, screen *screen, stderr io.Writer) int {
	var stay bool
	cmd := &cobra.Command{
		Use:           "rvdemo",
		Short:         "Watch rvobserver catch a lagging member of a real, local cluster",
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SilenceUsage = true
			return (&demo{screen: screen}).run(ctx, stay)
		},
	}
	cmd.Flags().BoolVar(&stay, "stay", false, "keep the cluster and the service up afterwards, and print commands to try")
	cmd.SetArgs(append([]string{}, args...))
	cmd.SetOut(screen.out)
	switch err := cmd.Execute(); {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "rvdemo: interrupted")
		return exitInterrupted
	default:
		fmt.Fprintln(stderr, "rvdemo:", err)
		return 1
	}
}

// demo is one run, and the servers that it has started.
type demo struct {
	*screen
	etcd *sandbox.Cluster
	// lagging is the member that gets cut off. No apiserver uses it.
	lagging *sandbox.Member
	service *service
	// kube is nil without a kube-apiserver program.
	kube *kube.Cluster
	// revision is that of the story's last write to etcd.
	revision int64
}

func (d *demo) run(ctx context.Context, stay bool) error {
	defer d.close()
	steps := []func(context.Context) error{d.setUp, d.healthyWrite, d.cutOff, d.majority, d.heal, d.damage, d.kubernetes, d.finish}
	if stay {
		steps[len(steps)-1] = d.stay
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) setUp(ctx context.Context) (err error) {
	d.title("rvobserver: has my write reached every server that I may read from next?")
	d.say("Starting three real etcd members on this machine, and the service that watches them.")
	if d.etcd, err = sandbox.Start(ctx, sandbox.Options{Gateway: true}); err != nil {
		return err
	}
	d.lagging = d.etcd.Member(2)
	if d.service, err = newService("--endpoints", d.etcd.Member(0).ClientURL); err != nil {
		return err
	}
	d.command(d.service.args)
	return d.service.start(ctx)
}

func (d *demo) finish(context.Context) error {
	d.title("Every verdict was the expected one.")
	d.say("To ask questions of your own, and see the status page: go run ./cmd/rvdemo --stay")
	return nil
}

func (d *demo) close() {
	if d.service != nil {
		d.service.close()
	}
	if d.kube != nil {
		d.kube.Close()
	}
	if d.etcd != nil {
		d.etcd.Close()
	}
}
