package config

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"
)

const (
	pollEvery = 250 * time.Millisecond
	// A change counts once it has stood still for this many polls; longer if it looks half-written.
	pollsToSettle, pollsToSettleInDoubt = 1, 12
)

// CanFollow reports whether path can be read again, which a pipe cannot.
func CanFollow(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// FollowFile calls changed whenever the file has come to differ from text, until ctx ends.
// It reads by name and compares contents, so a rename or a swap of symbolic links is a change
// like any other. An emptied file is an error: it would undo every setting at once.
func FollowFile(ctx context.Context, path string, text []byte, changed func([]byte, error)) {
	type reading struct {
		text, failure string
	}
	reported := reading{text: string(text)}
	last, stood := reported, 0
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
		} else if len(bytes.TrimSpace(data)) == 0 {
			err = fmt.Errorf("%s is empty: to mean no settings, leave a comment in it", path)
		}
		if stood++; now != last {
			last, stood = now, 0
		}
		needed := pollsToSettle
		if err != nil || looksCutShort(data, []byte(reported.text)) {
			needed = pollsToSettleInDoubt
		}
		if now != reported && stood >= needed {
			reported = now
			changed(data, err)
		}
	}
}

// looksCutShort holds for text that stops in mid-line, or that is only the start of what it replaces.
func looksCutShort(text, before []byte) bool {
	newline := []byte("\n")
	return bytes.HasPrefix(before, text) || bytes.HasSuffix(before, newline) && !bytes.HasSuffix(text, newline)
}
