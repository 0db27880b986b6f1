package input

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
)

// subchartSource finds a subchart that Chart.yaml does not list, by the comment that Helm puts above its objects.
var subchartSource = regexp.MustCompile(`(?m)^# Source: [^/\s]+/charts/`)

// helmRelease is what helm prints with -o json or -o yaml.
type helmRelease struct {
	Namespace string `json:"namespace"`
	Manifest  string `json:"manifest"`
	Info      struct {
		Status      string `json:"status"`
		Description string `json:"description"`
	} `json:"info"`
	Chart *struct {
		Metadata struct {
			Dependencies []skipped `json:"dependencies"`
		} `json:"metadata"`
		Files []struct {
			Name string `json:"name"`
			Data string `json:"data"`
		} `json:"files"`
	} `json:"chart"`
	Hooks []helmHook `json:"hooks"`
}

type helmHook struct {
	LastRun struct {
		Phase string `json:"phase"`
	} `json:"last_run"`
	DeletePolicies []string `json:"delete_policies"`
}

// leavesObject reports whether the hook has run, and Helm has not removed it.
func (h helmHook) leavesObject() bool {
	return h.LastRun.Phase != "" && !slices.Contains(h.DeletePolicies, "hook-succeeded")
}

// isRelease is also true of one that has run into an object in YAML, with which it has no key in common.
func isRelease(v value) bool {
	if !v.has("name") {
		return false
	}
	return v.has("info") && v.has("chart") || v.has("manifest") && (v.has("info") || !v.has("kind"))
}

func (m *manifestReader) readRelease(v value, from source) error {
	var release helmRelease
	if err := cmp.Or(v.refuseRepeats(), v.decode(&release)); err != nil {
		return err
	}
	from.namespace, from.inRelease = release.Namespace, true
	before := len(m.objects)
	// Before a delete, a release in any state only lists the objects. Helm never deletes a crds folder.
	if m.expect != observer.ExpectDelete {
		if problem := release.whyNotDeployed(); problem != "" {
			return badLine(v.line, problem)
		}
		if err := m.readCRDsFolder(release, from); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(release.Hooks, helmHook.leavesObject) {
		m.leftOut = append(m.leftOut, "the release's hooks were left out")
	}
	if len(m.objects) > before && strings.TrimSpace(release.Manifest) == "" {
		return nil
	}
	return m.readPart("the release's manifest", []byte(release.Manifest), from)
}

func (r helmRelease) whyNotDeployed() string {
	switch status := r.Info.Status; {
	case r.Info.Description == "Dry run complete":
		return "is a dry run of helm, so nothing was written"
	case status == "failed", strings.HasPrefix(status, "pending"):
		return "is a release that has failed or is pending, so not everything was written"
	case strings.HasPrefix(status, "uninstall"):
		return "is a release that was uninstalled: to confirm that, expect a delete"
	case status != "deployed" && status != "":
		return "is not the release that is deployed: give its latest revision"
	case r.Namespace == "":
		return "is a release without its namespace: was the output cut short?"
	}
	return ""
}

// readCRDsFolder takes in what Helm installs from the chart, and leaves out of the release's manifest.
func (m *manifestReader) readCRDsFolder(release helmRelease, from source) error {
	if release.Chart == nil {
		m.leftOut = append(m.leftOut, "the input lacks the chart, so any crds folder was left out")
		return nil
	}
	if len(release.Chart.Metadata.Dependencies) > 0 || subchartSource.MatchString(release.Manifest) {
		m.leftOut = append(m.leftOut, "helm does not print subcharts, so any crds folders of theirs were left out")
	}
	from.inCRDsFolder = true
	for _, file := range release.Chart.Files {
		if !strings.HasPrefix(file.Name, "crds/") || !IsManifestName(file.Name) {
			continue
		}
		if m.skipCRDs {
			m.leftOut = append(m.leftOut, "with served off, the chart's crds folder was left out")
			return nil
		}
		name := fmt.Sprintf("the chart's %.100s", file.Name)
		data, err := base64.StdEncoding.DecodeString(file.Data)
		if err != nil {
			return badInput("%s is not in base64, as helm prints it", name)
		}
		if err := m.readPart(name, data, from); err != nil {
			return err
		}
	}
	return nil
}
