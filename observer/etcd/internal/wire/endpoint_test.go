package wire

import (
	"fmt"
	"strings"
	"testing"
)

func TestPreferredURLs(t *testing.T) {
	for urls, want := range map[string]string{
		"https://127.0.0.1:1 https://a.example:1 https://b.example:1": "[https://a.example:1 https://b.example:1]",
		"https://localhost:1 unixs://socket http://a.example:1":       "[http://a.example:1]",
		"http://a.example:1 https://a.example:2":                      "[https://a.example:2]",
		"https://127.0.0.1:1 https://[::1]:1 nonsense":                "[https://127.0.0.1:1 https://[::1]:1]",
	} {
		if got := fmt.Sprint(Preferred(Advertised(strings.Fields(urls), true), true)); got != want {
			t.Errorf("%s: got %s, want %s", urls, got, want)
		}
	}
}
