package input

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rvobserver/rvobserver/observer"
)

const sampleCluster = 14988121462934974397

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func query(t testing.TB, text string) url.Values {
	t.Helper()
	fields, err := url.ParseQuery(text)
	if err != nil {
		t.Fatal(err)
	}
	return fields
}

// summary writes items as "claim + claim; claim", with the start of each uid.
func summary(items []observer.Item) string {
	var all []string
	for _, item := range items {
		var claims []string
		for _, c := range item {
			version := c.Version.String()
			if c.Latest {
				version = "latest"
			}
			text := fmt.Sprintf("%s %s %s %s %s %s %.4s", c.Expect, version, c.Key, c.Resource, c.Namespace, c.Name, c.UID)
			if c.Printed {
				text += " printed"
			}
			if c.ClusterID == sampleCluster {
				text += " etcd"
			} else if c.ClusterID != 0 {
				text += fmt.Sprintf(" %x", c.ClusterID)
			}
			claims = append(claims, strings.Join(strings.Fields(text), " "))
		}
		all = append(all, strings.Join(claims, " + "))
	}
	return strings.Join(all, "; ")
}

// wantInput holds an input to a summary or, after a "!", to part of an error.
func wantInput(t *testing.T, input, fields, want string) {
	t.Helper()
	r, err := FromInput([]byte(input), query(t, fields))
	if part, invalid := strings.CutPrefix(want, "!"); invalid {
		wantInvalid(t, err, part)
	} else if got := summary(r.Items); err != nil || got != want {
		t.Errorf("got %q and error %v, want %q", got, err, want)
	}
	if err == nil {
		wantCompact(t, r, query(t, fields))
	}
}

// wantCompact checks that a service reads the same items from what it is sent.
func wantCompact(t *testing.T, r Request, fields url.Values) {
	t.Helper()
	if len(r.Items) == 0 {
		return
	}
	if sent, err := FromInput(r.Compact, fields); err != nil || !cmp.Equal(r.Items, sent.Items, cmpopts.EquateEmpty()) {
		t.Errorf("the compact form %s gives %+v (%v), want %+v", r.Compact, sent.Items, err, r.Items)
	}
}

func wantInvalid(t *testing.T, err error, part string) {
	t.Helper()
	if _, ok := errors.AsType[*observer.InvalidError](err); !ok || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want an InvalidError with %q", err, part)
	}
}
