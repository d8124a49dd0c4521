package istioapi

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	protoreflect "google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/locality"
)

// This file finds the fields of a DestinationRule's policy that traffic.go and tls.go make no use of.

// Section is a part of a DestinationRule that holds a policy: a trafficPolicy itself, or one port's settings.
type Section struct {
	Field string
	// Subset is empty for the host's.
	Subset string
	// Port is 0 for the trafficPolicy itself.
	Port   uint16
	Policy *networkingapi.TrafficPolicy
	// inherited is what a subset would get without this section.
	inherited *networkingapi.TrafficPolicy
}

// Sections lists those of a rule. Of several for one port it has the first, which is the one that counts.
func Sections(rule *networkingapi.DestinationRule) []Section {
	return append(sectionsOf("spec.trafficPolicy", rule.GetTrafficPolicy()), subsetSections(rule)...)
}

func subsetSections(rule *networkingapi.DestinationRule) (sections []Section) {
	var ports map[uint16]*networkingapi.TrafficPolicy
	for i, subset := range Subsets(rule) {
		for _, s := range sectionsOf(SubsetField(i)+".trafficPolicy", subset.GetTrafficPolicy()) {
			if ports == nil {
				ports = map[uint16]*networkingapi.TrafficPolicy{}
				for _, host := range sectionsOf("", rule.GetTrafficPolicy()) {
					ports[host.Port] = host.Policy
				}
			}
			s.Subset, s.inherited = cmp.Or(subset.GetName(), SubsetField(i)), cmp.Or(ports[s.Port], ports[0])
			sections = append(sections, s)
		}
	}
	return sections
}

func sectionsOf(field string, policy *networkingapi.TrafficPolicy) (sections []Section) {
	if policy == nil {
		return nil
	}
	sections = []Section{{Field: field, Policy: policy}}
	seen := map[uint32]bool{0: true}
	for i, settings := range policy.GetPortLevelSettings() {
		if port := settings.GetPort().GetNumber(); !seen[port] && port <= math.MaxUint16 {
			seen[port] = true
			sections = append(sections, Section{
				Field: fmt.Sprintf("%s.portLevelSettings[%d]", field, i), Port: uint16(port),
				Policy: portPolicy(policy, settings),
			})
		}
	}
	return sections
}

// HTTPFields lists the fields that are set, and that apply only to HTTP.
func (s Section) HTTPFields() (fields []string) {
	for _, name := range setFields(s.Policy.GetConnectionPool().GetHttp()) {
		// Envoy counts connections that wait for a place in the pool as pending requests.
		if name != "http1MaxPendingRequests" {
			fields = append(fields, "connectionPool.http."+name)
		}
	}
	for _, name := range setFields(s.Policy.GetLoadBalancer().GetConsistentHash()) {
		if strings.HasPrefix(name, "http") {
			fields = append(fields, "loadBalancer.consistentHash."+name)
		}
	}
	return fields
}

// PortFields lists the fields that are set, and that a port's own settings replace.
func (s Section) PortFields() []string {
	return setFields(s.Policy, "loadBalancer", "connectionPool", "outlierDetection", "tls")
}

// setFields lists the fields of a message that have a value, in order. With names, it looks at only those.
func setFields(message proto.Message, names ...string) (set []string) {
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		if names == nil || slices.Contains(names, field.JSONName()) {
			set = append(set, field.JSONName())
		}
		return true
	})
	slices.Sort(set)
	return set
}

// unusedFields gathers the diagnostics of one section.
type unusedFields struct {
	Section
	list []diag.Diagnostic
}

// add reports those of some fields of a message that are set.
func (u *unusedFields) add(path string, message proto.Message, cause string, names ...string) {
	for _, name := range setFields(message, names...) {
		field := u.Field + "." + path + "." + name
		u.list = append(u.list, diag.NoEffect(field, "%s has no effect, because %s.", field, cause))
	}
}

const notImplemented = "Mizzen does not implement it"

func (s Section) unused() []diag.Diagnostic {
	u := &unusedFields{Section: s}
	u.inBalancer(s.Policy.GetLoadBalancer())
	u.inLocality(s.Policy.GetLoadBalancer().GetLocalityLbSetting())
	u.inTLS(s.Policy.GetTls())
	outliers, http := s.Policy.GetOutlierDetection(), s.Policy.GetConnectionPool().GetHttp()
	u.add("outlierDetection", outliers, notImplemented, "outlierDetectionHttpErrorCodes")
	if !outliers.GetSplitExternalLocalOriginErrors() {
		u.add("outlierDetection", outliers, "splitExternalLocalOriginErrors is not true",
			"consecutiveLocalOriginFailures")
	}
	if outliers.GetConsecutiveGatewayErrors() != nil {
		u.add("outlierDetection", outliers, "consecutiveGatewayErrors replaces it", "consecutiveErrors")
	}
	if http.GetUseClientProtocol() {
		u.add("connectionPool.http", http, "useClientProtocol is true", "h2UpgradePolicy")
	}
	u.inNumbers("outlierDetection", outliers)
	u.inNumbers("connectionPool.http", http)
	u.inNumbers("connectionPool.tcp", s.Policy.GetConnectionPool().GetTcp())
	if s.Port == 0 {
		u.add("retryBudget", s.Policy.GetRetryBudget(), notImplemented, "budgetInterval")
	}
	return u.list
}

func (u *unusedFields) inBalancer(settings *networkingapi.LoadBalancerSettings) {
	const path = "loadBalancer"
	u.add(path, settings, notImplemented, "zoneAwareLbSetting", "backendUtilization")
	if settings.GetSimple() == networkingapi.LoadBalancerSettings_PASSTHROUGH {
		u.add(path, settings, "Mizzen does not implement PASSTHROUGH", "simple")
	}
	hash, used := settings.GetConsistentHash(), balancer(settings)
	if _, keyed := HashKey(u.Policy); hash != nil && !keyed {
		u.add(path, settings, "it names no valid header, cookie or query parameter, and useSourceIp is not true",
			"consistentHash")
	}
	if used.Algorithm == ir.Maglev && used.TableSize == 0 {
		u.add(path+".consistentHash.maglev", hash.GetMaglev(),
			fmt.Sprintf("it is not a prime number of at most %d", maxMaglev), "tableSize")
	}
	if used.Warmup == nil {
		u.add(path, settings, "warm-up needs a duration, and LEAST_REQUEST or ROUND_ROBIN", "warmup",
			"warmupDurationSecs")
	}
}

func (u *unusedFields) inLocality(setting *networkingapi.LocalityLoadBalancerSetting) {
	const path = "loadBalancer.localityLbSetting"
	switch {
	case setting == nil:
	case locality.Disabled(setting):
		u.add(path, setting, "enabled is false", "distribute", "failover", "failoverPriority")
	case len(setting.GetDistribute()) > 0:
		u.add(path, setting, "distribute is set", "failover", "failoverPriority")
	case overlay(u.inherited, u.Policy, u.Port != 0).GetOutlierDetection() == nil:
		field := u.Field + "." + path
		u.list = append(u.list, diag.NoEffect(field, "%s prefers no endpoint, because failover needs "+
			"outlierDetection. It only turns off the service's trafficDistribution.", field).
			WithRemedy("Add outlierDetection beside loadBalancer."))
	case len(setting.GetFailoverPriority()) > limit.FailoverLabels:
		field := u.Field + "." + path + ".failoverPriority"
		u.list = append(u.list,
			diag.NoEffect(field, "Only the first %d of %s have an effect.", limit.FailoverLabels, field))
	}
}

func (u *unusedFields) inTLS(tls *networkingapi.ClientTLSSettings) {
	const path = "tls"
	switch mode := tls.GetMode(); mode {
	case networkingapi.ClientTLSSettings_SIMPLE, networkingapi.ClientTLSSettings_MUTUAL:
		if mode == networkingapi.ClientTLSSettings_SIMPLE {
			u.add(path, tls, "mode SIMPLE sends no client certificate; use MUTUAL", "clientCertificate", "privateKey")
		}
		if tls.GetInsecureSkipVerify().GetValue() {
			u.add(path, tls, "insecureSkipVerify is true", "caCertificates", "subjectAltNames")
		}
	default:
		cause := "mode ISTIO_MUTUAL uses the mesh's own certificates"
		if mode == networkingapi.ClientTLSSettings_DISABLE {
			cause = "mode is DISABLE, which is the default; set it to SIMPLE or MUTUAL"
		}
		u.add(path, tls, cause, "clientCertificate", "privateKey", "caCertificates", "credentialName",
			"caCertCredentialName", "subjectAltNames", "sni", "insecureSkipVerify", "caCrl")
	}
}

// inNumbers reports the counts and durations that are left at their defaults, since Envoy would refuse them.
func (u *unusedFields) inNumbers(path string, message proto.Message) {
	for _, name := range setFields(message) {
		value := message.ProtoReflect().Get(message.ProtoReflect().Descriptor().Fields().ByJSONName(name))
		switch value := value.Interface().(type) {
		case int32:
			if value < 0 {
				u.add(path, message, "it is negative", name)
			}
		case protoreflect.Message:
			// Zero turns a timeout off, or asks for the default.
			if d, is := value.Interface().(*durationpb.Duration); is && d.AsDuration() != 0 && positive(d) == 0 {
				u.add(path, message, "it is less than 1ms", name)
			}
		}
	}
}
