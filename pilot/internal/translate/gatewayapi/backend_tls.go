package gatewayapi

import (
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// KindBackendTLS is the kind that this file translates.
const KindBackendTLS = "BackendTLSPolicy"

// BackendTLS has the BackendTLSPolicies of the namespaces that count.
type BackendTLS struct {
	// Wanted has the objects that hold each policy's CAs.
	Wanted *krt.Collection[krt.Part[model.Key, model.ID], struct{}]

	routes   *Routes
	policies *krt.Collection[model.Key, *TLSPolicy]
	byTarget *krt.Index[model.BackendTarget, model.Key, *TLSPolicy]
}

// TLSPolicy is a BackendTLSPolicy with its references resolved.
type TLSPolicy struct {
	model.Age
	// TLS is nil if the policy cannot be applied. Nothing is then sent to its targets.
	TLS *ir.ClientTLS
	// Accepted leaves out what depends on the targets.
	Accepted diag.Diagnostic

	resolved []diag.Diagnostic
	targets  []model.BackendTarget
}

// NewBackendTLS adds the policies to the graph of some routes.
func NewBackendTLS(routes *Routes) *BackendTLS {
	b, objects := &BackendTLS{routes: routes}, routes.in.BackendTLSPolicies.Collection
	b.policies = krt.Map("parsed BackendTLSPolicies", objects, deepEqual, b.parse)
	b.byTarget = krt.NewIndex(b.policies, func(_ model.Key, p *TLSPolicy) []model.BackendTarget { return p.targets })
	b.Wanted = krt.Expand("credentials of BackendTLSPolicies", objects, krt.Same,
		func(ctx *krt.Context, key model.Key, policy *model.BackendTLSPolicy) map[model.ID]struct{} {
			wanted := map[model.ID]struct{}{}
			for _, id := range policy.Roots {
				if holdsRoots(id) && routes.mesh.Discovers(ctx, key.Namespace) {
					wanted[id] = struct{}{}
				}
			}
			return wanted
		})
	return b
}

func targetedServices(_ model.Key, policy *model.BackendTLSPolicy) (services []model.ServiceRef) {
	for _, target := range policy.Targets {
		if !slices.Contains(services, target.Service) {
			services = append(services, target.Service)
		}
	}
	return services
}

func holdsRoots(id model.ID) bool {
	return id.Kind == model.KindConfigMap || id.Kind == model.KindSecret
}

func (b *BackendTLS) parse(ctx *krt.Context, key model.Key, policy *model.BackendTLSPolicy) (*TLSPolicy, bool) {
	p := &TLSPolicy{
		Age: model.Age{Created: policy.Created, Key: key}, Accepted: holds(accepted, "The policy is valid."),
	}
	for _, target := range policy.Targets {
		if !slices.Contains(p.targets, target) {
			p.targets = append(p.targets, target)
		}
	}
	var roots []model.ID
	for _, id := range policy.Roots {
		bad, reason := badReference{cause: id.String() + " is not a ConfigMap or a Secret"},
			gatewayv1.BackendTLSPolicyReasonInvalidKind
		if holdsRoots(id) {
			bad.cause = credentials.RootsFault(ctx, b.routes.in, id)
			reason = gatewayv1.BackendTLSPolicyReasonInvalidCACertificateRef
		}
		if bad.cause == "" {
			roots = append(roots, id)
			continue
		}
		p.resolved = append(p.resolved, bad.diagnose("One of the CAs cannot be used").
			At("spec.validation.caCertificateRefs").WithRemedy("Create or correct that object.").
			Sets(ResolvedRefs, false, string(reason)))
	}
	if p.resolved == nil {
		p.resolved = []diag.Diagnostic{holds(ResolvedRefs, "Every reference is valid.")}
	}
	const closed = "Proxies send nothing to this policy's targets, because "
	switch {
	case policy.Invalid != "":
		p.Accepted = diag.Differs("spec", closed+"of %s.", policy.Invalid).
			Sets(accepted, false, string(gatewayv1.PolicyReasonInvalid))
	case len(policy.Roots) > 0 && roots == nil:
		p.Accepted = diag.Differs("spec.validation", closed+"it has no valid CA.").
			WithRemedy("Correct spec.validation.caCertificateRefs.").
			Sets(accepted, false, string(gatewayv1.BackendTLSPolicyReasonNoValidCACertificate))
	default:
		p.TLS = clientTLS(policy, roots)
	}
	return p, b.routes.mesh.Discovers(ctx, key.Namespace)
}

func clientTLS(policy *model.BackendTLSPolicy, roots []model.ID) *ir.ClientTLS {
	tls := &ir.ClientTLS{SNI: policy.Hostname}
	if roots != nil {
		tls.RootsSecret = new(ir.RootsIn(roots...))
	}
	for _, name := range policy.Hostnames {
		tls.Names = append(tls.Names, ir.SubjectAltName{Type: ir.NameDNS, Match: ir.Exact(name)})
	}
	for _, uri := range policy.URIs {
		tls.Names = append(tls.Names, ir.SubjectAltName{Type: ir.NameURI, Match: ir.Exact(uri)})
	}
	if tls.Names == nil {
		tls.Names = []ir.SubjectAltName{{Type: ir.NameDNS, Match: ir.Exact(policy.Hostname)}}
	}
	return tls
}

// For returns the policy of a service's port, or nil. One that names the port goes before one for the whole service.
func (b *BackendTLS) For(ctx *krt.Context, service model.ServiceRef, portName string) *TLSPolicy {
	if own := b.oldest(ctx, model.BackendTarget{Service: service, PortName: portName}); own != nil || portName == "" {
		return own
	}
	return b.oldest(ctx, model.BackendTarget{Service: service})
}

func (b *BackendTLS) oldest(ctx *krt.Context, target model.BackendTarget) (oldest *TLSPolicy) {
	for _, p := range b.byTarget.Fetch(ctx, target) {
		if oldest == nil || p.Compare(oldest.Age) < 0 {
			oldest = p
		}
	}
	return oldest
}

// Diagnose gives a policy's conditions for each of its targets in turn, with the target's index as the parent. Called
// tells the services that some proxy of ours sends to. For the others, the policy may be another controller's.
func (b *BackendTLS) Diagnose(
	ctx *krt.Context, key model.Key, policy *model.BackendTLSPolicy, called func(model.ServiceRef) bool,
) (list []diag.Diagnostic) {
	p, counts := b.policies.Fetch(ctx, key)
	if !counts {
		return nil
	}
	for i, target := range policy.Targets[:min(len(policy.Targets), diag.MaxAlike*2)] {
		own := append([]diag.Diagnostic{b.acceptance(ctx, p, target)}, p.resolved...)
		if !policy.Options.Empty() {
			own = append(own, diag.NoEffect("spec.options", "spec.options has no effect."))
		}
		if own[0].Code != diag.NotFound && !called(target.Service) {
			own = []diag.Diagnostic{diag.New(diag.Ignored, diag.Info,
				"This policy has no effect in the mesh on %s: no "+
					"gateway or waypoint sends to it, and ztunnel does not read BackendTLSPolicies.", target.Service).
				At("spec.targetRefs").WithRemedy("Route to it from a Gateway, or bind it to a waypoint.").Quietly()}
		}
		for _, d := range own {
			d.Status.Parent = i
			list = append(list, d)
		}
	}
	return list
}

func (b *BackendTLS) acceptance(ctx *krt.Context, p *TLSPolicy, target model.BackendTarget) diag.Diagnostic {
	notFound := func(format string, args ...any) diag.Diagnostic {
		return diag.New(diag.NotFound, diag.Warning, format, args...).At("spec.targetRefs").Quietly().
			Sets(accepted, false, string(gatewayv1.PolicyReasonTargetNotFound))
	}
	ports := b.routes.endpoints.Service(ctx, target.Service).Ports
	_, isAlias := b.routes.in.Aliases.Fetch(ctx, target.Service.Key)
	switch named := func(port model.ServicePort) bool { return port.Name == target.PortName }; {
	case target.Service == model.ServiceRef{}:
		return notFound("This policy has no effect on one of its targets, which is not a Service or a ServiceEntry.")
	case len(ports) == 0 && isAlias && !target.Service.Entry:
		return notFound("Routes send nothing to %s, because this policy cannot be applied to an ExternalName.",
			target.Service).WithRemedy("Target the Service or the ServiceEntry that the name leads to.")
	case len(ports) == 0:
		return notFound("This policy has no effect on %s, which does not exist or has no TCP port.", target.Service)
	case target.PortName != "" && !slices.ContainsFunc(ports, named):
		return notFound("This policy has no effect on %s, which has no port called %.100q.", target.Service,
			target.PortName)
	}
	if older := b.oldest(ctx, target); older != p {
		return diag.New(diag.Overridden, diag.Warning, "This policy has no effect on %s, because the older %s %s has "+
			"the same target.", target.Service, KindBackendTLS, older.Key).At("spec.targetRefs").
			Sets(accepted, false, string(gatewayv1.PolicyReasonConflicted))
	}
	return p.Accepted
}
