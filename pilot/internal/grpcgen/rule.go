package grpcgen

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// indexRules files each DestinationRule that has a traffic policy under its namespace and its host. A host with no
// dot is a Service of that namespace.
func indexRules(in *model.Inputs, install model.Install) *krt.Index[model.Key, model.Key, *model.DestinationRule] {
	return krt.NewIndex(in.DestinationRules.Collection, func(key model.Key, rule *model.DestinationRule) []model.Key {
		if rule.Spec.GetTrafficPolicy() == nil && rule.Unreadable == "" {
			return nil
		}
		host := rule.Spec.GetHost()
		if !strings.ContainsAny(host, ".*") {
			host = install.Hostname(model.Key{Namespace: key.Namespace, Name: host})
		}
		return []model.Key{{Namespace: key.Namespace, Name: host}}
	})
}

// ruleFor returns the DestinationRule for a caller's calls to a host, or zero. It looks in the caller's namespace,
// the service's and the root one, in that order; in each, the narrowest host wins.
func (g *Generator) ruleFor(ctx *krt.Context, hostname, serviceNamespace string, caller workload) model.Key {
	patterns := []string{hostname}
	for i, c := range hostname {
		if c == '.' || c == '-' {
			patterns = append(patterns, "*"+hostname[i:])
		}
	}
	patterns = append(patterns, "*")
	root := g.Settings.Fetch(ctx).Root
	for _, namespace := range [...]string{caller.namespace, serviceNamespace, root} {
		if namespace != root && !g.Settings.Discovers(ctx, namespace) {
			continue
		}
		for _, pattern := range patterns {
			if key, found := g.bestRule(ctx, model.Key{Namespace: namespace, Name: pattern}, caller); found {
				return key
			}
		}
	}
	return model.Key{}
}

// bestRule prefers a rule that selects the caller to one with no selector, and then the oldest.
func (g *Generator) bestRule(ctx *krt.Context, at model.Key, caller workload) (_ model.Key, found bool) {
	var best model.Age
	var bestSelects bool
	for key, rule := range g.rules.Fetch(ctx, at) {
		selector := krt.NewLabels(rule.Spec.GetWorkloadSelector().GetMatchLabels())
		selects, own := !selector.Empty(), key.Namespace == caller.namespace
		exports := rule.Spec.GetExportTo()
		exported := len(exports) == 0 || slices.ContainsFunc(exports, func(to string) bool { return to == "*" || to == caller.namespace || to == "." && own })
		if !exported || selects && (!own || !selector.Selects(caller.labels)) {
			continue
		}
		age := model.Age{Created: rule.Created, Key: key}
		if !found || selects && !bestSelects || selects == bestSelects && age.Compare(best) < 0 {
			best, bestSelects, found = age, selects, true
		}
	}
	return best.Key, found
}

// tlsMode follows the API in that a port's settings replace the host's whole.
func tlsMode(rule *networkingapi.DestinationRule, port uint16) networkingapi.ClientTLSSettings_TLSmode {
	for _, settings := range rule.GetTrafficPolicy().GetPortLevelSettings() {
		if settings.GetPort().GetNumber() == uint32(port) {
			return settings.GetTls().GetMode()
		}
	}
	return rule.GetTrafficPolicy().GetTls().GetMode()
}

// JudgeRule has a sentence on what in a DestinationRule has no effect, if anything.
func JudgeRule(rule *networkingapi.DestinationRule) []string {
	var ignored []string
	others := func(prefix string, message proto.Message, read ...string) {
		message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
			if !slices.Contains(read, field.JSONName()) {
				ignored = append(ignored, prefix+field.JSONName())
			}
			return true
		})
	}
	policy := rule.GetTrafficPolicy()
	others("", rule, "host", "exportTo", "workloadSelector", "trafficPolicy")
	others("trafficPolicy.", policy, "tls", "portLevelSettings")
	others("trafficPolicy.tls.", policy.GetTls(), "mode")
	for _, settings := range policy.GetPortLevelSettings() {
		others("trafficPolicy.portLevelSettings.", settings, "port", "tls")
		others("trafficPolicy.portLevelSettings.tls.", settings.GetTls(), "mode")
	}
	if len(ignored) == 0 {
		return nil
	}
	slices.Sort(ignored)
	return []string{"Mizzen reads only the TLS mode, for proxyless gRPC clients, so these have no effect: " + strings.Join(slices.Compact(ignored), ", ") + "."}
}
