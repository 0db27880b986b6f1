package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/rvobserver/rvobserver/internal/core/tier"
	"github.com/rvobserver/rvobserver/internal/health"
)

// statusDocument is one cluster's status, and the names of all.
type statusDocument struct {
	health.Status
	Clusters []string `json:"clusters"`
}

func (s *Server) status(w http.ResponseWriter, r *http.Request) {
	status, err := s.cfg.State().status(r.URL.RawQuery)
	if err != nil {
		refusef(http.StatusBadRequest, "%v", err).write(w)
		return
	}
	writeJSON(w, http.StatusOK, status)
}

func (s *State) status(query string) (*statusDocument, error) {
	fields, err := parseQuery(query)
	if err != nil {
		return nil, err
	}
	name, given := fields.Get("cluster"), len(fields["cluster"])
	fields.Del("cluster")
	if given > 1 || len(fields) > 0 {
		return nil, tier.Invalidf("query", "%s takes one parameter, once: cluster=NAME", statusPath)
	}
	names := s.names()
	// Without a default cluster, show the first one, so that a caller can learn the names.
	if name == "" && len(names) > 0 && !slices.Contains(names, DefaultCluster) {
		name = names[0]
	}
	cluster, err := s.cluster(cmp.Or(name, DefaultCluster))
	if err != nil {
		return nil, err
	}
	return &statusDocument{Status: cluster.Monitor.Status(), Clusters: names}, nil
}

// currentReplicas returns the addresses of those in the default cluster that are current for every watched resource.
// One that is known to be stale might still grant a right that has been revoked.
func (s *State) currentReplicas() (addresses []*url.URL) {
	cluster, ok := s.Clusters[DefaultCluster]
	if !ok {
		return nil
	}
	current := map[string]bool{}
	for _, t := range cluster.Monitor.Status().Tiers {
		for _, m := range t.Members {
			if soFar, seen := current[m.Endpoint]; t.Tier == tier.APIServer && (soFar || !seen) {
				current[m.Endpoint] = m.State == health.StateCurrent
			}
		}
	}
	for _, endpoint := range slices.Sorted(maps.Keys(current)) {
		if address, err := url.Parse(endpoint); err == nil && address.Scheme == "https" && current[endpoint] {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
