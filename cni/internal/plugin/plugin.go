// Package plugin is the chained CNI plugin. It changes nothing itself: it lets a pod start once the node agent has
// enrolled it, or once the pod is proved to be outside the mesh.
package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/cni/pkg/version"

	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
)

const (
	redialInterval = 100 * time.Millisecond
	lookUpInterval = time.Second
	lookUpTimeout  = 3 * time.Second
	delTimeout     = time.Second
	answerMargin   = 5 * time.Second // Added to the agent's own timeout, so that its reason arrives.
)

// Main runs the command that the runtime put in the environment.
func Main(about string) {
	// A failed STATUS would make the node unready for every pod, the agent included, and a failed CHECK would have
	// the runtime tear down a pod that the agent's audit can repair. We keep nothing for GC to collect.
	nothing := func(*skel.CmdArgs) error { return nil }
	skel.PluginMainFuncs(skel.CNIFuncs{Add: add, Del: del, Check: nothing, GC: nothing, Status: nothing},
		version.VersionsStartingFrom("0.3.0"), about)
}

func add(args *skel.CmdArgs) error {
	var network types.NetConf
	var entry protocol.Entry
	if err := errors.Join(json.Unmarshal(args.StdinData, &network),
		json.Unmarshal(args.StdinData, &entry)); err != nil {
		return types.NewError(types.ErrDecodingFailure, "cannot decode the network configuration", err.Error())
	}
	result, err := previousResult(&network)
	if err != nil {
		return types.NewError(types.ErrDecodingFailure, "cannot decode prevResult", err.Error())
	}
	request := newRequest(protocol.Add, args)
	for _, config := range result.IPs {
		if ip, ok := netip.AddrFromSlice(config.Address.IP); ok {
			request.IPs = append(request.IPs, ip.Unmap())
		}
	}
	if needsAgent(entry, request) {
		if entry.RunDir == "" {
			return types.NewError(types.ErrInvalidNetworkConfig,
				"the plugin's entry in the CNI configuration has no cni_agent_run_dir", "")
		}
		if err := admit(entry, request, protocol.AddTimeout); err != nil {
			return types.NewError(types.ErrTryAgainLater,
				fmt.Sprintf("pod %s/%s cannot start yet: %v", request.Namespace, request.Name, err), "")
		}
	}
	return types.PrintResult(result, network.CNIVersion)
}

// del only saves the agent from holding the sandbox until its next audit, so nothing here is an error.
func del(args *skel.CmdArgs) error {
	var entry protocol.Entry
	if request := newRequest(protocol.Del, args); json.Unmarshal(args.StdinData, &entry) == nil &&
		needsAgent(entry, request) {
		_, _ = callAgent(entry, request, delTimeout)
	}
	return nil
}

// previousResult is empty when the plugin stands alone, as under Multus.
func previousResult(network *types.NetConf) (*current.Result, error) {
	for name, value := range network.RawPrevResult {
		if list, isList := value.([]any); isList && slices.Contains(list, nil) { // The library would panic.
			return nil, fmt.Errorf("%.40q has an item that is null", name)
		}
	}
	if err := version.ParsePrevResult(network); err != nil {
		return nil, err
	}
	if network.PrevResult == nil {
		return &current.Result{CNIVersion: current.ImplementedSpecVersion}, nil
	}
	return current.NewResultFromResult(network.PrevResult)
}

func newRequest(verb protocol.Verb, args *skel.CmdArgs) protocol.Request {
	values := map[string]string{}
	for pair := range strings.SplitSeq(args.Args, ";") {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	return protocol.Request{
		Version: protocol.Version, Verb: verb, Sandbox: args.ContainerID, Netns: args.Netns,
		Namespace: values["K8S_POD_NAMESPACE"], Name: values["K8S_POD_NAME"], UID: values["K8S_POD_UID"],
	}
}

// needsAgent is false for a container that is not a pod, and for a pod that always starts.
func needsAgent(entry protocol.Entry, request protocol.Request) bool {
	_, exempt := entry.Exempts(request.Namespace, request.Name)
	return request.Namespace != "" && request.Name != "" && !exempt
}

// admit returns nil if the pod may start. While the agent is down it keeps trying, as a restart takes only moments.
func admit(entry protocol.Entry, request protocol.Request, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	var blocker error
	var nextLookUp time.Time
	for {
		response, unreachable := callAgent(entry, request, timeout+answerMargin)
		switch {
		case unreachable == nil && response.OK:
			return nil
		case unreachable == nil:
			return errors.New(response.Error)
		case time.Now().After(nextLookUp):
			ctx, cancel := context.WithTimeout(context.Background(), lookUpTimeout)
			blocker = confirmOutsideMesh(ctx, entry, request)
			cancel()
			if blocker == nil {
				return nil
			}
			nextLookUp = time.Now().Add(lookUpInterval)
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the node agent is not answering (%w), and %w", unreachable, blocker)
		}
		time.Sleep(redialInterval)
	}
}

func callAgent(
	entry protocol.Entry, request protocol.Request, limit time.Duration,
) (response protocol.Response, err error) {
	conn, err := net.DialTimeout("unix", filepath.Join(entry.RunDir, protocol.SocketName), limit)
	if err != nil {
		return response, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(limit)); err != nil {
		return response, err
	}
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return response, err
	}
	err = json.NewDecoder(conn).Decode(&response)
	return response, err
}
