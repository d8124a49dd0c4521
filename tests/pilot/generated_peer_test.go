package pilot

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
	"github.com/mizzen-mesh/mizzen/tests/internal/routegen"
)

var (
	routesSeed = flag.Uint64("routes-seed", 1,
		"chooses the configurations on which gateways are compared with istiod's")
	routesCount = flag.Int("routes-count", generatedCount, "is how many of them there are")
	routesOnly  = flag.Int("routes-only", -1, "compares only the configuration with this number")
)

const generatedCount = 240

func isUsualRun() bool { return *routesSeed == 1 && *routesCount == generatedCount && *routesOnly < 0 }

// istiodForUpstreamEnvoy turns off what needs the extensions of Istio's own Envoy.
func istiodForUpstreamEnvoy(t *testing.T) harness.PlaneOptions {
	return harness.PlaneOptions{Program: harness.Peer(t, "ISTIOD_BIN"), Env: []string{
		"PILOT_ENABLE_METADATA_EXCHANGE=false", "PILOT_ENABLE_ALPN_FILTER=false", "PILOT_ENABLE_SENDING_HBONE=false",
		"POD_NAME=istiod-1",
	}}
}

// trial is one request, with what each control plane's gateway made of it.
type trial struct {
	config       *routegen.Config
	request      routegen.Request
	ours, theirs observed
	// portRejected means that Envoy has rejected istiod's listener for the request's port.
	portRejected bool
}

// TestGatewaysAnswerAsIstiodsDo gives both control planes the same generated configurations and an Envoy each, and
// sends both the same requests. Every difference must be one of gatewayDifferences.
func TestGatewaysAnswerAsIstiodsDo(t *testing.T) {
	istiod := istiodForUpstreamEnvoy(t)
	var configs []routegen.Config
	var trials []*trial
	for number := range *routesCount {
		if config := routegen.Generate(*routesSeed, number); *routesOnly < 0 || *routesOnly == number {
			configs = append(configs, config)
			for _, request := range config.Requests {
				trials = append(trials, &trial{config: &config, request: request})
			}
		}
	}
	b := newGeneratedBed(t, configs)
	istiod.Args = []string{"--kubeconfig=" + b.Cluster.Kubeconfig}
	peer := harness.StartPlane(t, istiod).AwaitReady(t)
	ours, theirs := b.startGateway(b.Plane), b.startGateway(peer)

	log := theirs.Log()
	for _, tr := range trials {
		tr.portRejected = strings.Contains(log, fmt.Sprintf("listener '0.0.0.0_%d' config rejected", tr.request.Port))
	}

	// istiod is ready before it has taken in every object, so what differs is tried again.
	for left, round := trials, 0; round < 2; round++ {
		var running errgroup.Group
		var spare atomic.Int64 // If nearly everything differs, trying all of it again and again would only take long.
		spare.Store(int64(2000 + len(trials)))
		running.SetLimit(4)
		for _, tr := range left {
			running.Go(func() error {
				b.try(tr, ours, theirs, &spare)
				return nil
			})
		}
		must(t, running.Wait())
		left = slices.DeleteFunc(slices.Clone(left), func(tr *trial) bool { return len(tr.unlisted()) == 0 })
	}
	if rejected := envoyStat(t, ours, "update_rejected"); rejected > 0 {
		t.Errorf("Envoy rejected %d of Mizzen's responses", rejected)
	}
	t.Logf("compared %d requests to %d configurations", len(trials), len(configs))
	checkVariety(t, trials)
	checkDifferences(t, trials)
}

// try sends a request to both gateways. Chance may choose among backends, so while the outcomes differ it goes on: for
// longer if either has been seen to vary.
func (b *generatedBed) try(tr *trial, ours, theirs *harness.Envoy, spare *atomic.Int64) {
	tr.ours, tr.theirs = observed{}, observed{}
	for sent, most := 0, 10; sent < most; sent++ {
		b.send(ours, tr.request, &tr.ours)
		b.send(theirs, tr.request, &tr.theirs)
		b.noteMirrors(&tr.ours)
		b.noteMirrors(&tr.theirs)
		if len(tr.unlisted()) == 0 || spare.Add(-1) < 0 {
			return
		}
		for _, aspect := range []string{"status", "backend"} {
			if len(tr.ours.values[aspect]) > 1 || len(tr.theirs.values[aspect]) > 1 {
				most = 80
			}
		}
	}
}

// differences lists the aspects that differ. The others follow from the status and the backend, so those come alone.
func (tr *trial) differences() []string {
	both := maps.Clone(tr.ours.values)
	maps.Copy(both, tr.theirs.values)
	aspects := slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(aspect string) bool {
		return maps.Equal(tr.ours.values[aspect], tr.theirs.values[aspect])
	})
	for _, first := range []string{"status", "backend"} {
		if slices.Contains(aspects, first) {
			return []string{first}
		}
	}
	return aspects
}

// listedAs returns the subject under which a difference is listed, if it is.
func (tr *trial) listedAs(aspect string) string {
	for _, listed := range gatewayDifferences {
		if listed.holds(tr, aspect) {
			return listed.subject
		}
	}
	return ""
}

func (tr *trial) unlisted() []string {
	return slices.DeleteFunc(tr.differences(), func(aspect string) bool { return tr.listedAs(aspect) != "" })
}

// checkDifferences reports each kind of unlisted difference, with the shortest configuration that shows it.
func checkDifferences(t *testing.T, trials []*trial) {
	seen, unlisted := map[string]int{}, map[string][]*trial{}
	for _, tr := range trials {
		for _, aspect := range tr.differences() {
			if subject := tr.listedAs(aspect); subject != "" {
				seen[subject]++
				continue
			}
			if aspect == "status" {
				aspect = fmt.Sprintf("status (%s for %s)", tr.ours.of(aspect), tr.theirs.of(aspect))
			}
			unlisted[aspect] = append(unlisted[aspect], tr)
		}
	}
	for _, listed := range gatewayDifferences {
		t.Logf("%5d  %s", seen[listed.subject], listed.subject)
		if seen[listed.subject] == 0 && isUsualRun() {
			t.Errorf("%q is listed, and no longer a difference", listed.subject)
		}
	}
	for _, aspect := range slices.Sorted(maps.Keys(unlisted)) {
		examples := slices.CompactFunc(slices.Clone(unlisted[aspect]), func(a, b *trial) bool {
			return a.config == b.config
		})
		slices.SortStableFunc(examples, func(a, b *trial) int {
			return len(a.config.String()) - len(b.config.String())
		})
		var text strings.Builder
		for _, tr := range examples[:min(len(examples), 8)] {
			fmt.Fprintf(&text, "-routes-only %d: %v\n  Mizzen: %s\n  istiod: %s\n", tr.config.Number, tr.request,
				tr.ours.brief(aspect), tr.theirs.brief(aspect))
		}
		t.Errorf("%s differs for %d requests to %d configurations:\n%sThe first of those is:\n%v", aspect,
			len(unlisted[aspect]), len(examples), &text, examples[0].config)
	}
}

// brief has one aspect, and those that tell which rule was met.
func (o *observed) brief(aspect string) string {
	part := observed{values: maps.Clone(o.values)}
	maps.DeleteFunc(part.values, func(name string, _ map[string]bool) bool {
		return !slices.Contains([]string{aspect, "status", "backend", "certificate", "body", "<x-rule"}, name)
	})
	return part.String()
}

func (o *observed) String() string {
	var parts []string
	for _, aspect := range slices.Sorted(maps.Keys(o.values)) {
		parts = append(parts, aspect+"="+o.of(aspect))
	}
	return strings.Join(parts, "; ")
}

// checkVariety makes sure that the requests meet the rules, since two gateways that refuse everything are alike too.
func checkVariety(t *testing.T, trials []*trial) {
	var all strings.Builder
	for _, tr := range trials {
		fmt.Fprintf(&all, "%v\n", &tr.theirs)
	}
	for _, sign := range []string{
		"status=200", "status=204", "status=301", "status=308", "status=404", "status=418", "status=503",
		"status=" + connectionRefused, "attempt=2", "attempt=3", "mirrors=", "host=inner.test", "path=/new",
		"<access-control-allow-methods=", "<x-backend=.destination", ">x-envoy-expected-rq-timeout-ms=",
		">x-forwarded-client-cert=", "backend=red-v2", "backend=red-v.:8086", "backend's SNI=.subset",
		"certificate=backend", "certificate=edge/apart", `certificate=\[spiffe`, `host=a\.c\d+\.test`,
	} {
		count := len(regexp.MustCompile(sign).FindAllStringIndex(all.String(), -1))
		if t.Logf("%5d  of istiod's answers have %s", count, sign); count == 0 && isUsualRun() {
			t.Errorf("none of istiod's answers has %s", sign)
		}
	}
}

func TestTheDifferencesFromIstiodsGatewaysAreDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/differences.md")
	must(t, err)
	for _, listed := range gatewayDifferences {
		if !strings.Contains(string(page), "\n| "+listed.subject+" |") {
			t.Errorf("docs/reference/differences.md has no row for %q", listed.subject)
		}
	}
}
