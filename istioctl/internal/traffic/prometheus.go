package traffic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	prometheus "github.com/prometheus/common/model"
	"k8s.io/client-go/transport"

	"github.com/mizzen-mesh/mizzen/internal/flow"
)

const (
	// DefaultHistory is how far back Prometheus is asked, if the user does not say.
	DefaultHistory = 7 * 24 * time.Hour
	// steps is how many parts that time is cut into. A flow's first and last times are known to within one.
	steps = 48
)

// Prometheus is a server that has scraped the proxies.
type Prometheus struct {
	api v1.API
	// name is its URL, with no password.
	name    string
	timeout time.Duration
}

// NewPrometheus makes no request. tokenFile is empty, or has a bearer token.
func NewPrometheus(address, tokenFile string, timeout time.Duration) (*Prometheus, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" { // The error could show a password.
		return nil, errors.New("--prometheus is not a URL such as http://localhost:9090")
	}
	carrier := api.DefaultRoundTripper
	if tokenFile != "" {
		if carrier, err = transport.NewBearerAuthWithRefreshRoundTripper("", tokenFile, carrier); err != nil {
			return nil, fmt.Errorf("--prometheus-token-file: %w", err)
		}
	}
	// A redirect could take the token to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client, err := api.NewClient(api.Config{
		Address: address, Client: &http.Client{Transport: carrier, CheckRedirect: stay},
	})
	return &Prometheus{v1.NewAPI(client), u.Redacted(), timeout}, err
}

// growth asks by how much some counters have grown in each step. A series that is new, or has been reset, has grown by
// its whole value. PromQL's increase would miss the call that makes a series, and so a flow that has happened once.
func growth(series string, step time.Duration) string {
	const lookBack = 5 * time.Minute
	now := fmt.Sprintf("last_over_time(%s[%s])", series, prometheus.Duration(step))
	before := fmt.Sprintf("last_over_time(%s[%s] offset %s)", series, prometheus.Duration(max(step, lookBack)),
		prometheus.Duration(step))
	return fmt.Sprintf("sum by (%s) ((%s - %s >= 0) or %[2]s) > 0", strings.Join(flow.Labels, ","), now, before)
}

// flagsLabel is the one label that a connection can have otherwise when it closes.
const flagsLabel = "response_flags"

// stillOpen asks how many connections are open at each step. That finds those that are older than the time asked for.
func stillOpen(step time.Duration) string {
	labels := slices.DeleteFunc(slices.Clone(flow.Labels), func(label string) bool { return label == flagsLabel })
	total := func(metric string) string {
		return fmt.Sprintf("sum by (%s) (last_over_time(%s[%s]))", strings.Join(labels, ","), metric,
			prometheus.Duration(step))
	}
	return fmt.Sprintf("((%s - %s) or %[1]s) > 0", total(flow.OpenedMetric), total(flow.ClosedMetric))
}

func (r *reading) history(ctx context.Context) error {
	p, span := r.Prometheus, cmp.Or(r.Since, DefaultHistory)
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	step := max(span/steps, time.Second).Truncate(time.Second)
	window := v1.Range{Start: r.began.Add(step - span.Truncate(step)), End: r.began, Step: step}
	earliest, bad := r.began, 0
	for _, ask := range []struct {
		metric, query string
		isLevel       bool
	}{
		{flow.RequestsMetric, growth(flow.RequestsMetric, step), false},
		{flow.OpenedMetric, growth(flow.OpenedMetric, step), false},
		{flow.ClosedMetric, growth(flow.ClosedMetric+`{response_flags!="-"}`, step), false},
		{flow.OpenedMetric, stillOpen(step), true},
	} {
		metric := ask.metric
		value, warnings, _, err := p.api.QueryRange(ctx, ask.query, window)
		if err != nil {
			return fmt.Errorf("ask Prometheus at %s for %s: %w", p.name, metric, err)
		}
		for _, warning := range warnings {
			r.report(prometheusWarning, "%s", warning)
		}
		matrix, _ := value.(prometheus.Matrix)
		for _, stream := range matrix {
			var total prometheus.SampleValue
			for _, point := range stream.Values {
				// Of the open connections, only those at the first step are older than the growth.
				if !ask.isLevel || point.Timestamp.Time().Before(window.Start.Add(step/2)) {
					total += point.Value
				}
			}
			records, ok := flow.Counted(metric, stream.Metric, float64(total))
			if !ok || len(stream.Values) == 0 {
				bad++
				continue
			}
			first := stream.Values[0].Timestamp.Time().Add(-step).UTC()
			for _, record := range records {
				record.First, record.Last = first, stream.Values[len(stream.Values)-1].Timestamp.Time().UTC()
				r.take(p.name, &record)
			}
			if first.Before(earliest) {
				earliest = first
			}
		}
	}
	if bad > 0 {
		r.report(unparsed, "%d series of %s", bad, p.name)
	}
	if earliest.Equal(r.began) {
		r.report(empty, "%s", p.name)
	} else if earliest.After(window.Start) {
		r.report(shortHistory, "%s", stamp(earliest))
	}
	return nil
}
