package config

import (
	"encoding/csv"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
)

type shape int

const (
	scalarShape   shape = iota
	verbatimShape       // spaces count, and it may look like a flag
	boolShape
	pathShape
	switchOrPathShape // true, false, or else a path
	listShape         // repeats and YAML lists are joined with commas
	perTierShape      // a list that the file may also write as a mapping
)

// parser reads the text of a setting into its field.
type parser struct {
	shape   shape
	choices []string
	set     func(text string) error
}

func want(text, form string) error { return fmt.Errorf("%.60q is not valid: want %s", text, form) }

func assign[T ~string](shape shape, to *T) parser {
	return parser{shape: shape, set: func(text string) error { *to = T(text); return nil }}
}

func text(to *string) parser           { return assign(scalarShape, to) }
func path(to *string) parser           { return assign(pathShape, to) }
func verbatim[T ~string](to *T) parser { return assign(verbatimShape, to) }

func oneOf[T ~string](to *T, values ...T) parser {
	choices := make([]string, len(values))
	for i, v := range values {
		choices[i] = string(v)
	}
	return parser{choices: choices, set: func(text string) error {
		i := slices.Index(choices, strings.ToLower(text))
		if i < 0 {
			return want(text, "one of "+strings.Join(choices, ", "))
		}
		*to = values[i]
		return nil
	}}
}

func logLevel(to *zapcore.Level) parser {
	var name string
	p := oneOf(&name, "debug", "info", "warn", "error")
	return parser{choices: p.choices, set: func(text string) error {
		if strings.EqualFold(text, "warning") {
			text = "warn"
		}
		if err := p.set(text); err != nil {
			return err
		}
		return to.Set(name)
	}}
}

func parseSwitch(text string) (on, ok bool) {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "on", "1":
		return true, true
	case "false", "f", "no", "n", "off", "0":
		return false, true
	}
	return false, false
}

func boolean(to *bool) parser {
	return parser{shape: boolShape, set: func(text string) error {
		on, ok := parseSwitch(text)
		if !ok {
			return want(text, "true or false")
		}
		*to = on
		return nil
	}}
}

func kubeadm(to *string) parser {
	return parser{shape: switchOrPathShape, set: func(text string) error {
		*to = kubeadmFolderOf(text)
		return nil
	}}
}

func count(to *int) parser {
	return parser{set: func(text string) error {
		n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, 31)
		if err != nil || n == 0 {
			return want(text, "a whole number from 1 up")
		}
		*to = int(n)
		return nil
	}}
}

// ParseBytes reads a number of bytes, such as 32Mi, 32MiB or 500k.
func ParseBytes(text string) (bytes int64, ok bool) {
	q, err := quantity.ParseQuantity(strings.TrimSuffix(strings.TrimSpace(text), "B"))
	// In a quantity, m is a thousandth.
	return q.Value(), err == nil && q.Sign() >= 0 && !strings.Contains(text, "m")
}

func mebibyteOrMore(to *int64) parser {
	return parser{set: func(text string) error {
		bytes, ok := ParseBytes(text)
		if !ok || bytes < 1<<20 {
			return want(text, "bytes from 1Mi up, such as 256Mi or 1Gi")
		}
		*to = bytes
		return nil
	}}
}

func duration(to *time.Duration) parser {
	return parser{set: func(text string) error {
		var ok bool
		if *to, ok = input.ParseTimeout(text); !ok {
			return want(text, "a duration above zero, such as 5s, 500ms or a number of seconds")
		}
		return nil
	}}
}

func durationOrZero(to *time.Duration) parser {
	return parser{set: func(text string) error {
		if d, err := time.ParseDuration(text); err == nil && d == 0 {
			*to = 0
		} else if duration(to).set(text) != nil {
			return want(text, "a duration such as 30s, or 0 for never")
		}
		return nil
	}}
}

func list(to *[]string) parser {
	return parser{shape: listShape, set: func(text string) error {
		*to = nil
		for item := range strings.SplitSeq(text, ",") {
			// An empty entry may be an unset shell variable; skipping it would leave a member unchecked.
			item = strings.TrimSpace(item)
			if item == "" {
				return errors.New("has an empty entry: want values with one comma between them")
			}
			*to = append(*to, item)
		}
		return nil
	}}
}

// endpoints reads a list as etcdctl does: as CSV. It keeps the empty entries, which Cluster.finish judges.
func endpoints(to *[]string) parser {
	return parser{shape: listShape, set: func(text string) error {
		reader := csv.NewReader(strings.NewReader(text))
		reader.FieldsPerRecord, reader.TrimLeadingSpace = -1, true
		lines, err := reader.ReadAll()
		if err != nil {
			return errors.New("has a stray quote: want URLs with commas between them")
		}
		*to = nil
		for _, item := range slices.Concat(lines...) {
			*to = append(*to, strings.TrimSpace(item))
		}
		if strings.Join(*to, "") == "" {
			return errors.New("names no endpoint: is a shell variable unset?")
		}
		return nil
	}}
}

func addresses(to *[]string) parser { return withoutCredentials(list(to)) }
func address(to *string) parser     { return withoutCredentials(text(to)) }

// withoutCredentials keeps passwords out of addresses, which reports and logs show.
func withoutCredentials(p parser) parser {
	return parser{shape: p.shape, set: func(text string) error {
		if strings.Contains(text, "@") {
			return errors.New("must not hold credentials: give the address alone, as in https://host:port")
		}
		return p.set(text)
	}}
}

func hostPort(to *string) parser {
	return parser{set: func(text string) error {
		_, port, _ := net.SplitHostPort(text)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return want(text, "host:port, such as 127.0.0.1:8379 or :8379")
		}
		*to = text
		return nil
	}}
}

func quorum(to *observer.Quorums) parser {
	return parser{shape: perTierShape, choices: []string{"all", "majority"}, set: func(text string) (err error) {
		*to, err = observer.ParseQuorums(text)
		if invalid, ok := errors.AsType[*observer.InvalidError](err); ok {
			return errors.New(invalid.Reason)
		}
		return err
	}}
}

func minMembers(to *map[observer.TierName]int) parser {
	return parser{shape: perTierShape, set: func(text string) error {
		// It is spelled as a quorum per tier is, with numbers only.
		counts, err := observer.ParseQuorums(text)
		if err != nil || !strings.Contains(text, "=") || min(counts.Etcd, counts.APIServer) < 0 || max(counts.Etcd, counts.APIServer) > 1000 {
			return want(text, "a count from 1 to 1000 for each tier, as in etcd=3,apiserver=2")
		}
		*to = map[observer.TierName]int{observer.Etcd: int(counts.Etcd), observer.APIServer: int(counts.APIServer)}
		return nil
	}}
}

func configMap(to *Service) parser {
	return parser{set: func(text string) error {
		namespace, name, _ := strings.Cut(text, "/")
		if len(validation.IsDNS1123Label(namespace)) > 0 || len(validation.IsDNS1123Subdomain(name)) > 0 {
			return want(text, "NAMESPACE/NAME, such as kube-system/rvobserver")
		}
		to.ConfigMapNamespace, to.ConfigMapName = namespace, name
		return nil
	}}
}
