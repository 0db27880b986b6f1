package httpapi

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/rvobserver/rvobserver/observer"
)

// fill sets every field by reflection, so that one which the encoder does not know fails the test.
func fill(v reflect.Value, random *rand.Rand, depth int) {
	texts := []string{"", "", "m0", `a "b" \ c`, "<b>", "a&b", "Zürich\u2028", "\x00\n\x7f", "\xff"}
	switch v.Kind() {
	case reflect.Struct:
		for about, field := range v.Fields() {
			if about.IsExported() && about.Tag.Get("json") != "-" {
				fill(field, random, depth)
			}
		}
	case reflect.Slice:
		n := random.IntN(max(4-depth, 1))
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(v.Index(i), random, depth+1)
		}
	case reflect.String:
		v.SetString(texts[random.IntN(len(texts))])
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case reflect.Float64:
		v.SetFloat(float64(random.Int64N(1<<random.IntN(30))) / 1e6)
	default:
		v.SetInt(random.Int64N(1 << random.IntN(31)))
	}
}

func TestEncoderAgreesWithEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		var report observer.Report
		fill(reflect.ValueOf(&report).Elem(), random, 0)
		var got encoder
		got.report(&report)
		if want, err := json.Marshal(report); err != nil || string(got) != string(want) {
			t.Fatalf("got  %s\nwant %s, %v", got, want, err)
		}
	}
}
