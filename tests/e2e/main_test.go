//go:build e2e

// Package e2e runs the built images on real nodes. `make e2e` starts it; docs/internals/e2e.md describes it.
package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	root            = "../.."
	systemNamespace = "istio-system"
	// testapp is where each node has a copy of the suite's client.
	testapp = "/usr/local/bin/mizzen-testapp"
)

var (
	hub, tag = os.Getenv("HUB"), os.Getenv("TAG")
	// stock says that the real ztunnel runs, and so that mTLS and policy can be checked.
	stock    = os.Getenv("ZTUNNEL_BIN") != ""
	nodeExec = strings.Fields(cmp.Or(os.Getenv("E2E_NODE_EXEC"), "docker exec -i"))

	client *kubernetes.Clientset
	// node1 and node2 are the first and the last node by name. The API server is not on node2.
	node1, node2 string
	nodes        []string
)

func TestMain(m *testing.M) {
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func setUp() error {
	// The suite breaks its cluster on purpose, so it never falls back on the user's usual one.
	kubeconfig := os.Getenv("E2E_KUBECONFIG")
	if kubeconfig == "" || hub == "" || tag == "" {
		return errors.New("run this suite with `make e2e`")
	}
	if err := os.Setenv("KUBECONFIG", kubeconfig); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	if client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	list, err := client.CoreV1().Nodes().List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	if len(list.Items) < 2 {
		return errors.New("the cluster needs two nodes")
	}
	var loading errgroup.Group
	for _, node := range list.Items {
		nodes = append(nodes, node.Name)
		loading.Go(func() error { return provision(node.Name) })
	}
	node1, node2 = nodes[0], nodes[len(nodes)-1]
	if err := loading.Wait(); err != nil {
		return err
	}
	if address := os.Getenv("TEST_CLUSTER_DNS"); address != "" {
		if err := serveClusterDNS(address); err != nil {
			return err
		}
	}
	return installMesh()
}

func provision(node string) error {
	return feed(node, map[string]string{
		"images/pilot.tar": importImage, "images/install-cni.tar": importImage, "e2e/ztunnel.tar": importImage,
		"e2e/testapp.tar": importImage,
		"e2e/testapp":     "cat >" + testapp + " && chmod +x " + testapp,
	})
}

const importImage = "ctr -n k8s.io images import -"

// feed runs scripts on a node, each with a file under out/ as its input.
func feed(node string, scripts map[string]string) error {
	for file, script := range scripts {
		input, err := os.Open(root + "/out/" + file)
		if err != nil {
			return err
		}
		command := nodeCommand(node, script)
		command.Stdin = input
		_, err = output(command)
		input.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
