package health

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/connect"
)

// Pods that an earlier chart made have no termination message, so the cause has to come from the log.
func TestACrashIsExplainedFromTheLog(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path + "?" + r.FormValue("previous") {
		case "/api/v1/namespaces/mesh/pods/waiting/log?":
			fmt.Fprint(w, "starting\nError: the CA in /etc/cacerts: ca-key.pem is missing or empty\n")
		case "/api/v1/namespaces/mesh/pods/restarted/log?true":
			fmt.Fprint(w, "starting\npanic: out of range\n\ngoroutine 1 [running]:\nmain.main()\n")
		default:
			http.Error(w, "forbidden", http.StatusForbidden)
		}
	}))
	defer api.Close()
	c, err := connect.New(&rest.Config{Host: api.URL}, "mesh")
	if err != nil {
		t.Fatal(err)
	}
	backOff := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	for _, test := range []struct {
		pod, reason string
		state       corev1.ContainerState
		cause, fix  string
	}{
		{"waiting", "Error", backOff, "Error: the CA in /etc/cacerts: ca-key.pem is missing or empty",
			"put a matching"},
		{"restarted", "Error", corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
			"Error: panic: out of range", "kubectl logs -n mesh restarted"},
		{"unreadable", "OOMKilled", backOff, "OOMKilled", "memory limit"},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "mesh", Name: test.pod}, Status: corev1.PodStatus{
			Phase: corev1.PodRunning,
			ContainerStatuses: []corev1.ContainerStatus{{
				Name: "app", State: test.state, LastTerminationState: corev1.ContainerState{
					Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: test.reason},
				},
			}},
		}}
		cause := strings.Join(whyUnready(t.Context(), c, pod), "\n")
		if fix := remedy(cause, pod); cause != "app exited with status 1: "+test.cause ||
			!strings.Contains(fix, test.fix) {
			t.Errorf("%s: got %q, with the fix %q", test.pod, cause, fix)
		}
	}
}
