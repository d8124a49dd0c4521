package health

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
)

// Envoy is what a waypoint's pod says of its clusters. The control plane cannot know this: Envoy stops waiting for a
// certificate file after 15 seconds and acknowledges the cluster, which then fails every connection.
type Envoy struct {
	Pod      *corev1.Pod
	Unusable []UnusableCluster
	Error    error
}

// UnusableCluster is a cluster that is still warming, or that is active without a secret that it needs.
type UnusableCluster struct {
	Name string
	// Secret is the SDS name of what it waits for, such as file-root:/certs/root.pem. It is empty if that is no secret.
	Secret string
	Since  time.Time
}

// dumped is a secret or a cluster in Envoy's /config_dump.
type dumped struct {
	Name    string          `json:"name"`
	Updated time.Time       `json:"last_updated"`
	Cluster json.RawMessage `json:"cluster"`
}

func (e *Envoy) dump(ctx context.Context, c *connect.Cluster, resource string) ([]dumped, error) {
	var dump struct {
		Configs []dumped `json:"configs"`
	}
	text, err := c.HTTP(ctx, e.Pod, connect.ProxyAdminPort, http.MethodGet, "/config_dump?resource="+resource)
	if err == nil {
		err = json.Unmarshal(text, &dump)
	}
	return dump.Configs, err
}

// ask reads the active clusters, which can be many, only if a secret is missing.
func (e *Envoy) ask(ctx context.Context, c *connect.Cluster) error {
	secrets, err := e.dump(ctx, c, "dynamic_warming_secrets")
	if err != nil {
		return err
	}
	clusters, err := e.dump(ctx, c, "dynamic_warming_clusters")
	warming := len(clusters)
	if err == nil && len(secrets) > 0 {
		var active []dumped
		active, err = e.dump(ctx, c, "dynamic_active_clusters")
		clusters = append(clusters, active...)
	}
	if err != nil {
		return err
	}
	for i, entry := range clusters {
		var cluster struct {
			Name string `json:"name"`
		}
		if err := json.Unmarshal(entry.Cluster, &cluster); err != nil {
			return err
		}
		if j := slices.IndexFunc(secrets, func(secret dumped) bool {
			return bytes.Contains(entry.Cluster, []byte(strconv.Quote(secret.Name)))
		}); j >= 0 {
			e.Unusable = append(e.Unusable, UnusableCluster{cluster.Name, secrets[j].Name, secrets[j].Updated})
		} else if i < warming {
			e.Unusable = append(e.Unusable, UnusableCluster{Name: cluster.Name, Since: entry.Updated})
		}
	}
	return nil
}

// describe says what the cluster waits for, and how to provide it.
func (u UnusableCluster) describe(pod *corev1.Pod) (fault, fix string) {
	const mount = "correct tls.%s in the DestinationRule, or mount the file in the waypoint with a deployment patch " +
		"(docs/reference/waypoints-deploy.md)"
	switch kind, path, _ := strings.Cut(u.Secret, ":"); {
	case u.Secret == "":
		return "it is still warming", remedy("", pod)
	case u.Secret == "file-root:system":
		return "the system's CA bundle cannot be loaded",
			"use a proxy image that has one, or set tls.caCertificates in the DestinationRule"
	case kind == "file-root":
		return "the CA file " + path + " is missing or invalid", fmt.Sprintf(mount, "caCertificates")
	case kind == "file-cert":
		return "the client certificate " + strings.Replace(path, "~", " or its key ", 1) + " is missing or invalid",
			fmt.Sprintf(mount, "clientCertificate and tls.privateKey")
	}
	return "the waypoint has not received its secret " + u.Secret, remedy("", pod)
}

func (r *results) envoys(o *Observation) {
	for _, envoy := range o.Envoys {
		subject := envoy.Pod.Name + "." + envoy.Pod.Namespace
		if envoy.Error != nil && connect.IsReady(envoy.Pod) {
			r.add(Warning, checkProxies, subject, fixForwarding, "cannot check the clusters of a waypoint: %v",
				cause(envoy.Error))
		}
		for _, u := range envoy.Unusable {
			if o.Time.Sub(u.Since) > staleAfter {
				fault, fix := u.describe(envoy.Pod)
				r.add(Failure, checkProxies, subject, fix, "a waypoint cannot use its cluster %s: %s", u.Name, fault)
			}
		}
	}
}
