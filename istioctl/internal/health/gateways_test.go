package health

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/istioctl/internal/syncz"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// meshWithGateway is [healthyMesh] with a sound ingress gateway of two pods.
func meshWithGateway(t *testing.T) *Observation {
	o := healthyMesh(t)
	g := Gateway{Gateway: &gatewayv1.Gateway{ObjectMeta: metav1.ObjectMeta{Namespace: "front", Name: "edge"}}}
	g.Status.Conditions = []metav1.Condition{{Type: "Programmed", Status: metav1.ConditionTrue}}
	o.Pods = append(o.Pods, *o.Pods[3].DeepCopy(), *o.Pods[3].DeepCopy())
	o.Nodes[0].Ztunnel = &o.Pods[2]
	for i := range 2 {
		pod := &o.Pods[4+i]
		pod.Namespace, pod.Name = "front", fmt.Sprint("edge-", i)
		g.Pods, o.Envoys = append(g.Pods, pod), append(o.Envoys, Envoy{Pod: pod, Gateway: true})
		o.Proxies = append(o.Proxies, syncz.Proxy{Name: pod.Name + ".front", Version: "1.32.0"})
	}
	labels := map[string]string{config.LabelGatewayManaged: ingressManager, config.LabelGatewayName: "edge"}
	o.Gateways, o.Deployed = []Gateway{g}, []Deployed{{Budgets: []string{"edge"}, Deployment: &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "front", Name: "edge-istio", Labels: labels},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2))},
	}}}
	return o
}

func TestTheFaultsOfAGateway(t *testing.T) {
	certificate := func(lifetime, left time.Duration) func(*Observation) {
		return func(o *Observation) {
			end := o.Time.Add(left)
			c := Certificate{Names: []AltName{{DNS: "a.example"}}, NotBefore: end.Add(-lifetime), NotAfter: end}
			o.Envoys[0].Certificates = []Certificate{c, c}
		}
	}
	byHand := func(owners ...string) func(*Observation) {
		return func(o *Observation) {
			o.Gateways, o.Deployed = nil, nil
			for i, owner := range owners {
				pod := &o.Pods[4+i]
				pod.GenerateName = owner + "-"
				pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: owner, Controller: new(true)}}
				pod.Spec.Containers = []corev1.Container{{Name: "istio-proxy", Args: []string{"proxy", "router"}}}
			}
		}
	}
	const expires = " gateways [edge-0.front] a gateway's certificate for a.example expires at"
	for name, c := range map[string]struct {
		damage func(*Observation)
		want   []string
	}{
		"none":                   {func(*Observation) {}, nil},
		"due for renewal":        {certificate(90*day, 29*day), nil},
		"fresh, for a day":       {certificate(day, 13*time.Hour), nil},
		"overdue for renewal":    {certificate(90*day, 20*day), []string{"warning" + expires}},
		"overdue, for six days":  {certificate(6*day, day), []string{"warning" + expires}},
		"a month of a year left": {certificate(365*day, 29*day), []string{"warning" + expires}},
		"days left":              {certificate(90*day, 6*day), []string{"error" + expires}},
		"expired": {certificate(90*day, -day),
			[]string{"error gateways [edge-0.front] a gateway's certificate for a.example expired at 2029-12-31"}},
		"no load balancer": {func(o *Observation) {
			o.Gateways[0].Status.Conditions[0] = metav1.Condition{
				Type: "Programmed", Status: metav1.ConditionFalse, Reason: "AddressNotAssigned", Message: "It waits.",
			}
		}, []string{"error gateways [edge.front] a gateway is not programmed (AddressNotAssigned): It waits."}},
		"an old status": {func(o *Observation) { o.Gateways[0].Generation++ },
			[]string{"error gateways [edge.front] a gateway is not programmed (Pending)"}},
		"a listener": {func(o *Observation) {
			o.Gateways[0].Status.Listeners = []gatewayv1.ListenerStatus{{Name: "https", Conditions: []metav1.Condition{
				{Type: "Programmed", Status: metav1.ConditionFalse},
				{Type: "ResolvedRefs", Status: metav1.ConditionFalse, Reason: "InvalidCertificateRef",
					Message: "Gone."},
			}}}
		}, []string{
			"error gateways [edge.front] a gateway's listener https is not programmed (InvalidCertificateRef)",
		}},
		"no ready pod": {func(o *Observation) {
			o.Pods[4].Status.Conditions, o.Pods[5].Status.Conditions = nil, nil
		}, []string{
			"error gateways [edge.front] a gateway has no ready pod",
			"warning gateways [edge-0.front edge-1.front] a gateway's pod is not ready",
		}},
		"not connected": {func(o *Observation) { o.Proxies = o.Proxies[:2] }, []string{
			"error proxies [edge-1.front] a proxy is not connected", "warning versions [edge-1.front]",
		}},
		"rejected": {func(o *Observation) { o.Proxies[1].Types = []syncz.Type{{Name: "SDS", Status: "ERROR"}} },
			[]string{"error proxies [edge-0.front] a proxy rejects its SDS"}},
		"warming": {func(o *Observation) {
			o.Envoys[0].Unusable = []Unusable{
				{Name: "listener 0.0.0.0_443", Since: o.Time.Add(-time.Minute)}, {Name: "cluster new", Since: o.Time},
			}
		}, []string{"error proxies [edge-0.front] a gateway cannot use its listener 0.0.0.0_443: it is still warming"}},
		"one replica": {func(o *Observation) {
			o.Deployed[0].Deployment.Spec.Replicas, o.Gateways[0].Pods = nil, []*corev1.Pod{&o.Pods[4]}
		}, []string{"warning gateways [edge.front] a gateway has only one replica"}},
		"one pod of its owner's": {func(o *Observation) {
			o.Deployed, o.Gateways[0].Pods = nil, o.Gateways[0].Pods[:1]
		},
			[]string{"warning gateways [edge.front] a gateway has only one pod"}},
		"a pod that has missed the webhook": {func(o *Observation) {
			o.NamespaceLabels = map[string]map[string]string{"off": {"istio-injection": "disabled"}}
			for _, namespace := range []string{"off", "on"} {
				o.Pods = append(o.Pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{
					Namespace: namespace, Name: "a", Labels: map[string]string{"sidecar.istio.io/inject": "true"},
					Annotations: map[string]string{"inject.istio.io/templates": "gateway"},
				}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "auto"}}}})
			}
		}, []string{
			"error gateways [a.off] a pod cannot pull the image auto: it was not injected, because its namespace has",
			"error gateways [a.on] a pod cannot pull the image auto: it was not injected, because no webhook",
		}},
		"a component's pod is not ready": {func(o *Observation) {
			o.Gateways, o.Deployed, o.Pods[4].Status.Conditions = nil, nil, nil
			o.Pods[4].Labels = map[string]string{"operator.istio.io/component": "EgressGateways"}
		}, []string{
			"error gateways [edge-0.front] a gateway has no ready pod",
			"warning gateways [edge-0.front] a gateway's pod is not ready",
		}},
		"two pods written by hand": {byHand("gw", "gw"), nil},
		"one pod each": {byHand("in", "out"),
			[]string{"warning gateways [in.front out.front] a gateway has only one pod"}},
		"no permission": {func(o *Observation) { o.Gateways, o.GatewaysError = nil, errors.New("forbidden") },
			[]string{"warning gateways [] cannot check the ingress gateways: forbidden"}},
	} {
		o := meshWithGateway(t)
		c.damage(o)
		var got []string
		for _, r := range Judge(o) {
			if r.Level != Fine {
				got = append(got, fmt.Sprint(r.Level, " ", r.Check, " ", r.Subjects, " ", r.Text))
			}
		}
		if !slices.EqualFunc(got, c.want, strings.HasPrefix) {
			t.Errorf("%s:\ngot  %q\nwant %q", name, got, c.want)
		}
	}
}
