package telemetry

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	telemetryapi "istio.io/api/telemetry/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/cel"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/provider"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

var standardMetrics = map[telemetryapi.MetricSelector_IstioMetric]ir.Metric{
	telemetryapi.MetricSelector_REQUEST_COUNT:          ir.Requests,
	telemetryapi.MetricSelector_REQUEST_DURATION:       ir.RequestDuration,
	telemetryapi.MetricSelector_REQUEST_SIZE:           ir.RequestBytes,
	telemetryapi.MetricSelector_RESPONSE_SIZE:          ir.ResponseBytes,
	telemetryapi.MetricSelector_GRPC_REQUEST_MESSAGES:  ir.RequestMessages,
	telemetryapi.MetricSelector_GRPC_RESPONSE_MESSAGES: ir.ResponseMessages,
	telemetryapi.MetricSelector_TCP_OPENED_CONNECTIONS: ir.TCPOpened,
	telemetryapi.MetricSelector_TCP_CLOSED_CONNECTIONS: ir.TCPClosed,
	telemetryapi.MetricSelector_TCP_SENT_BYTES:         ir.TCPSentBytes,
	telemetryapi.MetricSelector_TCP_RECEIVED_BYTES:     ir.TCPReceivedBytes,
}

var standardLabels = func() []string {
	names := []string{
		"reporter", "destination_service", "destination_service_name", ownerLabel,
		"request_protocol", "response_code", "grpc_response_status", "response_flags", "connection_security_policy",
	}
	for _, name := range [...]string{
		"workload", "workload_namespace", "principal", "app", "version", "canonical_service", "canonical_revision",
		"cluster",
	} {
		names = append(names, "source_"+name, "destination_"+name)
	}
	return names
}()

// Metrics says what a proxy counts in a chain. It is nil if that is nothing.
func (t *Translator) Metrics(ctx *krt.Context, c Chain) *ir.Metrics {
	p := c.Proxy
	if p.Meter() == ir.NoMeter {
		return nil
	}
	var entries []metricsEntry
	mesh := t.mesh.Fetch(ctx)
	for _, l := range t.Layers(ctx, c.Place) {
		for _, entry := range l.Spec.GetMetrics() {
			entries = append(entries, metricsEntry{entry, isGuest(l.Key.Namespace, p, mesh)})
		}
	}
	merged, counts := mergeMetrics(&mesh.Observability, entries, c.Place)
	if !counts {
		return nil
	}
	m := &ir.Metrics{
		Meter: p.Meter(), Outbound: p.Ingress, Overrides: merged.overrides(p.Meter(), TokensOf(c.JWTRules)),
	}
	if m.Meter == ir.IstioFilters {
		m.Interval, m.FindsTCPPeers = merged.interval, !p.Ingress && p.Has.Includes(ir.ExchangesMetadata)
	} else {
		m.Called, m.Reporter = c.Port, t.upstreams.Reporter(ctx, p)
	}
	return m
}

type metricsEntry struct {
	*telemetryapi.Metrics
	// guest means that it is from another namespace than the proxy's and the root.
	guest bool
}

// These bound reportingInterval. Envoy refuses a duration of centuries, and each open connection has its own timer.
const minGuestInterval, maxInterval = time.Second, 24 * time.Hour

// mergedMetrics is what some entries of Telemetry objects say for one provider.
type mergedMetrics struct {
	off      bool
	interval *time.Duration
	disabled map[ir.Metric]bool
	tags     map[ir.Metric]tagOverrides
}

type tagOverrides map[string]*telemetryapi.MetricsOverrides_TagOverride

// mergeMetrics reports false if nothing is counted. The last entry to name providers decides which there are, and an
// entry that names none is for those of the entry before. All providers of metrics share one page, on which two would
// count each request twice, so only the first is used.
func mergeMetrics(mesh *provider.Settings, entries []metricsEntry, place attach.Place) (mergedMetrics, bool) {
	names := distinct(mesh, mesh.Defaults.GetMetrics())
	if len(names) == 0 {
		names = []string{provider.Prometheus}
	}
	byProvider := map[string][]metricsEntry{}
	for _, entry := range entries {
		if len(entry.GetProviders()) > 0 {
			names = distinct(mesh, providerNames(entry.GetProviders()))
		}
		for _, name := range names {
			byProvider[name] = append(byProvider[name], entry)
		}
	}
	for _, name := range names {
		if mesh.Find(name).GetPrometheus() == nil {
			continue
		}
		var merged mergedMetrics
		for _, entry := range byProvider[name] {
			merged.add(entry, place)
		}
		if !merged.off {
			return merged, true
		}
	}
	return mergedMetrics{}, false
}

func (m *mergedMetrics) add(entry metricsEntry, place attach.Place) {
	if interval := entry.GetReportingInterval(); interval != nil {
		m.interval = new(min(max(0, interval.AsDuration()), maxInterval))
		if entry.guest && *m.interval > 0 {
			*m.interval = max(*m.interval, minGuestInterval)
		}
	}
	for _, o := range entry.GetOverrides() {
		if !inMode(o.GetMatch().GetMode(), place) {
			continue
		}
		// As in Istio, any later override undoes the disabling of all metrics, whatever it says.
		matched := matchedMetrics(o.GetMatch())
		if m.off = len(matched) == len(standardMetrics) && o.GetDisabled().GetValue(); m.off {
			continue
		}
		if m.tags == nil {
			m.disabled, m.tags = map[ir.Metric]bool{}, map[ir.Metric]tagOverrides{}
		}
		for _, metric := range matched {
			if o.GetDisabled() != nil {
				m.disabled[metric] = o.GetDisabled().GetValue()
			}
			if m.tags[metric] == nil {
				m.tags[metric] = tagOverrides{}
			}
			for _, tag := range slices.Sorted(maps.Keys(o.GetTagOverrides())) {
				change := o.GetTagOverrides()[tag]
				if name, valid := labelName(tag); valid && (!entry.guest || unfitForGuest(name, change) == "") {
					m.tags[metric][name] = change
				}
			}
		}
	}
}

// matchedMetrics is empty for a custom metric, unless that has the name of a standard one.
func matchedMetrics(match *telemetryapi.MetricSelector) []ir.Metric {
	all := slices.Collect(maps.Values(standardMetrics))
	if custom, is := match.GetMetricMatch().(*telemetryapi.MetricSelector_CustomMetric); is {
		return slices.DeleteFunc(all, func(m ir.Metric) bool { return string(m) != custom.CustomMetric })
	}
	if one, is := standardMetrics[match.GetMetric()]; is {
		return []ir.Metric{one}
	}
	return all
}

var notInLabelName = regexp.MustCompile(`\W`)

// labelName is what Prometheus would be shown for a tag. It refuses the whole page, with every tenant's series, for one
// name that starts with a digit or that a histogram has already. Names that start with two underscores are its own.
func labelName(tag string) (name string, valid bool) {
	name = notInLabelName.ReplaceAllString(tag, "_")
	return name, name != "" && name != "le" && (name[0] < '0' || name[0] > '9') && !strings.HasPrefix(name, "__")
}

// labelBudget keeps the labels of one metric within their limits.
type labelBudget struct{ labels, bytes int }

func (b *labelBudget) admits(name, value string) bool {
	next := labelBudget{b.labels + 1, b.bytes + len(name) + len(value)}
	if next.labels > limit.MetricLabels || next.bytes > limit.MetricLabelBytes {
		return false
	}
	*b = next
	return true
}

// overrides leaves out the labels that [Translator.diagnoseMetrics] reports.
func (m *mergedMetrics) overrides(meter ir.Meter, tokens Tokens) map[ir.Metric]ir.MetricOverride {
	if len(m.tags) == 0 {
		return nil
	}
	out := map[ir.Metric]ir.MetricOverride{}
	for metric, tags := range m.tags {
		override, budget := ir.MetricOverride{Disabled: m.disabled[metric]}, labelBudget{}
		for _, name := range slices.Sorted(maps.Keys(tags)) {
			label, value := ir.LabelOverride{Name: name}, tags[name].GetValue()
			if label.Remove = removes(tags[name]); label.Remove {
				if slices.Contains(standardLabels, name) { // Any other was only ever an override.
					override.Labels = append(override.Labels, label)
				}
				continue
			}
			if expression, err := labelValue(value, tokens); err == nil && budget.admits(name, value) {
				if label.Value = value; meter == ir.StatsLogger {
					label.Value = forStatsLogger(value, expression)
				}
				override.Labels = append(override.Labels, label)
			}
		}
		out[metric] = override
	}
	return out
}

func removes(tag *telemetryapi.MetricsOverrides_TagOverride) bool {
	return tag.GetOperation() == telemetryapi.MetricsOverrides_TagOverride_REMOVE
}

func labelValue(text string, tokens Tokens) (cel.Expression, error) {
	expression, err := cel.Parse(text)
	if err != nil {
		return expression, err
	}
	if token := tokens.ReadBy(expression); token != "" {
		return expression, fmt.Errorf("it reads %s, which may hold a token", token)
	}
	return expression, nil
}

// forStatsLogger is empty for an expression that upstream Envoy cannot evaluate. That lacks string(), and prints any
// value as text, so a call around the whole expression can go.
func forStatsLogger(text string, expression cel.Expression) string {
	if inner, converted := strings.CutPrefix(strings.TrimSpace(text), "string("); converted {
		if bare, err := cel.Parse(strings.TrimSuffix(inner, ")")); err == nil {
			expression = bare
		}
	}
	if expression.Converts || slices.ContainsFunc(expression.Reads, readsPeer) {
		return ""
	}
	return expression.Text
}

// readsPeer reports whether an attribute is one that Istio's filters set.
func readsPeer(path []string) bool {
	if len(path) > 1 && path[0] == "filter_state" {
		path = path[1:]
	}
	return strings.HasSuffix(path[0], "upstream_peer") || strings.HasSuffix(path[0], "downstream_peer")
}
