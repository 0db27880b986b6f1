package integration

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rvobserver/rvobserver/internal/sandbox"
	"github.com/rvobserver/rvobserver/internal/sandbox/certs"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/internal/sandbox/tools"
	"github.com/rvobserver/rvobserver/test/harness"
)

// login is one way to come at a cluster, and what a question about a write then gets.
type login struct {
	flags []string
	want  answer
}

func tryLogins(t *testing.T, c *sandbox.Cluster, logins map[string]login) {
	for name, login := range logins {
		t.Run(name, func(t *testing.T) {
			g := newGate(t, login.flags...)
			g.want(t, question{version: at(sandboxtest.Put(t, c, sandbox.LimitedPrefix+"flag", "on"))}, login.want)
		})
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{TLS: true, Auth: true})
	m, stranger := c.Member(0), sandboxtest.NewCA(t)
	with := func(endpoint string, ca *certs.CA, pair certs.Pair, more ...string) []string {
		return append([]string{"--endpoints", endpoint, "--cacert", ca.File, "--cert", pair.CertFile, "--key", pair.KeyFile}, more...)
	}
	lapsed := sandboxtest.Issue(t, c.CA, certs.Request{Name: "root", NotAfter: time.Now().Add(-time.Minute)})
	tryLogins(t, c, map[string]login{
		"root's certificate":       {with(m.ClientURL, c.CA, c.Root.Cert), observed("3 of 3")},
		"an endpoint of no scheme": {with(m.Addr, c.CA, c.Root.Cert), observed("3 of 3")},
		"a user of one prefix":     {with(m.ClientURL, c.CA, c.Limited.Cert, "--watch-prefix", sandbox.LimitedPrefix), observed("3 of 3")},
		"that user on all keys":    {with(m.ClientURL, c.CA, c.Limited.Cert), unavailable("permission denied", "--watch-prefix")},
		"another CA":               {with(m.ClientURL, stranger, c.Root.Cert), unavailable("certificate", "--cacert")},
		"a foreign certificate":    {with(m.ClientURL, c.CA, sandboxtest.Issue(t, stranger, certs.Request{Name: "root"})), unavailable("certificate", "--cert")},
		"an expired certificate":   {with(m.ClientURL, c.CA, lapsed), unavailable("certificate", "--cert")},
		"no certificate":           {[]string{"--endpoints", m.ClientURL, "--cacert", c.CA.File}, unavailable("certificate", "--cert")},
		"plain HTTP to a TLS port": {[]string{"--endpoints", "http://" + m.Addr}, unavailable("TLS", "https://")},
	})

	t.Run("etcdctl's variables", func(t *testing.T) {
		r := harness.Command{Args: []string{"check", latest, "-o", "json", "--timeout", longTimeout.String()}, Env: []string{
			"ETCDCTL_API=3", "ETCDCTL_ENDPOINTS=" + m.ClientURL, "ETCDCTL_CACERT=" + c.CA.File,
			"ETCDCTL_CERT=" + c.Root.Cert.CertFile, "ETCDCTL_KEY=" + c.Root.Cert.KeyFile,
		}}.Run(t).Report(t)
		sandboxtest.Must(t, reports{"check": r}.judge(observed("3 of 3")))
	})
	t.Run("files that cannot be used", func(t *testing.T) {
		missing := filepath.Join(t.TempDir(), "missing.crt")
		for cause, pair := range map[string]certs.Pair{
			missing:          {CertFile: missing, KeyFile: c.Root.Cert.KeyFile},
			"does not match": {CertFile: c.Root.Cert.CertFile, KeyFile: c.Limited.Cert.KeyFile},
		} {
			for _, command := range [][]string{{"check", latest}, {"serve", "--listen", "127.0.0.1:0"}} {
				wantExit(t, harness.Run(t, slices.Concat(command, with(m.ClientURL, c.CA, pair))...), 2, cause)
			}
		}
	})
}

func TestPasswords(t *testing.T) {
	tools.Long(t)
	t.Parallel()
	c := sandboxtest.Start(t, sandbox.Options{Auth: true})
	with := func(more ...string) []string { return append([]string{endpoints(c)}, more...) }
	root, limited := "--user=root:"+c.Root.Password, "--user=limited:"+c.Limited.Password
	tryLogins(t, c, map[string]login{
		"name:password":         {with(root), observed("3 of 3")},
		"--password":            {with("--user", "root", "--password", c.Root.Password), observed("3 of 3")},
		"a user of one prefix":  {with(limited, "--watch-prefix", sandbox.LimitedPrefix), observed("3 of 3")},
		"that user on all keys": {with(limited), unavailable("permission denied", "--watch-prefix")},
		"a wrong password":      {with("--user", "root:guess"), unavailable("wrong user name or password")},
		"an unknown user":       {with("--user", "nobody:guess"), unavailable("wrong user name or password")},
		"no user":               {with(), unavailable("--user")},
	})

	g := newGate(t, with(root)...)
	t.Run("a restart forgets the token", func(t *testing.T) {
		sandboxtest.Must(t, sandboxtest.Follower(t, c).Restart(t.Context()))
		g.want(t, question{version: at(sandboxtest.Put(t, c, "/app/flag", "on"))}, observed("3 of 3"))
	})
	t.Run("a member that is cut off cannot check a password, and is waited for", func(t *testing.T) {
		held := sandboxtest.Follower(t, c)
		held.Hold()
		write := question{version: at(sandboxtest.Put(t, c, "/app/flag", "on"))}
		waiting := g.begin(t, write)
		g.want(t, write, stuck(held.Name, "2 of 3"))
		opensOn(t, held.Release, waiting)
	})
}
