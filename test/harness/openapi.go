package harness

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

// api is a service's own description of itself.
type api struct{ document *openapi3.T }

func loadAPI(ctx context.Context, text string) (*api, error) {
	document, err := openapi3.NewLoader().LoadFromData([]byte(text))
	if err != nil {
		return nil, err
	}
	return &api{document}, document.Validate(ctx)
}

func (a *api) validate(ctx context.Context, method, target string, r Response) error {
	path, _, _ := strings.Cut(target, "?")
	route := &routers.Route{Spec: a.document, Path: path, PathItem: a.document.Paths.Value(path), Method: method}
	if route.PathItem != nil {
		route.Operation = route.PathItem.GetOperation(method)
	}
	if route.Operation == nil {
		return a.validateRefusal(r)
	}
	return openapi3filter.ValidateResponse(ctx, &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: &http.Request{Method: method}, Route: route},
		Status:                 r.Status,
		Header:                 r.Header,
		Body:                   io.NopCloser(strings.NewReader(r.Body)),
		Options:                &openapi3filter.Options{IncludeResponseStatus: true},
	})
}

// validateRefusal is for a route or method that the document does not list.
func (a *api) validateRefusal(r Response) error {
	var body map[string]any
	if err := json.Unmarshal([]byte(r.Body), &body); err != nil {
		return err
	}
	return a.document.Components.Schemas["Refusal"].Value.VisitJSON(body)
}
