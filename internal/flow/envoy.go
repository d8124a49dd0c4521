package flow

import (
	"cmp"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// This file reads the refusal log of waypoints and gateways, and their access logs in Istio's default formats.

// envoyLine has the fields that are read. Where the two logs have different keys, the refusal log's is first.
type envoyLine struct {
	Log    string `json:"log"`
	Chain  string `json:"chain"`
	Policy string `json:"policy"`
	// Skipped counts the lines that the refusal log has left out.
	Skipped int64 `json:"skipped"`

	Caller        string `json:"caller"`
	CallerAddress string `json:"caller_address"`
	RemoteAddress string `json:"downstream_remote_address"`
	Start         string `json:"start_time"`
	Method        string `json:"method"`
	Path          string `json:"path"`
	ReceivedPath  string `json:"received_path"`
	Termination   string `json:"connection_termination_details"`

	Destination      string `json:"destination"`
	LocalAddress     string `json:"downstream_local_address"`
	Host             string `json:"host"`
	Authority        string `json:"authority"`
	ServerName       string `json:"server_name"`
	RequestedName    string `json:"requested_server_name"`
	Code             scalar `json:"code"`
	ResponseCode     scalar `json:"response_code"`
	Flags            string `json:"flags"`
	ResponseFlags    string `json:"response_flags"`
	Details          string `json:"details"`
	ResponseDetails  string `json:"response_code_details"`
	Upstream         string `json:"upstream"`
	Cluster          string `json:"upstream_cluster"`
	Endpoint         string `json:"endpoint"`
	UpstreamHost     string `json:"upstream_host"`
	TransportFailure string `json:"upstream_transport_failure_reason"`
}

// given returns the first of some fields that has a value. Envoy writes a dash for none.
func given[T ~string](fields ...T) string {
	for _, field := range fields {
		if field != "" && field != "-" {
			return string(field)
		}
	}
	return ""
}

// endOfRequest matches the end of a request line. A caller can put another in the path or in a header.
var endOfRequest = regexp.MustCompile(` HTTP/[0-9.]+" `)

// readText reads the default text format. Envoy escapes nothing there, and callers choose the headers in the middle of
// a line. So the line is read from both ends, and the middle is left alone.
func (l *logLine) readText(text string, r *Record) outcome {
	var request string
	l.Start, text, _ = strings.Cut(text[1:], `] "`)
	request, text, _ = strings.Cut(text, `" `)
	answer, text, _ := strings.Cut(text, ` "`)
	l.TransportFailure, text, _ = strings.Cut(text, `" `)
	numbers, text, _ := strings.Cut(text, ` "`)
	words, results, sizes := strings.Split(request, " "), strings.Split(answer, " "), strings.Split(numbers, " ")
	if len(words) != 3 || len(results) != 4 || len(sizes) != 4 ||
		strings.Contains(text, " HTTP/") && endOfRequest.MatchString(text) {
		return unparsed
	}
	l.Method, l.Path, l.Duration = words[0], words[1], scalar(sizes[2])
	l.ResponseCode, l.ResponseFlags, l.ResponseDetails, l.Termination = scalar(results[0]), results[1], results[2],
		results[3]

	// Going backwards, the line has the addresses, the endpoint and the authority.
	var fields [3]string
	for i, mark := range [...]string{`" `, `" "`, `" "`} {
		at := strings.LastIndex(text, mark)
		if at < 0 {
			return unparsed
		}
		text, fields[i] = text[:at], text[at+len(mark):]
	}
	addresses := strings.SplitN(fields[0], " ", 6)
	if len(addresses) != 6 {
		return unparsed
	}
	l.UpstreamHost, l.Authority = fields[1], fields[2]
	l.Cluster, l.LocalAddress, l.RemoteAddress, l.RequestedName = addresses[0], addresses[2], addresses[3], addresses[4]
	return l.request(AccessLog, r)
}

// request reads a line for a request or a connection.
func (l *logLine) request(witness Witness, r *Record) outcome {
	if strings.HasPrefix(l.Chain, "connect_") { // A tunnel is no call.
		return otherLine
	}
	start, err := time.Parse(time.RFC3339Nano, given(l.Start, l.Time))
	status, badStatus := strconv.ParseUint(cmp.Or(given(l.Code, l.ResponseCode), "0"), 10, 10)
	r.Called = address(given(l.Destination, l.LocalAddress))
	if err != nil || badStatus != nil || !r.Called.Addr().IsValid() {
		return unparsed
	}
	r.Witness, r.Count, r.First, r.Last = witness, 1, start, start
	if ms, err := strconv.ParseUint(string(l.Duration), 10, 32); err == nil {
		r.lasting(start, time.Duration(ms)*time.Millisecond)
	}

	// An address from X-Forwarded-For has no port.
	from := address(given(l.CallerAddress, l.RemoteAddress))
	r.From, r.Forwarded = Peer{Address: from.Addr(), Identity: principal(l.Caller)}, from.Port() == 0
	r.FromPort = from.Port()
	path, _, _ := strings.Cut(given(l.ReceivedPath, l.Path), "?")
	serverName := given(l.ServerName, l.RequestedName)
	r.Request = Request{
		Method: clip(given(l.Method)), Host: clip(given(l.Host, l.Authority, serverName)), Path: clip(path),
		Status: uint16(status),
	}
	if serverName != "" {
		r.Transport = report.TLS
	}

	// The name of a waypoint's chain has the service that was called, and that of a cluster the one that a route chose.
	cluster := given(l.Upstream, l.Cluster)
	for _, name := range []string{cluster, l.Chain} {
		if parts := strings.SplitN(name, "|", 5); len(parts) >= 4 && parts[0] == "inbound-vip" {
			r.Service = clip(parts[3])
		}
	}
	to := endpointAddress(given(l.Endpoint, l.UpstreamHost))
	r.To.Address, r.ToPort = to.Addr(), to.Port()
	r.Verdict, r.Reason, r.Rules = l.verdict(r.Request, cluster)
	return call
}

// endpointAddress takes IP:PORT, or envoy://LISTENER/IP:PORT[/NUMBER] for an endpoint behind a tunnel.
func endpointAddress(endpoint string) netip.AddrPort {
	if inner, tunnelled := strings.CutPrefix(endpoint, "envoy://"); tunnelled {
		_, inner, _ = strings.Cut(inner, "/")
		endpoint, _, _ = strings.Cut(inner, "/")
	}
	return address(endpoint)
}

// failures has the meanings of Envoy's response flags. The others do not mean that a call has failed.
var failures = map[string]string{
	"UH": NoEndpoint, "NR": "no route matches", "NC": "the route's backend cannot be used",
	"UF": "the proxy could not connect to the backend", "UC": "the backend has closed the connection",
	"UR": "the backend has reset the request", "UT": "the backend has not answered in time",
	"UO": "a circuit breaker is open", "URX": "every attempt has failed", "SI": "the request has been idle too long",
	"FI": "a route has injected the fault", "UPE": "the backend has broken the protocol",
	"DPE": "the caller has broken the protocol", "DF": "the backend's name does not resolve",
}

// failure returns the meaning of the first of some flags that has one.
func failure(flags string) string {
	for flag := range strings.SplitSeq(flags, ",") {
		if reason := failures[flag]; reason != "" && flag != "URX" {
			return reason
		}
	}
	return failures[flags]
}

func isRefusal(status uint16) bool {
	return slices.Contains([]uint16{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests}, status)
}

func (l *logLine) verdict(r Request, cluster string) (Verdict, string, []report.Rule) {
	details, flags := given(l.Details, l.ResponseDetails, l.Termination), given(l.Flags, l.ResponseFlags)
	policy, cause := given(l.Policy), given(l.Error, l.TransportFailure)
	if rule, is := strings.CutPrefix(details, "rbac_access_denied_matched_policy["); is && rule != "none]" {
		policy = cmp.Or(policy, strings.TrimSuffix(rule, "]"))
	}
	switch reason := failure(flags); {
	case details == "via_upstream":
	case strings.HasPrefix(details, "jwt_authn"):
		return Refused, "its token is missing or not valid", rulesOf("RequestAuthentication", policy)
	case strings.HasPrefix(details, "ext_authz") || strings.Contains(flags, "UAEX"):
		rule := policy[strings.IndexByte(policy, ':')+1:]
		if strings.HasSuffix(details, "error") {
			return Refused, "the authorization provider has not answered", rulesOf(kindAuthorization, rule)
		}
		return Refused, "the authorization provider has refused it", rulesOf(kindAuthorization, rule)
	case policy != "":
		return refusedBy(policy)
	case strings.HasPrefix(details, "rbac_"):
		return Refused, "no ALLOW rule matches", nil
	case strings.HasSuffix(details, "rate_limited"):
		return Refused, RateLimited, nil
	case reason != "" && cause != "":
		return Failed, reason + ": " + clip(cause), nil
	case reason != "":
		return Failed, reason, nil
	case isRefusal(r.Status):
		return Refused, "the proxy has refused it: " + clip(details), nil
	case r.Status >= http.StatusBadRequest || cause != "":
		return Failed, "the proxy has failed it: " + clip(cmp.Or(cause, details)), nil
	case r.Method == "" && cluster == "":
		return Refused, "the proxy has closed the connection at once", nil
	}
	return Allowed, "", nil
}

// refusedBy takes a DENY rule, a list of ALLOW policies, or a cause in words.
func refusedBy(policy string) (Verdict, string, []report.Rule) {
	rules := rulesOf(kindAuthorization, policy)
	switch {
	case rules == nil:
		return Refused, "refused by " + clip(policy), nil
	case rules[0].Index != nil:
		return Refused, "denied by " + rules[0].String(), rules
	}
	names := clip(strings.ReplaceAll(policy, ",", ", "))
	return Refused, "no rule allows it in " + kindAuthorization + " " + names, rules
}

var ruleName = regexp.MustCompile(`^([a-z0-9-]+)/([a-z0-9.-]+)(?:/([0-9]{1,6}))?(?:/[a-z-]+)?$`)

// rulesOf reads NAMESPACE/NAME[/RULE], with commas between. It passes over anything else.
func rulesOf(kind, list string) (rules []report.Rule) {
	for item := range strings.SplitSeq(clip(list), ",") {
		if parts := ruleName.FindStringSubmatch(item); parts != nil {
			rule := report.Rule{Kind: kind, Namespace: parts[1], Name: parts[2]}
			if index, err := strconv.Atoi(parts[3]); err == nil {
				rule.Index = &index
			}
			rules = append(rules, rule)
		}
	}
	return rules
}
