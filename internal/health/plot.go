package health

import (
	"slices"
	"time"
)

const (
	plotStep   = 2 * time.Second
	plotPoints = 60
)

// plot holds the highest lag of each recent step.
type plot struct {
	points []float64
	// until is when the last point's step ends.
	until time.Time
}

// add notes the present lag, and returns a copy of the points.
func (p *plot) add(lag float64, now time.Time) []float64 {
	if now.Sub(p.until) > plotStep*plotPoints {
		p.points, p.until = nil, now
	}
	for ; !now.Before(p.until); p.until = p.until.Add(plotStep) {
		p.points = append(p.points, 0)
	}
	p.points = p.points[max(len(p.points)-plotPoints, 0):]
	last := &p.points[len(p.points)-1]
	*last = max(*last, lag)
	return slices.Clone(p.points)
}
