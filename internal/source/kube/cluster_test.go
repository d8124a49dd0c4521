package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/internal/testutil/kubetest"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// maxStreams is the API server's limit for one HTTP/2 connection.
const maxStreams = 50

// realCluster serves TLSRoute, TCPRoute and BackendTLSPolicy in old versions only, and no other custom kind.
type realCluster struct {
	*envtest.Environment
	client *kubernetes.Clientset
}

func TestWithARealAPIServer(t *testing.T) {
	kubetest.Need(t)
	c := realCluster{Environment: kubetest.NewEnvironment()}
	c.ControlPlane.GetAPIServer().Configure().Set("http2-max-streams-per-connection", fmt.Sprint(maxStreams))
	c.CRDs = []*apiextensionsv1.CustomResourceDefinition{
		oldCRD(kinds.TLSRoute, "v1alpha2"), oldCRD(kinds.TCPRoute, "v1alpha2"),
		oldCRD(kinds.BackendTLSPolicy, "v1alpha3"),
	}
	config, err := c.Start()
	must(t, err)
	t.Cleanup(func() { must(t, c.Stop()) })
	c.client = kubernetes.NewForConfigOrDie(config)
	for name, test := range map[string]func(*testing.T){
		"wanted certificates are followed":             c.testCertificates,
		"many lookups stall no other kind":             c.testManyLookups,
		"the readers of Secrets are reviewed":          c.testReaders,
		"an older version is read":                     c.testOlderVersion,
		"a missing permission is reported":             c.testMissingPermission,
		"unreadable BackendTLSPolicies hold back sync": c.testEssentialKind,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
}

func oldCRD(kind *kinds.Kind, version string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{
			Name: resourceName(kind), Annotations: map[string]string{"api-approved.kubernetes.io": "unapproved"},
		},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group(), Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Name, Plural: kind.Resource.Resource},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{
						Type: "object", XPreserveUnknownFields: new(true),
					},
				},
			}},
		},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runningSource is a source with its graph, and the set that it looks up.
type runningSource struct {
	*Source
	*testing.T
	wanted  *krt.Input[model.ID, struct{}]
	readers *krt.Input[model.Key, struct{}]
}

func start(t *testing.T, config *rest.Config, once bool) runningSource {
	inputs := model.NewInputs()
	source, err := NewSource(config, model.DefaultInstall(), inputs)
	must(t, err)
	s := runningSource{
		source, t, krt.NewInput[model.ID](inputs.Graph, "wanted", krt.Same[struct{}]),
		krt.NewInput[model.Key](inputs.Graph, "wanted readers", krt.Same[struct{}]),
	}
	s.readers.Replace(nil)
	s.ReviewReaders(s.readers.Collection)
	s.wanted.Replace(nil)
	s.Once = once
	s.LookUp(s.wanted.Collection)
	var running sync.WaitGroup
	running.Go(func() { _ = source.Run(t.Context()) })
	running.Go(func() { inputs.Graph.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return s
}

// await waits until get returns want.
func (s runningSource) await(want string, get func(*krt.Context) string) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	for got := ""; ; {
		if s.inputs.Graph.Read(func(ctx *krt.Context) { got = get(ctx) }); got == want {
			return
		} else if !sleep(ctx, 5*time.Millisecond) {
			s.Fatalf("got %q, want %q; the problems are %q", got, want, s.Problems())
		}
	}
}

func (s runningSource) awaitEntry(id model.ID, want string) {
	s.Helper()
	s.await(want, func(ctx *krt.Context) string {
		c, has := s.inputs.Credentials.Fetch(ctx, id)
		if !has {
			return "no entry"
		}
		return cmp.Or(c.Unavailable, fmt.Sprint(c.KeyPair.Hostnames, c.Roots.Certificates != ""))
	})
}

// awaitState waits for the unsynced inputs, the skipped resources, and the start of each problem.
func (s runningSource) awaitState(want string) {
	s.Helper()
	s.await(want, func(*krt.Context) string {
		var problems []string
		for _, problem := range s.Problems() {
			problems = append(problems, strings.Split(problem, ":")[0])
		}
		text := fmt.Sprint(s.inputs.Graph.Unsynced(), s.Skipped(), problems)
		return strings.ReplaceAll(text, "."+kinds.Gateway.Group(), "")
	})
}

func (c realCluster) testCertificates(t *testing.T) {
	s, ctx := start(t, c.Config, false), t.Context()
	secrets, id := c.client.CoreV1().Secrets("default"), secretID("default", "tls")
	secret := func(host string) *corev1.Secret {
		certificate, key := certtest.SelfSigned(t, host)
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "tls"},
			StringData: map[string]string{"tls.crt": certificate, "tls.key": key},
		}
	}
	s.wanted.Set(id, struct{}{})
	s.awaitEntry(id, "does not exist")
	_, err := secrets.Create(ctx, secret("a.example"), metav1.CreateOptions{})
	must(t, err)
	s.awaitEntry(id, "[a.example] false")
	_, err = secrets.Update(ctx, secret("b.example"), metav1.UpdateOptions{})
	must(t, err)
	s.awaitEntry(id, "[b.example] false")
	s.wanted.Delete(id)
	s.awaitEntry(id, "no entry")
	s.wanted.Set(id, struct{}{})
	s.awaitEntry(id, "[b.example] false")
	must(t, secrets.Delete(ctx, "tls", metav1.DeleteOptions{}))
	s.awaitEntry(id, "does not exist")

	root, _ := certtest.SelfSigned(t, "ca.example")
	for _, configMap := range []*corev1.ConfigMap{
		{ObjectMeta: metav1.ObjectMeta{Name: "text"}, Data: map[string]string{"ca.crt": root}},
		{ObjectMeta: metav1.ObjectMeta{Name: "binary"}, BinaryData: map[string][]byte{"ca.crt": []byte(root)}},
	} {
		created, err := c.client.CoreV1().ConfigMaps("default").Create(ctx, configMap, metav1.CreateOptions{})
		must(t, err)
		id := kinds.ConfigMap.ID(model.KeyOf(created))
		s.wanted.Set(id, struct{}{})
		s.awaitEntry(id, "[] true")
	}
}

func (c realCluster) testManyLookups(t *testing.T) {
	s := start(t, c.Config, false)
	const count = 4 * maxStreams
	for i := range count {
		s.wanted.Set(secretID("kube-public", fmt.Sprint("tls-", i)), struct{}{})
	}
	for i := range count {
		s.awaitEntry(secretID("kube-public", fmt.Sprint("tls-", i)), "does not exist")
	}
	for i := range count {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("tls-", i)}}
		_, err := c.client.CoreV1().Secrets("kube-public").Create(t.Context(), secret, metav1.CreateOptions{})
		must(t, err)
		s.awaitEntry(secretID("kube-public", secret.Name), "[] false")
	}

	services := c.client.CoreV1().Services("kube-public")
	service, err := services.Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "db.example.com."},
	}, metav1.CreateOptions{})
	must(t, err)
	key := model.KeyOf(service)
	awaitService := func(s runningSource, want string) {
		s.await(want, func(ctx *krt.Context) string {
			target, _ := s.inputs.Aliases.Fetch(ctx, key)
			_, isService := s.inputs.Services.Fetch(ctx, key)
			return fmt.Sprint(target, " ", isService)
		})
	}
	awaitService(s, "db.example.com false")
	awaitService(start(t, c.Config, false), "db.example.com false") // This one has it from a list.
	service.Spec = corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}
	_, err = services.Update(t.Context(), service, metav1.UpdateOptions{})
	must(t, err)
	awaitService(s, " true")
}

func (c realCluster) testOlderVersion(t *testing.T) {
	s := start(t, c.Config, false)
	s.awaitState("[] [] []")
	route := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(`{apiVersion: gateway.networking.k8s.io/v1alpha2, kind: TLSRoute,
  metadata: {name: db}, spec: {parentRefs: [{name: edge}], rules: [{backendRefs: [{name: db, port: 443}]}]}}`), route))
	routes := dynamic.NewForConfigOrDie(c.Config).Resource(s.Served(kinds.TLSRoute)).Namespace("default")
	_, err := routes.Create(t.Context(), route, metav1.CreateOptions{})
	must(t, err)
	s.await("true", func(ctx *krt.Context) string {
		_, has := s.inputs.TLSRoutes.Fetch(ctx, model.Key{Namespace: "default", Name: "db"})
		return fmt.Sprint(has)
	})
}

// allow lets a user read every kind but some, and returns the user's configuration.
func (c realCluster) allow(t *testing.T, user string, except ...*kinds.Kind) *rest.Config {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: user}}
	for kind := range kinds.All() {
		if !slices.Contains(except, kind) {
			role.Rules = append(role.Rules, rbacv1.PolicyRule{
				APIGroups: []string{kind.Group()}, Resources: []string{kind.Resource.Resource},
				Verbs: []string{"list", "watch"},
			})
		}
	}
	rbac := c.client.RbacV1()
	if _, err := rbac.ClusterRoles().Update(t.Context(), role, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	_, err := rbac.ClusterRoleBindings().Update(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: user},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}, metav1.UpdateOptions{})
	must(t, err)
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = user
	return config
}

func (c realCluster) testMissingPermission(t *testing.T) {
	// ListenerSet has no CRD here, so its permission is not missed.
	s := start(t, c.allow(t, "old-chart", kinds.TCPRoute, kinds.ListenerSet, kinds.Secret, kinds.Ingress), false)
	id := secretID("default", "absent")
	s.wanted.Set(id, struct{}{})
	s.awaitEntry(id, "cannot be read, since the control plane has no permission to list and watch Secrets in "+
		"namespace default")
	s.awaitState("[] [ingresses tcproutes] [missing permission to list and watch ingresses " +
		"missing permission to list and watch tcproutes]")
	c.allow(t, "old-chart")
	s.awaitState("[] [] []")
	s.awaitEntry(id, "does not exist")
}

func (c realCluster) testEssentialKind(t *testing.T) {
	config := c.allow(t, "custom-role", kinds.BackendTLSPolicy)
	s := start(t, config, false)
	s.awaitState("[BackendTLSPolicies] [] [missing permission to list and watch backendtlspolicies]")
	start(t, config, true).awaitState("[] [backendtlspolicies] []")
	c.allow(t, "custom-role")
	s.awaitState("[] [] []")
}
