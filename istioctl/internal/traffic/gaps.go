package traffic

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/flow"
)

// gapKind is a way in which records can be missing. One sentence names all the places that have it.
type gapKind uint8

const (
	noZtunnel gapKind = iota
	noLog
	noConnections
	noCounters
	quietZtunnel
	unlogged
	rotated
	young
	overRate
	unparsed
	foreign
	timeless
	empty
	shortHistory
	prometheusWarning
	staleMesh
	gapKinds
)

var sentences = [gapKinds]flow.Gap{
	noZtunnel:     {Lost: true, Text: "No ztunnel is running on %s, so the calls of the pods there are missing."},
	noLog:         {Lost: true, Text: "These logs could not be read: %s."},
	noConnections: {Lost: true, Text: "The open connections of these could not be read: %s."},
	noCounters:    {Lost: true, Text: "The counters of these could not be read: %s."},
	quietZtunnel: {Lost: true, Text: "The access log is off at %s, so connections that succeed there leave no line. " +
		"Turn it on with istioctl ztunnel-config log --level access:info."},
	unlogged: {Text: "Access logs are off or filtered at %s, so the requests that succeed there are not shown " +
		"with their methods and paths. To log them, apply a Telemetry that names the provider flows."},
	rotated:           {Text: "Older lines have been rotated away: %s."},
	young:             {Text: "There is no log from before these pods began: %s."},
	overRate:          {Text: "Refusal logs have left out lines, to keep to their rate: %s."},
	unparsed:          {Lost: true, Text: "Lines that do not parse were skipped: %s."},
	foreign:           {Text: "Records of %s were skipped, since they are about calls that it does not carry."},
	timeless:          {Text: "Counters have no times, so --since does not limit those of %s."},
	empty:             {Lost: true, Text: "There is no record of a call in %s."},
	shortHistory:      {Text: "Prometheus has no record from before %s."},
	prometheusWarning: {Lost: true, Text: "Prometheus has warned: %s."},
	staleMesh:         {Text: "The mesh could not be read again, so names and reasons may be out of date: %s."},
}

// gaps has the places of each kind.
type gaps struct {
	places [gapKinds]map[string]bool
	saved  []flow.Gap
}

func (g *gaps) note(kind gapKind, place string) {
	if g.places[kind] == nil {
		g.places[kind] = map[string]bool{}
	}
	g.places[kind][place] = true
}

// list returns the gaps so far, and forgets them.
func (g *gaps) list() (all []flow.Gap) {
	for kind, set := range g.places {
		if gap := sentences[kind]; set != nil {
			gap.Text = fmt.Sprintf(gap.Text, flow.Enumerate(slices.Collect(maps.Keys(set))))
			all = append(all, gap)
		}
	}
	for _, gap := range g.saved {
		if !slices.Contains(all, gap) {
			all = append(all, gap)
		}
	}
	*g = gaps{}
	return all
}
