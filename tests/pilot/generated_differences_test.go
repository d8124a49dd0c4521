package pilot

import (
	"regexp"
	"slices"
	"strings"
)

// gatewayDifference is a row of docs/reference/differences.md, with the differences from istiod that it accounts for.
type gatewayDifference struct {
	subject string
	holds   func(tr *trial, aspect string) bool
}

// ownBackend matches the ports of the Service that has DestinationRules.
var ownBackend = regexp.MustCompile(`:808[56]\b`)

var gatewayDifferences = []gatewayDifference{
	{"The header `x-envoy-decorator-operation`", func(tr *trial, aspect string) bool {
		return aspect == ">x-envoy-decorator-operation" && tr.ours.of(aspect) == ""
	}},
	{"Other clashes over a server name, as of hosts that differ in case", func(tr *trial, _ string) bool {
		return tr.portRejected && tr.theirs.of("status") == connectionRefused
	}},
	{"Two HTTP servers of one Gateway, on ports that lead to one port of the pod", func(tr *trial, aspect string) bool {
		return tr.request.Port == tr.config.SharedPort && tr.ours.of("status") != connectionRefused &&
			tr.theirs.of("status") != connectionRefused &&
			slices.Contains([]string{"status", "backend", "<x-rule"}, aspect)
	}},
	{"`sniHosts` beyond the server's hosts", func(tr *trial, _ string) bool {
		return tr.ours.of("status") == connectionRefused && tr.theirs.of("certificate") == "backend[]" &&
			!tr.config.HasTLSServer("tls", tr.request)
	}},
	{"A server that clashes with an older `TLS` server that has no route", func(tr *trial, _ string) bool {
		return tr.ours.of("status") == connectionRefused && tr.config.HasTLSServer("tcp", tr.request) &&
			tr.theirs.of("<server") == `"istio-envoy"`
	}},
	{"HTTPS for a host or a certificate that several Ingresses share", func(tr *trial, _ string) bool {
		return tr.request.Port == 8443 && strings.Count(tr.config.String(), "kind: Ingress,") > 1 &&
			tr.theirs.of("status") == "404" && slices.Contains([]string{"200", "503"}, tr.ours.of("status")) &&
			tr.ours.of("certificate") == tr.theirs.of("certificate")
	}},
	// istiod has no cluster for a subset that is hidden. That is a 503 with no body, a reset, or a copy that is lost.
	{"A rule with a `workloadSelector`", func(tr *trial, aspect string) bool {
		switch {
		case !tr.config.SelectsProxies:
			return false
		case aspect == "mirrors":
			return ownBackend.MatchString(tr.ours.of(aspect)) &&
				len(tr.theirs.values[aspect]) < len(tr.ours.values[aspect])
		case aspect == "backend's SNI":
			return ownBackend.MatchString(tr.ours.of("backend")) && tr.theirs.of(aspect) == ""
		}
		lost := tr.theirs.values["status"]["503"] && tr.theirs.values["body"][`""`] ||
			tr.theirs.values["status"][connectionRefused]
		return lost &&
			(ownBackend.MatchString(tr.ours.of("backend")) || strings.Contains(tr.ours.of("body"), "no healthy"))
	}},
}
