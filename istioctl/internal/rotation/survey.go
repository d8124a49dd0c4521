package rotation

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/pki"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const (
	monitoringPort, adminPort = 15014, connect.ProxyAdminPort
	rootConfigMap             = "istio-ca-root-cert"

	concurrency = 8
	askLimit    = 30 * time.Second
	// maxRenewalWait bounds the wait for a proxy's renewal, since its pod may leave before that.
	maxRenewalWait = 5 * time.Minute
)

// survey compares holders with one standard, again and again. A ztunnel's dump has the whole mesh in it, so a proxy is
// asked again only when its answer could have changed for the better.
type survey struct {
	*connect.Cluster
	standard standard
	answers  map[string]answer
}

type answer struct {
	Holder
	at time.Time
}

func newSurvey(cluster *connect.Cluster, s standard) *survey {
	return &survey{cluster, s, map[string]answer{}}
}

// take asks the control plane first. While a replica is behind, any proxy's next certificate may be too.
func (s *survey) take(ctx context.Context) ([]Holder, error) {
	replicas, err := s.ControlPlanes(ctx, "")
	if err != nil {
		return nil, err
	}
	var holders []Holder
	clients := map[string]string{}
	for n := range replicas {
		h := s.ask(ctx, &replicas[n], kindReplica, monitoringPort, "/ca", (*Holder).readReplica)
		if h.NoEvidence == "" {
			if err := s.connected(ctx, &replicas[n], clients); err != nil {
				h.NoEvidence = err.Error()
			}
		}
		holders = append(holders, h)
		if h.Behind != "" || h.NoEvidence != "" {
			defer clear(s.answers)
		}
	}
	proxies, err := s.proxies(ctx)
	if err != nil {
		return nil, err
	}
	namespaces := map[string]bool{}
	for _, proxy := range proxies {
		delete(clients, proxy.Name)
		namespaces[proxy.Name[strings.LastIndex(proxy.Name, ".")+1:]] = true
	}
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		published, err := s.Client.CoreV1().ConfigMaps(namespace).Get(ctx, rootConfigMap, metav1.GetOptions{})
		if kube.IsGone(err, rootConfigMap) { // It has another name.
			continue
		}
		h := Holder{Kind: kindConfigMap, Name: rootConfigMap + "." + namespace}
		if err == nil {
			err = h.add("", nil, []byte(published.Data[pki.RootFile]))
		}
		holders = append(holders, s.judge(h, err))
	}
	holders = append(holders, proxies...)
	for _, name := range slices.Sorted(maps.Keys(clients)) {
		h := Holder{
			Kind: kindClient, Name: name,
			NoEvidence: "it reads its certificates from files, and has no admin port that shows them",
		}
		if kind := clients[name]; kind == kindZtunnel || kind == kindWaypoint {
			h.Kind, h.NoEvidence = kind,
				"it is connected to the control plane, but is not a running pod of this cluster"
		}
		holders = append(holders, h)
	}
	return holders, nil
}

// connected adds the type of each of a replica's clients, by name.
func (s *survey) connected(ctx context.Context, replica *corev1.Pod, clients map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	body, err := s.HTTP(ctx, replica, monitoringPort, http.MethodGet, "/debug/syncz")
	if err != nil {
		return err
	}
	var list []struct {
		Name string `json:"proxy"`
		Type string `json:"proxy_type"`
	}
	if err := json.Unmarshal(body, &list); err != nil {
		return fmt.Errorf("its list of clients: %w", err)
	}
	for _, client := range list {
		if !strings.HasPrefix(client.Name, "istioctl") {
			clients[client.Name] = client.Type
		}
	}
	return nil
}

func (s *survey) proxies(ctx context.Context) ([]Holder, error) {
	var pods []corev1.Pod
	// GKE and OpenShift have ztunnel in kube-system.
	for namespace, selector := range map[string]string{
		s.System: "app=ztunnel", metav1.NamespaceSystem: "app=ztunnel", metav1.NamespaceAll: config.LabelGatewayManaged,
	} {
		list, err := s.Client.CoreV1().Pods(namespace).
			List(ctx, metav1.ListOptions{LabelSelector: selector, FieldSelector: "status.phase=Running"})
		if err != nil {
			return nil, fmt.Errorf("look for proxies: %w", err)
		}
		pods = append(pods, list.Items...)
	}
	// The gateways that users deploy have this label, and so may any other pod.
	list, err := s.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		LabelSelector: config.LabelCanonicalName + ",!" + config.LabelGatewayManaged,
		FieldSelector: "status.phase=Running",
	})
	if err != nil {
		return nil, fmt.Errorf("look for gateways: %w", err)
	}
	pods = append(pods, slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return !proxypod.IsGateway(pod.Labels, pod.Annotations)
	})...)
	fresh := make([]answer, len(pods))
	var asking errgroup.Group
	asking.SetLimit(concurrency)
	for n := range pods {
		pod := &pods[n]
		if last, asked := s.answers[incarnation(pod)]; asked && last.stillValid() {
			fresh[n] = last
			continue
		}
		asking.Go(func() error {
			fresh[n].at = time.Now()
			if connect.IsZtunnel(pod) {
				fresh[n].Holder = s.ask(ctx, pod, kindZtunnel, adminPort, "/config_dump", (*Holder).readZtunnel)
			} else {
				fresh[n].Holder = s.ask(ctx, pod, kindWaypoint, adminPort, envoySecrets, (*Holder).readWaypoint)
			}
			return nil
		})
	}
	_ = asking.Wait() // A failure is in its holder.
	clear(s.answers)
	holders := make([]Holder, len(pods))
	for n, a := range fresh {
		s.answers[incarnation(&pods[n])], holders[n] = a, a.Holder
	}
	slices.SortFunc(holders, func(a, b Holder) int { return strings.Compare(a.Kind+a.Name, b.Kind+b.Name) })
	return holders, nil
}

// incarnation changes when a pod's proxy starts afresh, with new certificates.
func incarnation(pod *corev1.Pod) string {
	key := string(pod.UID)
	for _, container := range pod.Status.ContainerStatuses {
		key += fmt.Sprint(" ", container.RestartCount)
	}
	return key
}

func (a answer) stillValid() bool {
	return a.NoEvidence == "" && (a.Behind == "" || time.Now().Before(a.RenewsBy) && time.Since(a.at) < maxRenewalWait)
}

func (s *survey) ask(
	ctx context.Context, pod *corev1.Pod, kind string, port int, path string, read func(*Holder, []byte) error,
) Holder {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	h := Holder{Kind: kind, Name: pod.Name + "." + pod.Namespace}
	body, err := s.HTTP(ctx, pod, port, http.MethodGet, path)
	if err == nil {
		err = read(&h, body)
	}
	return s.judge(h, err)
}

func (s *survey) judge(h Holder, err error) Holder {
	if err != nil {
		h.NoEvidence = err.Error()
	} else {
		h.compare(s.standard)
	}
	return h
}
