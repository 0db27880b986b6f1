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

// Shape says how a value is written.
type Shape int

// The shapes.
const (
	scalarShape   Shape = iota
	VerbatimShape       // spaces at its ends count
	SwitchShape         // as a flag, it needs no value
	pathShape
	switchOrPathShape // true, false, or else a path
	listShape         // repeats and YAML lists are joined with commas
	perTierShape      // a list that the file may also write as a mapping
)

// Parser reads the text of a flag or setting into its field.
type Parser struct {
	Shape   Shape
	Choices []string
	Read    func(text string) error
}

func (p Parser) isList() bool { return p.Shape == listShape || p.Shape == perTierShape }

func (p Parser) trim(text string) string {
	if p.Shape == VerbatimShape {
		return text
	}
	return strings.TrimSpace(text)
}

func want(text, form string) error { return fmt.Errorf("%.60q is not valid: want %s", text, form) }

func assign[T ~string](shape Shape, to *T) Parser {
	return Parser{Shape: shape, Read: func(text string) error { *to = T(text); return nil }}
}

func path(to *string) Parser { return assign(pathShape, to) }

// Text reads any text, without the spaces at its ends.
func Text(to *string) Parser { return assign(scalarShape, to) }

// Verbatim reads any text as it is.
func Verbatim[T ~string](to *T) Parser { return assign(VerbatimShape, to) }

// Each collects every use of a flag that is no setting.
func Each(to *[]string) Parser {
	return Parser{Shape: VerbatimShape, Read: func(text string) error { *to = append(*to, text); return nil }}
}

// OneOf reads one of the values, in any case.
func OneOf[T ~string](to *T, values ...T) Parser {
	choices := make([]string, len(values))
	for i, v := range values {
		choices[i] = string(v)
	}
	return Parser{Choices: choices, Read: func(text string) error {
		i := slices.Index(choices, strings.ToLower(text))
		if i < 0 {
			return want(text, "one of "+strings.Join(choices, ", "))
		}
		*to = values[i]
		return nil
	}}
}

func logLevel(to *zapcore.Level) Parser {
	return Parser{Choices: []string{"debug", "info", "warn", "error"}, Read: func(text string) error {
		if to.Set(text) != nil || *to > zapcore.ErrorLevel {
			return want(text, "one of debug, info, warn, error")
		}
		return nil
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

// Switch reads true or false, in the spellings of flags and of YAML.
func Switch(to *bool) Parser {
	return Parser{Shape: SwitchShape, Read: func(text string) error {
		on, ok := parseSwitch(text)
		if !ok {
			return want(text, "true or false")
		}
		*to = on
		return nil
	}}
}

func kubeadm(to *string) Parser {
	return Parser{Shape: switchOrPathShape, Read: func(text string) error {
		*to = kubeadmFolderOf(text)
		return nil
	}}
}

// Count reads a whole number.
func Count(to *int, least int) Parser {
	return Parser{Read: func(text string) error {
		n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, 31)
		if err != nil || int(n) < least {
			return want(text, fmt.Sprintf("a whole number from %d up", least))
		}
		*to = int(n)
		return nil
	}}
}

// Bytes reads a number of bytes, such as 32Mi, 32MiB or 500k.
func Bytes(to *int64, least string) Parser {
	return Parser{Read: func(text string) error {
		q, err := quantity.ParseQuantity(strings.TrimSuffix(text, "B"))
		// In a quantity, m is a thousandth.
		if err != nil || q.Cmp(quantity.MustParse(least)) < 0 || strings.Contains(text, "m") {
			return want(text, "bytes from "+least+" up, such as 32Mi or 1Gi")
		}
		*to = q.Value()
		return nil
	}}
}

// Duration reads a duration above zero, or a number of seconds.
func Duration(to *time.Duration) Parser {
	return Parser{Read: func(text string) error {
		var ok bool
		if *to, ok = input.ParseTimeout(text); !ok {
			return want(text, "a duration above zero, such as 5s, 500ms or a number of seconds")
		}
		return nil
	}}
}

func durationOrZero(to *time.Duration) Parser {
	return Parser{Read: func(text string) error {
		if d, err := time.ParseDuration(text); err == nil && d == 0 {
			*to = 0
		} else if Duration(to).Read(text) != nil {
			return want(text, "a duration such as 30s, or 0 for never")
		}
		return nil
	}}
}

func list(to *[]string) Parser {
	return Parser{Shape: listShape, Read: func(text string) error {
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
func endpoints(to *[]string) Parser {
	return Parser{Shape: listShape, Read: func(text string) error {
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

func addresses(to *[]string) Parser { return withoutCredentials(list(to)) }
func address(to *string) Parser     { return withoutCredentials(Text(to)) }

// withoutCredentials keeps passwords out of addresses, which reports and logs show.
func withoutCredentials(p Parser) Parser {
	return Parser{Shape: p.Shape, Read: func(text string) error {
		if strings.Contains(text, "@") {
			return errors.New("must not hold credentials: give the address alone, as in https://host:port")
		}
		return p.Read(text)
	}}
}

func hostPort(to *string) Parser {
	return Parser{Read: func(text string) error {
		_, port, _ := net.SplitHostPort(text)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return want(text, "host:port, such as 127.0.0.1:8379 or :8379")
		}
		*to = text
		return nil
	}}
}

func quorum(to *observer.Quorums) Parser {
	return Parser{Shape: perTierShape, Choices: []string{"all", "majority"}, Read: func(text string) (err error) {
		*to, err = observer.ParseQuorums(text)
		if invalid, ok := errors.AsType[*observer.InvalidError](err); ok {
			return errors.New(invalid.Reason)
		}
		return err
	}}
}

func minMembers(to *map[observer.TierName]int) Parser {
	return Parser{Shape: perTierShape, Read: func(text string) error {
		// It is spelled as a quorum per tier is, with numbers only.
		counts, err := observer.ParseQuorums(text)
		inRange := min(counts.Etcd, counts.APIServer) >= 0 && max(counts.Etcd, counts.APIServer) <= 1000
		if err != nil || !strings.Contains(text, "=") || !inRange {
			return want(text, "a count from 1 to 1000 for each tier, as in etcd=3,apiserver=2")
		}
		*to = map[observer.TierName]int{observer.Etcd: int(counts.Etcd), observer.APIServer: int(counts.APIServer)}
		return nil
	}}
}

func configMap(to *Service) Parser {
	return Parser{Read: func(text string) error {
		namespace, name, _ := strings.Cut(text, "/")
		if len(validation.IsDNS1123Label(namespace)) > 0 || len(validation.IsDNS1123Subdomain(name)) > 0 {
			return want(text, "NAMESPACE/NAME, such as kube-system/rvobserver")
		}
		to.ConfigMapNamespace, to.ConfigMapName = namespace, name
		return nil
	}}
}
