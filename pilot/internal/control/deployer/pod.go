package deployer

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// pod describes Istio's proxy image, run for a Gateway. Any change to what it returns rolls every gateway.
func (b *blueprint) pod() (corev1.PodTemplateSpec, error) {
	name, account := b.gateway.names()
	mesh := proxypod.Mesh{
		Install: b.install, Settings: b.mesh.Mesh, Network: b.mesh.Network, Values: b.values,
		RootConfigMap: b.options.RootConfigMap,
	}
	spec, err := mesh.Pod(proxypod.Proxy{
		Router: b.gateway.ingress, Account: account, Workload: b.gateway.objectName(),
		Owner:   proxypod.DeploymentPath(b.gateway.Namespace, b.gateway.objectName()),
		Network: b.labels()[config.LabelNetwork], Overrides: b.gateway.Annotations,
		Config: b.annotations()[proxypod.AnnotationProxyConfig],
	})
	return corev1.PodTemplateSpec{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Labels: mergeMaps(map[string]string{
			proxypod.LabelInject: "false", config.LabelDataplaneMode: "none",
			config.LabelCanonicalName: name, config.LabelCanonicalRevision: "latest",
		}, b.labels(), b.selector),
		Annotations: mergeMaps(proxypod.ScrapeAnnotations(), b.annotations(),
			map[string]string{config.LabelRevision: b.install.Revision}),
	}}, err
}
