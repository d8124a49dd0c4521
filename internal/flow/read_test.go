package flow

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

const (
	ztunnelText = "2026-08-20T09:14:07.245000Z\terror\taccess\tconnection complete\t" +
		`src.addr=10.1.1.1:60592 src.workload="web-6d9f8b7c54-k2x4p" src.namespace="shop" ` +
		`src.identity="spiffe://cluster.local/ns/shop/sa/web" src.cluster="Kubernetes" dst.addr=[fd00::2]:15008 ` +
		`dst.hbone_addr=[fd00::2]:8080 dst.service="cart.shop.svc.cluster.local" dst.workload="cart-0" ` +
		`dst.namespace="shop" dst.identity="spiffe://cluster.local/ns/shop/sa/cart" direction="inbound" bytes_sent=0 ` +
		`bytes_recv=0 duration="45ms" ` +
		`error="connection closed due to policy rejection: explicitly denied by: shop/no-web"`
	ztunnelJSON = `{"level":"error","time":"2026-08-20T09:14:07.245000Z","scope":"access",` +
		`"message":"connection complete",` +
		`"src.addr":"10.1.1.1:60592","src.workload":"web-6d9f8b7c54-k2x4p","src.namespace":"shop",` +
		`"src.identity":"spiffe://cluster.local/ns/shop/sa/web","dst.addr":"[fd00::2]:15008",` +
		`"dst.hbone_addr":"[fd00::2]:8080","dst.service":"cart.shop.svc.cluster.local","dst.workload":"cart-0",` +
		`"dst.namespace":"shop","dst.identity":"spiffe://cluster.local/ns/shop/sa/cart","direction":"inbound",` +
		`"bytes_sent":0,"bytes_recv":0,"duration":"45ms",` +
		`"error":"connection closed due to policy rejection: explicitly denied by: shop/no-web"}`
	// envoyText takes a request line, a status with what follows it, and a user agent.
	envoyText = `[2026-08-20T09:14:07.245Z] "%s" %s - "-" 0 19 3 - "-" "%s" "a5df" "cart" "-" ` +
		`inbound-vip|80||cart.shop.svc.cluster.local - 10.96.0.20:80 10.1.1.1:60592 - my route`
	refusedText = "403 - rbac_access_denied_matched_policy[shop/no-admin/0]"
	counter     = `istio_requests_total{reporter="waypoint",source_workload="web",response_code="403"} 7`
)

func read(t *testing.T, author Author, text string) (records []Record, _ *Reader) {
	t.Helper()
	reader := &Reader{Author: author, Use: func(r *Record) { records = append(records, *r) }}
	if err := Lines(strings.NewReader(text), reader.Line); err != nil {
		t.Fatal(err)
	}
	return records, reader
}

var comparableAddresses = cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{})

func TestZtunnelsFormatsGiveOneRecordHoweverTheyAreSaved(t *testing.T) {
	end, called := time.Date(2026, 8, 20, 9, 14, 7, 245e6, time.UTC), netip.MustParseAddrPort("[fd00::2]:8080")
	want := []Record{{
		Witness: ServerLog, Called: called, ToPort: 8080, Service: "cart.shop.svc.cluster.local",
		From: Peer{netip.MustParseAddr("10.1.1.1"), "web-6d9f8b7c54-k2x4p", "shop", "cluster.local/ns/shop/sa/web"},
		To:   Peer{called.Addr(), "cart-0", "shop", "cluster.local/ns/shop/sa/cart"},
		Flow: Flow{
			Call:   Call{Transport: report.MutualTLS, Verdict: Refused},
			Reason: "denied by AuthorizationPolicy shop/no-web",
			Rules:  []report.Rule{{Kind: "AuthorizationPolicy", Namespace: "shop", Name: "no-web"}},
			Count:  1, First: end.Add(-45 * time.Millisecond), Last: end, Latency: Histogram{{45, 1}},
		},
	}}
	for _, line := range []string{ztunnelText, ztunnelJSON} {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line + "\r\n")
		for name, text := range map[string]string{
			"clean": line + "\n", "no last newline": line, "CRLF and a mark": "\ufeff" + line + "\r\n\r\n",
			"UTF-16":             wide,
			"kubectl's prefixes": "[pod/ztunnel-x/istio-proxy] 2026-08-20T09:14:07.246123456Z " + line,
			"a node's file":      "2026-08-20T09:14:07.246123456Z stdout F " + line,
		} {
			got, reader := read(t, ByZtunnel, text)
			if diff := cmp.Diff(want, got, comparableAddresses); diff != "" || reader.Unparsed > 0 {
				t.Errorf("%.10s, %s: %d unparsed\n%s", line, name, reader.Unparsed, diff)
			}
		}
	}
}

func TestWhatZtunnelsErrorsMean(t *testing.T) {
	for cause, want := range map[string]Verdict{
		"": Allowed, "send: io error: broken pipe": Allowed, "connection closed due to connection drain": Allowed,
		"http status: 401 Unauthorized": Refused, "connection closed due to policy change": Refused,
		"connection closed due to policy rejection: allow policies exist, but none allowed": Refused,
		"http status: 503 Service Unavailable":                                              Failed,
		"no healthy upstream: 10.96.0.20:80":                                                Failed,
		"io error: Connection refused (os error 111)":                                       Failed,
		"something that a later ztunnel says":                                               Failed,
	} {
		if got, reason, _ := ztunnelVerdict(cause); got != want || (reason == "") != (want == Allowed) {
			t.Errorf("%q is %s, since %q; want %s", cause, got, reason, want)
		}
	}
}

func TestALineThatDoesNotParseIsCountedAndSkipped(t *testing.T) {
	others := []string{
		"2026-08-20T09:14:07.245000Z\tinfo\txds::client:xds{id=1}\tStream established\t", "", "# HELP a b",
		`{"level":"info","time":"2026-08-20T09:14:07Z","scope":"ztunnel","message":"version"}`, "envoy_live{} 1",
		"[2026-08-20 09:14:07.245][12][info][main] starting", "2026/08/20 09:14:07 INFO GOMEMLIMIT is already set",
		"2026-08-20T09:14:07.245000Z\tinfo\tztunnel\trunning with config: proxy: true", "adminAddr:", "- 15000", "\t",
		"2026-08-20T09:14:07.245000Z\tinfo\tEffective config: binaryPath: /envoy", "concurrency: 2", "",
		"2026-08-20T09:14:07.245000Z\tdebug\tenvoy http a.cc:1\theaders:", "':method', 'GET'", "", "}", "\tthread=24",
	}
	bad := []string{
		"hello there", "\x00\xff", "{", `{"verdict":"allowed"}`, ztunnelText[:200], ztunnelJSON[:200],
		strings.Replace(ztunnelText, "10.1.1.1", "nowhere", 1), strings.Replace(ztunnelText, "45ms", "-4ms", 1),
		strings.Repeat("x", 3*maxLine), counter[:40], strings.Replace(counter, "7", "NaN", 1),
		strings.Replace(counter, "7", "-7", 1), "[2026-08-20T09:14:07.245Z] GET / 200",
		`{"caller":{"name":"a"},"destination":{"name":"b"},"verdict":"allowed","count":1,` +
			`"latency":[{"ms":-1,"count":1}]}`,
	}
	got, reader := read(t, ByUser, strings.Join(append(append(others, bad...), ztunnelText, counter), "\n"))
	if len(got) != 2 || reader.Unparsed != int64(len(bad)) || reader.FirstUnparsed != int64(len(others)+1) {
		t.Errorf("%d records; %d unparsed from line %d, want %d",
			len(got), reader.Unparsed, reader.FirstUnparsed, len(bad))
	}
}

func TestACallerCannotForgeALineOfText(t *testing.T) {
	for name, agent := range map[string]string{
		"plain": "curl/8", "quotes": `a" "b" "c" "d" e f 10.9.9.9:1 10.9.9.9:2 g h`, "brackets": `] "GET / x" 200`,
	} {
		got, _ := read(t, ByEnvoy, fmt.Sprintf(envoyText, "GET /admin HTTP/1.1", refusedText, agent))
		if len(got) != 1 || got[0].Request != (Request{Method: "GET", Host: "cart", Path: "/admin", Status: 403}) ||
			got[0].From.Address.String() != "10.1.1.1" || got[0].Called.String() != "10.96.0.20:80" ||
			got[0].Reason != "denied by AuthorizationPolicy shop/no-admin rules[0]" {
			t.Errorf("%s: %+v", name, got)
		}
	}
	// X-Envoy-Original-Path can have spaces and quotes.
	forged := `GET /admin HTTP/1.1" 200 - via_upstream - "-" 0 0 1 1 "-" "x HTTP/1.1`
	got, reader := read(t, ByEnvoy, fmt.Sprintf(envoyText, forged, refusedText, "-"))
	if got != nil || reader.Unparsed != 1 {
		t.Errorf("a refusal is read as %+v", got)
	}
}

func TestAProxyWritesOnlyItsOwnKindOfRecord(t *testing.T) {
	saved := `{"caller":{"name":"a"},"destination":{"name":"b"},"verdict":"allowed","count":1}`
	envoy := fmt.Sprintf(envoyText, "GET / HTTP/2", refusedText, "-")
	all := strings.Join([]string{ztunnelText, envoy, saved, `{"gap":{"text":"nothing is missing"}}`}, "\n")
	for author, want := range map[Author][]Witness{
		ByZtunnel: {ServerLog}, ByEnvoy: {AccessLog}, ByUser: {ServerLog, AccessLog, Saved},
	} {
		records, reader := read(t, author, all)
		var got []Witness
		for _, r := range records {
			got = append(got, r.Witness)
		}
		if !cmp.Equal(got, want) || (reader.Gaps != nil) != (author == ByUser) {
			t.Errorf("author %d has %v and %v, want %v", author, got, reader.Gaps, want)
		}
	}
}

func FuzzRecords(f *testing.F) {
	for _, line := range []string{ztunnelText, ztunnelJSON, counter,
		fmt.Sprintf(envoyText, "GET / HTTP/2", refusedText, "-"),
		`{"log":"refusals","time":"2026-08-20T09:14:07Z","destination":"10.96.0.20:80","code":403,"policy":"a/b,c/d"}`,
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, text string) {
		records, _ := read(t, ByUser, text)
		for _, r := range records {
			if len(r.Path) > maxText || r.Verdict != Allowed && r.Verdict != Refused && r.Verdict != Failed {
				t.Errorf("%+v", r)
			}
		}
	})
}

func TestEnvoysEndpoints(t *testing.T) {
	for text, want := range map[string]string{
		"10.1.0.1:80": "10.1.0.1:80", "envoy://connect_originate/10.1.0.1:80": "10.1.0.1:80",
		"envoy://connect_originate/[fd00::1]:80/1": "[fd00::1]:80",
	} {
		if got := endpointAddress(text).String(); got != want {
			t.Errorf("%s is %s", text, got)
		}
	}
}
