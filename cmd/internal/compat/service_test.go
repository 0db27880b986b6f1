package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/rvobserver/rvobserver/internal/health"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/internal/sandbox/port"
	"github.com/rvobserver/rvobserver/internal/sandbox/sandboxtest"
	"github.com/rvobserver/rvobserver/observer"
	"github.com/rvobserver/rvobserver/test/harness"
)

func TestRoutes(t *testing.T) {
	closed, err := port.Reserve()
	sandboxtest.Must(t, err)
	t.Cleanup(closed.Release)
	service := harness.Serve(t, "--endpoints", closed.Addr)
	eachReleased(t, "route", func(words []string) error {
		request, err := http.NewRequestWithContext(t.Context(), words[0], service.URL+words[1], nil)
		sandboxtest.Must(t, err)
		response, err := service.Client.Do(request)
		sandboxtest.Must(t, err)
		defer response.Body.Close()
		if fmt.Sprint(response.StatusCode) != words[2] {
			return errors.New(response.Status)
		}
		return nil
	})
}

// Each request must be read both as a query and as a JSON body. An unknown field is refused in both.
func TestRequestFields(t *testing.T) {
	check := func(words []string) (asQuery, asBody error) {
		fields, err := url.ParseQuery(words[0])
		sandboxtest.Must(t, err)
		object := map[string]string{}
		for name := range fields {
			object[name] = fields.Get(name)
		}
		body, err := json.Marshal(object)
		sandboxtest.Must(t, err)
		_, asQuery = input.FromFields(fields)
		_, asBody = input.FromInput(body, nil)
		return asQuery, asBody
	}
	if asQuery, asBody := check([]string{"resourceVersion=5&noSuchField=1"}); asQuery == nil || asBody == nil {
		t.Fatal("an unknown field passes, so this test shows nothing")
	}
	eachReleased(t, "request", func(words []string) error { return errors.Join(check(words)) })
}

// The other suites hold every response to openapi.yaml, which allows no field that it does not list.
// It would allow an optional one to vanish, so the Go types are checked too.
func TestResponses(t *testing.T) {
	document, err := openapi3.NewLoader().LoadFromFile("../../../httpapi/openapi.yaml")
	sandboxtest.Must(t, err)
	verdicts, documented, values, encoded := listing{}, listing{}, listing{}, listing{}
	for status, response := range document.Paths.Value("/v1/observe").Post.Responses.Map() {
		schema := response.Value.Content.Get("application/json").Schema
		for _, part := range append(schema.Value.AllOf, schema) {
			// The shared Report allows every verdict.
			if verdict := part.Value.Properties["verdict"]; verdict != nil && verdict.Ref == "" {
				for _, value := range verdict.Value.Enum {
					verdicts.add(fmt.Sprint(value), status)
				}
			}
		}
	}
	for name, goType := range map[string]reflect.Type{"Report": reflect.TypeFor[observer.Report](), "Status": reflect.TypeFor[health.Status]()} {
		listSchema(documented, values, name, document.Components.Schemas[name].Value)
		listType(encoded, name, goType)
	}
	encoded.add("Status.clusters") // httpapi adds it, and openapi.yaml requires it

	eachReleased(t, "status", verdicts.has)
	eachReleased(t, "field", func(words []string) error { return errors.Join(documented.has(words), encoded.has(words[:1])) })
	eachReleased(t, "value", values.has)
}

// listSchema adds the path and type of each field, and each value of an enumeration.
func listSchema(fields, values listing, path string, schema *openapi3.Schema, outer ...*openapi3.Schema) {
	kind := strings.Join(schema.Type.Slice(), ",")
	if schema.Items != nil {
		schema = schema.Items.Value
		kind = "[]" + strings.Join(schema.Type.Slice(), ",")
	}
	fields.add(path, kind)
	for _, value := range schema.Enum {
		values.add(path, fmt.Sprint(value))
	}
	if !slices.Contains(outer, schema) {
		for name, property := range schema.Properties {
			listSchema(fields, values, path+"."+name, property.Value, append(outer, schema)...)
		}
	}
}

// listType adds the path of each field that encoding/json writes.
func listType(fields listing, path string, goType reflect.Type, outer ...reflect.Type) {
	for goType.Kind() == reflect.Slice || goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	fields.add(path)
	if goType.Kind() != reflect.Struct || slices.Contains(outer, goType) {
		return
	}
	for _, field := range reflect.VisibleFields(goType) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			listType(fields, path+"."+name, field.Type, append(outer, goType)...)
		}
	}
}

// The tests of package metrics keep that file equal to a scrape that has every series.
func TestMetrics(t *testing.T) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(read(t, "../../../metrics/testdata/metrics.txt")))
	sandboxtest.Must(t, err)
	now := listing{}
	for name, family := range families {
		now.add(name, strings.ToLower(family.GetType().String()))
		for _, series := range family.Metric {
			for _, label := range series.Label {
				now.add(name, label.GetName())
			}
		}
	}
	eachReleased(t, "metric", func(words []string) (err error) {
		for _, typeOrLabel := range words[1:] {
			if now.has([]string{words[0], typeOrLabel}) != nil {
				err = errors.Join(err, fmt.Errorf("it lacks %s", typeOrLabel))
			}
		}
		return err
	})
}
