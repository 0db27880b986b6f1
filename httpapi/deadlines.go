package httpapi

import (
	"sync"
	"time"
)

// Ending a question takes about 0.1 ms of a slow core, so these leave most of that core free.
const (
	deadlineStep     = 50 * time.Millisecond
	deadlinesPerStep = 200
	// lateSteps is how many steps an answer may wait behind others, within the 0.25 s that it is allowed.
	lateSteps = 2
	// A caller with no more than fewQuestions waiting keeps its deadlines, whatever others do.
	fewQuestions = 16
)

// deadlines counts the waiting questions by when they end, since thousands that end together cannot all be answered on time.
type deadlines struct {
	mu    sync.Mutex
	steps map[int64]int64
}

// book returns how much sooner than its deadline a question must end, and the function that gives its booking up.
// That is more than it has left if there is no room at all.
func (d *deadlines) book(deadline time.Time, weight int64) (sooner time.Duration, cancel func()) {
	own, now := deadline.UnixNano()/int64(deadlineStep), time.Now().UnixNano()/int64(deadlineStep)
	d.mu.Lock()
	defer d.mu.Unlock()
	step := own
	for step <= own+lateSteps && d.steps[step] >= deadlinesPerStep {
		step++
	}
	if step > own+lateSteps {
		for step = own - 1; step >= now && d.steps[step] >= deadlinesPerStep; {
			step--
		}
	}
	d.steps[step] += weight
	return time.Duration(max(own-step, 0)) * deadlineStep, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.steps[step] -= weight; d.steps[step] == 0 {
			delete(d.steps, step)
		}
	}
}
