package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/folder"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/deployer/controller"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/roots"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/status"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/untaint"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/authn"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/ca"
)

func (s *server) useFolder() error {
	source, err := folder.New([]string{s.configDir}, s.install, s.mesh.Inputs, warn)
	if err != nil {
		return fmt.Errorf("--configDir: %w", err)
	}
	tokenFile := cmp.Or(s.tokenFile, filepath.Join(s.stateDir, "tokens.yaml"))
	if _, err := os.Stat(tokenFile); err != nil && s.tokenFile != "" {
		return fmt.Errorf("--tokenFile: %w", err)
	}
	source.Ignore(tokenFile)
	if s.meshFile == "" {
		hadSettings := s.recordSettings()
		if hadSettings {
			source.ExpectSettings()
		}
	}
	tokens, err := authn.NewTokenFile(tokenFile)
	if err != nil {
		return err
	}
	s.tokens, s.problems = tokens, append(s.problems, source.Problems)
	s.jobs = append(s.jobs, source.Run, tokens.Run, s.authority.PublishInFolder(s.stateDir))
	s.ownCA = func(ctx context.Context) error {
		return s.authority.RunInFolder(ctx, s.stateDir, s.settings.Load().TrustDomain)
	}
	return nil
}

func (s *server) useCluster() error {
	config, err := kube.LoadConfig(s.kubeconfig, "pilot-discovery")
	if errors.Is(err, kube.ErrNoCluster) {
		return fmt.Errorf("%w: pass --kubeconfig, or --configDir to serve a folder", err)
	} else if err != nil {
		return err
	}
	// Turn off client-go's rate limit. Each use has its own, so that writes cannot delay a TokenReview or the Lease.
	config.QPS = -1
	kube.FailFast(config)
	source, err := kube.NewSource(config, s.install, s.mesh.Inputs)
	if err != nil {
		return err
	}
	source.LookUp(s.mesh.WantedCredentials)
	source.ReviewReaders(s.mesh.WantedReaders)
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	s.jobs, s.problems = append(s.jobs, source.Run), append(s.problems, source.Problems)
	s.current, s.prove = source.Current, source.Prove
	if s.meshFile == "" { // With a file, the settings do not come from the ConfigMap.
		source.RootConfigMap = s.rootConfigMap
	}
	registerPolicyMetrics(source)
	registerClusterMetrics(&source.Health)
	s.rebalanceOnScaleUp()
	s.tokens = authn.NewReviewer(authn.ReviewOptions{
		Client: client.AuthenticationV1().TokenReviews(), Audiences: s.audiences,
		Trusts: s.trusts, Address: budget.AddressOf,
		Keys: func(ctx context.Context) ([]byte, error) {
			return client.Discovery().RESTClient().Get().AbsPath("/openid/v1/jwks").
				SetHeader("Accept", "application/jwk-set+json").DoRaw(ctx)
		},
	})
	s.proxyValues = &valuesReader{install: s.install, client: client.CoreV1().ConfigMaps(s.install.Namespace)}
	s.pods = append(s.pods, ca.LivePods{Client: client.CoreV1()})
	rootConfigMap := model.Key{Namespace: s.install.Namespace, Name: s.rootConfigMap}
	s.authority.Published = ca.PublishedIn(client.CoreV1(), rootConfigMap)
	s.ownCA = func(ctx context.Context) error {
		secrets := client.CoreV1().Secrets(s.install.Namespace)
		return s.authority.RunInCluster(ctx, secrets, s.settings.Load().TrustDomain, s.readyReplica)
	}

	writers := &leader.Writers{
		Mesh: s.mesh, Client: client, Dynamic: untyped, Served: source.Served, Rate: s.apiRate, Burst: s.apiBurst,
	}
	status.Register(writers)
	s.refusals = status.NewRefusals(writers)
	s.afterSync = append(s.afterSync, s.refusals.Run)
	if gateways := controller.Register(writers, s.gateways); s.gateways.Status {
		status.RegisterGatewayAPI(writers, gateways)
	}
	webhook := s.webhookName
	if s.httpsAddr == "" {
		webhook = ""
	}
	published := s.rootConfigMap
	if !s.hasCA { // The other CA writes those.
		published = ""
	}
	publisher := roots.Register(writers, published, webhook)
	s.authority.OnChange = func(b *ca.Bundle) {
		if publisher.SetMeshRoots(b.Roots); s.external == nil {
			publisher.SetServingRoots(b.Roots)
		}
	}
	if s.external != nil {
		s.external.OnChange = publisher.SetServingRoots
	}
	s.webhookCalled = sync.OnceFunc(publisher.WebhookCalled)
	if s.untaint {
		untaint.Register(writers, s.taint, s.cniNamespace, s.trustedAccounts)
	}
	s.afterSync = append(s.afterSync, func(ctx context.Context) error {
		// A leader with no CA would keep the replicas that have one from publishing its roots.
		hasRoots := func(context.Context) (bool, error) { return s.hasRoots(), nil }
		if err := wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, hasRoots); wait.Interrupted(err) {
			return nil
		}
		return writers.Run(ctx, s.replica)
	})
	return nil
}

// useMeshFile lets a file overrule the mesh ConfigMap.
func (s *server) useMeshFile() error {
	if s.meshFile == "" {
		return nil
	}
	source, err := folder.NewMeshFile(s.meshFile, s.mesh.Inputs)
	if err != nil {
		return fmt.Errorf("--meshConfig: %w", err)
	}
	s.jobs, s.problems = append(s.jobs, source.Run), append(s.problems, source.Problems)
	return nil
}
