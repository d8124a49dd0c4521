package routegen

import (
	"fmt"
	"net/http"
	"strings"
)

const requestsPerConfig = 48

// Request is one to send to a pod of the gateway, on a new connection.
type Request struct {
	// Port is the pod's.
	Port int
	// TLS is nil for plain HTTP.
	TLS                *TLS
	Method, Host, Path string
	// Headers has x-fail, if a backend should answer that many attempts with 503.
	Headers map[string]string
	// Claims are those of a token, besides its issuer, as the inside of a JSON object. If empty, no token is sent.
	Claims string
}

// TLS is how a client begins a connection.
type TLS struct {
	// SNI is empty if none is sent.
	SNI    string
	Client Client
	// Old allows nothing later than TLS 1.2.
	Old bool
}

// Client says which certificate a client shows.
type Client string

// Ann and Bob are the names in certificates of the authority that [Credentials] was given.
const (
	Anonymous Client = ""
	Ann       Client = "ann.example.net"
	Bob       Client = "bob.example.net"
	Stranger  Client = "another authority's"
	Workload  Client = "the mesh's"
)

func (r Request) String() string {
	text := fmt.Sprintf("port %d: %s %s%s %v", r.Port, r.Method, r.Host, r.Path, r.Headers)
	if r.TLS != nil {
		text += fmt.Sprintf(" by TLS%+v", *r.TLS)
	}
	if r.Claims != "" {
		text += " as {" + r.Claims + "}"
	}
	return text
}

func (d *drawer) request() {
	s := pick(d, d.servers...)
	r := Request{
		Port: s.port, Method: "GET", Host: d.hostname(s), Headers: map[string]string{},
		Path: pick(d, "/", "/a", "/a", "/a/", "/a/b", "/a/b/c", "/ab", "/A", "/b", "/b/12"),
	}
	if !d.oneIn(40) {
		r.Port = d.podPort(s.port)
	}
	if (s.mode != "") != d.oneIn(20) {
		r.TLS = &TLS{SNI: r.Host, Old: d.oneIn(5)}
		if d.oneIn(12) {
			r.TLS.SNI = pick(d, "", d.hostname(s), "b.example.com")
		}
		switch {
		case s.mode == "ISTIO_MUTUAL":
			r.TLS.Client = pick(d, Workload, Workload, Ann, Anonymous)
		case strings.HasSuffix(s.mode, "MUTUAL"), d.oneIn(10):
			r.TLS.Client = pick(d, Ann, Ann, Ann, Bob, Stranger, Workload, Anonymous)
		}
	}
	if d.oneIn(12) {
		r.Host = pick(d, r.Host+":8000", strings.ToUpper(r.Host))
	}
	if d.richRules {
		d.vary(&r)
	}
	d.Requests = append(d.Requests, r)
}

// hostname draws a name that the server or some other object has, or that one of their wildcards covers.
func (d *drawer) hostname(s server) string {
	host := pick(d, d.hosts...)
	if len(s.hosts) > 0 && !covers(pick(d, s.hosts...), host) && !d.oneIn(5) {
		host = pick(d, s.hosts...)
	}
	if host == "*" {
		return pick(d, "a.example.com", "b.example.com", "x.a.example.com", "other.test", "example.com")
	}
	return strings.Replace(host, "*", pick(d, "a", "x", "x.a"), 1)
}

// vary adds what rules can match on or act on.
func (d *drawer) vary(r *Request) {
	r.Method = pick(d, "GET", "GET", "GET", "POST", "OPTIONS")
	r.Path += d.maybe(3, "?q=1", "?q=12", "?q", "?p=1&q=x")
	if d.oneIn(20) {
		r.Path = pick(d, "/b/../a", "//a", "/%61", "/a%2Fb")
	}
	if d.oneIn(2) {
		r.Headers["x-user"] = pick(d, "ann", "anna", "bob", "")
	}
	if r.Method == http.MethodOptions || d.oneIn(4) {
		r.Headers["origin"] = pick(d, "https://app.test", "https://app.test", "http://other.example")
	}
	if r.Method == http.MethodOptions {
		r.Headers["access-control-request-method"] = "POST"
	}
	if d.oneIn(8) {
		r.Headers["x-fail"] = pick(d, "1", "2", "3")
	}
	r.Claims = d.maybe(3, `"sub": "ann", "groups": ["users", "staff"], "home": {"city": "Oslo"}`,
		`"sub": "bob", "groups": "staff", "home": {"city": "Rome"}`, `"sub": "eve"`)
}
