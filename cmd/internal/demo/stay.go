package demo

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox/kube"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
)

// stay keeps everything up until ctx ends, with switches for the faults that the reader has seen.
func (d *demo) stay(ctx context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	server := &http.Server{Handler: d.switches(ctx), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	serving.Go(func() { _ = server.Serve(listener) })

	d.title("Your turn")
	d.say("The status page is at %s/", d.service.url)
	d.say("In another terminal, from the top of this checkout:")
	flip := "curl -sS -X POST http://" + listener.Addr().String()
	d.suggestEtcd(flip)
	if kubectl, err := tools.Find("kubectl"); err == nil && d.kube != nil {
		d.suggestKubernetes(flip, kubectl)
	}
	d.say("\nCtrl-C stops everything and removes its files.")
	<-ctx.Done()
	return nil
}

func (d *demo) switches(ctx context.Context) http.Handler {
	routes := http.NewServeMux()
	add := func(path, done string, flip func()) {
		routes.HandleFunc("POST "+path, func(w http.ResponseWriter, _ *http.Request) {
			flip()
			fmt.Fprintln(w, done)
		})
	}
	add("/cut", d.lagging.Name+" is cut off from its peers", func() {
		_ = d.cutOffLagging(ctx) // at worst there is an election
	})
	add("/heal", d.lagging.Name+" is back", d.lagging.Release)
	if d.kube != nil {
		r := d.kube.Replicas[1]
		add("/stale", r.Addr+" no longer hears etcd's watches", r.HoldWatches)
		add("/fresh", r.Addr+" hears them again", r.ReleaseWatches)
	}
	return routes
}

func (d *demo) suggestEtcd(flip string) {
	server, member := " --server "+d.service.url, d.etcd.Member(0).ClientURL
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	write := fmt.Sprintf(`curl -sS %s/v3/kv/put -d '{"key":"%s","value":"%s"}' | bin/rvobserver check -f -%s`,
		member, encode(priceKey), encode("15"), server)

	d.suggest("Build the command", "make build")
	d.suggest("Write through etcd's JSON gateway, and gate that write", write)
	d.suggest("Ask over HTTP whether every member has everything", "curl -sS '"+d.service.url+"/v1/observe?resourceVersion=latest'")
	stop := "bin/rvobserver check latest --stopping m0 --endpoints " + member
	d.suggest("An upgrade: is it safe to stop m0? Run a command under its lock; --settle is for one that restarts nothing",
		stop, "bin/rvobserver lock m0 --settle 1s --endpoints "+member+" -- echo upgrading m0")
	d.suggest("Cut "+d.lagging.Name+" off. Now a write does not arrive, and it is not safe to stop m0",
		flip+"/cut", write+" --timeout "+shortWait, stop+" --timeout "+shortWait)
	d.suggest("Monitoring: five seconds after that write, the status and its page say unhealthy", "bin/rvobserver status"+server)
	d.suggest("Bring "+d.lagging.Name+" back, wait for it, and look again",
		flip+"/heal", "bin/rvobserver check latest --timeout "+longWait+server, "bin/rvobserver status"+server)
}

func (d *demo) suggestKubernetes(flip, kubectl string) {
	const manifests = " -f docs/examples/operator/"
	cluster := " --kubeconfig " + quote(d.kube.Replicas[0].Kubeconfig(kube.Admin))
	gate := "bin/rvobserver check latest" + manifests + cluster + " --apiservers " + strings.Join(d.kube.URLs(), ",")
	d.suggest("A pipeline: make a replica stale, apply some manifests, and wait for them",
		flip+"/stale", quote(kubectl)+" apply"+manifests+cluster, gate+" --timeout "+shortWait)
	d.suggest("Let it catch up, and ask again", flip+"/fresh", gate)
	d.say("\nKeep --apiservers here: unlike a real cluster's, these replicas are not listed and share one hostname.")
}

// suggest prints lines that can be pasted into a shell as they are.
func (d *demo) suggest(purpose string, commands ...string) {
	d.say("\n%s:", purpose)
	for line := range strings.SplitSeq(strings.Join(commands, "\n"), "\n") {
		d.say("  %s", d.paint(cyan, line))
	}
}

func quote(word string) string {
	if regexp.MustCompile(`^[\w@%+=:,./-]+$`).MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
