package versioner

import (
	"encoding/json"
	"math"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Version{
		"1": 1, "42": 42, "042": 42, " 42\r\n": 42, `"42"`: 42, "'42'\n": 42, "9223372036854775807": math.MaxInt64,
		"": 0, " ": 0, `""`: 0, "0": 0, "00": 0, "-1": 0, "+4": 0, "4.0": 0, "1e3": 0, "0x2a": 0, `"42`: 0, "4 2": 0,
		"null": 0, "9223372036854775808": 0, "18446744073709551616": 0,
	} {
		got, err := Parse(text)
		if got != want || (err == nil) != (want != 0) {
			t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestOrder(t *testing.T) {
	if Version(9).Compare(10) != -1 || Version(10).Compare(9) != 1 || Version(9).Compare(9) != 0 {
		t.Error("versions do not compare as numbers")
	}
}

func TestJSONIsAString(t *testing.T) {
	data, err := json.Marshal(Version(math.MaxInt64))
	if err != nil || string(data) != `"9223372036854775807"` {
		t.Fatalf("got %s, %v", data, err)
	}
	var back Version
	if err := json.Unmarshal(data, &back); err != nil || back != math.MaxInt64 {
		t.Errorf("read back %d, %v", back, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"42", `"7"`, "", "0", "9223372036854775808"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(v.String()); v < 1 || err != nil || again != v {
			t.Errorf("Parse(%q) = %d, which reads back as %d, %v", text, v, again, err)
		}
	})
}
