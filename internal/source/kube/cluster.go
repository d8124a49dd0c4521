package kube

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/dynamic"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Source fills all the inputs from one cluster.
type Source struct {
	Health
	// RootConfigMap names the ConfigMap that may have [model.Install.SettingsAnnotation]. If it has, the inputs do not
	// sync while the mesh ConfigMap is missing. Set it before Run, or leave it empty to skip that check.
	RootConfigMap string
	// Once is for a program that reads the cluster once, and serves no proxy. A missing permission for any kind that
	// has [kinds.Kind.Recent] is then no problem, and only shows in [Source.Skipped]. Set it before Run.
	Once bool

	install  model.Install
	inputs   *model.Inputs
	core     *coreclient.CoreV1Client
	metadata metadata.Interface
	dynamic  dynamic.Interface
	bulk     *bulkClient

	authorization *authorizationclient.AuthorizationV1Client

	recent      map[*kinds.Kind]*recentClient
	credentials credentialClient
	// watches has a function for each watched kind, which runs until its context ends.
	watches []func(context.Context)

	policies *debouncer
	provers  map[*kinds.Kind]*prover
	behind   atomic.Bool // The graph has deferred work to a later batch.

	probing sync.Mutex
	probed  time.Time
}

// NewSource makes no request yet.
func NewSource(config *rest.Config, install model.Install, inputs *model.Inputs) (*Source, error) {
	s := &Source{
		install: install, inputs: inputs, recent: map[*kinds.Kind]*recentClient{},
		policies: newDebouncer(inputs.Graph), provers: map[*kinds.Kind]*prover{},
	}
	if err := s.makeClients(config); err != nil {
		return nil, fmt.Errorf("make a Kubernetes client: %w", err)
	}
	for kind := range kinds.Implemented() {
		if kind.Policy {
			s.provers[kind] = s.newProver(s.definition(kind))
			s.provers[kind].recent = s.recent[kind]
		}
	}
	inputs.Graph.AfterBatch(func(batch krt.Batch) { s.behind.Store(batch.Behind) })
	return s, nil
}

// makeClients makes the clients, and the watches that use them.
func (s *Source) makeClients(config *rest.Config) error {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	if s.core, err = coreclient.NewForConfigAndClient(config, httpClient); err != nil {
		return err
	}
	if s.metadata, err = metadata.NewForConfigAndClient(config, httpClient); err != nil {
		return err
	}
	if s.dynamic, err = dynamic.NewForConfigAndClient(config, httpClient); err != nil {
		return err
	}
	if s.authorization, err = authorizationclient.NewForConfigAndClient(config, httpClient); err != nil {
		return err
	}
	if s.bulk, err = newBulkClient(config, s.reachable); err != nil {
		return err
	}
	if s.credentials, err = newCredentialClient(config); err != nil {
		return err
	}
	for kind := range kinds.Implemented() {
		watch, err := s.newWatch(kind, config, httpClient)
		if err != nil {
			return err
		}
		s.watches = append(s.watches, watch)
	}
	return nil
}

func (s *Source) definition(kind *kinds.Kind) Definition {
	d := Definition{Client: s.core.RESTClient(), Resource: kind.Resource, Policy: kind.Policy}
	if kind.Recent {
		d.otherVersions = kind.Versions
	}
	return d
}

// Run watches until ctx ends.
func (s *Source) Run(ctx context.Context) error {
	var running sync.WaitGroup
	for _, watch := range s.watches {
		running.Go(func() { watch(ctx) })
	}
	running.Go(func() { s.policies.run(ctx) })
	for _, p := range s.provers {
		running.Go(func() {
			select {
			case <-s.inputs.Graph.Synced():
				p.run(ctx)
			case <-ctx.Done():
			}
		})
	}
	running.Wait()
	return nil
}
