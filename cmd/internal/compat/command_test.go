package compat

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/cmd/internal/cli"
	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
)

func noEnvironment(string) string { return "" }

func run(ctx context.Context, args ...string) (exit int, output string) {
	var stdout, stderr strings.Builder
	exit = cli.Run(ctx, args, cli.Process{Stdin: strings.NewReader(""), Stdout: &stdout, Stderr: &stderr, Getenv: noEnvironment})
	return exit, stdout.String() + stderr.String()
}

func TestCommands(t *testing.T) {
	eachReleased(t, "command", func(words []string) error {
		if exit, output := run(t.Context(), append([]string{"help"}, words...)...); exit != 0 {
			return fmt.Errorf("exit %d: %s", exit, output)
		}
		return nil
	})
}

// Flags are parsed before --help ends the run, so this finds the hidden ones too.
func TestFlags(t *testing.T) {
	check := func(words []string) error {
		command, flag := words[0], words[1]
		exit, output := run(t.Context(), command, flag+"=true", "--help")
		if exit != 0 {
			return fmt.Errorf("exit %d: %s", exit, output)
		}
		if len(words) > 2 && !strings.Contains(output, words[2]+", "+flag+" ") {
			return fmt.Errorf("the help does not give %s for it", words[2])
		}
		return nil
	}
	if check([]string{"check", "--no-such-flag"}) == nil {
		t.Fatal("an unknown flag passes, so this test shows nothing")
	}
	eachReleased(t, "flag", check)
}

// A variable is read if it changes the settings, or the complaint about them.
func TestEnvironment(t *testing.T) {
	commands := map[string]config.Command{"check": config.Check, "status": config.Status, "serve": config.Serve}
	eachReleased(t, "env", func(words []string) error {
		load := func(env map[string]string) []any {
			flags := pflag.NewFlagSet(words[0], pflag.ContinueOnError)
			settings, _, err := config.NewLoader(commands[words[0]], flags, func(name string) string { return env[name] }).Load()
			return []any{settings, fmt.Sprint(err)}
		}
		if reflect.DeepEqual(load(nil), load(map[string]string{words[1]: "absent"})) {
			return errors.New("it has no effect")
		}
		return nil
	})
}

func TestSettingKeys(t *testing.T) {
	// A released key has a valid value in released.txt. Only complaints about the key itself count,
	// since one key alone is seldom a complete configuration.
	check := func(words []string) error {
		place, key, value := words[0], words[1], words[2]
		path := filepath.Join(t.TempDir(), "settings.yaml")
		var file string
		var configMap map[string]string
		switch place {
		case "file":
			file = fmt.Sprintf("%s: %q", key, value)
		case "cluster":
			file = fmt.Sprintf("clusters: {a: {%s: %q}}", key, value)
		default:
			configMap = map[string]string{key: value}
		}
		sandboxtest.Must(t, os.WriteFile(path, []byte(file), 0o600))
		flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
		loader := config.NewLoader(config.Serve, flags, noEnvironment)
		sandboxtest.Must(t, flags.Set("config", path))
		_, err := loader.Resolve([]byte(file), configMap)
		for line := range strings.Lines(fmt.Sprint(err)) {
			if strings.HasPrefix(line, path+":1: ") || strings.HasPrefix(line, "ConfigMap: ") {
				return err
			}
		}
		return nil
	}
	for _, place := range []string{"file", "cluster", "configmap"} {
		if check([]string{place, "no-such-key", "1"}) == nil {
			t.Fatalf("an unknown key in a %s passes, so this test shows nothing", place)
		}
	}
	eachReleased(t, "key", check)
}

// A stand-in for the service gives each outcome, in the JSON of the release.
func TestExitCodes(t *testing.T) {
	eachReleased(t, "exit", func(words []string) error {
		command, outcome, want := words[0], words[1], words[2]
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch outcome {
			case "interrupted":
				interrupt()
				<-r.Context().Done()
			case "healthy", "unhealthy":
				fmt.Fprintf(w, `{"cluster":"default","time":"2026-01-01T00:00:00Z","healthy":%t}`, outcome == "healthy")
			case "observed":
				fmt.Fprint(w, `{"ok":true,"verdict":"observed","resourceVersion":"5","tiers":[{"tier":"etcd"}]}`)
			default:
				status, _ := strconv.Atoi(words[3])
				w.WriteHeader(status)
				fmt.Fprintf(w, `{"ok":false,"verdict":%q,"message":"no"}`, outcome)
			}
		}))
		defer service.Close()
		args := []string{command, "--server", service.URL, "--timeout=60s"}
		if command == "check" {
			args = append(args, "5")
		}
		if exit, output := run(ctx, args...); strconv.Itoa(exit) != want {
			return fmt.Errorf("exit %d: %s", exit, output)
		}
		return nil
	})
}
