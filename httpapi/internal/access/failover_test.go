package access

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// byHost answers as the host's name says, and repeats the body that it got.
type byHost struct{}

func (byHost) RoundTrip(r *http.Request) (*http.Response, error) {
	status := map[string]int{"sound": 201, "refusing": 403, "busy": 429, "failing": 500}[r.URL.Host]
	if r.URL.Host == "hung" {
		<-r.Context().Done()
	}
	if status == 0 {
		return nil, errors.New("no answer")
	}
	return &http.Response{StatusCode: status, Body: r.Body}, nil
}

func TestAReviewGoesToAServerThatWorks(t *testing.T) {
	for servers, want := range map[string]struct {
		status int
		after  time.Duration
	}{
		"sound hung":              {201, 0},
		"dead busy failing sound": {201, 0},
		"hung hung sound":         {201, 2 * headStart},
		"refusing sound":          {403, 0},
		"dead failing":            {500, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var addresses []*url.URL
			for host := range strings.FieldsSeq(servers) {
				addresses = append(addresses, &url.URL{Scheme: "https", Host: host})
			}
			client := http.Client{Transport: failover{byHost{}, byHost{}, func() []*url.URL { return addresses[1:] }}}
			start := time.Now()
			response, err := client.Post(addresses[0].String(), "", strings.NewReader("review"))
			if err != nil {
				t.Fatalf("%s: %v", servers, err)
			}
			defer response.Body.Close()
			if body, _ := io.ReadAll(response.Body); response.StatusCode != want.status || string(body) != "review" || time.Since(start) != want.after {
				t.Errorf("%s: got %d and %q after %v", servers, response.StatusCode, body, time.Since(start))
			}
		})
	}
}

// After a redirect, the client sends a GET without a body.
func TestARequestWithoutABodyGoesToTheKubeconfigsServer(t *testing.T) {
	response, err := (&http.Client{Transport: failover{own: byHost{}}}).Get("https://refusing")
	if err != nil || response.StatusCode != http.StatusForbidden {
		t.Fatalf("got %v, %v", response, err)
	}
	_ = response.Body.Close()
}
