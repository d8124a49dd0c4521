package health

import (
	"bytes"
	"cmp"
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

// Envoy is what the pod of a waypoint or a gateway says of its clusters and listeners. The control plane cannot know
// this: Envoy stops waiting for a certificate after 15 seconds and acknowledges what needs it, which then fails every
// connection.
type Envoy struct {
	Pod *corev1.Pod
	// Gateway marks an ingress gateway. Only that is asked for its Certificates.
	Gateway      bool
	Unusable     []Unusable
	Certificates []Certificate
	Error        error
}

// Unusable is a cluster or a listener that is still warming, or that is active without a secret that it needs.
type Unusable struct {
	// Name starts with its type, as in "cluster direct".
	Name string
	// Secret is the SDS name of what it waits for, such as file-root:/certs/root.pem. It is empty if that is no secret.
	Secret string
	Since  time.Time
}

// dumped is a secret, a cluster or a listener in Envoy's /config_dump.
type dumped struct {
	Name     string          `json:"name"`
	Updated  time.Time       `json:"last_updated"`
	Cluster  json.RawMessage `json:"cluster"`
	Listener json.RawMessage `json:"listener"`
	// Warming and Active are the versions of a listener.
	Warming *dumped `json:"warming_state"`
	Active  *dumped `json:"active_state"`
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

// ask reads the active clusters and listeners, which can be large, only if a secret is missing.
func (e *Envoy) ask(ctx context.Context, c *connect.Cluster) error {
	secrets, err := e.dump(ctx, c, "dynamic_warming_secrets")
	if err == nil {
		err = e.askClusters(ctx, c, secrets)
	}
	if err == nil {
		err = e.askListeners(ctx, c, secrets)
	}
	if err == nil && e.Gateway {
		err = e.askCertificates(ctx, c)
	}
	return err
}

// judge notes a cluster or a listener that names one of the missing secrets, or that is warming.
func (e *Envoy) judge(name string, config json.RawMessage, missing []dumped, warming bool, since time.Time) {
	if i := slices.IndexFunc(missing, func(secret dumped) bool {
		return bytes.Contains(config, []byte(strconv.Quote(secret.Name)))
	}); i >= 0 {
		e.Unusable = append(e.Unusable, Unusable{name, missing[i].Name, missing[i].Updated})
	} else if warming {
		e.Unusable = append(e.Unusable, Unusable{Name: name, Since: since})
	}
}

func (e *Envoy) askListeners(ctx context.Context, c *connect.Cluster, secrets []dumped) error {
	resource := "dynamic_listeners"
	if len(secrets) == 0 {
		resource += "&mask=name,warming_state"
	}
	listeners, err := e.dump(ctx, c, resource)
	for _, l := range listeners {
		if state := cmp.Or(l.Warming, l.Active); state != nil {
			e.judge("listener "+l.Name, state.Listener, secrets, l.Warming != nil, state.Updated)
		}
	}
	return err
}

func (e *Envoy) askClusters(ctx context.Context, c *connect.Cluster, secrets []dumped) error {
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
		e.judge("cluster "+cluster.Name, entry.Cluster, secrets, i < warming, entry.Updated)
	}
	return nil
}

func (e Envoy) word() string {
	if e.Gateway {
		return "gateway"
	}
	return "waypoint"
}

// describe says what it waits for, and how to provide it.
func (u Unusable) describe(pod *corev1.Pod, proxy string) (fault, fix string) {
	mount := "correct tls.%s in the DestinationRule, or mount the file in the " + proxy + " with a deployment patch " +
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
	return "the " + proxy + " has not received its secret " + u.Secret, remedy("", pod)
}

func (r *results) envoys(o *Observation) {
	for _, envoy := range o.Envoys {
		subject := envoy.Pod.Name + "." + envoy.Pod.Namespace
		if envoy.Error != nil && connect.IsReady(envoy.Pod) {
			r.add(Warning, checkProxies, subject, fixForwarding, "cannot check the clusters and listeners of a %s: %v",
				envoy.word(), cause(envoy.Error))
		}
		for _, u := range envoy.Unusable {
			if o.Time.Sub(u.Since) > staleAfter {
				fault, fix := u.describe(envoy.Pod, envoy.word())
				r.add(Failure, checkProxies, subject, fix, "a %s cannot use its %s: %s", envoy.word(), u.Name, fault)
			}
		}
	}
}
