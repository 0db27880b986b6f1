package httpapi

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"k8s.io/apiserver/pkg/authentication/user"
)

func TestOnlyLargeBodiesQueueBehindALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBodies()
		parse := func(padding int) error {
			r := httptest.NewRequest(http.MethodPost, observePath, strings.NewReader("42"+strings.Repeat(" ", padding)))
			_, _, err := b.parse(httptest.NewRecorder(), r, &check{ctx: t.Context(), user: &user.DefaultInfo{}}, nil)
			return err
		}
		b.large.TryAcquire(1)
		if err := parse(0); err != nil {
			t.Errorf("a small body: %v", err)
		}
		err := parse(smallBytes)
		if refused, ok := errors.AsType[*refusal](err); !ok || refused.status != http.StatusTooManyRequests {
			t.Errorf("a second large body: got %v, want 429", err)
		}
		b.large.Release(1)
		if err := parse(smallBytes); err != nil || b.buffered.Used() != 0 {
			t.Errorf("a large body in its turn: %v, with %d bytes still charged", err, b.buffered.Used())
		}
	})
}
