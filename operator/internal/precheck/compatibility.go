package precheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/tree"
)

var (
	minKubernetes = version.MajorMinor(1, 32)
	// minKernel has NAT in nftables' inet family.
	minKernel = version.MajorMinor(5, 2)
)

func newFinding(level, subject, message string) installapi.Finding {
	return installapi.Finding{Level: level, Subject: subject, Message: message}
}

type check func(context.Context, *cluster.Client) ([]installapi.Finding, error)

// Compatibility checks versions, and if the agent or ztunnel is to run in some namespaces, what they need too.
func Compatibility(ctx context.Context, client *cluster.Client, nodeNamespaces []string) ([]installapi.Finding, error) {
	checks := []check{kubernetes, gatewayAPI}
	if len(nodeNamespaces) > 0 {
		checks = append(checks, detectedPlatform, kernels, cilium, calico, openShiftNetwork)
	}
	for _, namespace := range nodeNamespaces {
		checks = append(checks, podSecurity(namespace), brokenChains(namespace))
	}
	var all []installapi.Finding
	for _, check := range checks {
		findings, err := check(ctx, client)
		if apierrors.IsForbidden(err) {
			findings = []installapi.Finding{
				newFinding(installapi.Warning, "Permissions", "a check was skipped: "+err.Error()),
			}
		} else if err != nil {
			return nil, err
		}
		all = append(all, findings...)
	}
	return all, nil
}

func kubernetes(_ context.Context, client *cluster.Client) ([]installapi.Finding, error) {
	info, err := client.Typed.Discovery().ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("reach the cluster: %w", err)
	}
	parsed, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return nil, fmt.Errorf("the cluster's version: %w", err)
	}
	if !parsed.AtLeast(minKubernetes) {
		return []installapi.Finding{
			newFinding(installapi.Error, "Kubernetes",
				fmt.Sprintf("%s is older than %s", info.GitVersion, minKubernetes)),
		}, nil
	}
	return []installapi.Finding{newFinding(installapi.Info, "Kubernetes", info.GitVersion)}, nil
}

func gatewayAPI(ctx context.Context, client *cluster.Client) ([]installapi.Finding, error) {
	var findings []installapi.Finding
	for _, resource := range []string{"gatewayclasses", "gateways", "grpcroutes", "httproutes"} {
		ref := cluster.CRD(resource + ".gateway.networking.k8s.io")
		live, err := client.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live == nil {
			continue
		}
		crd, err := cluster.As[apiextensionsv1.CustomResourceDefinition](live)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
			return v.Served && v.Name == "v1"
		}) {
			findings = append(findings, newFinding(installapi.Warning, ref.String(),
				"this CRD does not serve v1, so the control plane ignores its objects. istioctl never replaces an "+
					"existing CRD: upgrade the Gateway API yourself"))
		}
	}
	return findings, nil
}

func kernels(ctx context.Context, client *cluster.Client) ([]installapi.Finding, error) {
	nodes, err := client.Nodes(ctx)
	old := map[string]bool{}
	var findings []installapi.Finding
	for _, node := range nodes {
		info := node.Status.NodeInfo
		kernel, err := version.ParseGeneric(info.KernelVersion)
		if err == nil && info.OperatingSystem == "linux" && !kernel.AtLeast(minKernel) && !old[info.KernelVersion] {
			old[info.KernelVersion] = true
			findings = append(findings, newFinding(installapi.Warning, "Node "+node.Name, fmt.Sprintf(
				"Linux %s is older than %s. The node agent becomes ready only if the kernel supports NAT in the inet "+
					"family of nftables", info.KernelVersion, minKernel)))
		}
	}
	return findings, err
}

func cilium(ctx context.Context, client *cluster.Client) ([]installapi.Finding, error) {
	for _, namespace := range []string{"kube-system", "cilium", "cilium-system"} {
		ref := cluster.Ref{Kind: "ConfigMap", Namespace: namespace, Name: "cilium-config"}
		live, err := client.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live == nil {
			continue
		}
		on := func(key string) bool { return strings.EqualFold(tree.Get[string](live.Object, "data", key), "true") }
		var findings []installapi.Finding
		if on("cni-exclusive") {
			findings = append(findings, newFinding(installapi.Warning, ref.String(),
				"with cni-exclusive, Cilium keeps removing the mesh's plugin: set cni.exclusive=false"))
		}
		if on("enable-bpf-masquerade") {
			findings = append(findings, newFinding(installapi.Warning, ref.String(),
				"with enable-bpf-masquerade, kubelet's probes of mesh pods fail: set bpf.masquerade=false"))
		}
		if (on("bpf-lb-sock") || on("kube-proxy-replacement")) && !on("bpf-lb-sock-hostns-only") {
			findings = append(findings, newFinding(installapi.Warning, ref.String(),
				"Cilium resolves Service addresses before ztunnel sees them: set socketLB.hostNamespaceOnly=true"))
		}
		return findings, nil
	}
	return nil, nil
}

func calico(ctx context.Context, client *cluster.Client) ([]installapi.Finding, error) {
	ref := cluster.Ref{Group: "crd.projectcalico.org", Kind: "FelixConfiguration", Name: "default"}
	live, err := client.Get(ctx, ref)
	if err != nil || live == nil {
		return nil, err
	}
	// The setting is on by default, and acts only in the eBPF data plane, which may also be turned on elsewhere.
	settings := tree.Get[tree.Map](live.Object, "spec")
	bpf, balancing := settings["bpfEnabled"], settings["bpfConnectTimeLoadBalancing"]
	if balancing == "Disabled" || bpf == false || bpf == nil && balancing == nil {
		return nil, nil
	}
	return []installapi.Finding{
		newFinding(installapi.Warning, ref.String(),
			"with eBPF, Calico resolves Service addresses before ztunnel sees them: "+
				"set bpfConnectTimeLoadBalancing to Disabled"),
	}, nil
}

func podSecurity(namespace string) check {
	const label = "pod-security.kubernetes.io/enforce"
	return func(ctx context.Context, client *cluster.Client) ([]installapi.Finding, error) {
		ref := cluster.Ref{Kind: "Namespace", Name: namespace}
		live, err := client.Get(ctx, ref)
		if err != nil || live == nil {
			return nil, err
		}
		if level := live.GetLabels()[label]; level != "" && level != "privileged" {
			return []installapi.Finding{
				newFinding(installapi.Error, ref.String(),
					fmt.Sprintf("%s=%s forbids the pods of the agent and ztunnel: set it to privileged", label, level)),
			}, nil
		}
		return nil, nil
	}
}
