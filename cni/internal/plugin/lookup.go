package plugin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// object is what we read of a Pod or a Namespace.
type object struct {
	Metadata struct {
		UID         string            `json:"uid"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
}

// confirmOutsideMesh asks the API server, and returns nil only if the pod is certainly not one for the mesh.
func confirmOutsideMesh(ctx context.Context, entry protocol.Entry, request protocol.Request) error {
	verdict, err := decide(ctx, entry, request)
	switch {
	case err != nil:
		return fmt.Errorf("the API server cannot say whether the pod is in the mesh: %w", err)
	case verdict == enrol.Selected:
		return errors.New("the pod is in the mesh")
	}
	return nil
}

func decide(ctx context.Context, entry protocol.Entry, request protocol.Request) (enrol.Verdict, error) {
	if entry.Version != protocol.Version {
		return "", fmt.Errorf("the plugin's entry has version %d, not %d", entry.Version, protocol.Version)
	}
	api, err := newClient(filepath.Join(entry.RunDir, protocol.CredentialsName))
	if err != nil {
		return "", err
	}
	defer api.http.CloseIdleConnections()
	namespacePath := "/api/v1/namespaces/" + url.PathEscape(request.Namespace)
	pod, err := api.get(ctx, namespacePath+"/pods/"+url.PathEscape(request.Name))
	if err != nil {
		return "", err
	}
	if uid := request.UID; uid != "" && uid != pod.Metadata.UID &&
		uid != pod.Metadata.Annotations[enrol.AnnotationMirror] {
		return "", errors.New("the pod has been replaced by another with the same name")
	}
	namespace, err := api.get(ctx, namespacePath)
	if err != nil {
		return "", err
	}
	// A pod that is being given a sandbox has not finished, and is not on the host's network.
	return entry.Decide(
		enrol.Pod{
			Namespace: request.Namespace, Name: request.Name, Labels: pod.Metadata.Labels,
			Annotations: pod.Metadata.Annotations,
		},
		&enrol.Namespace{Labels: namespace.Metadata.Labels},
	), nil
}

type client struct {
	protocol.Credentials
	http http.Client
}

func newClient(path string) (*client, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var c client
	if err := json.Unmarshal(data, &c.Credentials); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	config := &tls.Config{}
	if len(c.CA) > 0 {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(c.CA)
	}
	c.http.Transport = &http.Transport{TLSClientConfig: config}
	return &c, nil
}

func (c *client) get(ctx context.Context, path string) (found object, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Server+path, nil)
	if err != nil {
		return found, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Accept", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return found, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return found, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	if err := json.NewDecoder(response.Body).Decode(&found); err != nil || found.Metadata.UID == "" {
		return found, fmt.Errorf("GET %s: the answer is not a Kubernetes object", path)
	}
	return found, nil
}
