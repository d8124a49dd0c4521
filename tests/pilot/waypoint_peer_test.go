package pilot

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

var scenarioSeed = flag.Uint64("scenario-seed", 1, "chooses the objects on which waypoints are compared with istiod's")

// scenarioCount is how many of each sort are drawn.
const scenarioCount = 300

// probe is a connection to one port of a scenario's entry.
type probe struct {
	scenario int
	port     uint16
	http     bool
}

// difference is an aspect of a connection on which the two control planes disagree.
type difference struct {
	scenario
	port         uint16
	ours, theirs string
	// whole is all that our waypoint does with the connection.
	whole behaviour
}

// TestWaypointsBehaveAsIstiodsDo gives both control planes the same generated ServiceEntries and DestinationRules, and
// compares what their waypoints would do with each connection. Every difference must be one of listedDifferences.
func TestWaypointsBehaveAsIstiodsDo(t *testing.T) {
	istiod := harness.Peer(t, "ISTIOD_BIN")
	d := dice{rand.New(rand.NewPCG(*scenarioSeed, 0))}
	var scenarios []scenario
	for range scenarioCount {
		scenarios = append(scenarios, d.settingsScenario(len(scenarios)))
		scenarios = append(scenarios, d.precedenceScenario(len(scenarios)))
	}
	must(t, harness.SharedCluster(t).Become(t.Context(), harness.Documents(scenarioObjects(scenarios)...)))

	mizzen := harness.OnCluster(t, harness.PlaneOptions{})
	read := followScenarios(t, mizzen.Plane, scenarios)
	var ours map[probe]behaviour
	eventually(t, func() (err error) {
		ours, err = read()
		return err
	})
	mizzen.Stop() // Or else the two would overwrite each other's status.

	read = followScenarios(t, harness.OnCluster(t, harness.PlaneOptions{Program: istiod}).Plane, scenarios)
	var seen map[string]int
	eventually(t, func() error { // istiod is ready before it has taken in every object.
		theirs, err := read()
		if err == nil {
			seen, err = compareBehaviour(scenarios, ours, theirs)
		}
		return err
	})
	t.Logf("compared %d connections", len(ours))
	for _, listed := range listedDifferences {
		if t.Logf("%4d  %s", seen[listed.subject], listed.subject); seen[listed.subject] == 0 && *scenarioSeed == 1 {
			t.Errorf("%q is listed, and no longer a difference", listed.subject)
		}
	}
}

func TestTheDifferencesFromIstiodsWaypointsAreDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/differences.md")
	must(t, err)
	for _, listed := range listedDifferences {
		if !strings.Contains(string(page), "\n| "+listed.subject+" |") {
			t.Errorf("docs/reference/differences.md has no row for %q", listed.subject)
		}
	}
}

// followScenarios connects as each waypoint. The function that it returns reads what they hold by then, and fails
// while they lack a resource.
func followScenarios(t *testing.T, p *harness.Plane, scenarios []scenario) func() (map[probe]behaviour, error) {
	streams, configs := map[string]<-chan arrival{}, map[string]waypointConfig{}
	for _, namespace := range waypointNamespaces {
		streams[namespace], configs[namespace] = followAsWaypoint(t, p, waypointPodIn(namespace)), waypointConfig{}
	}
	return func() (map[probe]behaviour, error) {
		listeners := map[string]*listenerv3.Listener{}
		for namespace, w := range configs {
			for len(streams[namespace]) > 0 {
				w.apply((<-streams[namespace]).response)
			}
			listeners[namespace] = resourceNamed[listenerv3.Listener](w, "main_internal")
			if listeners[namespace] == nil || !w.complete() {
				return nil, fmt.Errorf("the waypoint in %s still lacks some of its configuration", namespace)
			}
		}
		found := map[probe]behaviour{}
		for i, s := range scenarios {
			for _, port := range scenarioPorts {
				for _, http := range []bool{true, false} {
					found[probe{i, port, http}] = configs[s.waypoint].behaviourOf(listeners[s.waypoint],
						netip.AddrPortFrom(s.address, port), http)
				}
			}
		}
		return found, nil
	}
}

// compareBehaviour counts the differences under each listed subject. Its error has an example for each aspect with
// others.
func compareBehaviour(scenarios []scenario, ours, theirs map[probe]behaviour) (seen map[string]int, err error) {
	seen = map[string]int{}
	unlisted := map[string][]difference{}
	for p, own := range ours {
		both := maps.Clone(own)
		maps.Copy(both, theirs[p])
		// The other aspects follow from this one, if one side sends nothing or does not balance.
		if a, b := own["destination"], theirs[p]["destination"]; a != b &&
			(a == nowhere || b == nowhere || strings.HasPrefix(a, asCalled) != strings.HasPrefix(b, asCalled)) {
			both = behaviour{"destination": ""}
		}
		for aspect := range both {
			d := difference{scenarios[p.scenario], p.port, own[aspect], theirs[p][aspect], own}
			if d.ours == d.theirs {
				continue
			}
			if at := slices.IndexFunc(listedDifferences, func(l listedDifference) bool {
				return l.covers(aspect, d)
			}); at >= 0 {
				seen[listedDifferences[at].subject]++
			} else {
				unlisted[aspect] = append(unlisted[aspect], d)
			}
		}
	}
	for _, aspect := range slices.Sorted(maps.Keys(unlisted)) {
		d := slices.MinFunc(unlisted[aspect], func(a, b difference) int { return len(a.String()) - len(b.String()) })
		err = errors.Join(err,
			fmt.Errorf("%s differs for %d connections. On port %d it is %q, and with istiod %q, for\n%v", aspect,
				len(unlisted[aspect]), d.port, d.ours, d.theirs, d.scenario))
	}
	return seen, err
}
