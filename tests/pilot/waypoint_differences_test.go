package pilot

import (
	"slices"
	"strconv"
	"strings"
)

// listedDifference is a row of docs/reference/differences.md, with the differences from istiod that it accounts for.
type listedDifference struct {
	subject string
	// aspects is nil if it can be any.
	aspects []string
	holds   func(difference) bool
}

func (l listedDifference) covers(aspect string, d difference) bool {
	return (l.aspects == nil || slices.Contains(l.aspects, aspect)) && l.holds(d)
}

const rootNamespace = "istio-system"

var listedDifferences = []listedDifference{
	// Which rule wins.
	{"A rule with a `workloadSelector`", []string{"max connections"}, func(d difference) bool {
		ours, weHaveOne := d.winner(d.ours)
		_, theyHaveOne := d.winner(d.theirs)
		hides := func(r drawnRule) bool { return r.selector != "" && r.namespace == d.waypoint }
		return ours.selector == "app: edge" && ours.namespace == d.waypoint ||
			weHaveOne && slices.ContainsFunc(d.rules, hides) && (!theyHaveOne || strings.Contains(ours.exportTo, "."))
	}},
	{"A rule with no `trafficPolicy`, beside one with another `exportTo`", []string{"max connections"},
		func(d difference) bool {
			ours, weHaveOne := d.winner(d.ours)
			_, theyHaveOne := d.winner(d.theirs)
			return weHaveOne && !theyHaveOne && slices.ContainsFunc(d.rules, func(r drawnRule) bool {
				sameHost := r.namespace == ours.namespace && r.host == ours.host && r.exportTo != ours.exportTo
				return r.policy == "" &&
					(sameHost || r.namespace == rootNamespace && d.waypoint == rootNamespace && r.exportTo == ".")
			})
		}},
	{"A rule that is exported only to other namespaces", []string{"max connections"}, func(d difference) bool {
		return slices.ContainsFunc(d.rules, func(foreign drawnRule) bool {
			return foreign.exportTo != "." && !foreign.exportedTo(d.waypoint) &&
				slices.ContainsFunc(d.rules, func(r drawnRule) bool {
					return r.namespace == foreign.namespace && r.exportedTo(d.waypoint) &&
						strings.HasSuffix(foreign.host, r.host[1:])
				})
		})
	}},
	{"A rule of the root namespace whose `exportTo` has `.` and more", []string{"max connections"},
		func(d difference) bool {
			return d.waypoint == rootNamespace && slices.ContainsFunc(d.rules, func(r drawnRule) bool {
				return r.namespace == rootNamespace && r.exportTo == "., edge"
			})
		}},
	{"An entry that is not exported to its waypoint's namespace", nil, func(d difference) bool {
		return strings.Contains(d.entry, "exportTo: [.]") && d.waypoint != "shop"
	}},

	// Where a connection goes.
	{"`ISTIO_MUTUAL`, for an endpoint with no tunnel", []string{"destination", "failover"}, func(d difference) bool {
		tunnels := slices.DeleteFunc(strings.Split(d.theirs, ", "), func(e string) bool {
			return !strings.HasPrefix(e, "HBONE")
		})
		return d.has("ISTIO_MUTUAL") &&
			(d.ours == strings.Join(tunnels, ", ") || d.ours == nowhere && len(tunnels) == 0)
	}},
	{"`tls.credentialName`", []string{"destination"}, func(d difference) bool {
		return d.has("credentialName") && d.ours == nowhere
	}},
	{"`MUTUAL`, at another namespace's waypoint", []string{"destination"}, func(d difference) bool {
		return d.has("mode: MUTUAL") && d.waypoint != "shop" && d.ours == nowhere
	}},
	{"`loadBalancer.simple: PASSTHROUGH`", []string{"destination"}, func(d difference) bool {
		return d.has("PASSTHROUGH") && strings.HasPrefix(d.theirs, asCalled) && !d.has("resolution: NONE")
	}},
	{"An endpoint on a `network` with no gateway", []string{"destination"}, func(d difference) bool {
		return d.has("network: far") && strings.HasPrefix(d.theirs, d.ours+", 192.0.2.3:")
	}},
	{"An address that only another entry marks for a tunnel", []string{"destination"}, func(d difference) bool {
		return d.has("serviceAccount: vm, labels: {}") && !d.has("redirection: enabled") &&
			strings.HasPrefix(d.theirs, "HBONE to 192.0.2.4:")
	}},
	{"The port under `DYNAMIC_DNS`", []string{"destination"}, func(d difference) bool {
		return strings.HasPrefix(d.ours, fromHost) && d.theirs == fromHost+", port of "+fromHost
	}},
	{"DNS on an IPv4 waypoint", []string{"DNS families"}, func(d difference) bool {
		return d.theirs == "V4_ONLY" &&
			(d.ours == "V4_PREFERRED" || d.ours == "ALL" && d.whole["DNS addresses"] == "one endpoint")
	}},

	// TLS.
	{"The SNI, with no `tls.sni`", []string{"SNI"}, func(d difference) bool {
		return d.ours == d.host && (d.theirs == fromHost || d.theirs == "" && d.whole["handling"] == "TCP")
	}},
	{"The server's name, with no `tls.subjectAltNames`", []string{"server names"}, func(d difference) bool {
		return slices.Contains([]string{
			"entry.example", "sni.example", d.host, "any name that ends with " + d.host[1:],
		}, d.ours) && (d.theirs == "" || d.theirs == fromHost)
	}},
	{"`tls.subjectAltNames` under `DYNAMIC_DNS`", []string{"server names"}, func(d difference) bool {
		return d.has("DYNAMIC_DNS") && strings.Contains(d.ours, "san.example") && d.theirs == fromHost
	}},

	// The other settings.
	{"`portLevelSettings` for hashing, and for TCP's timeouts", []string{"hash", "TCP proxy"}, difference.atPortLevel},
	{"`proxyProtocol` and `retryBudget`, on a port with its own settings", []string{"PROXY header", "retry budget"},
		func(d difference) bool {
			return d.atPortLevel() && d.theirs == ""
		}},
	{"`h2UpgradePolicy: UPGRADE`", []string{"protocol", "ALPN"}, func(d difference) bool {
		return d.has("h2UpgradePolicy: UPGRADE") &&
			(d.ours == "h2" && d.theirs == "the client's" || d.whole["handling"] == "TCP" && d.theirs == "h2")
	}},
	{"`maxConcurrentStreams` and `http2KeepAlive`", []string{"HTTP/2 settings"}, func(d difference) bool {
		return d.theirs == "" && (d.whole["protocol"] == "the client's" || d.has("h2UpgradePolicy: UPGRADE"))
	}},
	{"`consecutiveErrors` and `failurePercentageThreshold`", []string{"gateway errors", "failure percentage"},
		func(d difference) bool {
			return d.theirs == "" && (d.ours == "6, enforcing 100" || d.ours == "70, enforcing 100")
		}},
	{"Retries by default", []string{"retry on"}, func(d difference) bool {
		return d.ours == "connect-failure,refused-stream,reset-before-request" &&
			d.theirs == "connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes"
	}},
}

// has reports whether a scenario's objects contain a text.
func (d difference) has(text string) bool { return strings.Contains(d.String(), text) }

func (d difference) atPortLevel() bool { return d.port == 443 && d.has("portLevelSettings") }

// winner returns the rule of a precedence scenario that allows so many connections.
func (d difference) winner(connections string) (drawnRule, bool) {
	i, _ := strconv.Atoi(connections)
	if i < 1 || i > len(d.rules) {
		return drawnRule{}, false
	}
	return d.rules[i-1], true
}

func (r drawnRule) exportedTo(namespace string) bool {
	return r.exportTo == "" || r.exportTo == "'*'" || strings.Contains(r.exportTo, namespace) ||
		strings.Contains(r.exportTo, ".") && r.namespace == namespace
}
