package explain

import (
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/health"
)

// Messages gives each a line, in the form of Istio's.
func Messages(messages []report.Message) string {
	var out lines
	for _, m := range messages {
		out.add("%s [%s] (%s) %s", m.Level, m.Code, strings.TrimSpace(m.Origin+" "+m.Reference), m.Text)
	}
	return out.String()
}

// maxFaults keeps the results of a check to one screen.
const maxFaults = 7

// Health gives the worst faults with their subjects and fixes, and a line for each check that found none.
func Health(results []health.Result) string {
	var out lines
	faults := 0
	for _, r := range results {
		if r.Level != health.Fine {
			faults++
		}
	}
	for i, r := range results {
		if i == maxFaults && faults > maxFaults {
			out.add("%-23s %s not shown. Add -o json to see all", "", Count(faults-maxFaults, "more fault"))
		}
		if i >= maxFaults && i < faults {
			continue
		}
		out.add("%-8s %-14s %s", strings.ToUpper(string(r.Level)), r.Check, r.Text)
		if len(r.Subjects) > 0 {
			out.add("%-23s %s", "", list(r.Subjects))
		}
		if r.Fix != "" {
			out.add("%-23s Next: %s", "", r.Fix)
		}
	}
	return out.String()
}
