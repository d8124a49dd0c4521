package flow

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// This file reads Istio's standard metrics.

// The counters that say who has called whom. A connection is counted as opened before its fate is known, and as closed
// with flags that tell its fate.
const (
	RequestsMetric = "istio_requests_total"
	OpenedMetric   = "istio_tcp_connections_opened_total"
	ClosedMetric   = "istio_tcp_connections_closed_total"
)

// Labels are those that [Counted] reads.
var Labels = []string{
	"reporter", "source_workload", "source_workload_namespace", "source_principal", "destination_workload",
	"destination_workload_namespace", "destination_principal", "destination_service", "response_code", "response_flags",
	"grpc_response_status", "connection_security_policy",
}

// maxCount keeps sums of untrusted counts from overflowing.
const maxCount = 1 << 40

// readSample parses one line of a page of metrics, so that a bad line spoils no other.
func readSample(text string, use func(*Record)) outcome {
	name, _, _ := strings.Cut(text, "{")
	if name != RequestsMetric && name != OpenedMetric && name != ClosedMetric {
		return otherLine
	}
	parser := expfmt.NewTextParser(prometheus.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text + "\n"))
	samples := families[name].GetMetric()
	if err != nil || len(samples) != 1 {
		return unparsed
	}
	labels := prometheus.Metric{}
	for _, label := range samples[0].GetLabel() {
		labels[prometheus.LabelName(label.GetName())] = prometheus.LabelValue(label.GetValue())
	}
	records, ok := Counted(name, labels, samples[0].GetUntyped().GetValue())
	if !ok {
		return unparsed
	}
	for i := range records {
		use(&records[i])
	}
	return otherLine
}

// Counted returns the records of a counter. A connection that has ended badly gives two, of which one takes it out of
// those that were opened. It reports false for a value or labels that no proxy writes.
func Counted(metric string, labels prometheus.Metric, value float64) (_ []Record, ok bool) {
	label := func(name prometheus.LabelName) string {
		if labels[name] == Unknown {
			return ""
		}
		return clip(given(labels[name]))
	}
	peer := func(end prometheus.LabelName) Peer {
		return Peer{
			Name: label(end + "_workload"), Namespace: label(end + "_workload_namespace"),
			Identity: principal(label(end + "_principal")),
		}
	}
	status, err := strconv.ParseUint(cmp.Or(label("response_code"), "0"), 10, 10)
	witness, known := map[string]Witness{
		"source": CallerCounter, "destination": ServerCounter, "waypoint": WaypointCounter,
	}[label("reporter")]
	if err != nil || !known || !(value >= 0 && value <= maxCount) {
		return nil, false
	}
	r := Record{Witness: witness, From: peer("source"), To: peer("destination"), Service: label("destination_service")}
	r.Count, r.Status, r.Verdict, r.Transport = int64(value+0.5), uint16(status), Allowed, report.Plaintext
	if label("connection_security_policy") == "mutual_tls" {
		r.Transport = report.MutualTLS
	} else {
		r.From.Identity = ""
	}
	flags := label("response_flags")
	switch metric {
	case RequestsMetric:
		if witness == CallerCounter {
			r.Witness = GatewayCounter
		}
		r.judgeRequests(flags, label("grpc_response_status"))
		return []Record{r}, true
	case OpenedMetric:
		return []Record{r}, true
	}
	ended := r
	ended.Verdict, ended.Reason = Failed, failure(flags)
	switch {
	case flags == "DENY":
		ended.Verdict, ended.Reason = Refused, "the destination's ztunnel has refused it"
	case flags != "" && ended.Reason == "" && witness != WaypointCounter:
		ended.Reason = "ztunnel has counted it with the flag " + flags
		if flags == "CONNECT" {
			ended.Reason += ", which it also gives to a connection that is reset"
		}
	case ended.Reason == "":
		return nil, true
	}
	r.Count = -r.Count
	return []Record{r, ended}, true
}

// judgeRequests tells a proxy's own refusal from a server's by whether the request has reached a workload. A call to a
// pod's address has its workload either way, and counts as refused.
func (r *Record) judgeRequests(flags, grpcStatus string) {
	const permissionDenied, unauthenticated = "7", "16"
	denied := isRefusal(r.Status) ||
		r.Status == http.StatusOK && (grpcStatus == permissionDenied || grpcStatus == unauthenticated)
	if reason := failure(flags); denied && (r.To.Name == "" || r.Service == "") {
		r.Verdict, r.Reason = Refused, "the proxy has refused it"
	} else if reason != "" && flags != "URX" {
		r.Verdict, r.Reason = Failed, reason
	}
}
