package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// planNamespaces creates the namespaces that are missing. Other objects are put there too, so an installation never
// owns one.
func (i *Installer) planNamespaces(ctx context.Context, p *Plan) error {
	var names []string
	for _, write := range p.writes {
		if !write.ref.IsCRD() {
			names = append(names, p.intent.namespace, cmp.Or(write.ref.Namespace, p.intent.namespace))
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		write := newStep("", &unstructured.Unstructured{
			Object: tree.Map{"apiVersion": "v1", "kind": "Namespace", "metadata": tree.Map{"name": name}},
		})
		live, err := i.client.Get(ctx, write.ref)
		if err != nil {
			return err
		}
		if live != nil && live.GetDeletionTimestamp() != nil {
			return fmt.Errorf("namespace %s is being deleted: wait until it is gone, and run this command again", name)
		}
		if name == p.intent.namespace {
			if err := p.labelNetwork(write.desired, live); err != nil {
				return err
			}
		}
		write.createOnly = live == nil
		if write.createOnly || len(write.desired.GetLabels()) > 0 {
			p.namespaces = append(p.namespaces, write)
		}
	}
	return nil
}

// labelNetwork gives the Istio namespace the label from which the control plane learns the cluster's network, if that
// is not ztunnel's already. A ztunnel finds none of its pods in a network other than its own.
func (p *Plan) labelNetwork(desired, live *unstructured.Unstructured) error {
	label := ""
	if live != nil {
		label = live.GetLabels()[config.LabelNetwork]
	}
	n := slices.IndexFunc(p.writes, func(s *step) bool {
		return s.component == spec.Ztunnel && s.ref.Kind == "DaemonSet"
	})
	if n < 0 { // The label is left alone, since some other installation's ztunnel may depend on it.
		if network := p.intent.network; network != "" && network != label {
			p.Warnings = append(p.Warnings,
				"this installation has no ztunnel, so "+networkAdvice(desired.GetName(), network))
		}
		return nil
	}
	ztunnel, err := cluster.As[appsv1.DaemonSet](p.writes[n].desired)
	if err != nil {
		return err
	}
	network := env(&ztunnel.Spec.Template.Spec, "NETWORK")
	if network == "" && label != "" {
		p.refuse("ztunnel would have no network name, but namespace %s is labelled %s=%s: set values.global.network, "+
			"or remove the label",
			desired.GetName(), config.LabelNetwork, label)
	} else if network != label {
		desired.SetLabels(map[string]string{config.LabelNetwork: network})
	}
	return nil
}

func networkAdvice(namespace, network string) string {
	return fmt.Sprintf("values.global.network does not reach the control plane: label namespace %s %s=%s, "+
		"and give ztunnel the same network",
		namespace, config.LabelNetwork, network)
}
