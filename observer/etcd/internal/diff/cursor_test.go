package diff

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/observer/etcd/internal/wire"
)

// walked is what a cursor saw, and what that cost etcd: the requests, the keys it counted, and the bytes of the largest page.
type walked struct {
	seen             []string
	requests         int
	counted, largest int64
}

// walk pages sorted keys as etcd would. Those that end in "large" hold a megabyte.
func walk(keys []string, prefix string, most int64, keysOnly, gentle bool) (w walked) {
	for cur := newCursor(prefix, keysOnly, gentle); !cur.done; w.requests++ {
		s := cur.span(most)
		from, _ := slices.BinarySearch(keys, s.From)
		end := len(keys)
		if s.End != "\x00" {
			end, _ = slices.BinarySearch(keys, s.End)
		}
		page := wire.Page{Count: int64(end - from), More: int64(end-from) > s.Limit}
		for _, key := range keys[from : from+int(min(page.Count, s.Limit))] {
			page.Entries, page.Bytes, w.seen = append(page.Entries, wire.Entry{Key: key}), page.Bytes+100, append(w.seen, key)
			if strings.HasSuffix(key, "large") {
				page.Bytes += 1e6
			}
		}
		w.counted, w.largest = w.counted+page.Count, max(w.largest, page.Bytes)
		cur.advance(s, page)
	}
	return w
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
		if seen := walk(keys, prefix, 1+random.Int64N(10), false, false).seen; !slices.Equal(seen, want) {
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
		// Ranges that ran to the end would count each key 2,000 times.
		for most, limit := range map[int64]walked{
			valueKeys:  {counted: 40 * n, requests: 3 * n / 2 / valueKeys},
			loadedKeys: {counted: 25 * n, requests: 2 * n / loadedKeys},
			manyKeys:   {counted: 10 * n, requests: 8 * n / manyKeys},
		} {
			w := walk(keys, "", most, most != valueKeys, most == valueKeys)
			if len(w.seen) != n || w.counted > limit.counted || w.requests > limit.requests {
				t.Errorf("%s: saw %d keys in %d requests, for which etcd counted %d", name, len(w.seen), w.requests, w.counted)
			}
		}
	}
}

func TestNoPageIsLargeWhereLargeValuesFollowSmallOnes(t *testing.T) {
	const most = 50 << 20 // A member takes about three times as much.
	var keys []string
	for i := range 5100 {
		keys = append(keys, fmt.Sprintf("/app/%04d", i))
	}
	for i := range 300 {
		keys = append(keys, fmt.Sprintf("/app/%04d-large", 5100+i))
	}
	for name, gentle := range map[string]bool{"full": false, "gentle": true} {
		// The large values begin at every place in a page.
		for skip := range 100 {
			if w := walk(keys[skip:], "", valueKeys, false, gentle); len(w.seen) != len(keys)-skip || w.largest > most {
				t.Fatalf("%s pages: saw %d of %d keys, and asked for %d MiB at once", name, len(w.seen), len(keys)-skip, w.largest>>20)
			}
		}
	}
}
