package config

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestFollowFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		dir := t.TempDir()
		path := filepath.Join(dir, "config.yaml")
		write := func(path, text string) { must(os.WriteFile(path, []byte(text), 0o600)) }
		// publish updates the file as the kubelet does that of a volume.
		publish := func(version, text string) {
			must(os.Mkdir(filepath.Join(dir, version), 0o700))
			write(filepath.Join(dir, version, "config.yaml"), text)
			must(os.Symlink(version, filepath.Join(dir, "..tmp")))
			must(os.Rename(filepath.Join(dir, "..tmp"), filepath.Join(dir, "..data")))
		}
		publish("v1", "timeout: 10\nquorum: 2\n")
		must(os.Symlink("..data/config.yaml", path))

		seen := make(chan string, 100)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go FollowFile(ctx, path, []byte("timeout: 10\nquorum: 2\n"), func(text []byte, err error) {
			if err != nil {
				text = []byte("error")
			}
			seen <- string(text)
		})
		after := func(d time.Duration, want ...string) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			var got []string
			for len(seen) > 0 {
				got = append(got, <-seen)
			}
			equal(t, got, want)
		}

		after(time.Minute)
		publish("v2", "timeout: 20\nquorum: 2\n")
		after(time.Second, "timeout: 20\nquorum: 2\n")

		for _, part := range []string{"", "timeout: 20\n", "timeout: 3"} {
			write(path, part)
			after(2 * time.Second)
		}
		write(path, "timeout: 30\nquorum: 2\n")
		after(time.Second, "timeout: 30\nquorum: 2\n")

		must(os.Remove(path))
		after(2 * time.Second)
		write(path+".new", "timeout: 30\n")
		must(os.Rename(path+".new", path))
		after(time.Minute, "timeout: 30\n")

		write(path, "\n")
		after(time.Minute, "error")
		must(os.Remove(path))
		after(time.Minute, "error")
		write(path, "timeout: 30\n")
		after(time.Second, "timeout: 30\n")
	})
}

func TestLiveKeepsTheLastGoodOfEachSource(t *testing.T) {
	var inForce, outcome string
	live := NewLive(newLoader(t, Serve, ""), []byte("timeout: 1"), func(s Settings) error {
		if len(s.Top.Endpoints) > 0 {
			return errors.New("cannot be built")
		}
		inForce = fmt.Sprint(s.Timeout, s.MaxLag)
		return nil
	}, func(err error, allGood bool) { outcome = fmt.Sprintf("refused=%t good=%t", err != nil, allGood) })
	expect := func(want string) {
		t.Helper()
		equal(t, inForce+" "+outcome, want)
	}

	live.ConfigMapChanged(map[string]string{"timeout": "2"})
	expect("2s 5s refused=false good=true")
	live.ConfigMapChanged(map[string]string{"timeout": "3", "quorum": "most"})
	expect("2s 5s refused=true good=false")
	live.FileChanged([]byte("timeout: 4\nmax-lag: 9"), nil)
	expect("2s 9s refused=false good=false")
	live.FileChanged([]byte("endpoints: a"), nil)
	expect("2s 9s refused=true good=false")
	live.ConfigMapChanged(nil)
	expect("4s 9s refused=false good=false")
	live.FileChanged([]byte("timeout: 6"), nil)
	expect("6s 5s refused=false good=true")
	live.FileChanged(nil, os.ErrNotExist)
	live.ConfigMapChanged(map[string]string{"max-lag": "7"})
	expect("6s 7s refused=false good=false")
}
