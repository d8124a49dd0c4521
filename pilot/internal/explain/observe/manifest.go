package observe

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/draft"
)

// This file writes a suggestion as YAML.

// maxListed is how many flows are listed under a heading.
const maxListed = 100

var headings = [...]string{
	inPlaintext: "Plaintext callers. They have no identity, so no rule admits them, and STRICT refuses them:",
	wasRefused:  "Left out, since they were refused:",
	hasFailed:   "Left out, since they failed before a policy had admitted them:",
	isBarred:    "Left out, since the policies that there are now refuse them:",
	isGuarded:   "Left to the policies that there are. A new rule would let them past the conditions of those:",
	cannotWrite: "Left out, since no rule can be written for them:",
}

// Draft writes the policies. The trial has them with a default-deny for each namespace, for [Suggestion.Check].
func (s *Suggestion) Draft() (policies, trial string) {
	var documents, denials []string
	namespaces := map[string]bool{}
	for _, p := range s.policies() {
		documents = append(documents, draft.Comment(p.comments...)+p.YAML())
		namespaces[p.Metadata.Namespace] = true
	}
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		var deny draft.Policy
		deny.Metadata.Namespace, deny.Metadata.Name = namespace, "trial.default-deny"
		denials = append(denials, deny.YAML())
	}
	const separator = "---\n"
	return strings.Join(documents, separator), strings.Join(slices.Concat(documents, denials), separator)
}

// Manifest puts the policies of [Suggestion.Draft] under comments that say what they leave out. The warnings are about
// calls that may break.
func (s *Suggestion) Manifest(policies string) (text string, warnings []string) {
	lines := []string{
		"These policies admit the calls that were observed. Read them, and apply them before a default-deny.",
		"A call that is made seldom may not have been observed.",
	}
	if policies == "" {
		lines = []string{"No observed call needs a policy."}
		warnings = append(warnings, lines[0])
	}
	section := func(heading string, items []string) {
		if len(items) == 0 {
			return
		}
		lines = append(lines, "", heading)
		for _, item := range items[:min(len(items), maxListed)] {
			lines = append(lines, "- "+item)
		}
		if more := len(items) - maxListed; more > 0 {
			lines = append(lines, fmt.Sprintf("- and %d more", more))
		}
	}
	var gaps []string
	for _, gap := range s.gaps {
		gaps = append(gaps, gap.Text)
	}
	section("What could not be seen:", gaps)
	section("Check these:", s.doubts)
	warnings = append(warnings, s.doubts[:min(len(s.doubts), flow.MaxEnumerated)]...)
	for why, heading := range headings {
		var items []string
		for _, f := range s.leftOut[omission(why)] {
			items = append(items, strings.TrimSuffix(fmt.Sprintf("%s: %s; %s", callOf(f), f.Tally(), f.Reason), "; "))
		}
		section(heading, items)
	}
	if flows := s.leftOut[inPlaintext]; flows != nil {
		warnings = append(warnings,
			"These callers use plaintext, and the policies will refuse them: "+namesOf(flows)+".")
	}
	if flows := s.leftOut[cannotWrite]; flows != nil {
		warnings = append(warnings, "Some calls of "+namesOf(flows)+" get no rule. The comments at the top say why.")
	}
	if policies != "" {
		policies = "---\n" + policies
	}
	return draft.Comment(lines...) + policies, warnings
}

func callOf(f flow.Flow) string {
	text := f.Caller.Name + " to " + f.Target()
	if request := fmt.Sprint(f.Request); request != "" {
		text += " " + request
	}
	return text
}

func namesOf(flows []flow.Flow) string {
	var names []string
	for _, f := range flows {
		names = append(names, f.Caller.Name)
	}
	return flow.Enumerate(names)
}
