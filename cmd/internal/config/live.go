package config

import (
	"bytes"
	"context"
	"maps"
	"os"
	"sync"
	"time"
)

// Live keeps the settings of serve in step with the file and the ConfigMap.
// Each of the two has its own last good version, so a broken one does not hold up the other.
type Live struct {
	loader *Loader
	apply  func(Settings) error
	report func(err error, allGood bool)

	mu              sync.Mutex
	applied, latest inputs
	unreadable      bool
}

type inputs struct {
	file      []byte
	configMap map[string]string
}

// NewLive starts from the file's text as Load gave it. apply must change nothing when it fails.
// report gets the outcome of each change, and whether both sources are now in force.
// Neither is called concurrently.
func NewLive(l *Loader, file []byte, apply func(Settings) error, report func(err error, allGood bool)) *Live {
	return &Live{loader: l, apply: apply, report: report, applied: inputs{file: file}, latest: inputs{file: file}}
}

// FileChanged is the callback for FollowFile.
func (v *Live) FileChanged(text []byte, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unreadable = err != nil
	if v.unreadable {
		v.report(err, false)
		return
	}
	v.latest.file = text
	v.reload(inputs{file: text, configMap: v.applied.configMap})
}

// ConfigMapChanged is the callback for ConfigMap.Follow.
func (v *Live) ConfigMapChanged(data map[string]string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.latest.configMap = data
	v.reload(inputs{file: v.applied.file, configMap: data})
}

// reload applies the latest version of both sources or, if that fails, only the one that changed.
func (v *Live) reload(changedOnly inputs) {
	err := v.try(v.latest)
	if err != nil && !changedOnly.equal(v.latest) {
		err = v.try(changedOnly)
	}
	v.report(err, !v.unreadable && v.applied.equal(v.latest))
}

func (v *Live) try(in inputs) error {
	s, err := v.loader.Resolve(in.file, in.configMap)
	if err == nil {
		err = v.apply(s)
	}
	if err == nil {
		v.applied = in
	}
	return err
}

func (in inputs) equal(other inputs) bool {
	return bytes.Equal(in.file, other.file) && maps.Equal(in.configMap, other.configMap)
}

const (
	pollEvery = 250 * time.Millisecond
	// A change is reported once the file has stayed the same for this many polls; longer if it looks half-written.
	debouncePolls, debouncePollsIfTruncated = 1, 12
)

// CanFollow reports whether path can be read again, which a pipe cannot.
func CanFollow(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// FollowFile calls changed whenever the file has come to differ from text, until ctx ends.
// It reads by name and compares contents, so a rename or a swap of symbolic links is a change
// like any other.
func FollowFile(ctx context.Context, path string, text []byte, changed func([]byte, error)) {
	type reading struct {
		text, failure string
	}
	reported := reading{text: string(text)}
	last, unchanged := reported, 0
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		data, err := readFile(path)
		now := reading{text: string(data)}
		if err != nil {
			now.failure = err.Error()
		}
		unchanged++
		if now != last {
			last, unchanged = now, 0
		}
		needed := debouncePolls
		if err != nil || looksTruncated(data, []byte(reported.text)) {
			needed = debouncePollsIfTruncated
		}
		if now != reported && unchanged >= needed {
			reported = now
			changed(data, err)
		}
	}
}

// looksTruncated is true for text that stops in mid-line, or that is only the start of what it replaces.
func looksTruncated(text, before []byte) bool {
	newline := []byte("\n")
	return bytes.HasPrefix(before, text) || bytes.HasSuffix(before, newline) && !bytes.HasSuffix(text, newline)
}
