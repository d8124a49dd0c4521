package reach

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/draft"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// suggestion is an AuthorizationPolicy with one rule.
type suggestion struct{ draft.Policy }

func newSuggestion() (s suggestion) {
	s.Spec.Rules = []draft.Rule{{To: make([]draft.To, 1)}}
	return s
}

// fixes says how to lift a hop's refusal.
func (m *Mesh) fixes(h *hop, r request) (fixes []report.Fix) {
	advise := func(format string, args ...any) {
		fixes = append(fixes, report.Fix{Advice: fmt.Sprintf(format, args...)})
	}
	enrol := "let it connect from inside the mesh"
	switch w := h.from.workload; {
	case w != nil && w.IsProxy():
		enrol = "make the pod an endpoint by a selector or a targetRef, so that the " + w.role() + " uses mTLS"
	case h.from.captured && h.via != "" && h.service != nil:
		enrol = "call " + h.service.Hostname + ", which keeps the connection in the mesh"
	case h.from.captured:
		enrol = "call the pod through a Service that selects it, which keeps the connection in the mesh"
	case w != nil && w.NetworkMode == api.NetworkMode_HOST_NETWORK:
		enrol = "turn off hostNetwork on " + w.Group + ", since a pod on its node's network cannot join the mesh"
	case w != nil && w.Labels.Get(config.LabelDataplaneMode) == "none":
		enrol = fmt.Sprintf("put %s in the mesh, by changing the label %s from none to ambient on its pod template",
			w.Group, config.LabelDataplaneMode)
	case w != nil:
		enrol = fmt.Sprintf("put %s in the mesh, with the label %s=ambient on its pod template or its namespace",
			w.Group, config.LabelDataplaneMode)
	}
	switch {
	case h.ground == deniedBy && h.rules[0].Kind == KindPeer:
		advise("%s refuses plaintext, and an ALLOW policy cannot override it. Either %s, or make port %d of the "+
			"destination PERMISSIVE with portLevelMtls.", h.rules[0], enrol, h.port)
	case h.ground == deniedBy && h.rules[0].Kind == istioapi.KindAuthentication:
		advise("Send a token that %s accepts. An ALLOW policy cannot override this refusal.", h.rules[0])
	case h.ground == deniedBy:
		advise("An ALLOW policy cannot override a DENY. Narrow or remove %s.", h.rules[0])
	}
	if !h.unlisted {
		return fixes
	}

	const sendToken = "The request has no token. If the policy is meant to require one, send a token instead of " +
		"adding a policy."
	if h.edge != nil {
		if h.checksTokens && r.noToken {
			advise(sendToken)
		}
		return append(fixes, m.edgeFixes(h)...)
	}
	s := newSuggestion()
	var from draft.From
	switch address := h.from.address(h.ip.Is6()); {
	case h.mutual:
		from.Source.Principals = []string{h.from.identity.principal}
	case h.from.anywhere:
		advise("A policy cannot name every caller on the internet. Allow port %d for every caller, or put an ingress "+
			"gateway in front of it.", h.port)
		return fixes
	case h.from.workload == nil && h.masked:
		advise("A policy cannot name this caller, since %s replaces its address. Set externalTrafficPolicy: Local, "+
			"or allow port %d for every caller.", h.via, h.port)
		return fixes
	case h.from.workload == nil:
		from.Source.IPBlocks = []string{address.Addr().String()}
	default:
		advise("The caller has no identity, so no rule that names callers can match. To give it one, %s.", enrol)
		return fixes
	}
	if h.checksTokens && r.noToken {
		advise(sendToken)
	}
	if s := h.service; s != nil && len(s.Waypoints()) > 0 && !h.waypoint && !h.from.captured {
		advise("A policy on the pods would let this caller bypass the waypoint of %s. To keep the waypoint's "+
			"policies, %s.", s.Ref(), enrol)
	}
	if h.skips != nil {
		advise("A policy on the pods would let the gateway skip the waypoint of %s. To keep the waypoint's "+
			"policies, %s, and ask again.", h.skips.Ref(), useWaypoint(h.skips))
	}
	rule, target, port := &s.Spec.Rules[0], h.to.Group, h.port
	rule.From = []draft.From{from}
	if h.waypoint {
		target, port = m.targetAtWaypoint(&s, h), h.called.Port()
		if h.http {
			s.narrowTo(h.request)
		}
	} else if selector := m.selectorOf(h.to); selector != nil {
		s.Metadata.Namespace, s.Spec.Selector = h.to.Namespace, selector
	} else {
		advise("%s has no labels that a policy could select. Give it one, and ask again.", h.to.Group)
		return fixes
	}
	return append(fixes, report.Fix{Advice: smallestPolicy, Manifest: m.write(&s, h, target, port)})
}

const smallestPolicy = "This is the smallest policy that allows it:"

// fixList gathers the fixes of an answer.
type fixList struct {
	distinct[report.Fix]
	// hops has the hop that each suggested policy is for, by its manifest.
	hops map[string]*hop
}

func (l *fixList) addFor(h *hop, fixes []report.Fix) {
	if l.hops == nil {
		l.hops = map[string]*hop{}
	}
	for _, fix := range fixes {
		l.add(fix)
		l.hops[fix.Manifest] = cmp.Or(l.hops[fix.Manifest], h)
	}
}

// headed returns the fixes, each policy with a heading that says how it relates to the one before.
func (l *fixList) headed() []report.Fix {
	fixes := l.first(maxNotes)
	var last *hop
	for i, fix := range fixes {
		if fix.Manifest == "" {
			continue
		}
		h := l.hops[fix.Manifest]
		switch from := h.from.workload; {
		case h.skips != nil:
			fixes[i].Advice = "Or, if the gateway is meant to skip the waypoint, this policy admits it at " +
				h.to.Group + ":"
		case last == nil:
		case from != nil && from.IsProxy() && (last.from.workload == nil || last.from.workload.Group != from.Group):
			fixes[i].Advice = fmt.Sprintf("Further on, %s refuses the %s, and needs this policy:", h.to.Group,
				from.role())
		default:
			fixes[i].Advice = "Other endpoints refuse it too, and need this policy:"
		}
		last = h
	}
	return fixes
}

// narrowTo adds the method and the path of a request, where they are known.
func (s *suggestion) narrowTo(r request) {
	operation := &s.Spec.Rules[0].To[0].Operation
	if method := r.headers[":method"]; method != "" {
		operation.Methods = []string{method}
	}
	if path, _, _ := strings.Cut(r.headers[":path"], "?"); path != "" && !strings.ContainsAny(path, "*{") {
		operation.Paths = []string{normalPath(path)}
	}
}

// write gives a policy its port and a name that is free, and returns it in YAML.
func (m *Mesh) write(s *suggestion, h *hop, target string, port uint16) string {
	s.Spec.Rules[0].To[0].Operation.Ports = []string{strconv.Itoa(int(port))}
	caller := h.from.name
	if h.from.workload != nil {
		caller = h.from.workload.Group
	}
	if s.Spec.Rules[0].From == nil {
		caller = "all"
	}
	name := fmt.Sprintf("allow-%s-to-%s-%d", draft.ShortName(caller), draft.ShortName(target), port)
	s.Metadata.Name = name
	for n := 2; m.Taken[s.Metadata.Namespace+"/"+s.Metadata.Name]; n++ {
		s.Metadata.Name = fmt.Sprint(name, "-", n)
	}
	return s.YAML()
}

// targetAtWaypoint aims a policy at what was called, and returns the name of that.
func (m *Mesh) targetAtWaypoint(s *suggestion, h *hop) string {
	if h.service == nil {
		s.Metadata.Namespace = h.to.Gateway.Namespace
		s.Spec.TargetRefs = []draft.Target{draft.Gateway(h.to.Gateway.Name)}
		return h.to.Group
	}
	s.Metadata.Namespace = h.service.Namespace
	s.Spec.TargetRefs = []draft.Target{draft.Service(h.service.Name, h.service.Entry)}
	return "svc/" + h.service.Name + "." + h.service.Namespace
}

// selectorOf returns one well-known label if that selects nothing beyond the workload's group, or else all that last.
func (m *Mesh) selectorOf(w *Workload) *draft.Selector {
	labels := w.LastingLabels()
	for _, key := range []string{"app", "app.kubernetes.io/name"} {
		value, has := labels[key]
		if has && !slices.ContainsFunc(m.Workloads, func(other *Workload) bool {
			return other.Namespace == w.Namespace && other.Group != w.Group && other.Labels != w.Labels &&
				other.Labels.Get(key) == value
		}) {
			return &draft.Selector{MatchLabels: map[string]string{key: value}}
		}
	}
	if len(labels) == 0 {
		return nil
	}
	return &draft.Selector{MatchLabels: labels}
}

// LastingLabels returns the labels that the workload's replicas and successors have too.
func (w *Workload) LastingLabels() map[string]string {
	labels := maps.Collect(w.Labels.All())
	maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(ControllerLabels, key) })
	return labels
}
