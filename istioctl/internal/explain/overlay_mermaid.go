package explain

import (
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// maxLabel is how many characters of a caller's text go into a label.
const maxLabel = 80

func shorten(text string) string {
	if runes := []rune(text); len(runes) > maxLabel {
		return string(runes[:maxLabel]) + "..."
	}
	return text
}

// mark is what real traffic says of a permission.
type mark struct {
	words string
	style linkStyle
}

// marks has those of a flow by the box of each source. A box may stand for several pods.
func (c *chart) marks(f report.Flow) map[string]mark {
	if f.UsedBy == nil && f.Unused == nil {
		return nil
	}
	marks, others := map[string]mark{}, map[string]int{}
	for _, name := range f.Unused {
		marks[c.box(name)] = mark{"unused", unusedLink}
	}
	for _, use := range f.UsedBy {
		if id := c.box(use.As); c.ids[use.Caller] == id {
			marks[id] = mark{words: "in use"}
		} else {
			others[id]++
		}
	}
	for id, n := range others {
		if marks[id].words == "" {
			marks[id] = mark{words: "used by " + Count(n, "caller")}
		}
	}
	return marks
}

// traffic draws the calls, and a note with what could not be seen.
func (c *chart) traffic(o *report.Observed) {
	for _, calls := range o.Calls {
		noun, style := "call", allowedLink
		if calls.Verdict != string(flow.Allowed) {
			noun, style = calls.Verdict+" call", refusedLink
		}
		if calls.Verdict == string(flow.Failed) {
			style = failedLink
		}
		parts := []string{Count(int(calls.Count), noun)}
		if calls.Ports != nil {
			parts = append(parts, ports(report.Flow{Ports: calls.Ports}))
		}
		if calls.ServerErrors > 0 {
			parts = append(parts, Count(int(calls.ServerErrors), "server error"))
		}
		if calls.Plaintext {
			parts = append(parts, "plaintext")
		}
		if style != allowedLink && calls.Requests != nil {
			parts = append(parts, shorten(calls.Requests[0]))
		}
		if calls.Reason != "" {
			parts = append(parts, shorten(calls.Reason))
		}
		c.link(c.box(calls.From), c.box(calls.To), parts, calls.Plaintext, style)
	}
	var rules []string
	for _, rule := range o.UnusedRules {
		rules = append(rules, rule.Short())
	}
	var notes []string
	if rules != nil {
		notes = append(notes, "Unused rules: "+list(rules))
	}
	for _, gap := range o.Gaps {
		notes = append(notes, "Not seen: "+gap)
	}
	for i, note := range notes {
		c.add("  note%d[%s]", i, quoted(note))
	}
}

// trafficStyles is written a few links at a time, since a very long line would be cut.
func (c *chart) trafficStyles() {
	for _, style := range []linkStyle{unusedLink, allowedLink, refusedLink, failedLink} {
		for numbers := range slices.Chunk(c.styled[style], 200) {
			c.add("  linkStyle %s %s", strings.Join(numbers, ","), style)
		}
	}
}
