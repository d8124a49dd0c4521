// Package monitoringtest checks the alerts and the dashboard in samples/monitoring against the series that are
// exported.
package monitoringtest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

type query struct{ Alert, Expr string }

// Queries returns those of the alerts and of the control plane's dashboard in folder, and the names of the alerts.
func Queries(t *testing.T, folder string) (queries, alerts []string) {
	for _, q := range slices.Concat(read(t, filepath.Join(folder, "alerts.yaml")),
		read(t, filepath.Join(folder, "dashboard.json"))) {
		queries = append(queries, q.Expr)
		if q.Alert != "" {
			alerts = append(alerts, q.Alert)
		}
	}
	return queries, alerts
}

var labelValues = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)

// DashboardQueries returns those of a dashboard's panels, and the equivalents in PromQL of those of its variables.
func DashboardQueries(t *testing.T, path string) (queries []string) {
	for _, q := range read(t, path) {
		queries = append(queries, q.Expr)
	}
	return queries
}

func read(t *testing.T, path string) (all []query) {
	var file struct {
		Groups     []struct{ Rules []query }
		Panels     []struct{ Targets []query }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	text, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(text, &file)
	}
	if err != nil || len(file.Groups)+len(file.Panels) == 0 {
		t.Fatalf("%s has no queries: %v", path, err)
	}
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	for _, panel := range file.Panels {
		all = append(all, panel.Targets...)
	}
	for _, variable := range file.Templating.List {
		if variable.Type == "query" {
			all = append(all, query{Expr: labelValues.ReplaceAllString(variable.Query, `count by ($2) ($1)`)})
		}
	}
	return all
}

var (
	// OfAgent matches a query about the node agent. All others are about the control plane.
	OfAgent = regexp.MustCompile(`_cni_|ztunnel_connected`)

	grouping = regexp.MustCompile(`\b(?:by|on) \(([^)]*)\)`)
	notNames = regexp.MustCompile(`\[[^]]*]|\w+ *\(|\b(?:and|unless|bool)\b`)
	selector = regexp.MustCompile(`\b([a-z]\w*)(\{[^}]*})?`)
	matcher  = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
)

// Check fails the test for each series, label or value that query names and the text of a /metrics lacks.
func Check(t *testing.T, query, metrics string) {
	t.Helper()
	lines := slices.Collect(strings.Lines(metrics))
	expect := func(name, label string) {
		t.Helper()
		pattern := regexp.MustCompile("^" + name + "[ {].*" + label)
		if !slices.ContainsFunc(lines, pattern.MatchString) {
			t.Errorf("%s: there is no series %s %s", query, name, label)
		}
	}
	selectors := selector.FindAllStringSubmatch(notNames.ReplaceAllString(grouping.ReplaceAllString(query, ""), " "),
		-1)
	if len(selectors) == 0 {
		t.Errorf("%s names no series", query)
	}
	for _, s := range selectors {
		expect(s[1], "")
		for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
			for value := range strings.SplitSeq(m[2], "|") {
				expect(s[1], m[1]+`="`+value+`"`)
			}
		}
		for _, group := range grouping.FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(group[1], ", ") {
				if label != "instance" { // Prometheus adds it.
					expect(s[1], label+"=")
				}
			}
		}
	}
}
