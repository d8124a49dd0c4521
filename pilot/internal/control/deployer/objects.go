package deployer

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const (
	labelClassName = "gateway.networking.k8s.io/gateway-class-name"

	annotationName              = attach.AnnotationNameOverride
	annotationServiceType       = "networking.istio.io/service-type"
	annotationControllerVersion = "gateway.istio.io/controller-version"

	protocolHBONE = "HBONE"
	portHBONE     = 15008
)

// blueprint is all that a Gateway's objects are made from, but for patches.
type blueprint struct {
	gateway claimed
	install model.Install
	mesh    settings.Values
	values  *proxypod.Values
	options Options
	// selector finds its pods.
	selector map[string]string
	// ports are those of an ingress gateway's listeners, in order of precedence.
	ports []port
}

// inherited returns the infrastructure labels or annotations, or if there are none the Gateway's own.
func inherited[K, V ~string](b *blueprint, infrastructure map[K]V, own map[string]string) map[string]string {
	pairs := map[string]string{}
	if infrastructure == nil && b.options.CopyMetadata {
		maps.Copy(pairs, own)
	}
	for key, value := range infrastructure {
		if !strings.HasPrefix(string(key), gatewayv1.GroupName+"/") {
			pairs[string(key)] = string(value)
		}
	}
	return pairs
}

func infrastructureOf(gateway *gatewayv1.Gateway) *gatewayv1.GatewayInfrastructure {
	return cmp.Or(gateway.Spec.Infrastructure, &gatewayv1.GatewayInfrastructure{})
}

func (b *blueprint) labels() map[string]string {
	labels := inherited(b, infrastructureOf(b.gateway.Gateway).Labels, b.gateway.Labels)
	if b.gateway.ingress {
		const mode = config.LabelDataplaneMode
		labels[mode] = cmp.Or(labels[mode], b.gateway.Labels[mode], "none")
	} else if network := cmp.Or(labels[config.LabelNetwork], b.values.Network); network != "" {
		labels[config.LabelNetwork] = network
	}
	labels[config.LabelGatewayName], labels[config.LabelGatewayManaged] = b.gateway.Name, b.gateway.managedBy()
	labels[labelClassName] = string(b.gateway.Spec.GatewayClassName)
	return labels
}

func (b *blueprint) annotations() map[string]string {
	annotations := inherited(b, infrastructureOf(b.gateway.Gateway).Annotations, b.gateway.Annotations)
	for _, key := range []string{
		corev1.LastAppliedConfigAnnotation, annotationName, config.AnnotationGatewayAccount,
		annotationControllerVersion,
	} {
		delete(annotations, key)
	}
	return annotations
}

// mergeMaps merges maps into one. Later ones win.
func mergeMaps(layers ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

// statusless is an object with no status, which the API's own types would always write.
type statusless[S any] struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     *S                `json:"spec,omitempty"`
}

func encode[S any](kind *Kind, meta metav1.ObjectMeta, spec *S) ([]byte, error) {
	return json.Marshal(statusless[S]{
		metav1.TypeMeta{APIVersion: kind.Resource.GroupVersion().String(), Kind: kind.Name}, meta, spec,
	})
}

// base returns the JSON of one object before any patch, and its metadata.
func (b *blueprint) base(kind *Kind) (text []byte, meta metav1.ObjectMeta, err error) {
	meta = metav1.ObjectMeta{
		Namespace: b.gateway.Namespace, Name: b.gateway.objectName(), Labels: b.labels(), Annotations: b.annotations(),
		OwnerReferences: []metav1.OwnerReference{
			{APIVersion: gatewayv1.GroupVersion.String(), Kind: "Gateway", Name: b.gateway.Name, UID: b.gateway.UID},
		},
	}
	byName := map[string]string{config.LabelGatewayName: b.gateway.Name}
	switch kind {
	case serviceAccounts:
		_, meta.Name = b.gateway.names()
		text, err = encode[struct{}](kind, meta, nil)
	case deployments:
		var pod corev1.PodTemplateSpec
		pod, err = b.pod()
		if err == nil {
			text, err = encode(kind, meta,
				&appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: b.selector}, Template: pod})
		}
	case services:
		if !b.gateway.ingress {
			meta.Annotations = mergeMaps(map[string]string{
				config.AnnotationTrafficDistribution: corev1.ServiceTrafficDistributionPreferClose,
			}, meta.Annotations)
		}
		text, err = encode(kind, meta, b.service())
	case autoscalers:
		target := autoscalingv2.CrossVersionObjectReference{
			APIVersion: appsv1.SchemeGroupVersion.String(), Kind: deployments.Name, Name: meta.Name,
		}
		text, err = encode(kind, meta,
			&autoscalingv2.HorizontalPodAutoscalerSpec{ScaleTargetRef: target, MaxReplicas: 1})
	case budgets:
		text, err = encode(kind, meta,
			&policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: byName}})
	}
	return text, meta, err
}
