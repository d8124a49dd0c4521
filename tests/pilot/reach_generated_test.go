package pilot

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
	"github.com/mizzen-mesh/mizzen/tests/internal/routegen"
)

var reachConfigs = flag.Int("reach-configs", 24, "is for how many generated configurations can-reach is held to Envoy")

// askable takes out of a request what can-reach cannot be told: a token, an invalid certificate, an old version of TLS
// and a backend that fails.
func askable(r routegen.Request) routegen.Request {
	r.Claims, r.Headers = "", maps.Clone(r.Headers)
	delete(r.Headers, "x-fail")
	if r.TLS != nil {
		r.TLS = &routegen.TLS{SNI: r.TLS.SNI, Client: r.TLS.Client}
		if r.TLS.Client == routegen.Stranger {
			r.TLS.Client = routegen.Bob
		}
	}
	return r
}

func queryOf(r routegen.Request) report.Query {
	q := report.Query{
		Source: visitorIP, Destination: routegen.Proxies[0].IPs[0], Port: uint16(r.Port), Scheme: report.SchemeHTTP,
		Method: r.Method, Path: r.Path, Headers: map[string]string{"host": r.Host}, NoToken: true,
	}
	maps.Copy(q.Headers, r.Headers)
	for _, name := range []string{"x-user", "origin", "access-control-request-method"} {
		if _, sent := r.Headers[name]; !sent {
			q.Absent = append(q.Absent, name)
		}
	}
	if r.TLS == nil {
		return q
	}
	q.Scheme, q.ServerName, q.ClientCertificate = report.SchemeHTTPS, r.TLS.SNI, string(r.TLS.Client)
	switch r.TLS.Client {
	case routegen.Anonymous:
		q.ClientCertificate = report.NoCertificate
	case routegen.Workload:
		q.ClientCertificate = "spiffe://cluster.local/ns/" + routegen.Namespace + "/sa/" + routegen.Account
	default:
	}
	return q
}

// endsOf lists what an answer says that a request can get: a backend, a status, or "failure" for a refusal that has no
// status of its own.
func endsOf(hops []report.Hop) (ends []string) {
	for _, h := range hops {
		pod, _, _ := strings.Cut(strings.TrimPrefix(h.To, "pod/"), ".")
		switch {
		case len(h.Next) > 0:
			ends = append(ends, endsOf(h.Next)...)
		case h.Status != 0:
			ends = append(ends, strconv.Itoa(h.Status))
		case h.Verdict == report.Allowed:
			ends = append(ends, fmt.Sprint(pod, ":", h.Port))
		case h.Verdict == report.Unknown && strings.Contains(h.Reason, "a fault aborts"):
			ends = append(ends, "418")
		case strings.Contains(h.Reason, "gRPC status"):
			ends = append(ends, "200")
		default:
			ends = append(ends, "failure")
		}
	}
	return ends
}

// agreesWithGenerated also demands a verdict, unless chance decides or the client's trust in a certificate would.
func agreesWithGenerated(answer *report.Reach, r routegen.Request, got *observed) bool {
	ends, status, backend := endsOf(answer.Hops), got.of("status"), got.of("backend")
	switch {
	case answer.Verdict == report.Unknown && !strings.Contains(answer.When, "the gateway's certificate") &&
		!strings.Contains(answer.When, "a fault aborts"):
		return false
	case backend != "":
		return slices.Contains(ends, backend) && (answer.Verdict != report.Refused || len(ends) > 1)
	case status == connectionRefused && r.TLS != nil && r.TLS.Client == routegen.Workload:
		return true // can-reach takes a certificate to be valid, and only some servers trust the mesh's CA.
	case answer.Verdict == report.Allowed:
		return false
	}
	return slices.Contains(ends, status) ||
		slices.Contains(ends, "failure") && slices.Contains([]string{connectionRefused, "400", "503"}, status)
}

func TestCanReachAgreesWithIstiosGateways(t *testing.T) {
	t.Parallel()
	configs := make([]routegen.Config, *reachConfigs)
	for number := range configs {
		configs[number] = routegen.Generate(1, number)
	}
	b := newGeneratedBed(t, configs)
	cluster, err := clientcmd.BuildConfigFromFlags("", b.Cluster.Kubeconfig)
	must(t, err)
	m, err := mesh.Open(t.Context(), report.Scope{Cluster: cluster}, mesh.Options{})
	must(t, err)
	gateway, counts := b.startGateway(b.Plane), map[string]int{}
	for _, config := range configs {
		got := make([]observed, len(config.Requests))
		var sending errgroup.Group
		sending.SetLimit(4)
		for i, r := range config.Requests {
			sending.Go(func() error {
				b.send(gateway, askable(r), &got[i])
				return nil
			})
		}
		must(t, sending.Wait())
		for i, r := range config.Requests {
			r = askable(r)
			answer, err := m.CanReach(queryOf(r))
			must(t, err)
			counts[got[i].of("status")]++
			counts[string(answer.Verdict)+" by can-reach"]++
			if !agreesWithGenerated(answer, r, &got[i]) {
				t.Errorf("configuration %d: %v got %s %s, and can-reach says %s, with %v (%s %s)\n%v", config.Number, r,
					got[i].of("status"), got[i].of("backend"), answer.Verdict, endsOf(answer.Hops), answer.Reason,
					answer.When, config)
				break
			}
		}
	}
	t.Logf("%v", counts)
	for _, outcome := range []string{"200", "301", "404", "418", "503", connectionRefused, "allowed by can-reach"} {
		if counts[outcome] == 0 {
			t.Errorf("no request has had the outcome %s", outcome)
		}
	}
}
