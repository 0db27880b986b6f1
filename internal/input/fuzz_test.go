package input

import (
	"errors"
	"net/url"
	"testing"

	"github.com/rvobserver/rvobserver/observer"
)

func FuzzFields(f *testing.F) {
	f.Add(everyField)
	f.Add("resourceVersion=latest&timeout=.5")
	f.Fuzz(func(t *testing.T, text string) {
		fields, _ := url.ParseQuery(text)
		r, err := FromFields(fields)
		if err != nil {
			wantInvalid(t, err, "")
			return
		}
		if r.Latest == (r.Version > 0) || r.Timeout < 0 {
			t.Errorf("accepted %+v", r)
		}
		for field, isSet := range map[string]bool{
			"key": r.Key != "", "resource": r.Resource != "", "namespace": r.Namespace != "", "name": r.Name != "", "uid": r.UID != "",
			"expect": r.Expect != "", "tier": r.Tier != "", "timeout": r.Timeout != 0, "cluster": r.Cluster != "",
			"quorum": r.Quorum != observer.Quorums{}, "stopping": len(r.Stopping) > 0,
		} {
			if fields.Has(field) != isSet {
				t.Errorf("%s was lost or made up: %+v", field, r)
			}
		}
	})
}

func FuzzQuorums(f *testing.F) {
	for _, seed := range []string{"all", "Majority", "3", "etcd=majority, apiserver=2", "etcd=1,etcd=2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		q, err := observer.ParseQuorums(text)
		if err != nil {
			wantInvalid(t, err, "quorum")
			return
		}
		if again, err := observer.ParseQuorums(q.String()); err != nil || again != q {
			t.Errorf("%+v came back as %+v, %v", q, again, err)
		}
		if q.Etcd.Of(0) < 1 || q.APIServer.Of(0) < 1 {
			t.Errorf("%+v is met by nobody", q)
		}
	})
}

func FuzzInput(f *testing.F) {
	for name := range samples {
		f.Add([]byte(sample(f, name)))
	}
	f.Add([]byte(`{"resourceVersion":"5","stopping":["a"]}`))
	f.Add([]byte("kind: List\nitems:\n- &a " + objectJSON + "\n- *a\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := FromInput(data, nil)
		switch {
		case err != nil:
			if !errors.Is(err, observer.ErrInvalid) || len(err.Error()) > 1000 {
				t.Errorf("got error %v", err)
			}
		case r.hasVersion() == (len(r.Items) > 0) || len(r.Items) > MaxItems:
			t.Errorf("accepted %+v", r)
		}
		wantCompact(t, r, nil)
		for _, item := range r.Items {
			for _, c := range item {
				if c.Latest == (c.Version > 0) || c.Printed && (c.Name == "" || c.Resource == "") {
					t.Errorf("accepted %+v", c)
				}
			}
		}
	})
}
