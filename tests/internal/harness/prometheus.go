package harness

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Prometheus is a real one on loopback.
type Prometheus struct {
	address string
	scraped sync.Map // By job.
}

// StartPrometheus runs $PROMETHEUS_BIN, or skips the test. It has a job of each name, whose target is down until
// [Prometheus.Scrape] gives it one. It takes some seconds to begin, so start it early.
func StartPrometheus(t testing.TB, jobs ...string) *Prometheus {
	t.Helper()
	program, dir, p := Peer(t, "PROMETHEUS_BIN"), t.TempDir(), &Prometheus{address: FreeAddr()}
	settings := "global: {scrape_interval: 500ms}\nscrape_configs:\n"
	for _, job := range jobs {
		// In a pod it is pilot-agent that serves the page of Envoy's admin port.
		agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			page, err := "", errors.New("there is no proxy yet")
			if get, has := p.scraped.Load(job); has {
				page, err = get.(func(string) (string, error))(r.URL.Path)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
			_, _ = io.WriteString(w, page)
		}))
		t.Cleanup(agent.Close)
		settings += fmt.Sprintf(
			"- {job_name: %s, metrics_path: /stats/prometheus, static_configs: [{targets: [%q]}]}\n",
			job, agent.Listener.Addr())
	}
	WriteFile(t, filepath.Join(dir, "prometheus.yml"), settings)
	process, err := Start(dir, nil, program, "--web.listen-address="+p.address)
	Must(t, err)
	t.Cleanup(process.Stop)
	return p
}

// URL is that of its API.
func (p *Prometheus) URL() string { return "http://" + p.address }

// Scrape makes a proxy the target of a job.
func (p *Prometheus) Scrape(job string, envoy *Envoy) { p.ScrapePage(job, envoy.Get) }

// ScrapePage gives a job a target whose page a function writes.
func (p *Prometheus) ScrapePage(job string, get func(path string) (string, error)) {
	p.scraped.Store(job, get)
}

// Sample is the value of one series.
type Sample struct {
	Labels map[string]string
	Value  float64
}

// Query evaluates an instant query.
func (p *Prometheus) Query(query string) (samples []Sample, _ error) {
	reply, err := http.PostForm(p.URL()+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return nil, err
	}
	text, err := readReply(query, reply)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.RawMessage // A time, and a number in quotes.
			}
		}
	}
	err = json.Unmarshal([]byte(text), &answer)
	for _, result := range answer.Data.Result {
		value, bad := strconv.ParseFloat(strings.Trim(string(result.Value[1]), `"`), 64)
		samples, err = append(samples, Sample{result.Metric, value}), cmp.Or(err, bad)
	}
	return samples, err
}
