package deployer

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// ingressFeatures are the features of the Gateway API that ingress gateways have, in the order that the API demands.
// The conformance suite reads them from the class's status, and runs their tests.
var ingressFeatures = []gatewayv1.FeatureName{
	"BackendTLSPolicy", "BackendTLSPolicySANValidation", "GRPCRoute", "GRPCRouteNamedRouteRule", "Gateway",
	"GatewayAddressEmpty", "GatewayBackendClientCertificate", "GatewayFrontendClientCertificateValidation",
	"GatewayFrontendClientCertificateValidationInsecureFallback", "GatewayHTTPListenerIsolation",
	"GatewayHTTPSListenerDetectMisdirectedRequests", "GatewayInfrastructure", "GatewayPort8080",
	"GatewayStaticAddresses", "HTTPRoute", "HTTPRoute303RedirectStatusCode", "HTTPRoute307RedirectStatusCode",
	"HTTPRoute308RedirectStatusCode", "HTTPRouteBackendProtocolH2C", "HTTPRouteBackendProtocolWebSocket",
	"HTTPRouteBackendRequestHeaderModification", "HTTPRouteBackendTimeout", "HTTPRouteCORS",
	"HTTPRouteDestinationPortMatching", "HTTPRouteHostRewrite", "HTTPRouteMethodMatching", "HTTPRouteNamedRouteRule",
	"HTTPRouteParentRefPort", "HTTPRoutePathRedirect", "HTTPRoutePathRewrite", "HTTPRoutePortRedirect",
	"HTTPRouteQueryParamMatching", "HTTPRouteRequestMirror", "HTTPRouteRequestMultipleMirrors",
	"HTTPRouteRequestPercentageMirror", "HTTPRouteRequestTimeout", "HTTPRouteResponseHeaderModification",
	"HTTPRouteSchemeRedirect", "ListenerSet", "ReferenceGrant", "TCPRoute", "TLSRoute", "TLSRouteModeMixed",
	"TLSRouteModeTerminate",
}

func builtInClasses() map[model.Key]*gatewayv1.GatewayClass {
	class := func(name, description string) *gatewayv1.GatewayClass {
		return &gatewayv1.GatewayClass{
			TypeMeta:   metav1.TypeMeta{APIVersion: gatewayv1.GroupVersion.String(), Kind: "GatewayClass"},
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: gatewayv1.GatewayClassSpec{
				ControllerName: gatewayv1.GatewayController(attach.BuiltInController(name)), Description: &description,
			},
		}
	}
	return map[model.Key]*gatewayv1.GatewayClass{
		{Name: config.WaypointClass}: class(config.WaypointClass, "Waypoints of the ambient mesh"),
		{Name: attach.IngressClass}:  class(attach.IngressClass, "Ingress gateways of the ambient mesh"),
	}
}

// classStatus lets any revision, or istiod, accept a class. Since their features differ, only the class's own revision
// then corrects those.
func (g *Gateways) classStatus(
	ctx *krt.Context, _ model.Key, class *gatewayv1.GatewayClass,
) (*gatewayv1.GatewayClass, bool) {
	ingress := class.Spec.ControllerName == attach.IngressController
	if !ingress && class.Spec.ControllerName != attach.Controller {
		return nil, false
	}
	message, features := "Gateways of this class are deployed as waypoints.", class.Status.SupportedFeatures
	if ingress {
		message, features = "Gateways of this class are deployed as ingress gateways.", nil
		for _, name := range ingressFeatures {
			features = append(features, gatewayv1.SupportedFeature{Name: name})
		}
	}
	if class.Spec.ParametersRef != nil {
		message += " spec.parametersRef is ignored: a class's defaults are in a ConfigMap labelled " +
			labelClassDefaults + "."
	}
	if current := meta.FindStatusCondition(class.Status.Conditions, accepted); current != nil &&
		current.Status == metav1.ConditionTrue && current.ObservedGeneration == class.Generation {
		// An old CRD has no place for features, so their absence alone is no reason to write again.
		written := current.Message == message &&
			(class.Status.SupportedFeatures == nil || slices.Equal(features, class.Status.SupportedFeatures))
		if written || !ingress || !g.isThisRevision(ctx, class.Labels[config.LabelRevision]) {
			return nil, false
		}
	}
	class = class.DeepCopy()
	class.Status.SupportedFeatures = features
	class.Status.Conditions = merged(class.Status.Conditions, class.Generation,
		condition(accepted, true, gatewayv1.GatewayClassReasonAccepted, message))
	return class, true
}
