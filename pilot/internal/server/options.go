package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/deployer"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
)

// Options are pilot-discovery's flags and environment. Their names are istiod's wherever istiod has the setting.
type Options struct {
	install model.Install
	replica string
	policy  policy.Options

	kubeconfig, configDir, stateDir, tokenFile, meshFile string
	apiRate                                              float64
	apiBurst                                             int

	grpcAddr, secureGRPCAddr, httpAddr, httpsAddr, monitoringAddr string
	keepaliveInterval, keepaliveTimeout, connectionAge, shutdown  time.Duration
	tlsVersionName                                                string
	tlsVersion                                                    uint16
	profile                                                       bool

	cacertsDir, rootConfigMap, webhookName string
	audiences, customHosts                 []string
	trustedAccounts                        []identity.Account
	// hasCA is false if another program issues the mesh's certificates.
	hasCA                       bool
	certFile, keyFile, rootFile string

	gateways deployer.Options

	untaint             bool
	taint, cniNamespace string
}

// ignoredFlags are istiod's flags for what Mizzen does not do. They are accepted so that only the image has to change.
var ignoredFlags = []string{
	"clusterAliases", "clusterRegistriesNamespace", "ctrlz_address", "ctrlz_port", "log_caller",
	"log_stacktrace_level", "log_target", "networksConfig", "registries", "tls-cipher-suites", "vklog",
}

// AddFlags registers the flags.
func (o *Options) AddFlags(f *pflag.FlagSet) {
	o.install = model.DefaultInstall()
	f.StringVar(&o.kubeconfig, "kubeconfig", "",
		"kubeconfig file; by default $KUBECONFIG, ~/.kube/config or the pod's service account")
	f.StringVar(&o.configDir, "configDir", "",
		"read configuration from this folder of YAML or JSON files instead of a cluster")
	f.StringVar(&o.stateDir, "stateDir", "var/mizzen", "with --configDir, the folder that keeps the CA's root")
	f.StringVar(&o.tokenFile, "tokenFile", "",
		"with --configDir, the file of tokens that callers may authenticate with (default STATEDIR/tokens.yaml)")
	f.StringVar(&o.meshFile, "meshConfig", "", "file of mesh settings to use in place of the mesh ConfigMap")
	f.StringVarP(&o.install.Namespace, "namespace", "n", cmp.Or(os.Getenv("POD_NAMESPACE"), o.install.Namespace),
		"the system namespace; also $POD_NAMESPACE")
	f.StringVar(&o.install.ClusterID, "clusterID", cmp.Or(os.Getenv("CLUSTER_ID"), o.install.ClusterID),
		"the cluster's name in the mesh; also $CLUSTER_ID")
	f.StringVar(&o.install.Domain, "domain", o.install.Domain, "the cluster's DNS suffix")
	f.StringVar(&o.cniNamespace, "cniNamespace", "",
		"the node agent's namespace, for removing node taints (default the system namespace)")
	f.Float64Var(&o.apiRate, "kubernetesApiQPS", 80,
		"the limit of writes per second to the API server, for each kind of write")
	f.IntVar(&o.apiBurst, "kubernetesApiBurst", 160, "the burst of writes that may exceed --kubernetesApiQPS")

	f.StringVar(&o.grpcAddr, "grpcAddr", "127.0.0.1:15010",
		"the address for plaintext xDS, which shows the whole mesh to anyone; empty turns it off")
	f.StringVar(&o.secureGRPCAddr, "secureGRPCAddr", ":15012",
		"the address for xDS and the CA over TLS; empty turns it off")
	f.StringVar(&o.httpAddr, "httpAddr", ":8080",
		"the address for /ready, and for /debug from localhost; empty turns it off")
	f.StringVar(&o.httpsAddr, "httpsAddr", ":15017", "the address for the webhooks; empty turns them off")
	f.StringVar(&o.monitoringAddr, "monitoringAddr", ":15014",
		"the address for /metrics and /version, and for /debug from localhost; empty turns it off")
	f.DurationVar(&o.keepaliveInterval, "keepaliveInterval", 30*time.Second,
		"ping a client that has been silent for this long")
	f.DurationVar(&o.keepaliveTimeout, "keepaliveTimeout", 10*time.Second,
		"drop a client that does not answer a ping within this time")
	f.DurationVar(&o.connectionAge, "keepaliveMaxServerConnectionAge", 30*time.Minute,
		"close connections at this age, give or take 10%, so that they spread over replicas; 0 turns it off")
	f.DurationVar(&o.shutdown, "shutdownDuration", 10*time.Second,
		"the longest wait for requests in progress when stopping")
	f.StringVar(&o.tlsVersionName, "tls-min-version", "1.2", "the oldest TLS version to accept: 1.2 or 1.3")
	f.StringVar(&o.certFile, "tlsCertFile", "", "serve with the certificate chain in this file, which is followed")
	f.StringVar(&o.keyFile, "tlsKeyFile", "", "the file with the key of --tlsCertFile")
	f.StringVar(&o.rootFile, "caCertFile", "", "the file with the roots of --tlsCertFile")
	f.BoolVar(&o.profile, "profile", true, "serve /debug/pprof")

	for _, name := range ignoredFlags {
		f.String(name, "", "ignored")
		f.Lookup(name).Hidden = true
	}
}

// Complete reads the environment, checks everything and warns of settings that have no effect.
func (o *Options) Complete(f *pflag.FlagSet) error {
	env := environment{}
	host, _ := os.Hostname()
	o.replica = cmp.Or(env.text("POD_NAME", ""), host)
	o.install.Revision = cmp.Or(env.text("REVISION", ""), model.DefaultRevision)
	o.install.GatewaysSelectLocally = env.boolean("PILOT_SCOPE_GATEWAY_TO_NAMESPACE", false)
	o.install.IngressNamespace = env.text("K8S_INGRESS_NS", "")
	o.policy.DryRun = env.boolean("AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY", false)
	o.hasCA = env.boolean("ENABLE_CA_SERVER", true)
	o.cacertsDir = env.text("ROOT_CA_DIR", "etc/cacerts")
	o.rootConfigMap = cmp.Or(env.text("PILOT_CA_CERT_CONFIGMAP", ""), "istio-ca-root-cert")
	o.gateways = deployer.Options{
		Deploy:        env.boolean("PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER", true),
		Status:        env.boolean("PILOT_ENABLE_GATEWAY_API_STATUS", true),
		Class:         env.boolean("PILOT_ENABLE_GATEWAY_API_GATEWAYCLASS_CONTROLLER", true),
		CopyMetadata:  env.boolean("PILOT_ENABLE_GATEWAY_API_COPY_LABELS_ANNOTATIONS", true),
		RootConfigMap: o.rootConfigMap,
	}
	defaultWebhook := o.install.Suffixed("istio-validator") + "-" + o.install.Namespace
	o.webhookName = env.text("VALIDATION_WEBHOOK_CONFIG_NAME", defaultWebhook)
	o.audiences, o.customHosts = env.list("TOKEN_AUDIENCES", "istio-ca"), env.list("ISTIOD_CUSTOM_HOST", "")
	o.untaint = env.boolean("PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS", false)
	o.taint = cmp.Or(env.text("PILOT_NODE_UNTAINT_CONTROLLERS_TAINT_NAME", ""), "cni.istio.io/not-ready")
	o.cniNamespace = cmp.Or(o.cniNamespace, o.install.Namespace)
	for _, account := range env.list("CA_TRUSTED_NODE_ACCOUNTS", o.install.Namespace+"/ztunnel") {
		namespace, name, _ := strings.Cut(account, "/")
		if namespace == "" || name == "" {
			return fmt.Errorf("CA_TRUSTED_NODE_ACCOUNTS: %q is not NAMESPACE/SERVICE_ACCOUNT", account)
		}
		o.trustedAccounts = append(o.trustedAccounts, identity.Account{Namespace: namespace, ServiceAccount: name})
	}
	ambient := env.boolean("PILOT_ENABLE_AMBIENT", true)
	if !ambient {
		slog.Warn("PILOT_ENABLE_AMBIENT=false is ignored: the ambient mesh is all that Mizzen serves")
	}
	if provider := env.text("PILOT_CERT_PROVIDER", "istiod"); provider != "istiod" {
		slog.Warn("PILOT_CERT_PROVIDER is ignored: the control plane's certificate comes from its CA or from files",
			"value", provider)
	}
	o.tlsVersion = map[string]uint16{"1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}[o.tlsVersionName]
	if err := cmp.Or(env.err, o.check()); err != nil {
		return err
	}

	ignored := env.unread()
	unused := []string{"stateDir", "tokenFile"}
	if o.configDir != "" {
		unused = []string{"kubeconfig", "kubernetesApiQPS", "kubernetesApiBurst", "cniNamespace"}
	}
	if !o.namesFiles() { // As in istiod, these count only together.
		unused = append(unused, "tlsCertFile", "tlsKeyFile", "caCertFile")
	}
	for _, name := range slices.Concat(ignoredFlags, unused) {
		if f.Changed(name) {
			ignored = append(ignored, "--"+name)
		}
	}
	if len(ignored) > 0 {
		slog.Warn("these settings have no effect: " + strings.Join(ignored, ", "))
	}
	return nil
}

func (o *Options) namesFiles() bool { return o.certFile != "" && o.keyFile != "" && o.rootFile != "" }

func (o *Options) check() error {
	switch {
	case o.tlsVersion == 0:
		return fmt.Errorf("--tls-min-version: %q is not 1.2 or 1.3", o.tlsVersionName)
	case len(validation.IsDNS1123Label(o.install.Namespace)) > 0:
		return fmt.Errorf("--namespace: %q is not a namespace's name", o.install.Namespace)
	case len(validation.IsDNS1123Subdomain(o.install.Domain)) > 0:
		return fmt.Errorf("--domain: %q is not a DNS name", o.install.Domain)
	case o.install.ClusterID == "" || !utf8.ValidString(o.install.ClusterID):
		return fmt.Errorf("--clusterID: %q is not a name", o.install.ClusterID)
	case len(o.audiences) == 0:
		return errors.New("TOKEN_AUDIENCES: name at least one audience")
	case o.apiRate <= 0 || o.apiBurst <= 0:
		return errors.New("--kubernetesApiQPS and --kubernetesApiBurst must be above 0")
	case o.connectionAge != 0 && o.connectionAge < time.Second:
		return errors.New("--keepaliveMaxServerConnectionAge must be 0 or at least 1s")
	}
	return nil
}
