package metrics

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rvobserver/rvobserver/internal/sandbox/golden"
)

const introduction = `# Metrics

What ` + "`/metrics`" + ` serves, beside the usual metrics of Go and the process. [Monitoring](../monitoring.md) shows how to use them.

- Here a *member* is an etcd member or a replica. No label holds a key, a version or a caller's text.
- etcd has a ` + "`resource`" + ` only for a cluster of ` + "`--etcd-servers-overrides`" + `.
- Removing a member, resource or cluster removes its series. Those of the canary and the scrub exist only while that is on.

| Metric | Type | Labels | Meaning |
|---|---|---|---|
`

// reference makes the manual's page from a scrape.
func reference(t *testing.T, scraped string) string {
	t.Helper()
	page := golden.Header + introduction
	for _, family := range strings.Split(scraped, "# HELP ")[1:] {
		head := regexp.MustCompile(`^(\w+) (.*)\n# TYPE \w+ (\w+)\n`).FindStringSubmatch(family)
		if head == nil {
			t.Fatalf("no help and type in %q", family)
		}
		labels := map[string]bool{}
		for _, label := range regexp.MustCompile(`[{,](\w+)="`).FindAllStringSubmatch(family, -1) {
			labels["`"+label[1]+"`"] = true
		}
		delete(labels, "`le`")
		page += fmt.Sprintf("| `%s` | %s | %s | %s |\n", head[1], head[3], strings.Join(slices.Sorted(maps.Keys(labels)), ", "), head[2])
	}
	return page
}
