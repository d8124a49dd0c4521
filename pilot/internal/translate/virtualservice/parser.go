package virtualservice

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// parser reads the rules of one object, and gathers its flaws.
type parser struct {
	source       model.ID
	defaultRetry *networkingapi.HTTPRetry
	// unreadable is set if the object has more than was read, so that none of its rules can be trusted.
	unreadable  bool
	expressions model.RegexChecker

	flaws []diag.Diagnostic
	// failures counts the calls of fail.
	failures int
}

func newParser(source model.ID, object *model.VirtualService, defaultRetry *networkingapi.HTTPRetry) *parser {
	p := &parser{source: source, defaultRetry: defaultRetry, unreadable: object.Unreadable != ""}
	if p.unreadable {
		p.flaws = append(p.flaws, diag.New(diag.NotAsWritten, diag.Error, "spec: %s. All traffic that its rules may "+
			"match therefore fails.", object.Unreadable).At("spec").Lacking("a VirtualService that cannot be read"))
	}
	return p
}

// fail reports a part that cannot be applied. To skip its rule would hand the traffic to a later one, which may lead
// to something that the rule was meant to guard.
func (p *parser) fail(field, format string, args ...any) {
	p.failures++
	p.flaws = append(p.flaws, diag.New(diag.NotAsWritten, diag.Error, "%s: %s, so the rule's traffic fails.", field,
		fmt.Sprintf(format, args...)).At(field))
}

// failsIn reports whether what read reads cannot be applied.
func (p *parser) failsIn(read func()) bool {
	before := p.failures
	read()
	return p.unreadable || p.failures > before
}

func (p *parser) unused(field, cause string) {
	p.flaws = append(p.flaws, diag.NoEffect(field, "%s has no effect, because %s.", field, cause))
}

func (p *parser) partlyUnused(field, cause string) {
	p.flaws = append(p.flaws, diag.NoEffect(field, "Part of %s has no effect, because %s.", field, cause))
}

func index(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

// maxText is the most that Envoy takes in a header's name or value.
const maxText = 16384

// text is for what ends up in a header.
func (p *parser) text(field, value string) string {
	if len(value) > maxText || strings.ContainsAny(value, "\x00\r\n") {
		p.fail(field, "it has a line break, a null character or more than %d bytes", maxText)
		return ""
	}
	return value
}

func (p *parser) duration(field string, written *durationpb.Duration) time.Duration {
	if written.AsDuration() < 0 {
		p.fail(field, "it is negative")
	}
	return inRange(written)
}

// inRange keeps a duration to what Envoy takes. That counts in milliseconds.
func inRange(written *durationpb.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return max(0, min(written.AsDuration(), century)).Truncate(time.Millisecond)
}

// perMillion converts a percentage.
func perMillion(percent float64) uint32 {
	if !(percent > 0) { // It may be NaN.
		return 0
	}
	return uint32(min(percent, 100) * 10_000)
}
