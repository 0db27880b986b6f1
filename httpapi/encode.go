package httpapi

import (
	"encoding/json"
	"strconv"

	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/versioner"
)

// encoder writes a report byte for byte as encoding/json does, which by reflection
// took longer than finding the answer. Each name argument includes its JSON punctuation.
type encoder []byte

func (e *encoder) report(r *observer.Report) {
	*e = strconv.AppendBool(append(*e, `{"ok":`...), r.OK)
	e.text(`,"verdict":`, string(r.Verdict))
	e.optionalText(`,"resourceVersion":`, r.ResourceVersion)
	e.optionalText(`,"expect":`, string(r.Expect))
	e.optionalText(`,"key":`, r.Key)
	e.optionalText(`,"resource":`, r.Resource)
	e.optionalText(`,"namespace":`, r.Namespace)
	e.optionalText(`,"name":`, r.Name)
	e.optionalText(`,"origin":`, r.Origin)
	e.seconds(r.ElapsedSeconds)
	e.text(`,"message":`, r.Message)
	if len(r.Warnings) > 0 {
		encodeList(e, `,"warnings":`, r.Warnings, func(e *encoder, warning *string) { e.text("", *warning) })
	}
	if len(r.Tiers) > 0 {
		encodeList(e, `,"tiers":`, r.Tiers, (*encoder).tier)
	}
	if len(r.Items) > 0 {
		encodeList(e, `,"items":`, r.Items, (*encoder).report)
	}
	*e = append(*e, '}')
}

func (e *encoder) tier(t *observer.TierReport) {
	e.text(`{"tier":`, string(t.Tier))
	e.optionalText(`,"resource":`, t.Resource)
	e.optionalVersion(t.ResourceVersion)
	e.number(`,"observed":`, int64(t.Observed))
	e.number(`,"required":`, int64(t.Required))
	e.number(`,"total":`, int64(t.Total))
	encodeList(e, `,"members":`, t.Members, (*encoder).member)
	*e = append(*e, '}')
}

func (e *encoder) member(m *observer.MemberReport) {
	e.text(`{"name":`, m.Name)
	e.optionalText(`,"id":`, m.ID)
	e.optionalText(`,"endpoint":`, m.Endpoint)
	*e = strconv.AppendBool(append(*e, `,"voting":`...), m.Voting)
	e.text(`,"state":`, string(m.State))
	e.optionalText(`,"evidence":`, string(m.Evidence))
	e.optionalText(`,"event":`, string(m.Event))
	e.optionalVersion(m.ResourceVersion)
	if m.ElapsedSeconds != 0 {
		e.seconds(m.ElapsedSeconds)
	}
	e.optionalText(`,"reason":`, m.Reason)
	e.optionalText(`,"message":`, m.Message)
	*e = append(*e, '}')
}

func encodeList[T any](e *encoder, name string, list []T, each func(*encoder, *T)) {
	*e = append(append(*e, name...), '[')
	for i := range list {
		if i > 0 {
			*e = append(*e, ',')
		}
		each(e, &list[i])
	}
	*e = append(*e, ']')
}

// text leaves all escaping to encoding/json.
func (e *encoder) text(name, value string) {
	*e = append(*e, name...)
	for i := range len(value) {
		if c := value[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			quoted, _ := json.Marshal(value) // a string cannot fail
			*e = append(*e, quoted...)
			return
		}
	}
	*e = append(append(append(*e, '"'), value...), '"')
}

func (e *encoder) optionalText(name, value string) {
	if value != "" {
		e.text(name, value)
	}
}

func (e *encoder) number(name string, value int64) {
	*e = strconv.AppendInt(append(*e, name...), value, 10)
}

func (e *encoder) optionalVersion(v versioner.Version) {
	if v != 0 {
		e.number(`,"resourceVersion":"`, int64(v))
		*e = append(*e, '"')
	}
}

func (e *encoder) seconds(value float64) {
	*e = strconv.AppendFloat(append(*e, `,"elapsedSeconds":`...), value, 'f', -1, 64)
}
