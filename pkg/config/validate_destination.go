package config

import (
	"fmt"
	"maps"
	"math/big"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	networkingapi "istio.io/api/networking/v1alpha3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/literal"
)

// ValidateDestinationRule returns an error that names each field of spec that cannot mean what it says, among those
// that decide where the rule applies.
func ValidateDestinationRule(spec *networkingapi.DestinationRule) error {
	var f faults
	if err := checkHostPattern(spec.GetHost()); err != nil && spec.GetHost() != "*" {
		f.add("spec.host", "%q %v", spec.GetHost(), err)
	}
	f.each("spec.exportTo", spec.GetExportTo(), checkExport)
	f.selector("spec.workloadSelector", spec.GetWorkloadSelector())
	for i, settings := range spec.GetTrafficPolicy().GetPortLevelSettings() {
		f.port(fmt.Sprintf("spec.trafficPolicy.portLevelSettings[%d].port.number", i), settings.GetPort().GetNumber())
	}
	return f.err()
}

// AdmitDestinationRule returns an error that names what else Istio's webhook refuses in a rule of a namespace. A rule
// with such faults can still be applied.
func AdmitDestinationRule(namespace string, spec *networkingapi.DestinationRule) error {
	var f faults
	f.ruleExports(namespace, spec)
	f.trafficPolicy("spec.trafficPolicy", spec.GetTrafficPolicy())
	names := map[string]bool{}
	for i, subset := range spec.GetSubsets() {
		path, name := fmt.Sprintf("spec.subsets[%d]", i), subset.GetName()
		if err := literal.CheckSubset(name); err != nil {
			f.add(path+".name", "%q %v", name, err)
		} else if names[name] {
			f.add(path+".name", "%q is the name of an earlier subset", name)
		}
		names[name] = true
		f.subsetLabels(path+".labels", subset.GetLabels())
		f.trafficPolicy(path+".trafficPolicy", subset.GetTrafficPolicy())
	}
	return f.err()
}

func (f *faults) ruleExports(namespace string, spec *networkingapi.DestinationRule) {
	to := slices.Clone(spec.GetExportTo())
	for i := range to {
		if to[i] == "." {
			to[i] = namespace
		}
	}
	switch {
	case slices.Contains(to, "~"):
		f.add("spec.exportTo", `"~" is only for a ServiceEntry`)
	case len(slices.Compact(slices.Sorted(slices.Values(to)))) < len(to):
		f.add("spec.exportTo", "lists a namespace twice")
	case spec.GetWorkloadSelector() != nil && (len(to) > 1 || len(to) == 1 && to[0] != namespace):
		f.add("spec.exportTo", `a rule with a workloadSelector applies only in its own namespace; write "."`)
	case slices.Contains(to, "*") && len(to) > 1:
		f.add("spec.exportTo", `"*" must be the only item`)
	}
}

// Istio allows capitals in the prefix of a label's name, which Kubernetes does not.
var labelPrefix = regexp.MustCompile(`^[^/]*/`)

func (f *faults) subsetLabels(path string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if causes := append(validation.IsQualifiedName(labelPrefix.ReplaceAllStringFunc(key, strings.ToLower)),
			validation.IsValidLabelValue(labels[key])...); len(causes) > 0 {
			f.add(path, "%q: %s", key, causes[0])
		}
	}
}

// portSettings is what a host's policy and a port's have in common.
type portSettings interface {
	GetLoadBalancer() *networkingapi.LoadBalancerSettings
	GetConnectionPool() *networkingapi.ConnectionPoolSettings
	GetOutlierDetection() *networkingapi.OutlierDetection
	GetTls() *networkingapi.ClientTLSSettings
}

func (f *faults) trafficPolicy(path string, policy *networkingapi.TrafficPolicy) {
	if policy == nil {
		return
	}
	if proto.Size(policy) == 0 {
		f.add(path, "is empty; set a field, or remove it")
	}
	f.portSettings(path, policy)
	for i, own := range policy.GetPortLevelSettings() {
		path := fmt.Sprintf("%s.portLevelSettings[%d]", path, i)
		f.port(path+".port.number", own.GetPort().GetNumber())
		if own.GetLoadBalancer() == nil && own.GetConnectionPool() == nil && own.GetOutlierDetection() == nil &&
			own.GetTls() == nil {
			f.add(path, "needs one of loadBalancer, connectionPool, outlierDetection and tls")
		}
		f.portSettings(path, own)
	}
	tunnel := policy.GetTunnel()
	if tunnel == nil {
		return
	}
	if policy.GetProxyProtocol() != nil {
		f.add(path, "set only one of tunnel and proxyProtocol")
	}
	if !slices.Contains([]string{"", "CONNECT", "POST"}, tunnel.GetProtocol()) {
		f.add(path+".tunnel.protocol", "%q is not CONNECT or POST", tunnel.GetProtocol())
	}
	if _, err := netip.ParseAddr(tunnel.GetTargetHost()); err != nil &&
		literal.CheckHost(tunnel.GetTargetHost()) != nil {
		f.add(path+".tunnel.targetHost", "%q is not an IP address or a DNS name", tunnel.GetTargetHost())
	}
	f.port(path+".tunnel.targetPort", tunnel.GetTargetPort())
}

func (f *faults) portSettings(path string, s portSettings) {
	f.balancer(path+".loadBalancer", s.GetLoadBalancer())
	f.pool(path+".connectionPool", s.GetConnectionPool())
	f.outliers(path+".outlierDetection", s.GetOutlierDetection())
	f.clientTLS(path+".tls", s.GetTls())
}

// wholeMilliseconds takes a duration that may be absent.
func (f *faults) wholeMilliseconds(path string, d *durationpb.Duration) {
	if value := d.AsDuration(); d != nil && (value < time.Millisecond || value%time.Millisecond != 0) {
		f.add(path, "%v is not a whole number of milliseconds, from 1ms up", value)
	}
}

func (f *faults) notNegative(path string, number int32) {
	if number < 0 {
		f.add(path, "%d is negative", number)
	}
}

func (f *faults) balancer(path string, s *networkingapi.LoadBalancerSettings) {
	f.consistentHash(path+".consistentHash", s.GetConsistentHash())
	f.locality(path+".localityLbSetting", s.GetLocalityLbSetting())
	if s.GetLocalityLbSetting() != nil && s.GetZoneAwareLbSetting() != nil {
		f.add(path, "set only one of localityLbSetting and zoneAwareLbSetting")
	}
	warmup := s.GetWarmup()
	if warmup == nil {
		return
	}
	if warmup.GetDuration() == nil {
		f.add(path+".warmup.duration", "is required")
	}
	f.wholeMilliseconds(path+".warmup.duration", warmup.GetDuration())
	if percent := warmup.GetMinimumPercent().GetValue(); percent > 100 {
		f.add(path+".warmup.minimumPercent", "%v is more than 100", percent)
	}
	if aggression := warmup.GetAggression(); aggression != nil && aggression.GetValue() <= 0 {
		f.add(path+".warmup.aggression", "%v is not above 0", aggression.GetValue())
	}
}

func (f *faults) consistentHash(path string, hash *networkingapi.LoadBalancerSettings_ConsistentHashLB) {
	const maxMaglev = 5_000_011
	if cookie := hash.GetHttpCookie(); cookie != nil && cookie.GetName() == "" {
		f.add(path+".httpCookie.name", "is required")
	}
	names := map[string]bool{"": true}
	for i, attribute := range hash.GetHttpCookie().GetAttributes() {
		if names[attribute.GetName()] {
			f.add(fmt.Sprintf("%s.httpCookie.attributes[%d]", path, i), "needs a name that no other attribute has")
		}
		names[attribute.GetName()] = true
	}
	if hash.GetMinimumRingSize() != 0 && hash.GetHashAlgorithm() != nil { //nolint:staticcheck // Rules still have it.
		f.add(path, "set only one of minimumRingSize, ringHash and maglev")
	}
	if size := hash.GetMaglev().GetTableSize(); hash.GetMaglev() != nil &&
		(size >= maxMaglev || !new(big.Int).SetUint64(size).ProbablyPrime(0)) {
		f.add(path+".maglev.tableSize", "%d is not a prime number below %d", size, maxMaglev)
	}
}

func (f *faults) pool(path string, pool *networkingapi.ConnectionPoolSettings) {
	tcp, http := pool.GetTcp(), pool.GetHttp()
	if pool != nil && tcp == nil && http == nil {
		f.add(path, "needs tcp or http")
	}
	f.notNegative(path+".tcp.maxConnections", tcp.GetMaxConnections())
	f.wholeMilliseconds(path+".tcp.connectTimeout", tcp.GetConnectTimeout())
	f.wholeMilliseconds(path+".tcp.maxConnectionDuration", tcp.GetMaxConnectionDuration())
	f.wholeMilliseconds(path+".tcp.tcpKeepalive.time", tcp.GetTcpKeepalive().GetTime())
	f.wholeMilliseconds(path+".tcp.tcpKeepalive.interval", tcp.GetTcpKeepalive().GetInterval())
	// Zero turns an idle timeout off.
	if tcp.GetIdleTimeout().AsDuration().Milliseconds() != 0 {
		f.wholeMilliseconds(path+".tcp.idleTimeout", tcp.GetIdleTimeout())
	}
	if http.GetIdleTimeout().AsDuration() != 0 {
		f.wholeMilliseconds(path+".http.idleTimeout", http.GetIdleTimeout())
	}
	f.notNegative(path+".http.http1MaxPendingRequests", http.GetHttp1MaxPendingRequests())
	f.notNegative(path+".http.http2MaxRequests", http.GetHttp2MaxRequests())
	f.notNegative(path+".http.maxRequestsPerConnection", http.GetMaxRequestsPerConnection())
	f.notNegative(path+".http.maxRetries", http.GetMaxRetries())
	f.notNegative(path+".http.maxConcurrentStreams", http.GetMaxConcurrentStreams())
	if http.GetUseClientProtocol() &&
		http.GetH2UpgradePolicy() == networkingapi.ConnectionPoolSettings_HTTPSettings_UPGRADE {
		f.add(path+".http", "set only one of useClientProtocol and h2UpgradePolicy UPGRADE")
	}
	ping := http.GetHttp2KeepAlive()
	if ping != nil && (ping.GetInterval() == nil || ping.GetTimeout() == nil) {
		f.add(path+".http.http2KeepAlive", "needs both interval and timeout")
	}
	f.wholeMilliseconds(path+".http.http2KeepAlive.interval", ping.GetInterval())
	f.wholeMilliseconds(path+".http.http2KeepAlive.timeout", ping.GetTimeout())
}

func (f *faults) outliers(path string, o *networkingapi.OutlierDetection) {
	f.wholeMilliseconds(path+".interval", o.GetInterval())
	f.wholeMilliseconds(path+".baseEjectionTime", o.GetBaseEjectionTime())
	if o.GetConsecutiveLocalOriginFailures().GetValue() > 0 && !o.GetSplitExternalLocalOriginErrors() {
		f.add(path+".consecutiveLocalOriginFailures", "needs splitExternalLocalOriginErrors: true")
	}
	percent := func(field string, value int32) {
		if value < 0 || value > 100 {
			f.add(path+"."+field, "%d is not a percentage from 0 to 100", value)
		}
	}
	percent("maxEjectionPercent", o.GetMaxEjectionPercent())
	percent("minHealthPercent", o.GetMinHealthPercent())
}

func (f *faults) clientTLS(path string, tls *networkingapi.ClientTLSSettings) {
	mutual, named := tls.GetMode() == networkingapi.ClientTLSSettings_MUTUAL, tls.GetCredentialName() != ""
	if !mutual && tls.GetMode() != networkingapi.ClientTLSSettings_SIMPLE {
		return
	}
	if tls.GetInsecureSkipVerify().GetValue() &&
		(tls.GetCaCertificates() != "" || len(tls.GetSubjectAltNames()) > 0 || named && !mutual) {
		f.add(path+".insecureSkipVerify",
			"rules out caCertificates, subjectAltNames and, in mode SIMPLE, credentialName")
	}
	if named && tls.GetClientCertificate()+tls.GetPrivateKey()+tls.GetCaCertificates()+tls.GetCaCrl() != "" {
		f.add(path+".credentialName", "rules out clientCertificate, privateKey, caCertificates and caCrl")
	}
	if mutual && !named && (tls.GetClientCertificate() == "" || tls.GetPrivateKey() == "") {
		f.add(path, "mode MUTUAL needs credentialName, or clientCertificate and privateKey")
	}
}
