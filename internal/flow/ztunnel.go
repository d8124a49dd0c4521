package flow

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// This file reads ztunnel's access log, in text and in JSON.

// tunnelPort is where HBONE arrives.
const tunnelPort = 15008

const kindAuthorization = "AuthorizationPolicy"

// ztunnelLine has the fields that are read. A JSON line has its time under the same key as a line of the refusal log.
type ztunnelLine struct {
	Scope     string `json:"scope"`
	Message   string `json:"message"`
	Direction string `json:"direction"`

	SourceAddress   string `json:"src.addr"`
	SourcePod       string `json:"src.workload"`
	SourceNamespace string `json:"src.namespace"`
	SourceIdentity  string `json:"src.identity"`

	Address   string `json:"dst.addr"`
	Tunnelled string `json:"dst.hbone_addr"`
	Service   string `json:"dst.service"`
	Pod       string `json:"dst.workload"`
	Namespace string `json:"dst.namespace"`
	Identity  string `json:"dst.identity"`
}

// field returns nil for a key that is not read.
func (l *logLine) field(key string) *string {
	switch key {
	case "direction":
		return &l.Direction
	case "src.addr":
		return &l.SourceAddress
	case "src.workload":
		return &l.SourcePod
	case "src.namespace":
		return &l.SourceNamespace
	case "src.identity":
		return &l.SourceIdentity
	case "dst.addr":
		return &l.Address
	case "dst.hbone_addr":
		return &l.Tunnelled
	case "dst.service":
		return &l.Service
	case "dst.workload":
		return &l.Pod
	case "dst.namespace":
		return &l.Namespace
	case "dst.identity":
		return &l.Identity
	case "duration":
		return (*string)(&l.Duration)
	case "error":
		return &l.Error
	}
	return nil
}

// readFields reads KEY=VALUE with spaces between. ztunnel puts a text in quotes, and escapes the quotes within it.
func (l *logLine) readFields(text string) (ok bool) {
	for text != "" {
		key, rest, found := strings.Cut(text, "=")
		if !found {
			return false
		}
		var value string
		if strings.HasPrefix(rest, `"`) {
			end := 1
			for ; end < len(rest) && rest[end] != '"'; end++ {
				if rest[end] == '\\' {
					end++
				}
			}
			if end >= len(rest) {
				return false
			}
			value, text = rest[1:end], strings.TrimPrefix(rest[end+1:], " ")
			if strings.Contains(value, `\`) {
				plain, _ := strconv.Unquote(rest[:end+1]) // Rust has an escape that Go lacks, which then stays.
				value = cmp.Or(plain, value)
			}
		} else {
			value, text, _ = strings.Cut(rest, " ")
		}
		if field := l.field(key); field != nil {
			*field = value
		}
	}
	return true
}

// readTabs reads a line of ztunnel or of pilot-agent: a time, a level, a scope, a message and fields.
func (l *logLine) readTabs(text string, r *Record) outcome {
	var found bool
	l.Time, text, _ = strings.Cut(text, "\t")
	if _, text, found = strings.Cut(text, "\t"); !found || !startsWithDate(l.Time) {
		return unparsed
	}
	if strings.HasPrefix(text, "ztunnel\trunning with config: ") || strings.HasPrefix(text, "Effective config: ") {
		return settings
	} else if strings.HasPrefix(text, "envoy ") && !strings.Contains(text, "\tthread=") {
		return envoyMessage
	}
	l.Scope, text, _ = strings.Cut(text, "\t")
	l.Message, text, _ = strings.Cut(text, "\t")
	if l.Scope == "access" && !l.readFields(text) {
		return unparsed
	}
	return l.connection(r)
}

// connection reads the line that ztunnel writes when a connection ends, or fails before it has a destination.
func (l *logLine) connection(r *Record) outcome {
	if l.Scope != "access" || l.Message == "connection opened" {
		return otherLine
	}
	end, err := time.Parse(time.RFC3339Nano, l.Time)
	from, next := address(l.SourceAddress), address(l.Address)
	witness, known := map[string]Witness{"outbound": CallerLog, "inbound": ServerLog}[l.Direction]
	if err != nil || !known || !from.Addr().IsValid() || !next.Addr().IsValid() {
		return unparsed
	}
	r.Witness, r.Called, r.Service = witness, next, clip(l.Service)
	r.From = Peer{from.Addr(), clip(l.SourcePod), clip(l.SourceNamespace), principal(l.SourceIdentity)}
	r.Verdict, r.Reason, r.Rules = ztunnelVerdict(l.Error)
	if l.Message == "connection failed" {
		r.Count, r.First, r.Last = 1, end, end
		if next.Port() == tunnelPort {
			r.Transport = report.MutualTLS
		}
		return call
	}
	duration, err := time.ParseDuration(string(l.Duration))
	if err != nil || duration < 0 || l.Message != "connection complete" {
		return unparsed
	}
	r.lasting(end.Add(-duration), duration)
	r.To, r.Transport = Peer{next.Addr(), clip(l.Pod), clip(l.Namespace), principal(l.Identity)}, report.Plaintext
	if l.Tunnelled != "" { // It is a hostname on the way to another network.
		r.Transport, r.Called = report.MutualTLS, address(l.Tunnelled)
		r.ToWaypoint = witness == CallerLog && r.Called.Addr().IsValid() && r.Called.Addr() != next.Addr()
	}
	r.ToPort = r.Called.Port()
	return call
}

// afterConnecting has the starts of the errors that ztunnel meets once it is copying bytes.
var afterConnecting = []string{
	"send: ", "receive: ", "while closing connection", "client disconnected", "destination disconnected",
	"connection closed due to connection drain", "connection failed to drain",
}

func ztunnelVerdict(cause string) (Verdict, string, []report.Rule) {
	if cause == "" {
		return Allowed, "", nil
	}
	for _, start := range afterConnecting {
		if strings.HasPrefix(cause, start) {
			return Allowed, "", nil
		}
	}
	rejection, rejected := strings.CutPrefix(cause, "connection closed due to policy rejection: ")
	policy, denied := strings.CutPrefix(rejection, "explicitly denied by: ")
	namespace, name, _ := strings.Cut(policy, "/")
	switch {
	case denied && strings.Contains(name, "converted_"): // No object's name has an underscore.
		return Refused, "a PeerAuthentication requires mTLS", nil
	case denied:
		rule := report.Rule{Kind: kindAuthorization, Namespace: clip(namespace), Name: clip(name)}
		return Refused, "denied by " + rule.String(), []report.Rule{rule}
	case rejected && strings.HasPrefix(rejection, "allow policies exist"):
		return Refused, "no ALLOW rule matches", nil
	case strings.HasPrefix(cause, "http status: 401"):
		return Refused, "the destination's ztunnel has refused it", nil
	case cause == "connection closed due to policy change":
		return Refused, "a change of policy has closed it", nil
	case strings.HasPrefix(cause, "no healthy upstream"):
		return Failed, NoEndpoint, nil
	case strings.HasPrefix(cause, "http status: 503"):
		return Failed, "the destination's ztunnel could not connect to the application", nil
	}
	return Failed, clip(cause), nil
}
