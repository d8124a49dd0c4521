package cli

const (
	envoyAdmin  = "kubectl port-forward -n NAMESPACE deployment/WAYPOINT 15000"
	istiodDebug = "kubectl port-forward -n istio-system deployment/istiod 15014"
)

// unsupportedTable lists what Istio's istioctl has and this one does not. A command's row covers its subcommands.
var unsupportedTable = []unsupported{
	// Commands.
	{"", "dashboard dash d", "Forward the port of a waypoint's Envoy, of istiod, or of your own Grafana, Kiali or " +
		"Prometheus. For a picture of the mesh, use x graph:", []string{envoyAdmin, istiodDebug, "istioctl x graph"}},
	{"", "kube-inject", "Mizzen has no sidecars. Put the namespace in the ambient mesh instead:", []string{
		"kubectl label namespace NAMESPACE istio.io/dataplane-mode=ambient",
	}},
	{"", "tag", "Mizzen has no revision tags. Name the revision itself:", []string{
		"istioctl install --revision REVISION", "istioctl waypoint apply --revision REVISION",
	}},
	{"", "admin istiod", "The control plane's log level is a setting. Changing it restarts the pods:", []string{
		"istioctl upgrade --set values.global.logging.level=debug",
	}},
	{"", "create-remote-secret remote-clusters",
		"Mizzen serves one cluster. To reach a service in another, write a ServiceEntry and check it with:",
		[]string{"istioctl x can-reach pod/CALLER HOST:PORT"}},
	{"", "authz", "To see which policies decide a call, use:", []string{"istioctl x can-reach pod/CALLER HOST:PORT"}},
	{"", "options collateral", "The help lists every command and the global flags:", []string{"istioctl help"}},
	{"", "verify-install", "To check a running mesh, use:", []string{"istioctl x check"}},
	{"", "profile", "To see what a profile installs, use:", []string{
		"istioctl manifest generate --set profile=ambient",
	}},
	{"", "operator", "No operator runs in the cluster. Apply an IstioOperator file with:", []string{
		"istioctl install -f FILE",
	}},
	{"proxy-config", "rootca-compare rc", "To find a proxy that lacks a root, or to list one proxy's roots, use:",
		[]string{"istioctl x ca status", "istioctl proxy-config secret POD"}},
	{"manifest", "install apply", "Use:", []string{"istioctl install"}},
	{"manifest", "translate", "Mizzen's charts take the values under spec.values as they are; " +
		"see docs/reference/helm.md. To see the objects that a file installs, use:", []string{
		"istioctl manifest generate -f FILE",
	}},
	{"manifest", "diff", "To compare a file with what is installed, use:", []string{
		"istioctl install -f FILE --dry-run",
	}},
	{"experimental", "authz", "To see which policies decide a call, or to list ztunnel's policies, use:", []string{
		"istioctl x can-reach pod/CALLER HOST:PORT", "istioctl ztunnel-config policy",
	}},
	{"experimental", "injector check-inject", "Mizzen has no sidecars. To see whether pods are in the mesh, use:",
		[]string{"istioctl ztunnel-config workload", "istioctl x check"}},
	{"experimental", "envoy-stats es", "Read the statistics from the admin port of the waypoint's Envoy:", []string{
		envoyAdmin, "curl localhost:15000/stats",
	}},
	{"experimental", "metrics m", "Query istio_requests_total and istio_tcp_connections_opened_total in your " +
		"Prometheus. To list the connections that are open now, use:", []string{
		"istioctl ztunnel-config connections --node NODE",
	}},
	{"experimental", "internal-debug", "Use proxy-status, or read the control plane's debug routes:", []string{
		"istioctl proxy-status -v 1", istiodDebug, "curl localhost:15014/debug/",
	}},
	{"experimental", "workload", "Mizzen does not onboard virtual machines. To make a machine reachable from the " +
		"mesh, write a WorkloadEntry and check it with:", []string{"istioctl analyze FILE"}},
	{"experimental", "config", "istioctl has no configuration file. Pass the global flags, which the help lists:",
		[]string{"istioctl help"}},
	{"experimental", "version", "Use:", []string{"istioctl version"}},
	{"experimental", "proxy-status ps wait", "Use:", []string{"istioctl proxy-status"}},
	{"experimental", "waypoint", "Use:", []string{"istioctl waypoint"}},
	{"experimental", "ztunnel-config zc", "Use:", []string{"istioctl ztunnel-config"}},
	{"experimental", "uninstall", "Use:", []string{"istioctl uninstall"}},

	// Flags. A command's row covers its subcommands here too.
	{"", "--as --as-uid --as-group", "Set as, as-uid or as-groups on a user in your kubeconfig, and select that " +
		"user's context with --context.", nil},
	{"", "--kubeclient-timeout", "Use the command's own --timeout, --readiness-timeout or --waypoint-timeout.", nil},
	{"", "--vklog --log_output_level --log_as_json --log_caller --log_stacktrace_level --log_target",
		"Leave it out. istioctl writes no log, only warnings and errors on standard error.", nil},
	{"analyze", "--recursive -R", "Leave it out. Folders are always read recursively.", nil},
	{"analyze", "--color --verbose -v", "Leave it out. For output that a program can read, add -o json.", nil},
	{"analyze", "--ignore-unknown", "Leave it out. Objects of kinds that the mesh does not read are skipped.", nil},
	{"analyze", "--list-analyzers -L --analyzer", "Every check always runs, and docs/reference/analyze.md lists " +
		"them. To hide a message, use:", []string{"istioctl analyze --suppress 'CODE=KIND NAME.NAMESPACE'"}},
	{"analyze", "--meshConfigFile", "Put the settings under data.mesh of the ConfigMap istio-system/istio, and " +
		"pass the ConfigMap's file:", []string{"istioctl analyze FILE"}},
	{"analyze", "--remote-contexts", "Mizzen serves one cluster. Analyze each cluster by itself:", []string{
		"istioctl analyze --context CONTEXT",
	}},
	{"proxy-status", "--file --proxy-admin-port", "proxy-status does not compare an Envoy's configuration with the " +
		"control plane's. To find configuration that a proxy rejects or cannot use, run:",
		[]string{"istioctl x check"}},
	{"proxy-status", "--xds-label --xds-port", "Choose the control plane by its revision or its address:", []string{
		"istioctl proxy-status --revision REVISION", "istioctl proxy-status --xds-address HOST:PORT",
	}},
	{"proxy-status", "--cert-dir --authority --insecure",
		"Leave it out. istioctl always verifies the control plane against the mesh's root certificate.", nil},
	{"bug-report", "--full-secrets", "Leave it out. The archive never holds a Secret.", nil},
	{"bug-report", "--skip-netstat --skip-coredumps", "Leave it out. bug-report runs no command in any pod.", nil},
	{"bug-report", "--critical-errs --ignore-errs", "Logs are not ranked. Make the archive smaller with:",
		[]string{"istioctl bug-report --duration 30m --include NAMESPACE,istio-system"}},
	{"bug-report", "--filename -f", "bug-report reads no file of settings. Give them as flags.", nil},
	{"experimental describe", "--proxy-admin-port", "Leave it out. describe asks no proxy.", nil},
	{"manifest", "--dry-run", "Leave it out. manifest generate never changes the cluster.", nil},
	{"manifest generate", "--filter", "Turn off the components that you do not want:", []string{
		"istioctl manifest generate --set components.cni.enabled=false",
	}},
	{"waypoint delete", "--name", "Give the name as an argument:", []string{"istioctl waypoint delete NAME"}},
	{"waypoint", "--name", "Leave it out. list and status show every waypoint of the namespace.", nil},
	{"ztunnel-config log", "--output -o --file -f",
		"Leave it out. log always asks running ztunnels, and prints one line for each.", nil},
}
