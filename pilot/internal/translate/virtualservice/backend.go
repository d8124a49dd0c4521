package virtualservice

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// annotationExportTo lists the namespaces that can see a Service.
const annotationExportTo = "networking.istio.io/exportTo"

// Resolved is the port that a destination leads to, unless it has a Cause not to.
type Resolved struct {
	ir.Upstream
	// Cause is a clause, and Remedy a sentence.
	Cause, Remedy string
	// Feature is as in [diag.Diagnostic].
	Feature string
}

// Diagnose says what becomes of the traffic for a destination that has a Cause.
func (r Resolved) Diagnose(d Destination) diag.Diagnostic {
	outcome := "its traffic fails"
	if strings.Contains(d.Field, ".mirror") {
		outcome = "it gets no copies"
	}
	return diag.New(diag.NotFound, diag.Error, "%s: %s, so %s.", d.Field, r.Cause, outcome).At(d.Field).
		WithRemedy(r.Remedy).Lacking(r.Feature)
}

// UnknownSubset is for an upstream whose subset no DestinationRule gives the proxy.
func UnknownSubset(u ir.Upstream) Resolved {
	return Resolved{
		Cause: fmt.Sprintf("the DestinationRule that applies to %s has no subset %.100q, or there is none", u.Hostname,
			u.Subset),
		Remedy: "Define the subset in a DestinationRule for that host, in the service's namespace or the proxy's.",
	}
}

// Resolve finds a destination of an object, for the proxies of a namespace and the port that was called. It does not
// check the subset.
func (s *Services) Resolve(ctx *krt.Context, source model.ID, d Destination, proxies string, called uint16) Resolved {
	u, namespace := ir.Upstream{Hostname: d.Host, Subset: d.Subset, Port: d.Port}, source.Key.Namespace
	if key, inCluster := s.mesh.ServiceAt(d.Host); inCluster && s.mesh.Discovers(ctx, key.Namespace) {
		if target, isAlias := s.in.Aliases.Fetch(ctx, key); isAlias {
			u.Hostname, namespace = target, key.Namespace
		}
	}
	var found bool
	if u.Service, found = s.entries.Resolve(ctx, u.Hostname, namespace); found && !s.exported(ctx, u.Service, proxies) {
		hidden := u.Service
		if u.Service, found = s.entries.Resolve(ctx, u.Hostname, proxies); !found ||
			!s.exported(ctx, u.Service, proxies) {
			return Resolved{
				Cause:  fmt.Sprintf("%s is not exported to the proxy's namespace", hidden),
				Remedy: "Add " + proxies + " to its exportTo.",
			}
		}
	}
	if !found || !s.mesh.Discovers(ctx, u.Service.Key.Namespace) {
		return Resolved{
			Cause: fmt.Sprintf("the mesh has no Service or ServiceEntry for %.300q", u.Hostname),
			Remedy: "Correct the host, or create the service. Write another namespace's Service in full, as " +
				s.mesh.Hostname(model.Key{Namespace: "NAMESPACE", Name: "NAME"}) + ".",
		}
	}
	service := s.endpoints.Service(ctx, u.Service)
	if u.Port == 0 {
		if u.Port = called; len(service.Ports) == 1 {
			u.Port = service.Ports[0].Number
		}
	}
	if _, exists := service.Port(u.Port); exists {
		return Resolved{Upstream: u}
	}
	numbers := make([]string, len(service.Ports))
	for i, port := range service.Ports {
		numbers[i] = strconv.Itoa(int(port.Number))
	}
	return Resolved{
		Cause:  fmt.Sprintf("%s has no TCP port %d", u.Service, u.Port),
		Remedy: fmt.Sprintf("Set port.number to one of the service's own ports (%s).", diag.Some(numbers)),
	}
}

func (s *Services) exported(ctx *krt.Context, ref model.ServiceRef, to string) bool {
	var written []string
	if entry := s.endpoints.Service(ctx, ref).Entry; entry != nil {
		written = entry.Spec.GetExportTo()
	} else if service, exists := s.in.Services.Fetch(ctx, ref.Key); exists {
		written = strings.FieldsFunc(service.Annotations.Get(annotationExportTo),
			func(r rune) bool { return r == ',' || r == ' ' })
	}
	return NewExports(ref.Key.Namespace, written, s.mesh.Fetch(ctx).ServiceExportTo).Cover(to)
}

// Destinations yields all that a rule sends requests to, mirrors included.
func (r *Rule) Destinations(yield func(Destination) bool) {
	for _, backend := range r.Backends {
		if !yield(backend.Destination) {
			return
		}
	}
	for _, mirror := range r.Mirrors {
		if !yield(mirror.Destination) {
			return
		}
	}
}
