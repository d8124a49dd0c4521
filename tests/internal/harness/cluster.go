package harness

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
)

// Cluster is etcd and kube-apiserver, with no controllers and no kubelet.
type Cluster struct {
	// Address is the API server's host and port, and Etcd its store's URL.
	Address, Etcd string
	// Kubeconfig is a file with an administrator's credentials.
	Kubeconfig string
	Typed      kubernetes.Interface
	Dynamic    dynamic.Interface
	// SigningKey signs service account tokens.
	SigningKey *rsa.PrivateKey
	AdminToken string

	dir       string
	processes []*Process
	mapper    *restmapper.DeferredDiscoveryRESTMapper
	applied   []*Object
}

// Issuer is the issuer of a Cluster's service account tokens.
const Issuer = "https://kubernetes.default.svc.cluster.local"

// SharedCluster returns the package's one cluster, which has the CRDs. What the test gave to [Cluster.Become] is
// deleted after it, so tests that use the cluster must not run in parallel.
func SharedCluster(t testing.TB) *Cluster {
	t.Helper()
	suite.Lock()
	defer suite.Unlock()
	if suite.cluster == nil {
		c := NewCluster(t, suite.dir)
		suite.cluster = c
		Must(t, c.InstallCRDs(t.Context()))
	}
	t.Cleanup(func() {
		Must(t, suite.cluster.Become(context.Background(), ""))
		// The leader's note that there were mesh settings would keep the next test's control plane from starting.
		_, err := suite.cluster.Typed.CoreV1().ConfigMaps("istio-system").
			Patch(context.Background(), "istio-ca-root-cert",
				types.MergePatchType, []byte(`{"metadata": {"annotations": null}}`), metav1.PatchOptions{})
		if !apierrors.IsNotFound(err) {
			Must(t, err)
		}
	})
	return suite.cluster
}

// OwnCluster starts a cluster with the CRDs for the length of one test, which may do what it likes to it.
func OwnCluster(t testing.TB) *Cluster {
	t.Helper()
	c := NewCluster(t, t.TempDir())
	t.Cleanup(c.Stop)
	Must(t, c.InstallCRDs(t.Context()))
	return c
}

// NewCluster starts a cluster with no CRDs, or skips the test if there is none to be had. The caller stops it.
func NewCluster(t testing.TB, dir string) *Cluster {
	t.Helper()
	var etcdFlags []string
	if _, measured := t.(*testing.B); !measured { // A benchmark's figures include the disk.
		etcdFlags = []string{"--unsafe-no-fsync"}
	}
	c, err := StartCluster(t.Context(), dir, etcdFlags...)
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("CI") == "" {
		t.Skipf("needs kube-apiserver and etcd, which \"make test\" provides: %v", err)
	}
	Must(t, err)
	return c
}

// StartCluster runs the programs in $KUBEBUILDER_ASSETS or on $PATH, with their files in dir.
func StartCluster(ctx context.Context, dir string, etcdFlags ...string) (_ *Cluster, err error) {
	c := &Cluster{dir: dir, Address: FreeAddr(), Etcd: "http://" + FreeAddr(), AdminToken: rand.Text()}
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	if c.SigningKey, err = rsa.GenerateKey(rand.Reader, 2048); err != nil {
		return nil, err
	}
	key := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(c.SigningKey)})
	c.Kubeconfig, err = WriteKubeconfig(dir, c.Address, c.AdminToken)
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "sa.key"), key, 0o600),
		os.WriteFile(filepath.Join(dir, "tokens.csv"), []byte(c.AdminToken+",admin,admin,system:masters\n"),
			0o600)); err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(c.Address)
	for _, command := range [][]string{
		append([]string{"etcd", "--data-dir=etcd", "--listen-client-urls=" + c.Etcd,
			"--advertise-client-urls=" + c.Etcd,
			"--listen-peer-urls=http://" + FreeAddr(), "--quota-backend-bytes=8000000000"}, etcdFlags...),
		{"kube-apiserver", "--etcd-servers=" + c.Etcd, "--cert-dir=certs", "--bind-address=127.0.0.1",
			"--secure-port=" + port, "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
			"--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-account-key-file=sa.key",
			"--service-account-signing-key-file=sa.key", "--service-account-issuer=" + Issuer,
			"--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112", "--disable-admission-plugins=ServiceAccount"},
	} {
		p, err := Start(dir, nil, filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), command[0]), command[1:]...)
		if err != nil {
			return nil, err
		}
		c.processes = append(c.processes, p)
	}
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	c.Dynamic = dynamic.NewForConfigOrDie(config)
	config.ContentType = "application/vnd.kubernetes.protobuf"
	c.Typed = kubernetes.NewForConfigOrDie(config)
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Typed.Discovery()))
	if err := c.awaitReady(ctx); err != nil {
		return nil, err
	}
	return c, c.create(ctx, Namespace("istio-system", ""))
}

func (c *Cluster) awaitReady(ctx context.Context) error {
	if err := Await(4*Timeout, func() error {
		return c.Typed.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}); err != nil {
		return fmt.Errorf("the API server did not start: %w\n%s", err, c.processes[1].Log())
	}
	return nil
}

// RestartAPIServer kills it and starts it again. It then has no history for a watch to resume from.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.KillAPIServer()
	return c.StartAPIServer(ctx)
}

// KillAPIServer leaves etcd running.
func (c *Cluster) KillAPIServer() { c.processes[1].Stop() }

// StartAPIServer starts it again, with flags that overrule those that it had, and waits until it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context, flags ...string) error {
	old := c.processes[1]
	restarted, err := Start(c.dir, nil, old.cmd.Path, slices.Concat(old.cmd.Args[1:], flags)...)
	if err != nil {
		return err
	}
	c.processes[1] = restarted
	return c.awaitReady(ctx)
}

// WriteKubeconfig writes a new file in dir for the API server at address.
func WriteKubeconfig(dir, address, token string) (string, error) {
	name := filepath.Join(dir, "kubeconfig-"+rand.Text())
	return name, os.WriteFile(name, fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"clusters": [{"name": "c", "cluster": {"server": "https://%s", "insecure-skip-tls-verify": true}}],
		"users": [{"name": "u", "user": {"token": %q}}],
		"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}]}`, address, token), 0o600)
}

// InstallCRDs creates Istio's and the Gateway API's, from their Go modules.
func (c *Cluster) InstallCRDs(ctx context.Context) error {
	list, err := exec.CommandContext(ctx, "go", "mod", "download", "-json", "istio.io/api",
		"sigs.k8s.io/gateway-api@v1.6.3").Output()
	if err != nil {
		return fmt.Errorf("find the modules that hold the CRDs: %w", err)
	}
	var files []string
	for decoder := json.NewDecoder(bytes.NewReader(list)); decoder.More(); {
		var module struct{ Path, Dir string }
		if err := decoder.Decode(&module); err != nil {
			return err
		}
		if module.Path == "istio.io/api" {
			files = append(files, filepath.Join(module.Dir, "kubernetes", "customresourcedefinitions.gen.yaml"))
			continue
		}
		for kind := range strings.FieldsSeq("gatewayclasses gateways httproutes grpcroutes tlsroutes tcproutes " +
			"listenersets backendtlspolicies referencegrants") {
			files = append(files,
				filepath.Join(module.Dir, "config", "crd", "standard", "gateway.networking.k8s.io_"+kind+".yaml"))
		}
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err == nil {
			err = c.create(ctx, string(text))
		}
		if err != nil {
			return err
		}
	}
	// Discovery lags a new CRD, and this was the last.
	var last Object
	last.SetAPIVersion("gateway.networking.k8s.io/v1")
	last.SetKind("ReferenceGrant")
	_, err = c.resource(&last)
	return err
}

func (c *Cluster) create(ctx context.Context, text string) error {
	objects, err := ParseObjects(text)
	if err != nil {
		return err
	}
	for _, o := range objects {
		client, err := c.resource(o)
		if err == nil {
			_, err = client.Create(ctx, o, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Stop ends the cluster's processes.
func (c *Cluster) Stop() {
	for _, p := range c.processes {
		p.Stop()
	}
}
