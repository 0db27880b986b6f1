package input

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/observer"
)

// subchartSource finds a subchart that Chart.yaml does not list, by the comment that Helm puts above its objects.
var subchartSource = regexp.MustCompile(`(?m)^# Source: [^/\s]+/charts/`)

func isRelease(n *node) bool {
	return n.has("name") && (n.has("manifest") || n.has("chart") && n.has("info")) && !n.has("kind")
}

// readRelease reads what helm prints with -o json or -o yaml.
func (m *manifestReader) readRelease(n *node) error {
	m.namespace, m.inRelease = n.textOf("namespace"), true
	defer func() { m.namespace, m.inRelease = "", false }()
	before := len(m.objects)
	// Before a delete, a release in any state only lists the objects. Helm never deletes a crds folder.
	if m.expect != observer.ExpectDelete {
		if err := checkDeployed(n); err != nil {
			return err
		}
		if err := m.readCRDsFolder(n); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(n.get("hooks").elements(), leavesObject) {
		m.leftOut = append(m.leftOut, "the release's hooks were left out")
	}
	manifest := n.textOf("manifest")
	if len(m.objects) > before && strings.TrimSpace(manifest) == "" {
		return nil
	}
	return m.within("the release's manifest", func() error { return m.readText([]byte(manifest)) })
}

func checkDeployed(release *node) error {
	info := release.get("info")
	switch status := info.textOf("status"); {
	case info.textOf("description") == "Dry run complete":
		return release.invalid("is a dry run of helm, so nothing was written")
	case status == "failed", strings.HasPrefix(status, "pending"):
		return release.invalid("is a release that has failed or is pending, so not everything was written")
	case strings.HasPrefix(status, "uninstall"):
		return release.invalid("is a release that was uninstalled: to confirm that, expect a delete")
	case status != "deployed" && status != "":
		return release.invalid("is not the release that is deployed: give its latest revision")
	case !release.has("namespace"):
		return release.invalid("is a release without its namespace: was the output cut short?")
	}
	return nil
}

// leavesObject reports whether a hook has run, and Helm has not removed it.
func leavesObject(hook *node) bool {
	removes := func(policy *node) bool { return policy.text == "hook-succeeded" }
	return hook.get("last_run").textOf("phase") != "" && !slices.ContainsFunc(hook.get("delete_policies").elements(), removes)
}

// readCRDsFolder takes in what Helm installs from the chart, and leaves out of the release's manifest.
func (m *manifestReader) readCRDsFolder(release *node) error {
	m.inCRDsFolder = true
	defer func() { m.inCRDsFolder = false }()
	chart := release.get("chart")
	switch {
	case len(chart.elements()) == 0:
		m.leftOut = append(m.leftOut, "the input lacks the chart, so any crds folder was left out")
	case len(chart.get("metadata").get("dependencies").elements()) > 0, subchartSource.MatchString(release.textOf("manifest")):
		m.leftOut = append(m.leftOut, "helm does not print subcharts, so any crds folders of theirs were left out")
	}
	for _, file := range chart.get("files").elements() {
		name := file.textOf("name")
		if !strings.HasPrefix(name, "crds/") || !IsManifestName(name) {
			continue
		}
		if m.skipCRDs {
			m.leftOut = append(m.leftOut, "with served off, the chart's crds folder was left out")
			return nil
		}
		data, err := base64.StdEncoding.DecodeString(file.textOf("data"))
		if err != nil {
			return file.invalid("is a file of the chart that is not in base64")
		}
		if err := m.within(fmt.Sprintf("the chart's %.100s", name), func() error { return m.readText(data) }); err != nil {
			return err
		}
	}
	return nil
}
