package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/mizzen-mesh/mizzen/cni/internal/capture"
	"github.com/mizzen-mesh/mizzen/cni/internal/conflist"
	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// Settings are the agent's flags. Each is also an environment variable: its name in capitals, with underscores.
type Settings struct {
	flags *pflag.FlagSet

	node, namespace, systemNamespace string
	enabled, honorDisabled           bool
	selectors, excluded              string
	capture                          capture.Config
	auditInterval, releaseDrain      time.Duration

	install                    conflist.Options
	chained, owned, groupRead  bool
	pluginAccount, nodeConfDir string

	hostRoot, runDir, zdsSocket, kubeconfig string
	metricsPort, readinessPort, statePort   uint16
}

// ignored are Istio's settings that change nothing here, with the value that describes what we do.
var ignored = []struct{ name, ours, why string }{
	{"native-nftables", "true", "rules are always written with nftables"},
	{"ambient-reconcile-pod-rules-on-startup", "true", "rules are always checked at start"},
	{"enable-ambient-detection-retry", "true", "a pod never starts until it is known to be in the mesh or out of it"},
	{"ambient-disable-safe-upgrade", "false",
		"the plugin is removed only when the agent is uninstalled, or with AMBIENT_ENABLED=false"},
	{"ambient-enable-aws-branch-eni-probe", "false", "no routes are added for probes of pods on AWS branch interfaces"},
	{"repair-enabled", "false", "sidecars are not supported"},
	{"cni-network-config", "", "the plugin's entry is made from the other settings"},
	{"cni-network-config-file", "", "the plugin's entry is made from the other settings"},
	{"kube-ca-file", "", "the plugin uses the same CA certificate as the agent"},
	{"skip-tls-verify", "false", "the plugin always verifies the API server"},
}

// NewSettings registers the settings in flags.
func NewSettings(flags *pflag.FlagSet) *Settings {
	f := pflag.NewFlagSet("agent", pflag.ContinueOnError)
	s := &Settings{flags: f}
	f.StringVar(&s.node, "node-name", "", "the node that the agent runs on")
	f.StringVar(&s.namespace, "pod-namespace", "", "the namespace that the agent runs in")
	f.StringVar(&s.systemNamespace, "system-namespace", "istio-system", "the namespace of the control plane")
	f.BoolVar(&s.enabled, "ambient-enabled", true,
		"enrol pods in the mesh; false takes every pod out and removes the plugin")
	f.StringVar(&s.selectors, "ambient-enablement-selector", "",
		"a YAML list of {podSelector, namespaceSelector} that selects the pods to enrol, instead of the label "+
			"istio.io/dataplane-mode")
	f.StringVar(&s.excluded, "exclude-namespaces", "kube-system",
		"namespaces whose pods are never enrolled, comma-separated")
	f.BoolVar(&s.honorDisabled, "ambient-honor-disabled-annotation", true,
		"leave out pods annotated "+enrol.AnnotationRedirection+"=disabled")
	f.BoolVar(&s.capture.DNS, "ambient-dns-capture", true, "send pods' DNS queries to ztunnel")
	f.BoolVar(&s.capture.IPv6, "ambient-ipv6", true, "capture IPv6 too")
	f.DurationVar(&s.auditInterval, "ambient-audit-interval", 15*time.Second,
		"how often to check and repair every pod's rules")
	f.DurationVar(&s.releaseDrain, "ambient-release-drain", 10*time.Second,
		"how long to take over removing a pod from the mesh, so that no request fails; open connections drain during "+
			"the second half")
	f.TextVar(&s.capture.Probes.V4, "host-probe-snat-ip", netip.MustParseAddr("169.254.7.127"),
		"the source address to give kubelet's IPv4 probes")
	f.TextVar(&s.capture.Probes.V6, "host-probe-snat-ipv6",
		netip.MustParseAddr("fd16:9254:7127:1337:ffff:ffff:ffff:ffff"),
		"the source address to give kubelet's IPv6 probes")

	f.StringVar(&s.install.ConfName, "cni-conf-name", "",
		"the primary CNI configuration file (default the first by name)")
	f.BoolVar(&s.owned, "istio-owned-cni-config", false,
		"add the plugin to a copy of the primary CNI configuration, and leave the original unchanged")
	f.StringVar(&s.install.OwnedName, "istio-owned-cni-config-filename", "02-istio-cni.conflist",
		"the file name of the copy of the primary CNI configuration")
	f.BoolVar(&s.chained, "chained-cni-plugin", true,
		"chain the plugin into the primary CNI configuration; false writes a standalone file")
	f.BoolVar(&s.groupRead, "cni-conf-group-read", false, "let the group read the files that the agent owns")
	f.StringVar(&s.pluginAccount, "plugin-service-account", "",
		"the service account whose token the plugin uses while the agent is down")
	f.StringVar(&s.install.ConfDir, "mounted-cni-net-dir", "/host/etc/cni/net.d",
		"where the node's CNI configuration is mounted")
	f.StringVar(&s.install.BinDir, "mounted-cni-bin-dir", "/host/opt/cni/bin",
		"where the node's CNI programs are mounted")
	f.StringVar(&s.nodeConfDir, "host-cni-net-dir", "", "the node's own path for its CNI configuration")
	f.StringVar(&s.install.NodeBinDir, "host-cni-bin-dir", "", "the node's own path for its CNI programs")
	f.BoolVar(&s.install.SkipBinDirCheck, "skip-cni-bin-dir-check", false,
		"add the plugin even if the primary network's program is not in the same folder")
	f.StringVar(&s.install.Source, "cni-plugin-source", "/opt/cni/bin/istio-cni",
		"the path of the plugin binary to install")

	f.StringVar(&s.hostRoot, "host-root", "/host", "where the node's /proc and network namespaces are mounted")
	f.StringVar(&s.runDir, "cni-agent-run-dir", "/var/run/istio-cni",
		"a folder shared with the plugin, at the same path on the node")
	f.StringVar(&s.zdsSocket, "ztunnel-uds-address", "/var/run/ztunnel/ztunnel.sock",
		"the socket that ztunnel connects to")
	f.StringVar(&s.kubeconfig, "kubeconfig", "", "a kubeconfig file, in place of the pod's service account")
	f.Uint16Var(&s.metricsPort, "monitoring-port", 15014, "the port of /metrics")
	f.Uint16Var(&s.readinessPort, "readiness-port", 8000, "the port of /readyz and /healthz")
	f.Uint16Var(&s.statePort, "state-port", 8001, "the loopback port of /pods")
	for _, setting := range ignored {
		f.String(setting.name, setting.ours, "ignored: "+setting.why)
		f.Lookup(setting.name).Hidden = true
	}
	flags.AddFlagSet(f)
	return s
}

func variable(flag string) string { return strings.ToUpper(strings.ReplaceAll(flag, "-", "_")) }

// ReadEnvironment fills in the flags that were not given. An empty variable counts as unset, except that it can empty
// the list of excluded namespaces.
func (s *Settings) ReadEnvironment() (err error) {
	s.flags.VisitAll(func(flag *pflag.Flag) {
		name := variable(flag.Name)
		value, set := os.LookupEnv(name)
		if name == "ISTIO_OWNED_CNI_CONFIG_FILENAME" {
			value = cmp.Or(value, os.Getenv("ISTIO_OWNED_CNI_CONF_FILENAME")) // As Istio's chart spells it.
		}
		if flag.Changed || value == "" && (!set || name != "EXCLUDE_NAMESPACES") {
			return
		}
		if bad := flag.Value.Set(value); bad != nil {
			err = errors.Join(err, fmt.Errorf("%s: %q is not a valid %s", name, value, flag.Value.Type()))
		}
	})
	return err
}

// resolve checks the settings, and works out the enrolment rule and the installer's options.
func (s *Settings) resolve() error {
	switch {
	case s.node == "":
		return errors.New("NODE_NAME is not set")
	case s.namespace == "":
		return errors.New("POD_NAMESPACE is not set")
	case !s.capture.Probes.V4.Is4():
		return fmt.Errorf("HOST_PROBE_SNAT_IP: %s is not an IPv4 address", s.capture.Probes.V4)
	case !s.capture.Probes.V6.Is6():
		return fmt.Errorf("HOST_PROBE_SNAT_IPV6: %s is not an IPv6 address", s.capture.Probes.V6)
	case s.auditInterval < time.Second:
		return fmt.Errorf("AMBIENT_AUDIT_INTERVAL: %s is less than 1s", s.auditInterval)
	case s.releaseDrain < 0:
		return fmt.Errorf("AMBIENT_RELEASE_DRAIN: %s is negative", s.releaseDrain)
	case filepath.Ext(s.install.OwnedName) != ".conflist" || filepath.Base(s.install.OwnedName) != s.install.OwnedName:
		return fmt.Errorf("ISTIO_OWNED_CNI_CONFIG_FILENAME: %q is not a file name that ends in .conflist",
			s.install.OwnedName)
	case strings.Contains(s.install.ConfName, "/"):
		return fmt.Errorf("CNI_CONF_NAME: %q is a path, not a file name", s.install.ConfName)
	}
	rule, err := s.rule()
	if err != nil {
		return fmt.Errorf("AMBIENT_ENABLEMENT_SELECTOR: %w", err)
	}
	s.install.Entry = protocol.Entry{Type: protocol.PluginName, Version: protocol.Version, RunDir: s.runDir, Rule: rule}
	switch {
	case !s.chained:
		s.install.Style = conflist.Standalone
	case s.owned:
		s.install.Style = conflist.Owned
	}
	s.install.NodeRoot = filepath.Join(s.hostRoot, "proc/1/root")
	s.install.Mode = fs.FileMode(0o600)
	if s.groupRead {
		s.install.Mode = 0o640
	}
	for _, setting := range ignored {
		value := s.flags.Lookup(setting.name).Value.String()
		if flag, err := strconv.ParseBool(value); err == nil {
			value = strconv.FormatBool(flag)
		}
		if value != setting.ours {
			slog.Warn(variable(setting.name) + " is ignored: " + setting.why)
		}
	}
	return nil
}

// withNodePaths rewrites the paths of the mounted CNI folders in a message to the node's, which the operator knows.
func (s *Settings) withNodePaths(message string) string {
	o := s.install
	return strings.NewReplacer(o.BinDir, cmp.Or(o.NodeBinDir, o.BinDir), o.ConfDir, cmp.Or(s.nodeConfDir, o.ConfDir)).
		Replace(message)
}

func (s *Settings) rule() (enrol.Rule, error) {
	rule := enrol.Default()
	rule.IgnoreDisabled = !s.honorDisabled
	rule.MeshNamespaces = slices.Compact([]string{s.namespace, s.systemNamespace})
	rule.ExcludedNamespaces = strings.Fields(strings.ReplaceAll(s.excluded, ",", " "))
	var selectors []enrol.Pair
	if err := document.UnmarshalStrict([]byte(s.selectors), &selectors); err != nil {
		return rule, err
	}
	if selectors != nil {
		rule.Selectors = selectors
	}
	return rule, rule.Validate()
}
