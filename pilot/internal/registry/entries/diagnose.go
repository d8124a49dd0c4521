package entries

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// The types of condition that this package finds.
const (
	Accepted          = "ZtunnelAccepted"
	VisibilityApplied = "istio.io/VisibilityApplied"
)

// The reasons of [Accepted].
const (
	reasonAccepted    = "Accepted"
	reasonUnsupported = "UnsupportedValue"
	reasonInvalid     = "InvalidValue"
	reasonConflict    = "HostConflict"
	reasonTaken       = "AddressConflict"
	reasonHidden      = "NotVisible"
	reasonNoAddress   = "NoFreeAddress"
	reasonTooLarge    = "LimitExceeded"
)

// verdict gathers the condition [Accepted]. The first reason stands, so the gravest notes come first.
type verdict struct {
	refused bool
	reason  string
	notes   []diag.Diagnostic
}

func (v *verdict) add(reason string, notes ...diag.Diagnostic) {
	for _, d := range notes {
		v.refused = v.refused || reason != reasonUnsupported
		v.reason, v.notes = cmp.Or(v.reason, reason), append(v.notes, d)
	}
}

func (v *verdict) note(reason, field, format string, args ...any) {
	v.add(reason, diag.Differs(field, format, args...))
}

// validity notes the faults that the webhook refuses. They reach us when it is off, or was when they were written.
func (v *verdict) validity(unreadable string, invalid error, served bool) {
	outcome := "The rest of this entry is served."
	if !served {
		outcome = "This entry is not served."
	}
	if unreadable != "" {
		v.note(reasonInvalid, "spec", "spec: %s. %s", unreadable, outcome)
	} else if invalid != nil {
		v.note(reasonInvalid, "spec", "%v. %s", invalid, outcome)
	}
}

func (v *verdict) diagnostics() []diag.Diagnostic {
	if len(v.notes) == 0 {
		return []diag.Diagnostic{diag.Holds(Accepted, reasonAccepted, "ztunnel is sent this entry as it is written.")}
	}
	notes := diag.In(Accepted, diag.Abridge(v.notes)...)
	notes[0] = notes[0].Sets(Accepted, !v.refused, v.reason)
	return notes
}

// DiagnoseWorkload says how far a WorkloadEntry does what it says.
func DiagnoseWorkload(object *model.WorkloadEntry) []diag.Diagnostic {
	var v verdict
	v.validity(object.Unreadable, config.ValidateWorkloadEntry(object.Spec), true)
	return v.diagnostics()
}

// Diagnose says how far a ServiceEntry does what it says.
func (e *Entries) Diagnose(ctx *krt.Context, key model.Key, object *model.ServiceEntry) []diag.Diagnostic {
	var v verdict
	addresses, sound := parseAddresses(object.Spec)
	if err := limit.ServiceEntry(object.Spec); err != nil && sound {
		v.note(reasonTooLarge, "spec", "spec: %v. Until then its hosts have no endpoints, and calls to them fail.", err)
	} else {
		v.validity(object.Unreadable, config.ValidateServiceEntry(object.Spec), sound)
	}
	visibility := e.visibility(ctx, key.Namespace)
	if visibility == config.VisibleToNone {
		v.note(reasonHidden, "",
			"This entry is not served: the mesh setting serviceEntryVisibility is NONE for its namespace.")
	}
	if s, served := e.Services.Fetch(ctx, key); served {
		e.noteLosses(ctx, &v, s)
		for _, block := range addresses {
			if holder, held := e.holder(ctx, block); held {
				v.note(reasonTaken, "spec.addresses",
					"This entry is not served at %s, which is an automatic address of ServiceEntry %s.", block.Addr(),
					holder)
			}
		}
		if missing := len(needs(object)) - len(e.VIPs(ctx, key, object)); missing > 0 && object.Unreadable == "" {
			v.note(reasonNoAddress, "spec.hosts",
				"%d of this entry's automatic addresses could not be allocated; set spec.addresses.", missing)
		}
		exports := ineffectiveExports(key, object, visibility)
		if e.mesh.Fetch(ctx).EntryVisibility == nil { // Otherwise they depend on the namespace's labels.
			exports = diag.Standalone(exports...)
		}
		v.add(reasonUnsupported, exports...)
		v.add(reasonUnsupported, diag.Standalone(append(ineffective(object), s.unusedFields()...)...)...)
	}
	list := v.diagnostics()
	if e.mesh.Fetch(ctx).EntryVisibility != nil {
		list = append(list, visibilityConditions[visibility])
	}
	return list
}

var visibilityConditions = map[config.Visibility]diag.Diagnostic{
	config.VisibleToAll:       diag.Holds(VisibilityApplied, "Public", "Every namespace can use this entry."),
	config.VisibleInNamespace: diag.Holds(VisibilityApplied, "Namespace", "Only its own namespace can use this entry."),
	config.VisibleToNone:      diag.Holds(VisibilityApplied, "None", "No namespace can use this entry."),
}

func (e *Entries) noteLosses(ctx *krt.Context, v *verdict, s *Service) {
	conflict := func(format string, args ...any) {
		v.add(reasonConflict, diag.New(diag.HostConflict, diag.Error, format, args...).At("spec.hosts"))
	}
	for _, host := range s.Spec.GetHosts() {
		switch winner, isEntry := e.Hosts.Fetch(ctx, model.Key{Namespace: s.Key.Namespace, Name: host}); {
		case !isEntry:
			conflict("This entry does not serve host %s, since a Kubernetes Service has that name.", host)
		case winner != s:
			conflict("This entry does not serve host %s: ServiceEntry %s has it too, and wins by age, then name.",
				host, winner.Key)
		}
	}
}

// ineffectiveExports reports an exportTo that does nothing at a given visibility.
func ineffectiveExports(
	key model.Key, object *model.ServiceEntry, visibility config.Visibility,
) (notes []diag.Diagnostic) {
	exports := object.Spec.GetExportTo()
	toAll := slices.Contains(exports, "*")
	toOthers := slices.ContainsFunc(exports, func(to string) bool { return to != "." && to != key.Namespace })
	switch {
	case len(exports) == 0:
	case visibility == config.VisibleToAll && !toAll:
		notes = append(notes, diag.Differs("spec.exportTo",
			"exportTo has no effect on pods, and limits only VirtualServices: every namespace can use this entry. The "+
				"mesh setting serviceEntryVisibility can limit that."))
	case visibility == config.VisibleInNamespace && toOthers:
		notes = append(notes, diag.Differs("spec.exportTo",
			"exportTo has no effect: the mesh setting serviceEntryVisibility keeps this entry to its own namespace."))
	}
	return notes
}

// ineffective reports the other valid parts of a ServiceEntry that do nothing.
func ineffective(object *model.ServiceEntry) (notes []diag.Diagnostic) {
	if selector := object.Spec.GetWorkloadSelector(); selector != nil && len(selector.GetLabels()) == 0 {
		notes = append(notes,
			diag.Differs("spec.workloadSelector", "workloadSelector has no labels, so it selects nothing."))
	}
	last := map[string]int{}
	for i, endpoint := range object.Spec.GetEndpoints() {
		if earlier, repeated := last[endpoint.GetAddress()]; repeated {
			notes = append(notes, diag.Differs(fmt.Sprintf("spec.endpoints[%d]", earlier),
				"endpoints[%d] has no effect at ztunnel, since endpoints[%d] has the same address.", earlier, i))
		}
		last[endpoint.GetAddress()] = i
	}
	if err := model.ParseDistribution(object.Annotations.Get(config.AnnotationTrafficDistribution)).
		Check(); err != nil {
		notes = append(notes, diag.Differs("metadata.annotations", "The %v.", err))
	}
	return notes
}

// unusedFields reports the fields that make no difference, given the entry's other fields.
func (s *Service) unusedFields() (notes []diag.Diagnostic) {
	if len(s.Ports) == 0 && !s.Passthrough() {
		notes = append(notes, diag.Differs("spec.ports", "Calls to this entry fail, because it has no ports.").
			WithRemedy("List each port that callers use in spec.ports."))
	}
	hosts := s.Spec.GetHosts()
	if at := slices.IndexFunc(hosts, func(host string) bool { return host != strings.ToLower(host) }); at >= 0 {
		notes = append(notes, diag.New(diag.NeverMatches, diag.Warning,
			"spec.hosts[%d] never matches a DNS query, because ztunnel looks names up in lower case.", at).
			At("spec.hosts").WithRemedy("Write it in lower case."))
	}
	for i, port := range s.Ports {
		if field := fmt.Sprintf("spec.ports[%d]", i); port.Protocol == corev1.ProtocolUDP {
			notes = append(notes, diag.NoEffect(field, "%s has no effect on UDP: the mesh carries only TCP.", field).
				WithRemedy(
					"Remove the port. UDP to an automatic address is lost, so call that host by its real address."))
		}
	}
	if len(s.Addresses) > 0 && len(s.Spec.GetHosts()) > 1 && s.ResolvesHosts() {
		notes = append(notes, diag.New(diag.AddressConflict, diag.Warning, "All the hosts of this entry share "+
			"spec.addresses, so the calls to all of them go to whichever one ztunnel picks.").At("spec.addresses").
			WithRemedy("Remove spec.addresses, so that each host gets an automatic address."))
	}
	if strategy := s.Annotations.Get(config.AnnotationConnectStrategy); strategy != "" && !s.Races() {
		notes = append(notes,
			diag.NoEffect("metadata.annotations", "The annotation %s has no effect: %.100q is not %s.",
				config.AnnotationConnectStrategy, strategy, raceStrategy))
	}
	if s.Spec.GetLocation() == networkingapi.ServiceEntry_MESH_INTERNAL && !s.MayTunnel() {
		notes = append(notes,
			diag.NoEffect("spec.location", "spec.location has no effect: MESH_INTERNAL does not turn "+
				"on mTLS, and this entry's endpoints are called in plaintext.").
				WithRemedy("For mTLS, select workloads that are in the mesh with spec.workloadSelector.").Quietly())
	}
	return notes
}
