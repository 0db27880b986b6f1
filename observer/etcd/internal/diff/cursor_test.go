package diff

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
)

// walk pages sorted keys as etcd would, and returns what it saw, the requests, and how many keys etcd counted for them.
func walk(keys []string, prefix string, size pageSize) (seen []string, requests int, counted int64) {
	for cur := newCursor(prefix, size); !cur.done; requests++ {
		s := cur.span()
		from, _ := slices.BinarySearch(keys, s.From)
		end := len(keys)
		if s.End != "\x00" {
			end, _ = slices.BinarySearch(keys, s.End)
		}
		page := wire.Page{Count: int64(end - from), More: int64(end-from) > s.Limit}
		for _, key := range keys[from : from+int(min(page.Count, s.Limit))] {
			page.Entries, page.Bytes, seen = append(page.Entries, wire.Entry{Key: key}), page.Bytes+100, append(seen, key)
		}
		counted += page.Count
		cur.advance(page)
	}
	return seen, requests, counted
}

func TestACursorSeesEachKeyOnce(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		word := func(least, most int) (text string) {
			for range least + random.IntN(most) {
				text += []string{"\x00", "\xff", "\xfe", "a", "b", "long/folder/"}[random.IntN(6)]
			}
			return text
		}
		keys := make([]string, random.IntN(2000))
		for i := range keys {
			keys[i] = word(1, 6)
		}
		keys, prefix := slices.Compact(slices.Sorted(slices.Values(keys))), word(0, 3)
		want := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !strings.HasPrefix(key, prefix) })
		if seen, _, _ := walk(keys, prefix, pageSize{1 + random.Int64N(10), 1 << 20}); !slices.Equal(seen, want) {
			t.Fatalf("seed %d: saw %d of the %d keys under %q", seed, len(seen), len(want), prefix)
		}
	}
}

func TestACursorSparesEtcdTheSquareOfItsSize(t *testing.T) {
	const n = 200_000
	for name, key := range map[string]func(int) string{
		"numbered":   func(i int) string { return fmt.Sprint("/app/", i) },
		"namespaced": func(i int) string { return fmt.Sprintf("/registry/pods/team-%d/web-%x", i%300, i*2654435761) },
	} {
		keys := make([]string, n)
		for i := range keys {
			keys[i] = key(i)
		}
		slices.Sort(keys)
		// Ranges that ran to the end would count each key 1,000 times.
		if seen, requests, counted := walk(keys, "", gentlePages); len(seen) != n || counted > 100*n || requests > 3*n/int(gentlePages.keys) {
			t.Errorf("%s: saw %d keys in %d requests, for which etcd counted %d", name, len(seen), requests, counted)
		}
	}
}
