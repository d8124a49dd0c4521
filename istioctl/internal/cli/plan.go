package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/installapi"
)

// listedPods is how many of the pods to be released a plan names, unless it is verbose.
const listedPods = 10

var actionMarks = map[installapi.Action]string{
	installapi.Create: "+", installapi.Update: "~", installapi.Prune: "-", installapi.Keep: "=",
}

func writePlan(out io.Writer, plan *installapi.Summary, verbose bool) {
	fmt.Fprintln(out, plan.Title)
	if plan.Platform != "" {
		fmt.Fprintln(out, "Platform:", plan.Platform)
	}
	if len(plan.Images) > 0 {
		fmt.Fprintln(out, "Images:", strings.Join(plan.Images, ", "))
	}
	if plan.InputDiff != "" {
		fmt.Fprintln(out, "\nThese settings differ from the saved ones:")
		indent(out, plan.InputDiff)
	}
	if plan.Releases {
		fmt.Fprintf(out,
			"\nEvery pod first leaves the mesh, and loses mTLS and policy enforcement. Pods enrolled now: %d\n",
			len(plan.Enrolled))
		pods := plan.Enrolled
		if len(pods) > listedPods && !verbose {
			pods = append(pods[:listedPods:listedPods], "and more. Add -v to list them all")
		}
		indent(out, strings.Join(pods, "\n"))
	}

	fmt.Fprintln(out)
	counts := map[installapi.Action]int{}
	for _, change := range plan.Changes {
		counts[change.Action]++
		if change.Action == installapi.Keep && !verbose {
			continue
		}
		fmt.Fprintf(out, "%s %-6s %s", actionMarks[change.Action], change.Action, change.Object)
		if len(change.Notes) > 0 {
			fmt.Fprintf(out, " (%s)", strings.Join(change.Notes, "; "))
		}
		fmt.Fprintln(out)
		indent(out, change.Diff)
	}
	if plan.Takeover != nil {
		writeTakeover(out, plan.Takeover)
	}
	if len(plan.Effects) > 0 {
		fmt.Fprintln(out, "\nThe installed release ignores these objects. They will now take effect.")
		for _, effect := range plan.Effects {
			fmt.Fprintln(out, effect.What+":")
			indent(out, strings.Join(effect.Objects, "\n"))
		}
		fmt.Fprintln(out)
	}
	if len(plan.Lost) > 0 {
		fmt.Fprintln(out, "\nThese objects will be deleted together with their CRDs:")
		indent(out, strings.Join(plan.Lost, "\n"))
	}
	fmt.Fprintf(out, "Plan: %d to create, %d to change, %d to prune, %d unchanged.\n",
		counts[installapi.Create], counts[installapi.Update], counts[installapi.Prune], counts[installapi.Keep])
}

func writeTakeover(out io.Writer, t *installapi.Takeover) {
	fmt.Fprintf(out, "\nThis takes the mesh over from %s.\n", t.From)
	for _, part := range []struct {
		title string
		lines []string
	}{
		{"Replaced", t.Replaced}, {"Kept", t.Kept}, {"Istio's other objects, which stay as they are", t.Left},
		{"In use, but not implemented by Mizzen", t.Unimplemented},
	} {
		if len(part.lines) > 0 {
			fmt.Fprintln(out, part.title+":")
			indent(out, strings.Join(part.lines, "\n"))
		}
	}
	fmt.Fprintln(out)
}

func indent(out io.Writer, text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(out, "    "+strings.TrimSuffix(line, "\n"))
	}
}
