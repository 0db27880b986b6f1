package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/rvobserver/rvobserver/httpapi/internal/fair"
	"github.com/rvobserver/rvobserver/internal/input"
	"github.com/rvobserver/rvobserver/observer"
)

// newPlace returns a place in a budget. If another caller takes it, c ends with that refusal.
func (c *check) newPlace(evicted *refusal) *fair.Place {
	return &fair.Place{Caller: c.user.GetName(), Evict: func() { c.cancel(evicted) }}
}

// evicted returns the refusal of a place that c has lost, or nil.
func (c *check) evicted() *refusal {
	refused, _ := errors.AsType[*refusal](context.Cause(c.ctx))
	return refused
}

// reserve raises what c holds of --max-waiting to weight.
func (s *Server) reserve(c *check, weight int) error {
	switch {
	case s.conns.NearlyFull():
		return refusef(http.StatusTooManyRequests,
			"too many questions are waiting for the service's limit of open files; ask again")
	case weight > s.cfg.MaxWaiting:
		return refusef(http.StatusRequestEntityTooLarge,
			"this request counts as %d questions, over the limit of %d (--max-waiting): split it", weight, s.cfg.MaxWaiting)
	case !s.waiting.Grow(c.place, int64(weight)):
		return s.tooManyWaiting
	}
	return nil
}

// weightOf says how many waiting questions a request counts as: one for each claim, or more if it is
// large. Its texts may keep the whole body in memory, and its answer repeats those of every item.
func weightOf(req *input.Request, bodyBytes int) int {
	claims, text := 0, 0
	for _, item := range req.Items {
		for i := range item {
			claims++
			text += textBytes(&item[i])
		}
	}
	return max(claims, 1, max(text, bodyBytes)/smallBytes)
}

func textBytes(c *observer.Claim) int {
	var declared int
	if c.Declared != nil {
		declared = len(c.Declared.Origin) + len(c.Declared.DefinedBy)
	}
	return declared + len(c.Key) + len(c.Resource) + len(c.Namespace) + len(c.Name) + len(c.UID) +
		len(c.Deleted.Name) + len(c.Deleted.UID)
}
