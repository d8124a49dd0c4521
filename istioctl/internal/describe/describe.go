// Package describe puts the description of a pod or a service into words.
package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

// maxEndpoints keeps a large service to one screen.
const maxEndpoints = 20

type page struct{ strings.Builder }

func (p *page) title(text string) {
	if p.Len() > 0 {
		p.WriteString("\n")
	}
	p.WriteString(printable.Line(text) + "\n")
}

// fact writes a label beside the first of some lines, and nothing if there are none.
func (p *page) fact(label string, lines ...string) {
	for _, line := range lines {
		if line != "" {
			fmt.Fprintf(p, "  %-11s %s\n", label, printable.Line(line))
			label = ""
		}
	}
}

// Text is for a terminal.
func Text(d *report.Description) string {
	var p page
	if d.Pod != nil {
		p.pod(d.Pod)
		if len(d.Services) == 0 {
			p.fact("Services:", "none")
		}
	}
	for _, s := range d.Services {
		p.service(s, d.Pod == nil)
	}
	if len(d.Messages) > 0 {
		p.WriteString("\n" + explain.Messages(d.Messages))
	}
	return p.String()
}

// Unmeshed warns of the pods that are described and are outside the mesh.
func Unmeshed(d *report.Description) (warnings []string) {
	const effect = "outside the mesh, so no ztunnel encrypts %s traffic or enforces policy on it"
	if d.Pod != nil && !d.Pod.InMesh {
		return []string{fmt.Sprintf("%s is "+effect, d.Pod.Name, "its")}
	}
	for _, s := range d.Services {
		outside := slices.DeleteFunc(slices.Clone(s.Endpoints), func(m report.Member) bool { return m.InMesh })
		if len(outside) > 0 && strings.HasPrefix(s.Object, "Service ") {
			warnings = append(warnings,
				fmt.Sprintf("%s has %s "+effect, s.Object, explain.Count(len(outside), "endpoint"), "that"))
		}
	}
	return warnings
}

func (p *page) pod(pod *report.PodFacts) {
	p.title(pod.Name)
	if pod.Workload != pod.Name {
		p.fact("Workload:", pod.Workload)
	}
	p.fact("Address:", pod.Address)
	p.fact("Node:", pod.Node)
	p.fact("Ready:", yesOrNo(pod.Ready))
	p.fact("In mesh:", yesOrNo(pod.InMesh)+", because "+pod.Reason)
	p.fact("Identity:", pod.Identity)
	if pod.MTLS != nil {
		p.fact("mTLS:", mode(pod.MTLS))
	}
	if pod.MTLS != nil || pod.Policies != nil {
		p.fact("Policies:", orNone(applied("", pod.Policies))...)
	}
	if pod.Waypoint != nil {
		p.fact("Waypoint:", waypoint(*pod.Waypoint)...)
	} else if pod.MTLS != nil {
		p.fact("Waypoint:", "none for calls to the pod's own address")
	}
}

func (p *page) service(s report.ServiceFacts, inFull bool) {
	p.title(s.Object)
	p.fact("Hostname:", s.Hostname)
	p.fact("Addresses:", strings.Join(s.Addresses, ", "))
	var ports, waypoints, gateways []string
	for _, one := range s.Ports {
		ports = append(ports, port(one))
	}
	p.fact("Ports:", ports...)
	for _, w := range s.Waypoints {
		waypoints = append(waypoints, waypoint(w)...)
	}
	p.fact("Waypoint:", orNone(waypoints)...)
	p.fact("Unapplied:", applied("", s.Unused)...)
	for _, e := range s.Gateways {
		line := e.Gateway + ", by " + e.Route
		if len(e.Hostnames) > 0 {
			line += ", for " + strings.Join(e.Hostnames, ", ")
		}
		gateways = append(gateways, line)
	}
	p.fact("Gateways:", gateways...)
	p.fact("Endpoints:", endpoints(s)...)
	if inFull && s.Total > 0 {
		p.fact("At pods:", orNone(applied("", s.Policies))...)
	}
}

func port(p report.ServicePort) string {
	line := fmt.Sprint(p.Port)
	if len(p.Targets) > 0 {
		line += " -> " + strings.Trim(fmt.Sprint(p.Targets), "[]")
	}
	switch p.Protocol {
	case "":
		return line
	case "detected":
		return line + ", and the waypoint detects the protocol"
	}
	return line + ", " + p.Protocol
}

func waypoint(w report.WaypointFacts) []string {
	if !w.Bound {
		return []string{w.Gateway + " is asked for and cannot be used, so traffic skips it"}
	}
	line := fmt.Sprintf("%s, with %d of %d pods ready", w.Gateway, w.Ready, w.Total)
	if w.Percent != nil {
		line += fmt.Sprintf(", as a canary for %d%% of connections", *w.Percent)
	}
	return append([]string{line}, applied("  ", w.Applies)...)
}

func endpoints(s report.ServiceFacts) []string {
	lines := []string{fmt.Sprintf("%d of %d ready", s.Ready, s.Total)}
	// Those that need a look come first, so that the limit does not hide them.
	fine := func(m report.Member) string { return yesOrNo(m.Ready && m.InMesh) }
	members := slices.SortedStableFunc(slices.Values(s.Endpoints), func(a, b report.Member) int {
		return cmp.Compare(fine(a), fine(b))
	})
	for i, m := range members {
		if i == maxEndpoints {
			return append(lines, fmt.Sprintf("  and %d more. Add -o json to see all", len(members)-i))
		}
		line := "  " + m.Name
		if m.Address != "" && !strings.HasSuffix(m.Name, m.Address) {
			line += " (" + m.Address + ")"
		}
		if !m.Ready {
			line += ", not ready"
		}
		if !m.InMesh {
			line += ", outside the mesh"
		} else if m.MTLS != nil {
			line += ", mTLS " + mode(m.MTLS)
		}
		lines = append(lines, line)
	}
	return lines
}

func mode(m *report.MTLS) string {
	line := m.Mode + " by default"
	if m.SetBy != "" {
		line = m.Mode + " by " + m.SetBy
	}
	for _, port := range slices.Sorted(maps.Keys(m.Ports)) {
		line += fmt.Sprintf(", but %s on port %d", m.Ports[port], port)
	}
	return line
}

func applied(indent string, list []report.Applied) (lines []string) {
	for _, a := range list {
		line := indent + a.Object
		if a.Detail != "" {
			line += " (" + a.Detail + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

func orNone(lines []string) []string {
	if len(lines) == 0 {
		return []string{"none"}
	}
	return lines
}

func yesOrNo(is bool) string {
	if is {
		return "yes"
	}
	return "no"
}
